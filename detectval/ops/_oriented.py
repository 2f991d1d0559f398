"""IoU and non-maximum suppression for oriented boxes.

ProbIoU compares the Gaussians that have the centres and the variances of two rectangles.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, require_choice
from detectval._jit import helper, kernel, load_word, run_parallel, trailing_zeros
from detectval._opencv import import_opencv
from detectval.ops._checks import as_cap, as_fraction
from detectval.ops._geometry import Box, box_in_column, box_in_row, intersection, larger, smaller
from detectval.ops._nms import as_class_indices, as_scores
from detectval.ops._quadrilaterals import (
    Quadrilaterals,
    as_quadrilaterals,
    fill_ious,
    hull_overlap,
    new_bench,
    prepare,
    quadrilateral_iou,
)
from detectval.ops._suppression import (
    ROUNDING_MARGIN,
    best_first,
    class_of,
    index_of,
    regroup,
    room_for_strips,
    strip_at,
)

_X, _Y, _XX, _YY, _XY, _ROOT_DETERMINANT = range(6)
_EPSILON = 1e-7  # as in Ultralytics, so that the values are those that its users know
_ROUNDING = 0.01  # pixels, by which the corners of a saved rectangle may be off
_FINE_IN_FLOAT32 = 2.0**15  # pixels from the origin; OpenCV works in float32
_FARTHEST = 40.0  # beyond this distance, ProbIoU is 0 in float64

_PAIRS_PER_TASK = 1 << 17
_WORD = 8  # bytes
_AREA, _GONE = 4, -1.0


def as_gaussians(corners: Array) -> Array:
    """Return the Gaussian of the smallest rectangle round each quadrilateral.

    A row holds centre, covariance and its size.
    """
    gaussians = np.empty((len(corners), 6))
    _fill_gaussians(_with_ties_settled(corners), gaussians)
    return gaussians


def _with_ties_settled(corners: Array) -> Array:
    """Choose between equally small rectangles as OpenCV does, and so Ultralytics.

    They tie round a clipped label.
    """
    a, b, c, d = corners.swapaxes(0, 1)
    skew = np.hypot(*(a + c - b - d).T) + np.abs(np.hypot(*(c - a).T) - np.hypot(*(d - b).T))
    rows = np.flatnonzero((skew > _ROUNDING) & (np.hypot(*a.T) < _FINE_IN_FLOAT32))
    if len(rows):
        cv2, corners = import_opencv(), corners.copy()
        corners[rows] = [cv2.boxPoints(cv2.minAreaRect(each)) for each in corners[rows].astype(np.float32)]
    return corners


@helper
def _extent(points: Array, cos: float, sin: float) -> tuple[float, float]:
    """Return the middle, from the first point, and the length of the points' shadow on this direction."""
    low = high = 0.0
    for at in range(1, 4):
        along = (points[at, 0] - points[0, 0]) * cos + (points[at, 1] - points[0, 1]) * sin
        low, high = smaller(low, along), larger(high, along)
    return (low + high) / 2, high - low


@helper
def _tightest_direction(points: Array) -> tuple[float, float]:
    """Return the direction of the smallest rectangle round the points. It has a side through two of them."""
    best, least = (1.0, 0.0), np.inf
    for first in range(3):
        for second in range(first + 1, 4):
            across, down = points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]
            length = math.sqrt(across * across + down * down)
            if length > 0:
                cos, sin = across / length, down / length
                area = _extent(points, cos, sin)[1] * _extent(points, -sin, cos)[1]
                if area < least:
                    best, least = (cos, sin), area
    return best


@kernel
def _fill_gaussians(corners: Array, gaussians: Array) -> None:
    for row in range(len(corners)):
        points, gaussian = corners[row], gaussians[row]
        cos, sin = _tightest_direction(points)
        (along, width), (across, height) = _extent(points, cos, sin), _extent(points, -sin, cos)
        wide, high = width * width / 12, height * height / 12
        gaussian[_X] = points[0, 0] + along * cos - across * sin
        gaussian[_Y] = points[0, 1] + along * sin + across * cos
        gaussian[_XX], gaussian[_YY] = (
            wide * cos * cos + high * sin * sin,
            wide * sin * sin + high * cos * cos,
        )
        gaussian[_XY], gaussian[_ROOT_DETERMINANT] = (wide - high) * cos * sin, width * height / 12


@helper
def probiou(a: Array, b: Array) -> float:
    """Return one minus the Hellinger distance, which follows from the Bhattacharyya distance."""
    xx, yy, xy = a[_XX] + b[_XX], a[_YY] + b[_YY], a[_XY] + b[_XY]
    across, down, determinant = a[_X] - b[_X], a[_Y] - b[_Y], larger(xx * yy - xy * xy, 0.0)
    apart = (xx * down * down + yy * across * across - 2 * xy * across * down) / (determinant + _EPSILON) / 4
    sizes = 4 * a[_ROOT_DETERMINANT] * b[_ROOT_DETERMINANT]
    if apart > _FARTHEST or sizes == 0:
        return 0.0
    distance = larger(apart + math.log(determinant / (sizes + _EPSILON) + _EPSILON) / 2, _EPSILON)
    return larger(1 - math.sqrt(1 - math.exp(-distance) + _EPSILON), 0.0)


def oriented_iou(a: ArrayLike, b: ArrayLike, *, kind: str = "iou") -> Array:
    """Return the overlap of every oriented box of `a` with every one of `b`, as float64 of shape (len(a),
    len(b)).

    Boxes are corners of shape (N, 4, 2), or rows of cx, cy, width, height and radians, clockwise with y
    down. "iou" is exact for any quadrilateral whose sides do not cross. "probiou" is Ultralytics' measure,
    of the smallest rectangle round each.
    """
    require_choice(kind, "kind", _KINDS)
    describe, fill = _KINDS[kind]
    first, second = as_quadrilaterals(a, "a"), as_quadrilaterals(b, "b")
    rows, others, overlaps = describe(first), describe(second), np.zeros((len(first), len(second)))
    step = max(_PAIRS_PER_TASK // max(len(second), 1), 1)
    run_parallel(lambda top: fill(rows, top, others, overlaps[top : top + step]), range(0, len(first), step))
    return overlaps


def oriented_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    iou_threshold: float = 0.5,
    class_ids: ArrayLike | None = None,
    max_detections: int | None = None,
) -> Array:
    """Run `nms` on oriented boxes, given as for `oriented_iou`, by their exact IoU."""
    corners = as_quadrilaterals(boxes, "boxes")
    count = len(corners)
    order = best_first(as_scores(scores, count))
    classes, class_count = as_class_indices(class_ids, count)
    threshold = as_fraction(iou_threshold, "iou_threshold")
    kept = np.empty(as_cap(max_detections, "max_detections", count), np.int64)
    prepared = prepare(corners)
    hulls = np.ascontiguousarray(prepared.hulls.T)
    scratch = *room_for_strips(hulls, class_count), np.empty(count, np.int64)
    return kept[: _suppress(prepared, hulls, order, classes, class_count, threshold, *scratch, kept)]


def paired_oriented_iou(a: Array, b: Array, rows: Array, other_rows: Array, is_region: Array) -> Array:
    """Return the IoU of each pair, for corners that are sound already.

    Against a region, the overlap is a share of the box of `a`.
    """
    ious = np.empty(len(rows))
    _fill_paired_ious(prepare(a), prepare(b), rows, other_rows, is_region, ious)
    return ious


def paired_probiou(a: Array, b: Array, rows: Array, other_rows: Array) -> Array:
    ious = np.empty(len(rows))
    _fill_paired_probious(as_gaussians(a), as_gaussians(b), rows, other_rows, ious)
    return ious


def _fill_exactly(a: Quadrilaterals, top: int, b: Quadrilaterals, ious: Array) -> None:
    count = len(b.areas)
    _fill_ious(a, top, b, np.zeros(count + _WORD, np.uint8), np.empty(count, np.int64), new_bench(), ious)


@helper
def _list_neighbours(hull: Box, hulls: Array, flags: Array, neighbours: Array) -> int:
    """List the boxes whose hulls overlap this one, and return how many.

    The flags are read a word at a time.
    """
    for other in range(np.uint64(len(neighbours))):
        theirs = box_in_column(hulls, other)
        flags[other] = (
            (theirs[0] < hull[2]) & (hull[0] < theirs[2]) & (theirs[1] < hull[3]) & (hull[1] < theirs[3])
        )
    count = 0
    for first in range(0, len(neighbours), _WORD):
        word = load_word(flags, first)
        while word:
            neighbours[np.uint64(count)] = first + (trailing_zeros(word) >> 3)
            word, count = word & (word - np.uint64(1)), count + 1
    return count


@kernel
def _fill_ious(
    a: Quadrilaterals, top: int, b: Quadrilaterals, flags: Array, neighbours: Array, bench: Array, ious: Array
) -> None:
    for row in range(len(ious)):
        count = _list_neighbours(box_in_column(a.hulls, top + row), b.hulls, flags, neighbours)
        fill_ious(a, top + row, b, neighbours[:count], bench, ious[row])


@kernel
def _fill_probious(a: Array, top: int, b: Array, ious: Array) -> None:
    for row in range(len(ious)):
        for other in range(len(b)):
            ious[row, other] = probiou(a[top + row], b[other])


_KINDS: dict[str, tuple[Any, Any]] = {
    "iou": (prepare, _fill_exactly),
    "probiou": (as_gaussians, _fill_probious),
}


@kernel
def _fill_paired_ious(
    a: Quadrilaterals, b: Quadrilaterals, rows: Array, other_rows: Array, is_region: Array, ious: Array
) -> None:
    for pair in range(len(ious)):
        row, other = rows[pair], other_rows[pair]
        may_overlap = hull_overlap(a, row, b, other) > 0
        ious[pair] = quadrilateral_iou(a, row, b, other, is_region[pair]) if may_overlap else 0.0


@kernel
def _fill_paired_probious(a: Array, b: Array, rows: Array, other_rows: Array, ious: Array) -> None:
    for pair in range(len(ious)):
        ious[pair] = probiou(a[rows[pair]], b[other_rows[pair]])


@helper
def _may_exceed(hull: Box, area: float, columns: Array, slot: Any, threshold: float) -> bool:
    """Return whether the IoU can exceed the threshold.

    Two boxes share no more than their hulls do, nor than either's area.
    """
    other_area = columns[_AREA, slot]
    at_most = smaller(intersection(hull, box_in_column(columns, slot)), smaller(area, other_area))
    return at_most > threshold * ROUNDING_MARGIN * (area + other_area - at_most)


@kernel
def _suppress(
    boxes: Quadrilaterals,
    hulls: Array,
    order: Array,
    classes: Array,
    class_count: int,
    threshold: float,
    columns: Array,
    slots: Array,
    starts: Array,
    rows: Array,
    kept: Array,
) -> int:
    """Run greedy NMS, with the hulls in strips as for upright boxes.

    A box once kept or dropped has the area _GONE.
    """
    strips = regroup(hulls, classes, class_count, columns, slots, starts)
    for row in range(len(slots)):
        rows[slots[row]], columns[_AREA, slots[row]] = row, boxes.areas[row]
    count = 0
    for key in order:
        row = index_of(key)
        if columns[_AREA, slots[row]] == _GONE or count == len(kept):
            continue
        kept[count], columns[_AREA, slots[row]] = row, _GONE
        count += 1
        hull, area, label = box_in_row(hulls, row), boxes.areas[row], class_of(classes, class_count, row)
        first = starts[strip_at(strips, label, hull[0] - strips.widest_box)]
        for slot in range(np.uint64(first), np.uint64(starts[strip_at(strips, label, hull[2]) + 1])):
            if (
                _may_exceed(hull, area, columns, slot, threshold)
                and quadrilateral_iou(boxes, row, boxes, rows[slot], False) > threshold
            ):
                columns[_AREA, slot] = _GONE
    return count
