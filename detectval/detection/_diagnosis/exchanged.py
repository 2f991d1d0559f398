"""Some classes in each other's places, as when two lists of the same names are sorted differently."""

from __future__ import annotations

import numpy as np

from detectval.data.internal import ABSENT, positions
from detectval.detection._diagnosis.case import Case
from detectval.detection._diagnosis.numberings import relabelling
from detectval.detection._diagnosis.probe import CONSISTENT_SHARE, PairProbe
from detectval.detection._scoping import scope_of
from detectval.errors import Notice

_FAILED_AP = 0.1  # at the loosest threshold
_FEWEST = 3  # objects and detections of a class
_LEAST_GAIN = 0.1  # in the AP of a class that is put right


def exchanged_classes(case: Case) -> Notice | None:
    """The other classes score well, which hides it from the search for one wrong numbering."""
    scope, table = case.scope, case.table
    is_judged = np.minimum(table.object_counts[:, 0], np.diff(table.starts)) >= _FEWEST
    failed = np.append(is_judged & (case.loose_class_ap < _FAILED_AP), False)  # the last is for ABSENT
    if np.count_nonzero(failed) < 2:
        return None
    objects = case.truth[failed[scope.object_classes] & (scope.object_images != ABSENT)]
    probe = PairProbe(scope_of(objects, case.detections[failed[scope.detection_classes]]))
    overlaps = probe.overlaps(probe.detections.boxes, probe.objects.boxes)
    found_ids, true_ids = probe.majority(overlaps)
    # Places are exchanged only if each class that is taken moves on to another.
    moves = (found_ids.astype(str) != true_ids.astype(str)) & (positions(true_ids, found_ids) != ABSENT)
    moves &= positions(found_ids, true_ids) != ABSENT
    if not moves.any():
        return None
    reading = relabelling(found_ids[moves], true_ids[moves], others_stay=True)
    overlaps *= (positions(probe.detections.class_ids, found_ids[moves]) != ABSENT)[probe.pair_detections]
    as_given, mended = (
        probe.fit(overlaps * probe.agreeing(ids))
        for ids in (probe.detections.class_ids, reading.apply(probe.detections.class_ids))
    )
    if mended < CONSISTENT_SHARE * probe.fit(overlaps) or not probe.beats(mended, as_given):
        return None
    ap = case.ap_with(
        detections=case.detections.replace_unchecked(class_ids=reading.apply(case.detections.class_ids))
    )
    if (ap - case.ap) * np.count_nonzero(table.object_counts[:, 0]) < _LEAST_GAIN * moves.sum():
        return None
    return Notice(
        "class-numbering",
        f"The detections' class ids look like {reading.looks_like}; {reading.fix}, {case.would_be(ap)}.",
    )
