"""Draws polygons by pycocotools' rule, to the pixel.

That rule rounds the corners to a grid five times finer than the pixels, and walks along each side. Wherever
the walk passes the middle of a column, the colour changes. Here those crossings are computed directly, so a
side costs no more than the columns of the image that it spans, however long it is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval._shapes._ragged import Ragged
from detectval._shapes._runs.spans import PIXEL_BITS, spans_of_keys

MAX_COORDINATE = 1e6
MAX_OUTLINE = 1 << 24  # pixels, for one mask; each may take some 40 bytes while it is drawn
WILD, ENDLESS = -1, -2  # in place of a count: a coordinate is NaN or too large; the outline is too long

_FINER, _MIDDLE = 5, 2  # the middle of column c lies between the fine steps 5c + 2 and 5c + 3
_TRIANGLE = 6  # fewer numbers cover nothing
_PIXEL = (1 << PIXEL_BITS) - 1


class Polygons(NamedTuple):
    coordinates: Ragged  # by mask: x, y, x, y and so on, of one ring after another
    ring_lengths: Ragged  # by mask: how many of those numbers each ring has
    sizes: Array  # of each mask's image: height and width


def count_crossings(polygons: Polygons) -> Array:
    """For each mask, or else WILD or ENDLESS."""
    counts = np.empty(len(polygons.sizes), np.int64)
    _count_crossings(polygons, counts)
    return counts


def draw(polygons: Polygons, crossing_count: int) -> Ragged:
    """The spans of each mask's rings, which overlap where the rings do."""
    rings = polygons.ring_lengths
    keys = np.empty(crossing_count, np.int64)
    _list_crossings(polygons, keys)
    keys.sort()
    if (rings.lengths != 1).any():
        # Sorting starts and ends apart changes the spans, but not what they cover together.
        keys = rings.owners()[keys >> PIXEL_BITS] << PIXEL_BITS | keys & _PIXEL
        keys.reshape(-1, 2).sort(axis=0)
    return spans_of_keys(keys, len(polygons.sizes))


def mapped(polygons: Polygons, scale: Array, offset: Array) -> Ragged:
    """The coordinates at (x, y) * scale + offset, with a pair of each for every mask."""
    numbers, lengths = polygons.coordinates.packed(), polygons.ring_lengths.packed().values
    axes = (np.arange(len(numbers.values)) - np.repeat(np.cumsum(lengths) - lengths, lengths)) % 2
    rows = numbers.owners()
    return numbers._replace(values=numbers.values * scale[rows, axes] + offset[rows, axes])


@helper
def _nearest(value: float) -> int:
    return int(value + 0.5)


@helper
def _corner(ring: Array, corner: int) -> tuple[int, int]:
    return _nearest(_FINER * ring[2 * corner]), _nearest(_FINER * ring[2 * corner + 1])


@helper
def _cells_before(step: int, limit: int) -> int:
    """How many columns, or rows, have their middle before this fine step."""
    return min(max(step + _MIDDLE, 0) // _FINER, limit)


@helper
def _is_tame(ring: Array) -> bool:
    is_tame = True
    for at in range(len(ring)):
        is_tame &= abs(ring[at]) <= MAX_COORDINATE
    return is_tame


@helper
def _measure(ring: Array, width: int) -> tuple[int, int]:
    """How many columns the sides cross, and how many fine steps it takes to walk along them."""
    crossings = steps = 0
    previous = _corner(ring, len(ring) // 2 - 1)
    for index in range(len(ring) // 2):
        corner = _corner(ring, index)
        crossings += abs(_cells_before(corner[0], width) - _cells_before(previous[0], width))
        steps += max(abs(corner[0] - previous[0]), abs(corner[1] - previous[1]))
        previous = corner
    return crossings, steps


@kernel
def _count_crossings(polygons: Polygons, counts: Array) -> None:
    coordinates, ring_lengths, sizes = polygons
    for row in range(len(counts)):
        numbers, count, walked = coordinates.values[coordinates.starts[row] : coordinates.ends[row]], 0, 0
        for length in ring_lengths.values[ring_lengths.starts[row] : ring_lengths.ends[row]]:
            ring, numbers = numbers[:length], numbers[length:]
            if length >= _TRIANGLE:
                if not _is_tame(ring):
                    count = WILD
                    break
                crossings, steps = _measure(ring, sizes[row, 1])
                count, walked = count + crossings, walked + steps
        counts[row] = ENDLESS if walked > _FINER * MAX_OUTLINE else count


@helper
def _shallow_crossing(left: int, y: int, slope: float, step: int) -> int:
    """The upper of the walk's two points on either side of a column's middle."""
    return _nearest(y + slope * (step - left + (slope < 0)))


@helper
def _steep_crossing(x: int, top: int, slope: float, step: int) -> int:
    """The last fine row before the walk passes a column's middle: a guess, set right for rounding."""
    down, starts_left = max(int((step + 0.5 - x) / slope) - 1, 0), slope > 0
    while (_nearest(x + slope * (down + 1)) <= step) == starts_left:
        down += 1
    return top + down


@helper
def _cross_side(a: tuple[int, int], b: tuple[int, int], size: Array, ring_key: int, keys: Array) -> int:
    """Writes a key for each column that the side from a to b crosses, and gives their number."""
    height, width = size[0], size[1]
    first, end = _cells_before(min(a[0], b[0]), width), _cells_before(max(a[0], b[0]), width)
    is_shallow = abs(b[0] - a[0]) >= abs(b[1] - a[1])
    if a[0] > b[0] if is_shallow else a[1] > b[1]:
        a, b = b, a
    slope = (b[1] - a[1]) / (b[0] - a[0]) if is_shallow else (b[0] - a[0]) / (b[1] - a[1])
    for column in range(first, end):
        step = column * _FINER + _MIDDLE
        y = (
            _shallow_crossing(a[0], a[1], slope, step)
            if is_shallow
            else _steep_crossing(a[0], a[1], slope, step)
        )
        keys[np.uint64(column - first)] = ring_key + column * height + _cells_before(y, height)
    return end - first


@kernel
def _list_crossings(polygons: Polygons, keys: Array) -> None:
    """A key is the ring's number above the pixel at which the colour changes."""
    coordinates, ring_lengths, sizes = polygons
    count = ring_key = 0
    for row in range(len(sizes)):
        numbers = coordinates.values[coordinates.starts[row] : coordinates.ends[row]]
        for length in ring_lengths.values[ring_lengths.starts[row] : ring_lengths.ends[row]]:
            ring, numbers = numbers[:length], numbers[length:]
            if length >= _TRIANGLE:
                previous = _corner(ring, length // 2 - 1)
                for index in range(length // 2):
                    corner = _corner(ring, index)
                    count += _cross_side(previous, corner, sizes[row], ring_key, keys[count:])
                    previous = corner
            ring_key += 1 << PIXEL_BITS
