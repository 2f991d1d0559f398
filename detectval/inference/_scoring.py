"""Scoring a run: how many boxes are kept, which shapes are scored, and what a very low AP points to."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from detectval._decisions import decide, stop
from detectval._shapes import IOU_TYPES
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT
from detectval.detection import Evaluation, evaluate
from detectval.detection._protocols import adapted, choose_rules, iou_type_under
from detectval.detection._protocols.rules import NO_CAP, Rules
from detectval.detection._scope import Scope, scope_of
from detectval.errors import InputError, Stop, collecting, record, suppress_warnings, warn
from detectval.inference._detector import Detector
from detectval.inference._tasks import CLASSIFY
from detectval.reading._iou_type import iou_types_of, with_shapes_for

BOXES = "bbox"
_SUSPECT_AP = 0.01
_FEW_PIXELS = 12  # on the input; the finest grid of most detectors has cells of 8
_MUCH_SMALLER = 0.45


class Scoring:
    """The options of `evaluate` for one run. Making it checks them, before the network's long work."""

    def __init__(self, truth: GroundTruth, detector: Detector, options: Mapping[str, Any] | None) -> None:
        if detector.spec.task == CLASSIFY:
            raise InputError(
                f"{detector.name} is a classifier, which has no AP; score it on a folder for each class, "
                "with `detectval run` or inference.run_classifier"
            )
        self.truth, self.options = truth, dict(options or {})
        inspect.signature(evaluate).bind(truth, None, **self.options)
        self._sigmas = self.options.pop("keypoint_sigmas", None)
        self._shapes = [name for name in [detector.output_head.task.iou_type] if name != BOXES]
        subsets = self.options.get("images"), self.options.get("classes")
        self.scope = scope_of(truth, Detections.concatenate([]), *subsets)
        with suppress_warnings():  # `score` records them, once the detections have shown their shapes
            self._rules = choose_rules(truth, self._shapes, **self.options)
            rules = adapted(self.scope, self._rules)[1]
        self._require_shape(detector)
        self.truth = with_shapes_for(truth, rules.iou_type)
        self.detector = self._with_one_cap(detector, rules)

    @property
    def iou_type(self) -> str:
        """Return the IoU type of the headline."""
        return self._rules.iou_type

    @property
    def protocol(self) -> str:
        return self._rules.protocol

    def score(self, found: Detections, score_threshold: float) -> tuple[Evaluation, ...]:
        """Return the headline, and then the scores by the boxes or the shapes that are not the headline."""
        shapes = list(dict.fromkeys([*self._shapes, *iou_types_of(found)]))
        with collecting() as chosen:
            self._rules = choose_rules(self.truth, shapes, **self.options)
        # `evaluate` is told what has just been settled, and would record that as the user's word.
        with suppress_warnings(), _advising_on_class_names():
            headline = self.evaluate(
                found, score_threshold=self.options.get("score_threshold", score_threshold)
            )
        settled = {each.question for each in chosen.reading}
        reading = [*chosen.reading, *(each for each in headline.reading if each.question not in settled)]
        record(*reading, *(each for each in headline.warnings if each not in self.truth.warnings))
        return replace(headline, reading=tuple(reading)), *self._others(found, shapes)

    def evaluate(self, found: Detections, **more: Any) -> Evaluation:
        """Call `evaluate` with the run's options, by the headline's IoU type unless `more` names another."""
        settled: dict[str, Any] = {"protocol": self._rules.protocol, "iou_type": self.iou_type}
        options = self.options | settled | more
        sigmas = self._sigmas if options["iou_type"] == "keypoints" else None
        return evaluate(self.truth, found, **options, keypoint_sigmas=sigmas)

    def _others(self, found: Detections, shapes: list[str]) -> Iterator[Evaluation]:
        has_boxes = iou_type_under(self._rules.protocol, BOXES) == BOXES
        shared = [name for name in shapes if name in iou_types_of(self.truth)]
        for name in [BOXES] * has_boxes + shared:
            if name == self._rules.iou_type:
                continue
            try:
                with suppress_warnings():
                    other = self.evaluate(found, iou_type=name, diagnose=False)
            except InputError as error:
                warn("shapes-not-scored", f"the model's {IOU_TYPES[name].noun} are not scored: {error}")
            else:
                yield other

    def _require_shape(self, detector: Detector) -> None:
        wanted, given = IOU_TYPES[self._rules.iou_type], IOU_TYPES[detector.output_head.task.iou_type]
        is_known = isinstance(detector.spec.head, str)
        if is_known and self._rules.iou_type != BOXES and wanted.shape is not given.shape:
            raise InputError(
                f"{detector.name} gives {given.noun}, but the IoU type {wanted.name} needs {wanted.noun}"
            )

    def _with_one_cap(self, detector: Detector, rules: Rules) -> Detector:
        """Return the detector, keeping as many boxes as are scored and as one image has objects.

        Whichever of --max-boxes and --max-dets the user left out follows the other.
        """
        kept, scored = detector.spec.max_detections or NO_CAP, rules.max_detections[-1]
        labelled = (self.scope.object_images != ABSENT) & ~self.truth.crowd
        most = int(np.bincount(self.scope.object_images[labelled]).max(initial=0))
        if detector.asked_spec.max_detections is not None:
            note = f"one image has {most:,} objects, so some cannot be found" if kept < most else ""
            decide("max-boxes", kept, "user", note)
        elif kept < (
            needed := max(
                min(most, scored) if rules.cap_per == "image" else most, scored if scored < NO_CAP else 0
            )
        ):
            cause = f"one image has {most:,} objects" if needed == most else f"{scored:,} are scored"
            decide("max-boxes", needed, "evidence", f"{needed:,} boxes an image are kept, since {cause}")
            detector, kept = detector.adjusted(max_detections=needed), needed
        if rules.cap_per == "image" and scored < kept and self.options.get("max_detections") is None:
            self.options["max_detections"] = kept
        return detector


@contextmanager
def _advising_on_class_names() -> Iterator[None]:
    """Add the flag that mends a model's classes to a stop on them, whose own advice is for saved files."""
    try:
        yield
    except Stop as error:
        if error.code != "class-numbering":
            raise
        advice = "The model's classes seem to be in another order; give their names with --model-names."
        raise Stop(f"{advice} {error}", error.code) from error


def check_low_ap(ap: float, detector: Detector, class_rule: str, *, is_explained: bool) -> None:
    """Stop at an AP of next to nothing if the reading was a guess. Otherwise the model is just weak."""
    if not ap < _SUSPECT_AP or is_explained:
        return
    model = detector.record()
    if detector.loaded_network.prepare:
        message = f"{detector.name} finds next to nothing, with classes paired by {class_rule}"
        warn("next-to-nothing-found", f"{message}; check --model-names")
        return
    if detector.spec.takes == "image":
        advice = (
            "it must take BGR, and give corners in the image's pixels; class_names says what its numbers mean"
        )
        warn(
            "next-to-nothing-found",
            f"{detector.name} finds next to nothing, with classes paired by {class_rule}; {advice}",
        )
        return
    message = (
        f"{detector.name} finds next to nothing when read with the {model['head']} head, on "
        f"{model['channel_order'].upper()} / {model['divisor']:g}, with classes paired by {class_rule}; "
        "check --head, --preset, --resize, --channel-order, --divisor and --model-names, or give a --decoder"
    )
    source = detector.sources["head"]
    is_guess = source == "output" or (source == "metadata and output" and class_rule == "position")
    if is_guess:
        stop(
            "next-to-nothing-found",
            f"{message}. If all of that is right, confirm it with --head {model['head']}",
        )
    elif detector.sources["preprocessing"] == "assumed":
        stop("next-to-nothing-found", f"{message}. Nothing states how its images are prepared")
    else:
        warn("next-to-nothing-found", message)


def suggest_tiles(detector: Detector, scope: Scope, image_sizes: Mapping[object, tuple[int, int]]) -> bool:
    """Warn if shrinking the images leaves most objects only a few pixels wide, and return whether it does."""
    spec, rows = detector.spec, np.flatnonzero((scope.object_images != ABSENT) & ~scope.truth.crowd)
    if spec.tile or spec.takes == "image" or not len(rows):
        return False
    _, _, height, width = detector.input_shape
    sizes = np.array([image_sizes.get(image, (width, height)) for image in scope.images.ids.tolist()])
    ratios = np.divide((width, height), sizes)[scope.object_images[rows]]
    scales = ratios.max(axis=1) if spec.resize == "short-side" else ratios.min(axis=1)
    widths = scope.truth.boxes[rows, 2:].min(axis=1) * scales
    if np.mean((widths < _FEW_PIXELS) & (scales < _MUCH_SMALLER)) <= 0.5:
        return False
    warn(
        "objects-shrunk",
        f"the images are shrunk to {np.median(scales):.0%} of their size, which leaves half of the objects "
        f"under {np.median(widths):.0f} pixels wide; --tile {max(width, height)} runs them in tiles at their "
        "own size",
    )
    return True
