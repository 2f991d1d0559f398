"""One class under two names, such as `sofa` and `couch`, where neither side lists its classes."""

from __future__ import annotations

import numpy as np

from detectval.data.internal import ABSENT, is_text
from detectval.detection._diagnosis.case import Case
from detectval.detection._diagnosis.probe import PairProbe
from detectval.detection._scoping import scope_of
from detectval.errors import Notice

_SAME_CLASS_SHARE = 0.5  # of a name's most confident detections, that lie on the other name's objects


def synonyms(case: Case) -> Notice | None:
    scope, table = case.scope, case.table
    if case.truth.classes.declared or not is_text(scope.classes.ids) or case.rules.class_agnostic:
        return None
    has_objects, has_detections = table.object_counts[:, 0] > 0, np.diff(table.starts) > 0
    missed, strange = has_objects & ~has_detections, has_detections & ~has_objects
    if not missed.any() or "unknown-class-names" in dict(case.detections.warnings):
        return None
    objects = case.truth[missed[scope.object_classes] & (scope.object_classes != ABSENT)]
    pairs = {}
    for row in np.flatnonzero(strange):
        found = case.detections[scope.detection_classes == row]
        if meant := _class_beneath(PairProbe(scope_of(objects, found))):
            pairs[scope.classes.ids.item(row)] = meant
    if not pairs:
        return None
    names, rows = np.unique(case.detections.class_ids, return_inverse=True)
    renamed = np.array([pairs.get(name, name) for name in names.tolist()])[rows]
    ap = case.ap_with(detections=case.detections.replace_unchecked(class_ids=renamed))
    listing = ", ".join(f"{name!r} on {meant!r}" for name, meant in pairs.items())
    return Notice(
        "unknown-class-names",
        f"Detections of a class that the ground truth lacks lie on objects of one that is never detected "
        f"({listing}). If they are the same, {case.would_be(ap)}.",
    )


def _class_beneath(probe: PairProbe) -> str | None:
    hits = np.flatnonzero(probe.overlaps(probe.detections.boxes, probe.objects.boxes))
    rows, beneath = probe.pair_detections[hits], probe.objects.class_ids[probe.pair_objects[hits]]
    for name in np.unique(beneath).tolist():
        # The detections come best first, and no more can be right than there are objects.
        sought = min(int(np.sum(probe.objects.class_ids == name)), len(probe.detections))
        if len(np.unique(rows[(beneath == name) & (rows < sought)])) >= _SAME_CLASS_SHARE * sought:
            return str(name)
    return None
