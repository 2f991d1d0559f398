"""Quadrilaterals whose sides do not cross: their checks, areas and exact overlap."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike, as_numbers, require_finite
from detectval._jit import helper, kernel
from detectval.errors import InputError
from detectval.ops._geometry import box_in_column, intersection, larger, share, smaller

_CORNERS = 4
_ALONG_WIDTH, _ALONG_HEIGHT = np.array([-0.5, 0.5, 0.5, -0.5]), np.array([-0.5, -0.5, 0.5, 0.5])
_LEFT, _RIGHT, _Y_AT_LEFT, _SLOPE, _DIRECTION = range(5)  # what is kept of each side
_SIGNED, _UNSIGNED = 20, 21  # the rows of a bench that follow those of the sides
_SEATS, _LANES = 104, 8  # a bench fits in the first cache; whole vectors spare each loop a slow tail
_NARROWEST = 1e-150  # a side that is narrower counts as upright, so that no slope overflows
_ROUNDING = 2e-15  # of a sum, as a share of its terms
_THINNEST_TWIST = 1e-4  # of the squared extent; rounding the corners of a sliver can twist it this much


class Quadrilaterals(NamedTuple):
    sides: Array  # (rows, 5, 4)
    hulls: Array  # (4, rows): the upright box round each, as xyxy
    areas: Array


class _Side(NamedTuple):
    left: float
    right: float
    y_at_left: float
    slope: float
    direction: float  # 1 or -1, by whether the shape lies below or above it


def as_quadrilaterals(values: ArrayLike, name: str, row_name: Callable[[int], str] | None = None) -> Array:
    """Return valid float64 corners of shape (N, 4, 2), from those or from cx, cy, w, h and radians."""
    numbers = as_numbers(values, name)
    if numbers.shape in ((5,), (8,), (4, 2)):
        numbers = numbers[None]
    if numbers.shape != (0,) and numbers.shape[1:] not in ((5,), (8,), (4, 2)):
        raise InputError(
            f"{name} must have shape (N, 4, 2) for corners, or (N, 5) for cx, cy, width, height and radians, "
            f"not {numbers.shape}"
        )
    require_finite(numbers, name, row_name)
    row_name = row_name or f"{name}[{{}}]".format
    if numbers.shape[1:] == (5,):
        if (is_negative := numbers[:, 2:4] < 0).any():
            row = int(is_negative.any(axis=1).argmax())
            raise InputError(f"{row_name(row)}: the width or height is negative")
        return _corners_of(numbers)
    corners = numbers.reshape(-1, _CORNERS, 2)
    if (row := _first_twisted(corners)) >= 0:
        raise InputError(
            f"{row_name(row)}: the sides of the oriented box cross each other: {corners[row].tolist()}. Give "
            "the corners in order round the box"
        )
    return corners


def _corners_of(rectangles: Array) -> Array:
    x, y, width, height, angle = rectangles.T[:, :, None]
    along, across, cos, sin = width * _ALONG_WIDTH, height * _ALONG_HEIGHT, np.cos(angle), np.sin(angle)
    return np.stack([x + (along * cos - across * sin), y + (along * sin + across * cos)], axis=2)


def signed_areas(corners: Array) -> Array:
    """Return half the cross product of the diagonals; positive if the corners run clockwise with y down."""
    one, other = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
    return (one[:, 0] * other[:, 1] - one[:, 1] * other[:, 0]) / 2


def prepare(corners: Array) -> Quadrilaterals:
    areas = signed_areas(corners)
    prepared = Quadrilaterals(np.empty((len(areas), 5, _CORNERS)), np.empty((4, len(areas))), np.abs(areas))
    _describe_sides(corners, np.sign(areas), prepared)
    return prepared


@helper
def _turn(corners: Array, at: int) -> float:
    """Return twice the signed area of the triangle of a corner and its neighbours."""
    before, here, after = corners[(at + 3) & 3], corners[at], corners[(at + 1) & 3]
    return (here[0] - before[0]) * (after[1] - here[1]) - (here[1] - before[1]) * (after[0] - here[0])


@kernel
def _first_twisted(corners: Array) -> int:
    """Find the first quadrilateral whose sides cross.

    Sides cross exactly if the outline turns left at two corners and right at the other two.
    """
    for row in range(len(corners)):
        points, extent = corners[row], 0.0
        for at in range(1, _CORNERS):
            extent = larger(extent, abs(points[at, 0] - points[0, 0]) + abs(points[at, 1] - points[0, 1]))
        least, lefts, rights = _THINNEST_TWIST * extent * extent, 0, 0
        for at in range(_CORNERS):
            turn = _turn(points, at)
            lefts, rights = lefts + (turn < -least), rights + (turn > least)
        if lefts == 2 and rights == 2:
            return row
    return -1


@kernel
def _describe_sides(corners: Array, windings: Array, prepared: Quadrilaterals) -> None:
    for row in range(len(corners)):
        sides, hulls = prepared.sides[row], prepared.hulls
        left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
        for at in range(_CORNERS):
            x, y = corners[row, at, 0], corners[row, at, 1]
            next_x, next_y = corners[row, (at + 1) & 3, 0], corners[row, (at + 1) & 3, 1]
            sides[_LEFT, at], sides[_RIGHT, at] = smaller(x, next_x), larger(x, next_x)
            sides[_Y_AT_LEFT, at] = y if x < next_x else next_y
            sides[_SLOPE, at] = (next_y - y) / (next_x - x) if abs(next_x - x) > _NARROWEST else 0.0
            sides[_DIRECTION, at] = windings[row] if x < next_x else -windings[row]
            left, top, right, bottom = smaller(left, x), smaller(top, y), larger(right, x), larger(bottom, y)
        hulls[0, row], hulls[1, row], hulls[2, row], hulls[3, row] = left, top, right, bottom


@helper
def _side(sides: Array, at: int) -> _Side:
    return _Side(sides[0, at], sides[1, at], sides[2, at], sides[3, at], sides[4, at])


@helper
def _gap(a: _Side, b: _Side, x: float) -> float:
    """Return how far a lies below b at x. Only differences enter, so offsets cost no digits."""
    return (a.y_at_left - b.y_at_left) + (a.slope * (x - a.left) - b.slope * (x - b.left))


@helper
def _twice_area_between(a: _Side, b: _Side) -> float:
    """Return twice the area between two sides, where both span x.

    It is a trapezoid, or two triangles if they cross.
    """
    left, right = larger(a.left, b.left), smaller(a.right, b.right)
    first, last = _gap(a, b, left), _gap(a, b, right)
    both = abs(first) + abs(last)
    heights = both + 2 * first * last / both if first * last < 0 else both
    return (right - left) * heights if right > left else 0.0


@helper
def _iou_from(signed: float, unsigned: float, area: float, other_area: float, is_region: bool) -> float:
    """Return the IoU from the sums of `_twice_area_between` every side of one shape and every side of the
    other.

    On an upright line, the stretches [p, q] and [r, s] share (|p - s| + |q - r| - |p - r| - |q - s|) / 2.
    Summing that over x needs no clipping and no case for shared sides, and holds for concave shapes.
    """
    shared, noise, at_most = signed / 4, unsigned * _ROUNDING, smaller(area, other_area)
    shared = 0.0 if shared <= noise else at_most if shared >= at_most - noise else shared
    return share(shared, area, other_area, is_region)


@helper
def hull_overlap(a: Quadrilaterals, row: int, b: Quadrilaterals, other: int) -> float:
    return intersection(box_in_column(a.hulls, row), box_in_column(b.hulls, other))


@helper
def quadrilateral_iou(a: Quadrilaterals, row: int, b: Quadrilaterals, other: int, is_region: bool) -> float:
    signed = unsigned = 0.0
    for i in range(_CORNERS):
        for j in range(_CORNERS):
            own, theirs = _side(a.sides[row], i), _side(b.sides[other], j)
            between = _twice_area_between(own, theirs)
            signed, unsigned = signed - own.direction * theirs.direction * between, unsigned + between
    return _iou_from(signed, unsigned, a.areas[row], b.areas[other], is_region)


def new_bench() -> Array:
    """Return room for `fill_ious` to seat quadrilaterals side by side, so that one instruction serves
    several.
    """
    return np.zeros((_UNSIGNED + 1, _SEATS))


@helper
def _seat(boxes: Quadrilaterals, rows: Array, bench: Array) -> None:
    for seat in range(len(rows)):
        sides = boxes.sides[np.uint64(rows[seat])]
        for field in range(_DIRECTION + 1):
            for at in range(_CORNERS):
                bench[field * _CORNERS + at, seat] = sides[field, at]
        bench[_SIGNED, seat] = bench[_UNSIGNED, seat] = 0


@helper
def _add_areas(own: _Side, j: int, bench: Array, seats: int) -> None:
    """Add the area between this side and side j of each quadrilateral on the bench."""
    for seat in range(np.uint64(seats)):
        theirs = _Side(
            bench[_LEFT * _CORNERS + j, seat],
            bench[_RIGHT * _CORNERS + j, seat],
            bench[_Y_AT_LEFT * _CORNERS + j, seat],
            bench[_SLOPE * _CORNERS + j, seat],
            bench[_DIRECTION * _CORNERS + j, seat],
        )
        between = _twice_area_between(own, theirs)
        bench[_SIGNED, seat] -= own.direction * theirs.direction * between
        bench[_UNSIGNED, seat] += between


@helper
def fill_ious(
    a: Quadrilaterals, row: int, b: Quadrilaterals, others: Array, bench: Array, ious: Array
) -> None:
    """Write `quadrilateral_iou` of one row with many others, to the bit, into those others' places."""
    for first in range(0, len(others), _SEATS):
        seated = others[first : first + _SEATS]
        _seat(b, seated, bench)
        for i in range(_CORNERS):
            for j in range(_CORNERS):
                _add_areas(_side(a.sides[row], i), j, bench, len(seated) + -len(seated) % _LANES)
        for seat in range(len(seated)):
            signed, unsigned, other = bench[_SIGNED, seat], bench[_UNSIGNED, seat], np.uint64(seated[seat])
            ious[other] = _iou_from(signed, unsigned, a.areas[row], b.areas[other], False)
