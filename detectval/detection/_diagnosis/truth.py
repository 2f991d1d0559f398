"""Faults of the ground truth."""

from __future__ import annotations

import numpy as np

from detectval.detection._diagnosis.case import Case, some_of
from detectval.detection._diagnosis.signs import negative_size_count
from detectval.errors import Notice

_CHEAP_TO_RESCORE = 100_000  # detections
_SAMPLE = 1000
_FEWEST_BOXES = 10
_OVERHANG = 1.02  # labels may stick out of the image a little
_OUTSIDE_SHARE = 0.2


def no_objects(case: Case) -> Notice | None:
    if case.table.object_counts[:, 0].any():
        return None
    cause = (
        f"None of the ground truth's {len(case.truth):,} annotations counts (they are crowds, difficult, or "
        "outside the chosen images and classes), so there are no objects"
        if len(case.truth)
        else "The ground truth has no objects"
    )
    return Notice("no-objects", f"{cause} and every metric is undefined. Check the file and the split.")


def undeclared_classes(case: Case) -> Notice | None:
    rows = case.of_undeclared_class(case.truth)
    if not len(rows):
        return None
    return Notice(
        "undeclared-truth-classes",
        f"{len(rows):,} of {len(case.truth):,} objects have a class that is not declared among the ground "
        f"truth's categories ({some_of(case.truth.class_ids[rows])}), and go unscored. Declare it.",
    )


def repeated_objects(case: Case) -> Notice | None:
    truth, kept = case.given.truth, ~case.given.repeated_objects  # not the copies that a protocol makes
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


def more_objects_than_cap(case: Case) -> Notice | None:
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


def negative_sizes(case: Case) -> Notice | None:
    if not (count := negative_size_count(case.truth)):
        return None
    return Notice(
        "negative-truth-sizes",
        f"{count:,} of {len(case.truth):,} objects have a negative width or height, so nothing can match "
        "them. Put each box's corners in order.",
    )


def sizeless_objects(case: Case) -> Notice | None:
    """Labelling tools export an annotation that was never drawn with the box 0, 0, 0, 0."""
    boxes, table = case.truth.boxes, case.table
    is_empty = (boxes[:, 2] == 0) | (boxes[:, 3] == 0)
    if not case.compares_boxes or not is_empty.any():
        return None
    if case.rules.inclusive_pixels:  # a side of 0 is then one pixel
        is_empty = ~boxes.any(axis=1)
    counted = table.object_rows[table.object_counted[0]]
    if not len(rows := counted[is_empty[counted]]):
        return None
    ap = case.ap_with(truth=case.truth[np.delete(np.arange(len(boxes)), rows)])
    return Notice(
        "sizeless-objects",
        f"{len(rows):,} of {len(boxes):,} objects have a width or height of zero (images "
        f"{some_of(case.truth.image_ids[rows])}). Nothing can match them, so each counts as a miss; without "
        f"them, {case.would_be(ap)}. Remove the empty annotations.",
    )


def placeholder_areas(case: Case) -> Notice | None:
    """Exporters that do not work out `area` write -1 or 0. A few real masks have no area."""
    areas, protocol_has_sizes = case.truth.areas, case.rules.area_ranges[0].low >= 0
    if not protocol_has_sizes or areas.min(initial=1) > 0:
        return None
    has_extent = (case.truth.boxes[:, 2:] > 0).all(axis=1)
    negative, zero = (np.count_nonzero(has_extent & sign) for sign in (areas < 0, areas == 0))
    if negative:
        fault = f"{negative:,} of {len(areas):,} objects have a negative `area`, so no size range counts them"
    elif 2 * zero > len(areas):
        fault = f"{zero:,} of {len(areas):,} objects have an `area` of 0, so all of those count as small"
    else:
        return None
    return Notice("placeholder-areas", f"{fault}. Remove `area`, and width times height stands in.")


def corners_as_sizes(case: Case) -> Notice | None:
    """When the detections share the mistake, they still match, and only the image's edges give it away."""
    if case.truth.origin.box_format != "xywh":
        return None
    rows = case.table.object_rows[:: len(case.table.object_rows) // _SAMPLE + 1]
    boxes, sizes = case.truth.boxes[rows], case.scope.images.sizes[case.scope.object_images[rows]] * _OVERHANG
    starts, extents = boxes[:, :2], boxes[:, 2:]
    if len(rows) < _FEWEST_BOXES or not ((starts <= extents) & (extents <= sizes)).all():
        return None
    outside = (starts + extents > sizes).any(axis=1).mean()
    if outside < _OUTSIDE_SHARE:
        return None
    fix = "Pass --truth-box-format xyxy" if case.truth_box_flags else "Convert them"
    return Notice(
        "truth-box-format",
        f"The ground truth's boxes look like corners (xyxy) read as xywh: {outside:.0%} of them reach "
        f"outside their image, and as corners none would. {fix}, and check the detections too.",
    )
