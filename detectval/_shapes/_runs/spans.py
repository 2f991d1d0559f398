"""Spans: their way from counts and pixels and back, their bounds and overlaps, and their erosion."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from detectval._arrays import Array, as_array
from detectval._jit import helper, kernel
from detectval._opencv import import_opencv
from detectval._shapes._ragged import Ragged
from detectval.errors import InputError

MAX_PIXELS = 2**31 - 1
PIXEL_BITS = 32  # a key is a row's number above a pixel's, so that one sort orders many masks

_PROBABLE = 0.5
_FLAGS_IN_WORD = 8
_PIXELS_IN_A_SKETCH = 1 << 22
_PIXELS_AT_ONCE = 1 << 20  # on the host, to stay in cache
_PIXELS_AT_ONCE_ON_DEVICE = 1 << 27  # to wait for the device seldom, and yet take little of its memory


def spans_of_keys(keys: Array, count: int) -> Ragged:
    edges = np.searchsorted(keys, np.arange(count + 1) << PIXEL_BITS)
    return Ragged(keys.astype(np.int32), edges[:-1], edges[1:])


def spans_of_counts(counts: Ragged) -> Ragged:
    """Return spans from lengths of background and mask in turn."""
    counts = counts.packed()
    totals = np.concatenate([[0], np.cumsum(counts.values)])
    pixels = totals[1:] - np.repeat(totals[counts.starts], counts.lengths)
    return Ragged(pixels.astype(np.int32), counts.starts, counts.ends - counts.lengths % 2)


def bounds_of(spans: Ragged, heights: Array) -> Array:
    boxes = np.zeros((len(heights), 4))
    _fill_bounds(spans, np.ascontiguousarray(heights), boxes)
    return boxes


def shared_pixels(spans: Ragged, others: Ragged, rows: Array, other_rows: Array) -> Array:
    shared = np.empty(len(rows), np.int64)
    _fill_shared(spans, others, rows, other_rows, shared)
    return shared


def areas_of(spans: Ragged) -> Array:
    areas = np.empty(len(spans.starts), np.int64)
    _fill_areas(spans, areas)
    return areas


@helper
def area_within(edges: Array) -> int:
    area = 0
    for span in range(np.uint64(len(edges) >> 1)):
        area += edges[np.uint64(2) * span + np.uint64(1)] - edges[np.uint64(2) * span]
    return area


@kernel
def _fill_areas(spans: Ragged, areas: Array) -> None:
    for row in range(len(areas)):
        areas[row] = area_within(spans.values[spans.starts[row] : spans.ends[row]])


@kernel
def _fill_bounds(spans: Ragged, heights: Array, boxes: Array) -> None:
    for row in range(len(boxes)):
        edges, height = spans.values[spans.starts[row] : spans.ends[row]], heights[row]
        left, right, top, bottom = MAX_PIXELS, -1, height, -1
        for at in range(0, len(edges), 2):
            start, length = edges[at], edges[at + 1] - edges[at]
            if length > 0:
                column: Any = np.int64(np.uint32(start) // np.uint32(height))
                first = start - column * height
                last = first + length - 1
                left, right = min(left, column), column
                if last >= height:  # it runs on into later columns
                    right, first, last = column + last // height, 0, height - 1
                top, bottom = min(top, first), max(bottom, last)
        if right >= 0:
            boxes[row, 0], boxes[row, 1] = left, top
            boxes[row, 2], boxes[row, 3] = right - left + 1, bottom - top + 1


@helper
def shared_by(a: Array, b: Array) -> int:
    """Return how many pixels two masks share.

    It steps past a span once it cannot reach the other mask's next. Mostly both do, column after column.
    """
    i = j = np.uint64(0)
    one, two, shared = np.uint64(1), np.uint64(2), 0
    while i < np.uint64(len(a)) and j < np.uint64(len(b)):
        a_end, b_end = a[i + one], b[j + one]
        shared += max(np.int64(min(a_end, b_end)) - max(a[i], b[j]), 0)
        if j + two < np.uint64(len(b)) and b[j + two] < a_end:
            j += two
        elif i + two < np.uint64(len(a)) and a[i + two] < b_end:
            i += two
        else:
            i, j = i + two, j + two
    return shared


@kernel
def _fill_shared(spans: Ragged, others: Ragged, rows: Array, other_rows: Array, shared: Array) -> None:
    for pair in range(len(shared)):
        row, other = rows[pair], other_rows[pair]
        shared[pair] = shared_by(
            spans.values[spans.starts[row] : spans.ends[row]],
            others.values[others.starts[other] : others.ends[other]],
        )


def spans_of_stack(stack: Any) -> Ragged:
    """Return the spans of an array or a tensor of shape (masks, height, width).

    Only the runs leave a tensor's device.
    """
    count, height, width = stack.shape
    is_on_host = getattr(stack, "is_cpu", True)
    step = max((_PIXELS_AT_ONCE if is_on_host else _PIXELS_AT_ONCE_ON_DEVICE) // (height * width), 1)
    keys = [
        _keys(_as_flags(stack[first : first + step]), height) + (first << PIXEL_BITS)
        for first in range(0, count, step)
    ]
    return spans_of_keys(np.concatenate([np.empty(0, np.int64), *keys]), count)


def spans_of_bitmaps(bitmaps: Sequence[Array], origins: Array, sizes: Array) -> Ragged:
    """Return the spans of bitmaps.

    Each bitmap has its left and top at its origin, on an image of this height and width.
    """
    keys = [np.empty(0, np.int64)]
    for row, (bitmap, (left, top), (height, width)) in enumerate(
        zip(bitmaps, origins.tolist(), sizes.tolist(), strict=True)
    ):
        inside = bitmap[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        if inside.size:
            first_key = (row << PIXEL_BITS) + max(left, 0) * height + max(top, 0)
            keys.append(_keys(inside[None].astype(bool, copy=False), height) + first_key)
    return spans_of_keys(np.concatenate(keys), len(sizes))


def bitmap_of(edges: Array, height: int, box: Array) -> Array:
    """Return the pixels of one mask's spans within its bounds."""
    left, top, across, down = box.astype(np.int64).tolist()
    edges = edges.reshape(-1, 2).astype(np.int64)
    starts, ends = edges[edges[:, 0] < edges[:, 1]].T
    # A span that leaves its column makes the bounds as high as the image, so it keeps its length.
    firsts = (starts // height - left) * down + starts % height - top
    runs = np.diff(np.column_stack([firsts, firsts + ends - starts]).ravel(), prepend=0, append=across * down)
    return np.ascontiguousarray(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(across, down).T)


def trace(flags: Array, holes: bool) -> list[Array]:
    """Return rings along the edges of the pixels. Drawing the outer ones gives the mask without its holes."""
    cv2 = import_opencv()
    if not flags.size:
        return []
    # OpenCV passes through the centres of pixels. At twice the size, those round to the corners.
    doubled = flags.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    rings, _ = cv2.findContours(
        doubled, cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    corners = [(ring[:, 0] + 1) // 2 for ring in rings]
    return [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)].astype(np.float64) for ring in corners]


def sketch(edges: Array, height: int, box: Array) -> list[Array]:
    """Return rings round a mask and its holes.

    Within huge bounds, only every so many pixels are looked at.
    """
    left, top, across, down = box.astype(np.int64).tolist()
    if (step := math.ceil(math.sqrt(across * down / _PIXELS_IN_A_SKETCH))) <= 1:
        flags = bitmap_of(edges, height, box)
    else:
        seen = np.arange(left, left + across, step)[:, None] * height + np.arange(top, top + down, step)
        flags = np.ascontiguousarray(np.searchsorted(edges, seen, side="right").T % 2 == 1)
    return [np.minimum(ring * step, box[2:]) + box[:2] for ring in trace(flags, holes=True)]


def resampled(flags: Array, left: int, top: int, scale: Array, offset: Array) -> tuple[Array, list[int]]:
    """Return a bitmap and its origin in the frame where a point is at (x, y) * scale + offset."""
    origin = []
    for axis, start, factor, shift in zip((1, 0), (left, top), scale, offset, strict=True):
        length = flags.shape[axis]
        first, end = np.ceil(np.array([start, start + length]) * factor + shift - 0.5).astype(np.int64)
        sources = np.floor((np.arange(first, end) + 0.5 - shift) / factor).astype(np.int64) - start
        flags = flags.take(sources, axis=axis, mode="clip")
        origin.append(first)
    return flags, origin


def _as_flags(pixels: Any) -> Any:
    if "float" not in str(pixels.dtype):
        return pixels if "bool" in str(pixels.dtype) else pixels != 0
    if not ((pixels.min() >= 0) & (pixels.max() <= 1)):
        raise InputError("masks of floats must be probabilities from 0 to 1, not logits or NaN")
    return pixels > _PROBABLE


def _keys(flags: Any, image_height: int) -> Array:
    """Return sorted keys of the pixels that differ from the one above, with background above and below."""
    count, height, width = flags.shape
    size = count * (height + 1) * width
    words = -(-size // _FLAGS_IN_WORD), _FLAGS_IN_WORD
    padded: Any = flags.new_zeros(words) if hasattr(flags, "new_zeros") else np.zeros(words, bool)
    changes = padded.reshape(-1)[:size].reshape(count, height + 1, width)
    changes[:, :-1] = flags
    changes[:, 1:] ^= flags
    places = np.flatnonzero(padded) if isinstance(padded, np.ndarray) else _set_places(padded)
    lines, columns = np.divmod(places, width)
    masks, rows = np.divmod(lines, height + 1)
    return np.sort((masks << PIXEL_BITS) + columns * image_height + rows)


def _set_places(words: Any) -> Array:
    """Return `flatnonzero` of a tensor of flags in rows of eight. torch searches whole words far faster."""
    busy = words.view(sys.modules["torch"].int64).nonzero()[:, 0]
    rows, offsets = words[busy].nonzero(as_tuple=True)
    return as_array(busy[rows] * _FLAGS_IN_WORD + offsets, "masks")


def erode(spans: Ragged, heights: Array, depths: Array) -> Ragged:
    """Return what is left of each mask more than its depth from the background, across, down or diagonally.

    Moving a mask by one column adds its height to every pixel's number. So eroding it across is
    intersecting it with moved copies of itself, and each such step can double the width covered.
    """
    eroded = _room(spans.lengths * 2 + areas_of(spans) // heights * 2)
    _erode_down(spans, heights, depths, eroded)
    covered, wanted = np.ones_like(depths), 2 * depths + 1
    while (covered < wanted).any():
        steps = np.minimum(covered, wanted - covered)
        # The copies move apart, so that the square ends up centred.
        to_right = (covered + steps) // 2 - covered // 2
        spans, eroded = eroded, _room(eroded.lengths * 2)
        _intersect_moved(spans, to_right * heights, (to_right - steps) * heights, eroded)
        covered += steps
    return eroded


def _room(lengths: Array) -> Ragged:
    room = Ragged.of_lengths(np.empty(lengths.sum(), np.int32), lengths)
    return room._replace(ends=room.starts.copy())


@helper
def _append(spans: Ragged, row: int, start: int, end: int) -> None:
    if start < end:
        at = spans.ends[row]
        spans.values[at], spans.values[at + 1], spans.ends[row] = start, end, at + 2


def unions(spans: Ragged, groups: Array, count: int) -> Ragged:
    """Return the union of each of `count` groups of rows. `groups` has each row's, in rising order."""
    firsts, given = np.searchsorted(groups, np.arange(count + 1)), len(spans.values)
    # Only rows that share a group move. They go back and forth between two places, past the given values.
    lengths = spans.lengths * (np.diff(firsts) > 1)[groups]
    places = given + (lengths.cumsum() - lengths) + np.array([[0], [lengths.sum()]])
    values = np.empty(given + 2 * lengths.sum(), np.int32)
    values[:given] = spans.values
    work = Ragged(values, np.append(spans.starts, 0), np.append(spans.ends, 0))  # the last row is empty
    _unite_groups(work, firsts, places)
    return work.take(np.where(np.diff(firsts), firsts[:-1], -1))


@helper
def _unite(spans: Ragged, row: int, other: int, start: int) -> None:
    """Replace a row by its union with another, written from `start` on."""
    edges, at = spans.values, start
    i, i_end, j, j_end = spans.starts[row], spans.ends[row], spans.starts[other], spans.ends[other]
    while i < i_end or j < j_end:
        takes_own = j == j_end or (i < i_end and edges[np.uint64(i)] <= edges[np.uint64(j)])
        source = i if takes_own else j
        i, j = (i + 2, j) if takes_own else (i, j + 2)
        first, end = edges[np.uint64(source)], edges[np.uint64(source + 1)]
        if at > start and first <= edges[np.uint64(at - 1)]:
            edges[np.uint64(at - 1)] = max(edges[np.uint64(at - 1)], end)
        else:
            edges[np.uint64(at)], edges[np.uint64(at + 1)], at = first, end, at + 2
    spans.starts[row], spans.ends[row] = start, at


@kernel
def _unite_groups(spans: Ragged, firsts: Array, places: Array) -> None:
    """Unite rows in pairs, as a merge sort does, until each group's first row holds them all."""
    for group in range(len(firsts) - 1):
        step, side, end = 1, 0, firsts[group + 1]
        while firsts[group] + step < end:
            for row in range(firsts[group], end, 2 * step):
                _unite(
                    spans, row, row + step if row + step < end else len(spans.starts) - 1, places[side, row]
                )
            step, side = 2 * step, 1 - side


@kernel
def _erode_down(spans: Ragged, heights: Array, depths: Array, eroded: Ragged) -> None:
    for row in range(len(heights)):
        edges, height, depth = spans.values[spans.starts[row] : spans.ends[row]], heights[row], depths[row]
        at = 0
        while at < len(edges):
            start = np.int64(edges[at])
            while at + 2 < len(edges) and edges[at + 2] == edges[at + 1]:  # an empty run parts nothing
                at += 2
            end, at = edges[at + 1], at + 2
            while start < end:
                stop = min(end, (start // height + 1) * height)
                _append(eroded, row, start + depth, stop - depth)
                start = stop


@kernel
def _intersect_moved(spans: Ragged, moves: Array, other_moves: Array, shared: Ragged) -> None:
    for row in range(len(moves)):
        edges, move, other_move = (
            spans.values[spans.starts[row] : spans.ends[row]],
            moves[row],
            other_moves[row],
        )
        i = j = 0
        while i < len(edges) and j < len(edges):
            end, other_end = edges[i + 1] + move, edges[j + 1] + other_move
            _append(shared, row, max(edges[i] + move, edges[j] + other_move), min(end, other_end))
            i, j = i + 2 * (end <= other_end), j + 2 * (other_end <= end)
