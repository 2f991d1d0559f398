"""Boxes or class ids that mean something other than what they were taken for.

Many readings are tried on a small probe. The best is believed only if it gains more there than chance
would, and then also lifts the real AP, which a weak model's boxes do under no reading.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.data import Detections, GroundTruth
from detectval.data.internal import positions
from detectval.detection._diagnosis.case import LEAST_AP_GAIN, Case
from detectval.detection._diagnosis.layouts import (
    BoxReading,
    box_readings,
    looks_normalised,
    network_readings,
)
from detectval.detection._diagnosis.numberings import ClassReading, class_readings, relabelling
from detectval.detection._diagnosis.probe import CHANCE_DEVIATIONS, CONSISTENT_SHARE, PairProbe
from detectval.errors import Notice

_SOUND_AP = 0.5  # at the loosest threshold; misread boxes stay far below it
_SOUND_FIT = 0.6  # per probed detection
_SAMPLE = 1000
_OVERHANG = 0.02  # of its own size, that a label may stick out of the image
_LEAST_GAIN_TO_PREFER = 1.02  # among readings that fit about equally, the likelier one is named


class _BoxFix(NamedTuple):
    reading: BoxReading
    of_truth: bool
    overlaps: Array


def misreadings(case: Case) -> dict[str, Notice]:
    """At most one notice each under "detection-boxes", "truth-boxes" and "detection-classes"."""
    if not len(case.detections) or math.isnan(case.ap) or not _is_suspicious(case):
        return {}
    probe = PairProbe(case.scope)
    overlaps = probe.overlaps(probe.detections.boxes, probe.objects.boxes)
    box_fix = _best_box_fix(case, probe, overlaps) if case.compares_boxes else None
    class_fix = _best_class_fix(case, probe, box_fix.overlaps if box_fix else overlaps)
    if box_fix or class_fix:
        ap = case.ap_with(**_corrected(case, box_fix, class_fix))
        if case.is_clear_gain(ap) or (class_fix and ap > case.ap + LEAST_AP_GAIN):
            return _notices(box_fix, class_fix, case.would_be(ap))
    return _different_units(case)


def _is_suspicious(case: Case) -> bool:
    has_objects = case.table.object_counts[:, 0] > 0
    if case.loose_class_ap[has_objects].mean() < _SOUND_AP:
        return True
    # Large boxes near the origin overlap well even when their far corner is taken for a size.
    sample = case.detections.boxes[:: len(case.detections) // _SAMPLE + 1]
    if (sample[:, 2:] >= sample[:, :2]).all():
        return True
    # A numbering can be right for the first classes and wrong for the rest.
    silent = has_objects & (np.diff(case.table.starts) == 0)
    return bool(silent.any() or len(case.of_undeclared_class(case.detections)))


def _best_box_fix(case: Case, probe: PairProbe, overlaps: Array) -> _BoxFix | None:
    as_given = probe.fit(overlaps)
    if not len(overlaps) or as_given >= _SOUND_FIT * len(probe.detections):
        return None
    found, objects = probe.detections, probe.objects
    readings = [
        *box_readings(found.boxes, probe.detection_sizes, found.origin.box_format, case.box_flags),
        *network_readings(probe),
    ]
    fixes = [
        _BoxFix(
            reading, False, probe.overlaps(reading.apply(found.boxes, probe.detection_sizes), objects.boxes)
        )
        for reading in readings
    ] + [
        _BoxFix(reading, True, probe.overlaps(found.boxes, reading.apply(objects.boxes, probe.object_sizes)))
        for reading in box_readings(
            objects.boxes, probe.object_sizes, objects.origin.box_format, case.truth_box_flags
        )
    ]
    fits = np.array([probe.fit(fix.overlaps) for fix in fixes])
    # Moving the detections off by half their size fits as well as moving the objects back, but for the edges.
    inside = _share_inside(objects.boxes, probe.object_sizes)
    merits = fits * [
        _share_inside(fix.reading.apply(objects.boxes, probe.object_sizes), probe.object_sizes)
        if fix.of_truth
        else inside
        for fix in fixes
    ]
    best = int(np.argmax(merits * _LEAST_GAIN_TO_PREFER >= merits.max()))
    fix = fixes[best]
    if not probe.beats(fits[best], as_given):
        return None
    # The bias is fitted to these very boxes, so it must win by more than one of them.
    if fix.reading.code == "network-scale" and _fit_unbiased(probe, fix) > fits[best] + 1:
        return None
    return fix


def _share_inside(boxes: Array, sizes: Array) -> float:
    """Never 0, so that fits can still be compared."""
    margin = boxes[:, 2:] * _OVERHANG
    outside = (boxes[:, :2] + margin < 0) | (boxes[:, :2] + boxes[:, 2:] - margin > sizes)
    return 1 - np.count_nonzero(outside.any(axis=1) & sizes.all(axis=1)) / (len(boxes) + 1)


def _fit_unbiased(probe: PairProbe, fix: _BoxFix) -> float:
    """A model whose boxes are all shifted or too large gains from some scale, but more from undoing that."""
    boxes, hits = probe.detections.boxes, np.flatnonzero(fix.overlaps)
    rows, objects = probe.pair_detections[hits], probe.objects.boxes[probe.pair_objects[hits]]
    with np.errstate(all="ignore"):
        sizes = boxes[:, 2:] * np.median(objects[:, 2:] / boxes[rows, 2:], axis=0)
    fits = []
    for anchor in (0, 0.5):  # the corner or the centre stays
        starts = boxes[:, :2] + anchor * (boxes[:, 2:] - sizes)
        starts += np.median(objects[:, :2] - starts[rows], axis=0)
        fits.append(probe.fit(probe.overlaps(np.hstack([starts, sizes]), probe.objects.boxes)))
    return max(fits)


def _best_class_fix(case: Case, probe: PairProbe, overlaps: Array) -> ClassReading | None:
    if case.rules.class_agnostic:
        return None
    ids = probe.detections.class_ids
    as_given = probe.fit(overlaps * probe.agreeing(ids))
    readings = list(class_readings(case.detections, case.truth))
    fits = [probe.fit(overlaps * probe.agreeing(reading.apply(ids))) for reading in readings]
    best, located = max(fits, default=0), probe.fit(overlaps)
    # A wrong numbering puts nearly every well-placed box right; a poor classifier has no such cure.
    if best >= CONSISTENT_SHARE * located and (probe.beats(best, as_given) or _mends_all(as_given, best)):
        return readings[fits.index(best)]
    found_ids, true_ids = probe.majority(overlaps)
    if len(found_ids) and as_given < (1 - CONSISTENT_SHARE) * located:
        voted = relabelling(found_ids, true_ids)
        fit = probe.fit(overlaps * probe.agreeing(voted.apply(ids)))
        if fit >= CONSISTENT_SHARE * located and probe.beats(fit, as_given):
            return voted
    return None


def _mends_all(as_given: float, fit: float) -> bool:
    """A gain that is small beside a dominant class, yet too large for a few stray labels."""
    return fit - as_given >= CHANCE_DEVIATIONS**2 / 2


def _corrected(case: Case, box_fix: _BoxFix | None, class_fix: ClassReading | None) -> dict[str, Any]:
    truth, found = case.truth, case.detections
    if box_fix and box_fix.of_truth:
        truth = truth.replace_unchecked(boxes=_boxes_as(box_fix.reading, truth, truth))
        truth = truth.replace_unchecked(areas=np.abs(truth.boxes[:, 2] * truth.boxes[:, 3]))
    elif box_fix:
        found = found.replace_unchecked(boxes=_boxes_as(box_fix.reading, found, truth))
    if class_fix:
        found = found.replace_unchecked(class_ids=class_fix.apply(found.class_ids))
    return {"truth": truth, "detections": found}


def _boxes_as(reading: BoxReading, table: GroundTruth | Detections, truth: GroundTruth) -> Array:
    sizes = truth.images.sizes[positions(table.image_ids, truth.images.ids)]
    return np.ascontiguousarray(reading.apply(table.boxes, sizes))


def _notices(box_fix: _BoxFix | None, class_fix: ClassReading | None, outcome: str) -> dict[str, Notice]:
    notices = {}
    if box_fix:
        reading = box_fix.reading
        part, owner = ("truth", "ground truth's") if box_fix.of_truth else ("detection", "detections'")
        notices[f"{part}-boxes"] = Notice(
            f"truth-{reading.code}" if box_fix.of_truth else reading.code,
            f"The {owner} boxes look like {reading.looks_like}; {reading.fix}"
            f"{' and the classes mended' if class_fix else ''}, {outcome}.",
        )
    if class_fix:
        notices["detection-classes"] = Notice(
            "class-numbering",
            f"The detections' class ids look like {class_fix.looks_like}; {class_fix.fix}"
            f"{' and the boxes mended' if box_fix else ''}, {outcome}.",
        )
    return notices


def _different_units(case: Case) -> dict[str, Notice]:
    """Fractions against pixels are wrong even where no image size is known to prove it."""
    truth_is, found_is = looks_normalised(case.truth.boxes), looks_normalised(case.detections.boxes)
    if truth_is == found_is or not case.compares_boxes or case.ap > 0:
        return {}
    if truth_is:
        message = "The ground truth's boxes look normalised, but the detections' are in pixels. Scale either."
        return {"truth-boxes": Notice("truth-normalised-boxes", message)}
    message = "The detections' boxes look normalised, but the ground truth's are in pixels. Scale them."
    return {"detection-boxes": Notice("normalised-boxes", message)}
