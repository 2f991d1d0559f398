"""What a detector knows of its classes, put to the join that all readers use."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT, COCO_IDS, is_text, positions
from detectval.data._rows import detector_classes
from detectval.errors import InputError, record, suppress_warnings, warn
from detectval.inference._detector import ClassRule, Detector
from detectval.reading._merging import merged_ids, unmerged
from detectval.reading._model_classes import ClassMap, map_classes

# COCO's 80 classes have ids from 1 to 90. SSDs number them by id - 1, and DETRs by id.
_FIRST_ID_BY_COUNT = {90: 1, 91: 0}
_CLASSES_NAMED = 5
_LARGEST_ID = 100_000  # that a network would have a column for


class ClassPairing(NamedTuple):
    by_number: ClassMap
    names: Array | None = None  # sorted, where the detections give their classes by name

    def __call__(self, found: Detections) -> Detections:
        """Return the detections under the data set's class ids, without the classes that it lacks."""
        if self.names is not None and len(found):
            found = found.replace_unchecked(class_ids=np.searchsorted(self.names, found.class_ids))
        return self.by_number.apply(found)


def shows_classes_late(detector: Detector) -> bool:
    """Return whether only its detections show how it numbers classes.

    A plain function without class names may give names, the truth's ids, or positions.
    """
    return detector.spec.takes == "image" and not detector.spec.class_names


def pair_classes(
    detector: Detector, truth: GroundTruth, found: Array | None = None, scored: Array | None = None
) -> ClassPairing:
    """Return how the model's classes pair with the truth's, and record the rule.

    `found` holds the class of each detection, and `scored` the ids of the classes that were chosen.
    """
    if found is not None and shows_classes_late(detector):
        seen = np.unique(found)
        if set(seen.tolist()) <= set(unmerged(truth).classes.ids.tolist()):
            return ClassPairing(ClassMap("number", truth.classes.ids, seen))
        if is_text(seen):
            with suppress_warnings():  # a class that it did not find is no class that it lacks
                return ClassPairing(map_classes(seen.tolist(), len(seen), truth), seen)
    with suppress_warnings() as log:
        mapping = class_map(detector, truth, scored, detector.class_rule)
    record(*log.reading)
    if not any(each.question == "classes-paired-by" for each in log.reading):
        decide("classes-paired-by", mapping.rule, "file" if mapping.rule == "name" else "default")
    known = mapping.ids[mapping.rows[mapping.rows != ABSENT]] if log.warnings else mapping.ids
    for code, message in log.warnings:
        if code != "classes-not-in-model":
            warn(code, message)
        elif scored is None or not np.isin(scored, known).all():
            warn(code, f"{message}. To score only the classes that it has, give {_only(truth, known)}")
    return ClassPairing(mapping)


def class_map(detector: Detector, truth: GroundTruth, scored: Array | None, rule: ClassRule) -> ClassMap:
    """Return the pairing by the usual join, or by another rule."""
    count, ids = detector.class_count, unmerged(truth).classes.ids
    if rule == "id":
        return ClassMap(
            "id", merged_ids(ids, truth), positions(np.arange(max(count or 0, ids.max() + 1)), ids)
        )
    if isinstance(rule, int):
        mapping = _by_coco_id(rule, truth) or map_classes(None, rule, truth)
        spare = np.full(max((count or 0) - rule, 0), ABSENT)
        return replace(mapping, rows=np.append(mapping.rows, spare))
    usual = None if detector.spec.class_names else count or detector.output_head.usual_class_count
    try:
        return _by_coco_id(usual, truth) or _by_join(detector, truth, scored)
    except InputError:
        if rule != "agnostic":
            raise
        return ClassMap("no class", ids if scored is None else scored, np.zeros(count or 1, np.int64))


def with_merged_classes(detector: Detector, truth: GroundTruth) -> Detector:
    """Return the detector with the classes that the truth's map merges as one class, before its NMS."""
    if not truth.origin.renames or shows_classes_late(detector):
        return detector
    try:
        with suppress_warnings():
            mapping = class_map(detector, truth, None, detector.class_rule)
    except InputError:  # the run reports it
        return detector
    if mapping.rule == "number":
        ids = merged_ids(np.arange(unmerged(truth).classes.ids.max(initial=0) + 1), truth)
        mapping = ClassMap("number", ids, np.arange(len(ids)))
    own = np.flatnonzero(mapping.rows != ABSENT)
    ids = mapping.ids[mapping.rows[own]]
    groups = (own[ids == id_].tolist() for id_ in np.unique(ids))
    return replace(detector, merged_classes=tuple(tuple(group) for group in groups if len(group) > 1))


def other_class_rules(detector: Detector, truth: GroundTruth) -> list[ClassRule]:
    """Return the rules besides the usual join by which a model may number the truth's classes."""
    classes, count, names = detector_classes(unmerged(truth)), detector.class_count, detector.spec.class_names
    rules: list[ClassRule] = []
    if not names:
        rules += [len(classes)] if count in (None, len(classes) + 1) else []
        rules += [len(COCO_IDS), int(COCO_IDS[-1])] if count is None else []
    # Ids that run on from 0 or 1 are a matter of --first-class.
    has_ids = (
        not is_text(classes.ids) and classes.ids.min() >= 0 and len(classes) < classes.ids.max() < _LARGEST_ID
    )
    if has_ids and not detector.spec.first_class and (not names or list(names) == list(classes.names)):
        rules.append("id")
    return rules


def _by_join(detector: Detector, truth: GroundTruth, scored: Array | None) -> ClassMap:
    """Pair classes as the readers do.

    A model of one class that has no name in the data set is taken for the one class that is scored.
    """
    names, count = detector.spec.class_names, detector.class_count
    try:
        return map_classes(names, count, truth)
    except InputError as error:
        if scored is None or count != 1:
            raise
        if len(scored) != 1:
            raise InputError(f"{error}, or name its one class with --only-classes") from error
        return ClassMap("position", scored, np.zeros(1, np.int64))


def _by_coco_id(count: int | None, truth: GroundTruth) -> ClassMap | None:
    if count not in _FIRST_ID_BY_COUNT or count == len(unmerged(truth).classes):
        return None
    with suppress(InputError):
        mapping = map_classes(None, len(COCO_IDS), truth)
        rows = np.full(count, ABSENT)
        rows[COCO_IDS - _FIRST_ID_BY_COUNT[count]] = mapping.rows
        return ClassMap("COCO id", mapping.rows if mapping.rule == "number" else mapping.ids, rows)
    return None


def _only(truth: GroundTruth, ids: Array) -> str:
    names = list(compress(truth.classes.names, np.isin(truth.classes.ids, ids)))
    listed = ",".join(names)
    if len(names) > _CLASSES_NAMED:
        return "them to --only-classes"
    return f'--only-classes "{listed}"' if " " in listed else f"--only-classes {listed}"
