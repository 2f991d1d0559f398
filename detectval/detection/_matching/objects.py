"""The objects that take part, laid out for the matching kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel
from detectval.data import GroundTruth
from detectval.detection._ordering import group_twice
from detectval.detection._protocols.rules import RowFilter, Rules
from detectval.detection._scoping import Scope, without


class Objects(NamedTuple):
    """In order of image, then class."""

    starts: Array  # by image
    rows: Array
    classes: Array
    edges: Array  # rows of left, top, right, bottom and area, so that the IoU loop vectorises
    is_region: Array
    is_reusable: Array


def lay_out_objects(scope: Scope, rules: Rules, row_filter: RowFilter, is_region: Array) -> Objects:
    truth, images = scope.truth, without(row_filter.dropped_objects, scope.object_images)
    if rules.crowds == "dropped":
        images = without(truth.crowd, images)
    if rules.repeated_objects == "dropped":
        images = without(scope.repeated_objects, images)
    order: Any = slice(None) if row_filter.object_order is None else row_filter.object_order
    rows, starts = group_twice(
        images[order], len(scope.images), scope.object_classes[order], len(scope.classes)
    )
    rows = rows if row_filter.object_order is None else order[rows].astype(np.int32)
    edges = np.empty((5, len(rows)))
    _fill_edges(truth.boxes, rows, float(rules.inclusive_pixels), edges)
    is_reusable = truth.crowd & (rules.crowds != "counted") | truth.difficult & (rules.difficult == "ignored")
    classes = np.zeros_like(rows) if rules.class_agnostic else scope.object_classes.take(rows)
    return Objects(starts, rows, classes, edges, is_region.take(rows), is_reusable.take(rows))


def counted_by_area(truth: GroundTruth, rules: Rules, rows: Array, also_ignored: Array | None) -> Array:
    """Which of these rows count, as [area range, object]."""
    ignored = truth.crowd & (rules.crowds in ("region", "ignored"))
    ignored |= truth.difficult & (rules.difficult != "counted")
    if also_ignored is not None:
        ignored |= also_ignored
    regular, areas = ~ignored.take(rows), truth.areas.take(rows)
    return np.array([regular & (areas >= low) & (areas <= high) for _, low, high in rules.area_ranges])


@kernel
def _fill_edges(boxes: Array, rows: Array, extra_pixel: float, edges: Array) -> None:
    for place in range(len(rows)):
        box = boxes[rows[place]]
        width, height = box[2] + extra_pixel, box[3] + extra_pixel
        edges[0, place], edges[1, place] = box[0], box[1]
        edges[2, place], edges[3, place], edges[4, place] = box[0] + width, box[1] + height, width * height
