"""Overlaps of two boxes, for kernels. They have no branches that stop a loop from vectorising."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper

Real: TypeAlias = Any  # float32 or float64, as the boxes are
Box: TypeAlias = tuple[Real, Real, Real, Real]  # x1, y1, x2, y2

# A bare literal would widen float32 arithmetic to float64, which halves the boxes per instruction.
ZERO, ONE, HALF = np.float32(0), np.float32(1), np.float32(0.5)
_ASPECT_WEIGHT = 4 / math.pi**2


@helper
def larger(a: Real, b: Real) -> Real:
    return a if a > b else b  # one instruction, where `max` also looks for NaN


@helper
def smaller(a: Real, b: Real) -> Real:
    return a if a < b else b


@helper
def _ratio(part: Real, whole: Real) -> Real:
    return part / whole if whole > ZERO else ZERO


@helper
def box_in_row(boxes: Array, row: int) -> Box:
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@helper
def box_in_column(columns: Array, column: Any) -> Box:
    """Return one of the boxes stored as (4, N), where neighbours load together."""
    return columns[0, column], columns[1, column], columns[2, column], columns[3, column]


@helper
def is_regular(box: Box) -> bool:
    """Return whether both sides are finite and not negative."""
    width, height = box[2] - box[0], box[3] - box[1]
    return (width >= ZERO) & (height >= ZERO) & (width + height < np.inf)


@helper
def area(box: Box) -> Real:
    return larger(box[2] - box[0], ZERO) * larger(box[3] - box[1], ZERO)


@helper
def intersection(a: Box, b: Box) -> Real:
    return area((larger(a[0], b[0]), larger(a[1], b[1]), smaller(a[2], b[2]), smaller(a[3], b[3])))


@helper
def _union(a: Box, b: Box) -> Real:
    return area(a) + area(b) - intersection(a, b)


@helper
def _hull(a: Box, b: Box) -> Box:
    return smaller(a[0], b[0]), smaller(a[1], b[1]), larger(a[2], b[2]), larger(a[3], b[3])


@helper
def share(shared: Real, own_area: Real, other_area: Real, other_is_region: bool) -> Real:
    """Return a shared area over the union or, against a region such as a crowd, over the first shape."""
    return _ratio(shared, own_area if other_is_region else own_area + other_area - shared)


@helper
def overlap(a: Box, b: Box, a_area: Real, b_area: Real, b_is_region: bool) -> Real:
    """Box IoU. With width times height for the areas, it is pycocotools' arithmetic to the bit."""
    return share(intersection(a, b), a_area, b_area, b_is_region)


@helper
def iou(a: Box, b: Box) -> Real:
    return overlap(a, b, area(a), area(b), False)


@helper
def ioa(a: Box, b: Box) -> Real:
    return _ratio(intersection(a, b), area(a))


@helper
def giou(a: Box, b: Box) -> Real:
    hull_area = area(_hull(a, b))
    return iou(a, b) - _ratio(hull_area - _union(a, b), hull_area)


@helper
def diou(a: Box, b: Box) -> Real:
    left, top, right, bottom = _hull(a, b)
    width, height = right - left, bottom - top
    across, down = ((a[0] - b[0]) + (a[2] - b[2])) * HALF, ((a[1] - b[1]) + (a[3] - b[3])) * HALF
    return iou(a, b) - _ratio(across * across + down * down, width * width + height * height)


@helper
def _aspect_angle(box: Box) -> Real:
    return math.atan2(larger(box[2] - box[0], ZERO), larger(box[3] - box[1], ZERO))


@helper
def ciou(a: Box, b: Box) -> Real:
    mismatch = _ASPECT_WEIGHT * (_aspect_angle(a) - _aspect_angle(b)) ** 2
    return diou(a, b) - mismatch * _ratio(mismatch, ONE - iou(a, b) + mismatch)
