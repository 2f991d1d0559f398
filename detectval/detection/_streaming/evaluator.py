"""Evaluation batch by batch, for training loops."""

from __future__ import annotations

import copy
import inspect
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from detectval._arrays import BOX_FORMATS, require_choice
from detectval._decisions import STOP_CODES, accepting, checked_codes
from detectval._document import plain
from detectval._jit import thread_count
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._ids import ABSENT, Id, join_ids, positions
from detectval.detection._evaluate import as_truth, check_options, evaluate
from detectval.detection._evaluation import Evaluation
from detectval.detection._protocols.rules import checked_flag, checked_score
from detectval.detection._scope import as_list, padding_rows
from detectval.detection._streaming.batch import Batch, ClassNames, batch_of_columns, names_by_id, pool
from detectval.detection._streaming.image_dicts import as_images, batches_of_dicts
from detectval.detection._streaming.known_truth import KnownTruth
from detectval.detection._streaming.state import State, decode, encode
from detectval.errors import InputError, collecting
from detectval.reading._iou_type import iou_types_of, with_shapes_for

# One lock for all evaluators, so that a fork can wait for it: no DataLoader worker inherits it held.
_changing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release
    )


class Evaluator:
    """Collects batches and scores them as `evaluate` would score them all at once, whose options it takes.

    With a `truth` (a path, or anything else that `evaluate` takes), `add` takes the predictions alone.
    `class_names` is a list (for labels from 0), a map from label to name, or a Classes. `box_format` is that
    of the boxes in dicts. The order of the images, and how they are shared among evaluators, has no effect.

    Examples
    --------
    >>> import detectval as dv
    >>> evaluator = dv.Evaluator(class_names=["cat"])
    >>> targets = [{"boxes": [[0, 0, 10, 10]], "labels": [0]}]
    >>> evaluator.update(targets, [{"boxes": [[0, 0, 10, 8]], "labels": [0], "scores": [0.9]}])
    >>> round(evaluator.compute().metrics["AP"], 3)
    0.7
    """

    __module__ = "detectval.detection"  # pickles name the public home, which will not move

    def __init__(
        self,
        truth: Any = None,
        *,
        class_names: Classes | Sequence[str] | Mapping[Id, str] | None = None,
        box_format: str = "xyxy",
        **options: Any,
    ) -> None:
        require_choice(box_format, "box_format", BOX_FORMATS)
        self._box_format = box_format
        self._classes = None if class_names is None else _as_classes(class_names)
        self._options = _with_defaults(options)
        options = self._options
        self._rules = check_options(options["protocol"], options["iou_type"], options)
        if options["score_threshold"] is not None:
            checked_score(options["score_threshold"])
        checked_flag(options["diagnose"], "diagnose")
        thread_count(options["threads"])
        self._known = None
        if truth is not None:
            files = options["hierarchy"], options["image_labels"]
            encoding = options["encoding" if options["truth_encoding"] is None else "truth_encoding"]
            with accepting(options["accept"]):
                truth = as_truth(truth, self._rules.iou_type, *files, encoding, options["truth_format"])
            is_oriented = options["iou_type"] is None and "obb" in iou_types_of(truth)
            self._known = KnownTruth(with_shapes_for(truth, "obb" if is_oriented else self._rules.iou_type))
        self.reset()

    def update(self, truth: Any, found: Any) -> None:
        """Add whole images: a GroundTruth and a Detections, or two lists with one entry for each image.

        The truth's dicts hold "boxes" and "labels", and may hold "image_id", "iscrowd", "area" and
        "difficult". The others hold "boxes", "scores" and "labels". An entry may also be Ultralytics'
        Results, supervision's Detections or a target from a Hugging Face image processor. If this raises,
        nothing is added.
        """
        if self._known is not None:
            raise InputError("this Evaluator has its truth already, so call add(predictions)")
        sides = as_images(truth), as_images(found)
        if isinstance(truth, GroundTruth) and isinstance(found, Detections):
            self._keep_checked([batch_of_columns(truth, found, self._rules)])
        elif all(isinstance(side, list | tuple) for side in sides):
            self._keep_checked(batches_of_dicts(*sides, self._box_format, self._rules))
        else:
            raise InputError(
                "the truth comes first, then the detections: a GroundTruth and a Detections, or two lists "
                f"with one dict for each image, not {type(truth).__name__} and {type(found).__name__}. With "
                "a file of ground truth, make an Evaluator(path) and call add(predictions)"
            )

    def add(self, predictions: Any) -> None:
        """Add the predictions for some images of the truth that this Evaluator was given.

        They are a map from image id or file name to entries as `update` takes them, entries that name their
        images, COCO's result dicts, or a Detections. If this raises, nothing is added.
        """
        if self._known is None:
            raise InputError("this Evaluator was given no truth, so call update(targets, predictions)")
        with accepting(self._options["accept"]):
            self._keep_checked([self._known.batch(as_images(predictions), self._box_format, self._rules)])

    def compute(self) -> Evaluation:
        """Score all that has been added. All of it is kept, even after a `Stop`, and more can be added."""
        with _changing:
            batches, declared = list(self._batches), self._declared
        with (
            collecting() as log,
            accepting(self._options["accept"] if self._options["diagnose"] else STOP_CODES),
        ):
            batches += self._known.rest(batches, self._rules) if self._known else []
            truth, found = pool(batches, self._classes or _with_labels(declared, batches))
            if self._known:
                truth, found = self._known.restored(truth, found, batches)
        sigmas = next((batch.keypoint_sigmas for batch in batches if batch.keypoint_sigmas), None)
        options = self._options | {"keypoint_sigmas": sigmas} if sigmas else self._options
        if self._known:  # it has read these files
            options = options | {"hierarchy": None, "image_labels": None}
            truth = truth.replace_unchecked(unscored_images=self._known.truth.unscored_images)
        kept = {"warnings": (*truth.warnings, *log.warnings), "reading": (*truth.reading, *log.reading)}
        return evaluate(truth.replace_unchecked(**kept), found, **options)

    def reset(self) -> None:
        """Forget all images, and keep the options."""
        with _changing:
            self._batches: list[Batch] = []
            self._declared: ClassNames | None = None  # by the batches

    def merge(self, *others: Evaluator) -> Evaluator:
        """Add the images of evaluators that have the same options, and return this one."""
        for other in others:
            if not isinstance(other, Evaluator):
                raise InputError(f"only an Evaluator can be merged, not {type(other).__name__}")
            own, theirs = self._settings(), other._settings()
            if differing := [name for name in own if own[name] != theirs[name]]:
                raise InputError(f"the evaluators cannot be merged: they differ in {', '.join(differing)}")
        with _changing:
            self._keep([batch for other in others for batch in other._batches])
        return self

    def _keep_checked(self, batches: list[Batch]) -> None:
        for batch in batches:
            self._require_named_labels(batch)
        self._keep(batches)

    def _keep(self, batches: list[Batch]) -> None:
        with _changing:
            have_ids = {batch.image_ids is not None for batch in (*self._batches[:1], *batches)}
            if len(have_ids) > 1:
                raise InputError("only some of the images have ids; give every target an image_id, or none")
            if False in have_ids and self._options["images"] is not None:
                raise InputError("the option images chooses by id, so every target needs an image_id")
            declared = self._declared
            for batch in batches if self._classes is None else ():
                declared = _joined_classes(declared, batch.declared_classes)
            self._batches += batches
            self._declared = declared

    def _require_named_labels(self, batch: Batch) -> None:
        """Refuse objects of an unlisted class. The usual cause shifts every name by one."""
        if self._classes is not None:
            labels = batch.objects["class_ids"]
            unnamed = labels[positions(labels, self._classes.ids) == ABSENT]
            if len(unnamed) > len(padding_rows(GroundTruth.make_unchecked(**batch.objects))):
                raise InputError(
                    f"the truth has the label {max(unnamed.tolist())!r}, which class_names lacks; a list "
                    "names the labels from 0, so give a map from label to name for any others"
                )

    def _settings(self) -> dict[str, Any]:
        """Return all that decides the result."""
        rules = self._rules.to_dict()
        others = {name: value for name, value in self._options.items() if name not in (*rules, "threads")}
        return plain(rules | others) | {"class_names": self._classes and names_by_id(self._classes)}

    def __getstate__(self) -> dict[str, Any]:
        with _changing:
            batches = list(self._batches)
        options = {"box_format": self._box_format, **self._options}
        return encode(State(options, self._classes, batches, self._known.truth if self._known else None))

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state = decode(saved)
        Evaluator.__init__(self, class_names=state.classes, **state.options)
        self._known = None if state.truth is None else KnownTruth(state.truth)
        self._keep(state.batches)

    def __repr__(self) -> str:
        images = sum(batch.image_count for batch in self._batches)
        return f"Evaluator({self._rules.protocol}, {self._rules.iou_type}: {images:,} images added)"


def _with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Return every option of `evaluate`, safe from later changes to the caller's lists."""
    parameters = inspect.signature(evaluate).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    for name in options:
        require_choice(name, "an Evaluator's option", ["class_names", "box_format", *defaults])
    subsets = {
        name: as_list(options[name]) for name in ("images", "classes") if options.get(name) is not None
    }
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, os.PathLike)}
    accepted = {"accept": checked_codes(options.get("accept", ()))}
    try:
        return copy.deepcopy(defaults | options | subsets | paths | accepted)
    except TypeError as error:
        raise InputError(f"an Evaluator's options must be plain values and lists: {error}") from None


def _as_classes(names: Classes | Iterable[str] | Mapping[Id, str]) -> Classes:
    if isinstance(names, Classes):
        classes = names.replace_unchecked(declared=True)
    elif isinstance(names, Iterable) and not isinstance(names, str | set):
        by_label = names if isinstance(names, Mapping) else dict(enumerate(names))
        classes = Classes(list(by_label), names=list(by_label.values()))
    else:
        raise InputError(f"class_names must be a list of names or a map from label to name, not {names!r}")
    if not len(classes):
        raise InputError("class_names is empty")
    return classes


def _joined_classes(known: ClassNames | None, more: ClassNames | None) -> ClassNames | None:
    if known is None or more is None or known == more:
        return more if known is None else known
    joined = dict(known)
    for id_, name in more.items():
        if joined.get(id_) is None:
            joined[id_] = name
        elif name not in (None, joined[id_]):
            raise InputError(f"class {id_!r} is {name!r} here, but was {joined[id_]!r} in an earlier batch")
    if len(set(map(type, joined))) > 1:
        raise InputError("the batches declare classes by number in some and by text in others")
    return joined


def _with_labels(declared: ClassNames | None, batches: list[Batch]) -> Classes | None:
    """Return the declared classes, and those used by batches that declare none, where any class may exist."""
    if declared is None:
        return None
    open_batches = [batch for batch in batches if batch.declared_classes is None]
    sides = [side for batch in open_batches for side in (batch.objects, batch.detections)]
    labels = np.unique(join_ids([side["class_ids"] for side in sides]))
    extra = labels[positions(labels, Classes(list(declared)).ids) == ABSENT].tolist()
    by_id = sorted((declared | dict.fromkeys(extra)).items(), key=lambda item: str(item[0]))
    names = [str(id_) if name is None else name for id_, name in by_id]
    return Classes([id_ for id_, _ in by_id], names=names if any(declared.values()) else None)
