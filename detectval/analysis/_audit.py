"""The audit of a data set: leaks between its splits, faults in its labels, and labels that models doubt."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np

from detectval._decisions import STOP_CODES, Accept, accepting
from detectval._document import Tabulated, document
from detectval._files import PathLike, distinct_names
from detectval.analysis._compare import attributed, entries_of, naming_stops
from detectval.analysis._faults import Fault, FaultKind, absent_classes, box_faults, class_names, image_faults
from detectval.analysis._leaks import ImageFiles, Leak, Progress
from detectval.analysis._suspects import Suspect, find_suspects
from detectval.data import GroundTruth
from detectval.data._ids import Id
from detectval.detection import Evaluation, evaluate
from detectval.detection._evaluation import match_table
from detectval.errors import Decision, Notice, collecting, record, suppress_warnings, warn
from detectval.formats._folders import is_same_split
from detectval.formats._images import sizes_of
from detectval.inference import load_detector, run
from detectval.inference._runtimes import is_model
from detectval.reading._splits import other_splits, read_splits, split_of

LIKELY = 0.5  # the suspicion from which a label is counted as likely wrong
_FAULT_METRICS = dict(
    zip(
        get_args(FaultKind),
        ("missing_images", "broken_images", "repeated_boxes", "empty_boxes", "out_of_frame_boxes"),
        strict=True,
    )
)


@dataclass(frozen=True, eq=False)
class Audit(Tabulated):
    """What `audit` found. The first of `splits` is the scored one, which `suspects` are about."""

    splits: Mapping[str, GroundTruth]
    leaks: tuple[Leak, ...]  # across splits first, then the copies within one
    faults: tuple[Fault, ...]
    suspects: tuple[Suspect, ...]
    evaluations: Mapping[str, Evaluation]  # by the detector's name
    ap_without_leaks: Mapping[str, float]  # likewise
    flat_images: int  # too plain to be searched for copies
    unsearched: tuple[str, ...]  # the splits of which no image could be read
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...]

    @property
    def split(self) -> str:
        return next(iter(self.splits))

    @cached_property
    def class_counts(self) -> dict[str, Counter[str]]:
        """Return, for each split, the number of objects of each class."""
        return {split: Counter(class_names(truth)) for split, truth in self.splits.items()}

    @cached_property
    def absent_classes(self) -> dict[str, tuple[str, ...]]:
        """Return, for each split, the classes that have objects only in other splits."""
        return absent_classes(self.class_counts)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Return the counts, and the first detector's AP. What could not be checked is NaN."""
        leaked, faults = len(_leaked_ids(self.leaks, self.split)), Counter(each.kind for each in self.faults)
        copies = {
            (each.other_split, each.other_image_id) for each in self.leaks if each.split == each.other_split
        }
        metrics: dict[str, float] = {
            "leaked_images": leaked if leaked or _is_searched(self.split, self.unsearched) else math.nan,
            "repeated_images": len(copies) if set(self.splits) - set(self.unsearched) else math.nan,
            **{name: faults[kind] for kind, name in _FAULT_METRICS.items()},
            "absent_classes": len(set().union(*self.absent_classes.values())),
        }
        if all(truth.images.folder is None for truth in self.splits.values()):
            metrics |= {"missing_images": math.nan, "broken_images": math.nan}
        if name := next(iter(self.evaluations), None):
            metrics["likely_wrong_labels"] = sum(each.suspicion >= LIKELY for each in self.suspects)
            metrics |= self._scores(name)
        return metrics

    def _scores(self, name: str) -> dict[str, float]:
        return {"AP": self.evaluations[name].metrics["AP"], "AP_without_leaks": self.ap_without_leaks[name]}

    @property
    def settings(self) -> dict[str, Any]:
        first = next(iter(self.evaluations.values()), None)
        return {"split": self.split, **(first.settings if first else {})}

    def to_dict(self) -> dict[str, Any]:
        splits = {
            split: {
                "images": len(truth.images),
                "objects": len(truth),
                "classes": self.class_counts[split],
                "absent_classes": self.absent_classes[split],
            }
            for split, truth in self.splits.items()
        }
        return document(
            metrics=self.metrics,
            splits=splits,
            detectors={name: self._scores(name) for name in self.evaluations},
            leaks=self.leaks,
            faults=self.faults,
            suspects=self.suspects,
            flat_images=self.flat_images,
            settings=self.settings,
            warnings=self.warnings,
            reading=self.reading,
        )

    def __repr__(self) -> str:
        counts = f"{len(self.leaks):,} pairs, {len(self.faults):,} faults, {len(self.suspects):,} suspects"
        return f"Audit({', '.join(self.splits)}: {counts})"


def audit(
    truth: PathLike | GroundTruth | Mapping[str, GroundTruth] | Any,
    *detectors: Any,
    scoring: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    accept: Accept = (),
    **reading: Any,
) -> Audit:
    """Search a data set for leaks, copies and faulty labels. No file is changed.

    Parameters
    ----------
    truth
        A data set's path, of which every split is read; a GroundTruth; or a dict of them by split, starting
        with the one to score.
    *detectors
        Each is detections on the scored split, as `evaluate` takes them; a model's path; or a loaded
        detector. A dict gives them names. Without any, there are no suspects and no AP.
    scoring : dict, optional
        Options of `evaluate`, such as `protocol`.
    progress : callable, optional
        Called with the number of images done and their total.
    accept : str or list of str
        The codes of stops to go on despite.
    **reading
        Options of `io.read_ground_truth`, such as `split` and `images`.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import detectval as dv
    >>> boxes, images = [[0, 0, 10, 10]] * 40, range(40)
    >>> truth = dv.GroundTruth(boxes, ["dog"] + ["cat"] * 39, images)
    >>> found = dv.Detections(boxes, [0.9] * 40, "cat", images)
    >>> suspect = audit(truth, found).suspects[0]
    >>> suspect.image_id, suspect.kind, suspect.proposed_class_name
    (0, 'wrong_class', 'cat')
    """
    scoring = dict(scoring or {})
    with accepting(accept), collecting() as log:
        splits = _as_splits(truth, {"iou_type": scoring.get("iou_type"), "skip_unreadable": True} | reading)
        split, scored = next(iter(splits.items()))
        named = {name: _loaded(each) for name, each in _by_name(detectors).items()}
        running = len(scored.images) * sum(map(callable, named.values()))
        reading_files = sum(len(each.images) for each in splits.values() if each.images.folder)

        def advance(done: int) -> None:
            if progress:
                progress(done, running + reading_files)

        evaluations = _evaluated(scored, named, scoring, advance)
        files = ImageFiles(splits, lambda done, _: advance(running + done))
        leaks = files.leaks()
        unsearched = tuple(name for name in (*splits, *other_splits(scored)) if name not in files.searched)
        unsearched = tuple(dict.fromkeys(unsearched))
        if lacking := [name for name in unsearched if name in splits]:
            message = f"No image file of {', '.join(lacking)} can be read, so none was searched for copies"
            warn("images-not-searched", f"{message}; --images names their folder.")
        splits = {name: _with_sizes(each) for name, each in splits.items()}
        faults = image_faults(splits, files) + [
            fault for each in splits.items() for fault in box_faults(*each)
        ]
        leaked = _leaked_ids(leaks, split)
        is_known = leaked or _is_searched(split, unsearched)
        clean = {
            name: _ap_without(each, leaked, scoring) if is_known else math.nan
            for name, each in evaluations.items()
        }
    return Audit(
        splits=splits,
        leaks=leaks,
        faults=tuple(faults),
        suspects=find_suspects(list(evaluations.values())),
        evaluations=evaluations,
        ap_without_leaks=clean,
        flat_images=files.flat_count,
        unsearched=unsearched,
        warnings=tuple(dict.fromkeys((*scored.warnings, *log.warnings))),
        reading=tuple(dict.fromkeys((*scored.reading, *log.reading))),
    )


def _as_splits(truth: Any, options: dict[str, Any]) -> dict[str, GroundTruth]:
    if isinstance(truth, GroundTruth):
        return {split_of(truth): truth}
    if isinstance(truth, Mapping) and truth and all(isinstance(each, GroundTruth) for each in truth.values()):
        return {str(name): each for name, each in truth.items()}
    return read_splits(truth, **options)


def _by_name(detectors: tuple[Any, ...]) -> dict[str, Any]:
    """Return the detectors under the names that they were given, or their files', or their numbers."""
    if len(detectors) == 1 and isinstance(detectors[0], Mapping) and "annotations" not in detectors[0]:
        return {str(name): each for name, each in detectors[0].items()}
    numbers = [f"detector {number + 1}" for number in range(len(detectors))]
    are_files = all(isinstance(each, str | os.PathLike) for each in detectors)
    names = distinct_names(detectors) if are_files else numbers
    return dict(zip(names, detectors, strict=True))


def _loaded(detector: Any) -> Any:
    is_file = isinstance(detector, str | os.PathLike) and is_model(Path(detector))
    return load_detector(detector, purpose="validation") if is_file else detector


def _evaluated(
    truth: GroundTruth,
    detectors: Mapping[str, Any],
    scoring: Mapping[str, Any],
    advance: Callable[[int], None],
) -> dict[str, Evaluation]:
    """Score each detector, after running it if it is a model. `advance` gets the images done so far."""
    evaluations, entries, before = {}, {}, 0

    def progress(done: int, _: int) -> None:
        advance(before + done)

    for name, each in detectors.items():
        with naming_stops(name), suppress_warnings():  # they are recorded below, under its name
            if callable(each):
                ran = run(truth, each, scoring=scoring, timed=False, skip_unreadable=True, progress=progress)
                evaluations[name], entries[name] = ran.evaluation, entries_of(ran)
                before += len(truth.images)
            else:
                evaluations[name] = evaluate(truth, each, **scoring)
                entries[name] = entries_of(evaluations[name])
    record(*attributed(entries))
    return evaluations


def _with_sizes(truth: GroundTruth) -> GroundTruth:
    """Return the truth with the sizes that it does not state read from the images' files."""
    sizes = sizes_of(truth.images, np.arange(len(truth.images)), skip_unreadable=True)
    return truth.replace_unchecked(images=truth.images.replace_unchecked(sizes=sizes))


def _leaked_ids(leaks: tuple[Leak, ...], split: str) -> set[Id]:
    return {each.image_id for each in leaks if each.split == split != each.other_split}


def _is_searched(split: str, unsearched: tuple[str, ...]) -> bool:
    """Return whether to find no leak means that there is none. A test split often comes without labels."""
    return all(name != split and is_same_split(name, "test") for name in unsearched)


def _ap_without(result: Evaluation, leaked: set[Id], scoring: Mapping[str, Any]) -> float:
    if not leaked:
        return result.metrics["AP"]
    kept = [each for each in match_table(result).scope.images.ids.tolist() if each not in leaked]
    if not kept:
        return math.nan
    same_rules = {key: result.settings[key] for key in ("protocol", "iou_type")}
    with suppress_warnings():
        options = {**scoring, **same_rules, "images": kept, "diagnose": False, "accept": STOP_CODES}
        return evaluate(result.truth, result.detections, **options).metrics["AP"]
