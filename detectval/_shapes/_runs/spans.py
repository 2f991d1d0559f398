"""Spans: making them from plain counts and sorted keys, and their bounds and overlaps."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval._shapes._ragged import Ragged

MAX_PIXELS = 2**31 - 1
PIXEL_BITS = 32  # a key is a row's number above a pixel's, so that one sort orders many masks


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
