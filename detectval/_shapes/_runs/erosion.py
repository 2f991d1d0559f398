"""Erodes masks by a square, on their spans. Outside the image is background."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval._shapes._ragged import Ragged
from detectval._shapes._runs.spans import areas_of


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
