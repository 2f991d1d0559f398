"""Greedy NMS for a few hundred boxes, where calling a kernel costs as much as the work itself.

One kernel therefore checks, ranks and suppresses. It does not sort: each pass over the boxes drops what
the last kept one overlaps, and finds the best of the rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.ops._geometry import Box, box_in_column, box_in_row, iou, is_regular
from detectval.ops._ranking import merit_of

FEW_BOXES = 512  # the passes are quadratic; from about here, sorting and strips repay their cost
_LANES = 16  # padding to whole vectors spares every pass a slow tail
_IRREGULAR = -1
_GONE = np.int32(-(2**31))
_CLASS = 4  # the row below the corners


def suppress_few(boxes: Array, scores: Array, classes: Array, threshold: float) -> Array | None:
    """Return the kept rows, or None if a box or score needs a closer look.

    `classes` is empty if there are none.
    """
    padded = len(boxes) + -len(boxes) % _LANES
    rows = np.empty(2 * padded, np.int32)
    kept = _select(boxes, scores, classes, threshold, np.empty((5, padded), boxes.dtype), rows)
    return None if kept == _IRREGULAR else rows[:kept]


@helper
def _best_row(merits: Array, best: Any, scores: Array) -> int:
    """Return the row of the highest score among those of the best merit. Float64 scores may share a merit."""
    none = np.int32(len(merits))
    first, last = none, np.int32(0)
    for row in range(len(merits)):  # with no early exit, so that it vectorises
        first = min(first, np.int32(row) if merits[row] == best else none)
        last = max(last, np.int32(row) if merits[row] == best else np.int32(0))
    chosen = int(first)
    for row in range(first + 1, last + 1):
        if merits[row] == best and scores[row] > scores[chosen]:
            chosen = row
    return chosen


@helper
def _drop_overlaps(box: Box, class_index: Any, columns: Array, threshold: Any, merits: Array) -> Any:
    """Drop the boxes that overlap this one, and return the best merit that remains.

    A maximum of integers vectorises, unlike one of floats.
    """
    best = _GONE
    for row in range(len(merits)):
        merit = merits[row]
        if (iou(box, box_in_column(columns, row)) > threshold) & (columns[_CLASS, row] == class_index):
            merit = _GONE
        merits[row] = merit
        best = max(best, merit)
    return best


@kernel
def _select(
    boxes: Array, scores: Array, classes: Array, threshold: float, columns: Array, rows: Array
) -> int:
    kept, merits = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    merits[len(boxes) :] = _GONE
    columns[:, len(boxes) :] = 0
    best, regular = _GONE, True
    for row in range(len(boxes)):
        columns[0, row], columns[1, row], columns[2, row], columns[3, row] = box = box_in_row(boxes, row)
        columns[_CLASS, row] = classes[row] if len(classes) else 0
        merits[row] = merit_of(scores[row])
        best = max(best, merits[row])
        regular &= is_regular(box) & (abs(scores[row]) < np.inf)
    if not regular:
        return _IRREGULAR
    count = 0
    while best != _GONE:
        kept[count] = row = _best_row(merits, best, scores)
        count += 1
        merits[row] = _GONE
        best = _drop_overlaps(
            box_in_row(boxes, row), columns[_CLASS, row], columns, boxes.dtype.type(threshold), merits
        )
    return count
