"""Draws polygons by pycocotools' rule, to the pixel.

That rule rounds the corners to a grid five times finer than the pixels, and walks along each side. Wherever
the walk passes the middle of a column, the colour changes. Here those crossings are computed directly, so a
side costs no more than the columns of the image that it spans, however long it is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, subroutine
from detectval._shapes._ragged import Ragged
from detectval._shapes._runs.spans import PIXEL_BITS

MAX_COORDINATE = 1e6
MAX_OUTLINE = 1 << 24  # pixels, for one mask; each may take some 40 bytes while it is drawn
WILD, ENDLESS = -1, -2  # in place of a count: a coordinate is NaN or too large; the outline is too long

_FINER, _MIDDLE = 5, 2  # the middle of column c lies between the fine steps 5c + 2 and 5c + 3
_TRIANGLE = 6  # fewer numbers cover nothing
_RING = (1 << PIXEL_BITS) - 1  # a crossing's key is its pixel above the number of its ring
# A side runs from (x, y) to (next_x, next_y) on the fine grid, and crosses the columns from first to end.
_SIDE = np.dtype([(name, np.int64) for name in ("x", "y", "next_x", "next_y", "first", "end", "ring")])


class Polygons(NamedTuple):
    coordinates: Ragged  # by mask: x, y, x, y and so on, of one ring after another
    ring_lengths: Ragged  # by mask: how many of those numbers each ring has
    sizes: Array  # of each mask's image: height and width


class _Scratch(NamedTuple):
    """For one mask at a time, which leaves `cursors` and `is_inside` blank again."""

    sides: Array
    cursors: Array  # by column: where its next key goes
    keys: Array
    is_inside: Array  # by ring


def count_crossings(polygons: Polygons) -> Array:
    """Return how often each mask's outline crosses a column, or else WILD or ENDLESS."""
    counts = np.empty(len(polygons.sizes), np.int64)
    _count_crossings(polygons, _room_for_sides(polygons), counts)
    return counts


def draw(polygons: Polygons, crossings: Array) -> Ragged:
    """Return the spans that each mask's rings cover together. `crossings` is their count."""
    room = Ragged.of_lengths(np.empty(crossings.sum(), np.int32), crossings)
    spans = room._replace(ends=np.empty_like(room.ends))
    widest = min(polygons.sizes[:, 1].max(initial=0), int(MAX_COORDINATE) + 1)
    scratch = _Scratch(
        sides=_room_for_sides(polygons),
        cursors=np.zeros(widest + 1, np.int64),
        keys=np.empty(crossings.max(initial=0), np.int64),
        is_inside=np.zeros(polygons.ring_lengths.lengths.max(initial=0), bool),
    )
    _draw(polygons, scratch, spans)
    return spans


def _room_for_sides(polygons: Polygons) -> Array:
    return np.empty(polygons.coordinates.lengths.max(initial=0) // 2, _SIDE)


def mapped(polygons: Polygons, scale: Array, offset: Array) -> Ragged:
    """Return the coordinates at (x, y) * scale + offset, with a pair of each for every mask."""
    numbers, lengths = polygons.coordinates.packed(), polygons.ring_lengths.packed().values
    axes = (np.arange(len(numbers.values)) - np.repeat(np.cumsum(lengths) - lengths, lengths)) % 2
    rows = numbers.owners()
    return numbers._replace(values=numbers.values * scale[rows, axes] + offset[rows, axes])


@helper
def _nearest(value: float) -> int:
    return int(value + 0.5)


@helper
def _cells_before(step: int, limit: int) -> int:
    """Return how many columns, or rows, have their middle before this fine step."""
    return min(max(step + _MIDDLE, 0) // _FINER, limit)


@subroutine
def _list_sides(polygons: Polygons, row: int, sides: Array) -> int:
    """List the sides of all the mask's rings, and return their number, or WILD."""
    coordinates, ring_lengths, sizes = polygons
    at, count = coordinates.starts[row], 0
    for ring in range(ring_lengths.ends[row] - ring_lengths.starts[row]):
        length = ring_lengths.values[ring_lengths.starts[row] + ring]
        numbers, at = coordinates.values[at : at + length], at + length
        corners = length // 2 if length >= _TRIANGLE else 0
        for corner in range(corners):
            x, y = numbers[2 * corner], numbers[2 * corner + 1]
            if not (abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE):
                return WILD
            side, before = sides[count + corner], sides[count + (corner or corners) - 1]
            side.x = before.next_x = _nearest(_FINER * x)
            side.y = before.next_y = _nearest(_FINER * y)
            side.ring = ring
        count += corners
    for side in sides[:count]:
        side.first = _cells_before(min(side.x, side.next_x), sizes[row, 1])
        side.end = _cells_before(max(side.x, side.next_x), sizes[row, 1])
    return count


@kernel
def _count_crossings(polygons: Polygons, sides: Array, counts: Array) -> None:
    for row in range(len(counts)):
        side_count, crossings, steps = _list_sides(polygons, row, sides), 0, 0
        for side in sides[: max(side_count, 0)]:
            crossings += side.end - side.first
            steps += max(abs(side.next_x - side.x), abs(side.next_y - side.y))
        counts[row] = WILD if side_count == WILD else ENDLESS if steps > _FINER * MAX_OUTLINE else crossings


@helper
def _lay_out_columns(sides: Array, cursors: Array) -> tuple[int, int, int]:
    """Give each column room for its keys. Return the range of columns, and the most keys in any."""
    first, end = len(cursors), 0
    for side in sides:
        cursors[side.first] += 1
        cursors[side.end] -= 1
        first, end = min(first, side.first), max(end, side.end)
    start = depth = deepest = 0
    for column in range(first, end):
        depth += cursors[column]
        cursors[column], start, deepest = start, start + depth, max(deepest, depth)
    return first, end + 1, deepest


@helper
def _shallow_crossing(left: int, y: int, slope: float, step: int) -> int:
    """Return the upper of the walk's two points on either side of a column's middle."""
    return _nearest(y + slope * (step - left + (slope < 0)))


@helper
def _steep_crossing(x: int, top: int, slope: float, step: int) -> int:
    """Return the last fine row before the walk passes a column's middle: a guess, set right for rounding."""
    down, starts_left = max(int((step + 0.5 - x) / slope) - 1, 0), slope > 0
    while (_nearest(x + slope * (down + 1)) <= step) == starts_left:
        down += 1
    return top + down


@helper
def _cross(side: Any, height: int, scratch: _Scratch) -> None:
    """Add a key to each column that the side crosses."""
    across, down = side.next_x - side.x, side.next_y - side.y
    is_shallow = abs(across) >= abs(down)
    is_reversed = across < 0 if is_shallow else down < 0
    x, y = (side.next_x, side.next_y) if is_reversed else (side.x, side.y)
    slope, ring = down / across if is_shallow else across / down, side.ring
    for column in range(side.first, side.end):
        step = column * _FINER + _MIDDLE
        fine_row = _shallow_crossing(x, y, slope, step) if is_shallow else _steep_crossing(x, y, slope, step)
        pixel, slot = column * height + _cells_before(fine_row, height), scratch.cursors[np.uint64(column)]
        scratch.keys[np.uint64(slot)] = pixel << PIXEL_BITS | ring
        scratch.cursors[np.uint64(column)] = slot + 1


@helper
def _sort(keys: Array, reach: int) -> None:
    """Shell-sort keys that are less than `reach` from their places. That is 2 for a convex ring."""
    gap = reach
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for start in range(gap, len(keys)):
            key, at = keys[np.uint64(start)], start
            while at >= gap and keys[np.uint64(at - gap)] > key:
                keys[np.uint64(at)], at = keys[np.uint64(at - gap)], at - gap
            keys[np.uint64(at)] = key


@helper
def _unite(keys: Array, is_inside: Array, edges: Array) -> int:
    """Keep the crossings that enter the first ring or leave the last, and return their number."""
    count = rings_entered = 0
    for key in keys:
        is_inside[key & _RING] = enters = not is_inside[key & _RING]
        rings_entered += 1 if enters else -1
        if rings_entered == enters:
            edges[np.uint64(count)] = key >> PIXEL_BITS
            count += 1
    return count


@kernel
def _draw(polygons: Polygons, scratch: _Scratch, spans: Ragged) -> None:
    for row in range(len(polygons.sizes)):
        sides, crossings = scratch.sides[: _list_sides(polygons, row, scratch.sides)], 0
        first, end, deepest = _lay_out_columns(sides, scratch.cursors)
        for side in sides:
            _cross(side, polygons.sizes[row, 0], scratch)
            crossings += side.end - side.first
        for column in range(first, end):
            scratch.cursors[column] = 0
        keys, start = scratch.keys[:crossings], spans.starts[row]
        _sort(keys, deepest)
        spans.ends[row] = start + _unite(keys, scratch.is_inside, spans.values[start:])
