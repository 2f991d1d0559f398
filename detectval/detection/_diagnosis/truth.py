"""Faults of the ground truth."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.data._rows import from_xywh, to_xywh
from detectval.detection._diagnosis.case import Case, Fault, Finding, some_of
from detectval.errors import Notice
from detectval.reading._boxes import LAYOUTS

_CHEAP_TO_RESCORE = 100_000  # detections
_SAMPLE = 1000
_FEWEST_CROWDS = 8
_MANY_CROWDS, _MOSTLY_CROWDS = 0.3, 0.6  # of the annotations; COCO's share is 0.01
_FOUND_SHARE = 0.6  # of the crowds, that a single detection fits as it would one object
_FEWEST_BOXES = 10
_OVERHANG = 0.02  # of the image, that labels may stick out
_IMPOSSIBLE_SHARE = 0.2
_AT_EDGE = 0.01  # pixels
_FEWEST_AT_EDGE = 3


def no_objects(case: Case) -> Finding:
    if case.table.object_counts[:, 0].any():
        return None
    cause = (
        f"None of the ground truth's {len(case.truth):,} annotations counts (they are crowds, difficult, or "
        "outside the chosen images and classes), so there are no objects"
        if len(case.truth)
        else "The ground truth has no objects"
    )
    return Notice("no-objects", f"{cause} and every metric is undefined. Check the file and the split.")


def undeclared_classes(case: Case) -> Finding:
    rows = case.of_undeclared_class(case.truth)
    if not len(rows) or case.result._subsets.get("classes") is not None:
        return None
    return Fault(
        "undeclared-truth-classes",
        f"{len(rows):,} of {len(case.truth):,} objects have a class that is not declared among the ground "
        f"truth's categories ({some_of(case.truth.class_ids[rows])}), and would go unscored. Declare it.",
    )


def repeated_objects(case: Case) -> Finding:
    truth, kept = case.given.truth, ~case.given.repeated_objects  # not the copies that a protocol makes
    if case.rules.crowds in ("region", "missed"):  # a second copy of a region changes nothing
        kept |= truth.crowd
    if kept.all():
        return None
    if case.rules.repeated_objects == "dropped":
        change, ap = "This protocol drops them; if they counted", case.ap_with(repeated_objects="counted")
    else:
        change, ap = "Each counts as an object to find; without them", case.ap_with(truth=truth[kept])
    return Notice(
        "repeated-objects",
        f"{np.count_nonzero(~kept):,} of the labels are exact duplicates of another (images "
        f"{some_of(truth.image_ids[~kept])}). {change}, {case.would_be(ap)}. Remove the repeated rows.",
    )


def more_objects_than_cap(case: Case) -> Finding:
    table, cap = case.table, case.rules.max_detections[-1]
    if case.rules.cap_per == "whole-class":
        return None
    counted = table.object_counted[0]
    images = case.scope.object_images[table.object_rows[counted]].astype(np.int64)
    if np.bincount(images).max(initial=0) <= cap:
        return None
    per_class = case.rules.cap_per == "class"
    cells = images * len(table.classes) + table.object_classes[counted] if per_class else images
    counts = np.diff(np.flatnonzero(np.diff(cells, prepend=-1, append=-1)))  # the cells come in order
    if counts.max() <= cap:
        return None
    enough = int(counts.max())
    evidence = ""
    if len(table.rows) < len(case.detections) <= _CHEAP_TO_RESCORE:
        enough = max(enough, int(np.bincount(case.scope.detection_images + 1)[1:].max()))
        evidence = f"; with --max-dets {enough}, {case.would_be(case.ap_with(max_detections=(enough,)))}"
    ceiling = np.minimum(counts, cap).sum() / counts.sum()
    return Notice(
        "objects-over-cap",
        f"Images hold up to {counts.max():,} objects{' of one class' if per_class else ''}, but only the top "
        f"{cap:,} detections are scored, so recall cannot pass {ceiling:.3f}"
        f"{evidence or f'; raise the cap with --max-dets {enough} or more'}.",
    )


def sizeless_objects(case: Case) -> Finding:
    """Find objects that nothing can match. Labelling tools export an undrawn one with the box 0, 0, 0, 0."""
    boxes, table = case.truth.boxes, case.table
    is_empty: Any = (boxes[:, 2] <= 0) | (boxes[:, 3] <= 0)
    if not case.compares_boxes or not is_empty.any():
        return None
    if case.rules.inclusive_pixels:  # a side of 0 is then one pixel
        is_empty = ~boxes.any(axis=1) | (boxes[:, 2:] < 0).any(axis=1)
    if not len(rows := table.object_rows[is_empty[table.object_rows] & ~case.truth.crowd[table.object_rows]]):
        return None
    ap = case.ap_with(truth=case.truth[np.delete(np.arange(len(boxes)), rows)])
    return Notice(
        "sizeless-objects",
        f"{len(rows):,} of {len(boxes):,} objects have a width or height that is zero or negative (images "
        f"{some_of(case.truth.image_ids[rows])}), so nothing can match them; without them, "
        f"{case.would_be(ap)}. Remove them, or put their corners in order.",
    )


def many_crowds(case: Case) -> Finding:
    """Find single objects that are marked as crowds, as CVAT marks every brush mask."""
    truth, count = case.truth, np.count_nonzero(case.truth.crowd)
    if case.rules.crowds in ("counted", "group") or count < max(_FEWEST_CROWDS, _MANY_CROWDS * len(truth)):
        return None
    if truth.origin.layout == "stated":
        return None  # not a COCO file, and so the regions that a benchmark means to be ignored
    as_objects = case.rescored(truth=truth.replace_unchecked(crowd=np.zeros_like(truth.crowd)))
    partners = as_objects._table.partners(case.loosest).objects
    found = np.count_nonzero(truth.crowd[partners[partners >= 0]])
    if count < _MOSTLY_CROWDS * len(truth) and found < _FOUND_SHARE * count:
        return None
    return Fault(
        "many-crowds",
        f"{count:,} of {len(truth):,} annotations are marked as crowds, so they are not objects to find. "
        f"CVAT marks every brush mask so. If they are single objects, set iscrowd to 0, and "
        f"{case.would_be(as_objects.metrics['AP'])}.",
    )


def impossible_boxes(case: Case) -> Finding:
    """Find one wrong layout on both sides. The boxes still match, so only their geometry gives it away."""
    rows = case.table.object_rows[:: len(case.table.object_rows) // _SAMPLE + 1]
    boxes, sizes = case.truth.boxes[rows], case.scope.images.sizes[case.scope.object_images[rows]]
    limits, read_as = np.where(sizes > 0, sizes, np.inf), case.truth.origin.box_format
    if len(rows) < _FEWEST_BOXES or (share := _is_impossible(boxes, limits).mean()) < _IMPOSSIBLE_SHARE:
        return None
    for name in ("cxcywh", "xyxy", "xywh"):  # the one that needs the most evidence first
        other = to_xywh(from_xywh(boxes, read_as), name)
        if _is_impossible(other, limits).any():
            continue
        # Boxes that really stick out also move inside when taken for centres, but not just up to the edge.
        at_edge, beyond = (abs(other[:, :2]) < _AT_EDGE).sum(), (other[:, :2] < -_AT_EDGE).sum()
        if name == "cxcywh" and at_edge < _FEWEST_AT_EDGE + beyond:
            continue
        option = f"--truth-box-format {name}" if case.truth.origin.layout else f'box_format="{name}"'
        return Fault(
            "truth-box-format",
            f"The ground truth's boxes look like {LAYOUTS[name]} read as {read_as}: {share:.0%} of them "
            f"reach outside their image or have a negative size, and as {name} none would. Pass {option}, "
            "and check the detections too.",
        )
    return None


def _is_impossible(boxes: Array, limits: Array) -> Array:
    starts, extents = boxes[:, :2], boxes[:, 2:]
    is_outside = (starts < -_OVERHANG * limits) | (starts + extents > (1 + _OVERHANG) * limits)
    return np.asarray((is_outside | (extents < 0)).any(axis=1))
