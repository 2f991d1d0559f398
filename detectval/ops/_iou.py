"""IoU and its relatives, between every two boxes or row by row."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array, ArrayLike, require_choice
from detectval._jit import helper, kernel, run_parallel
from detectval.errors import InputError
from detectval.ops._boxes import as_corner_pair
from detectval.ops._geometry import Box, box_in_column, box_in_row, ciou, diou, giou, ioa, iou

_KINDS = ("iou", "giou", "diou", "ciou", "ioa")
_IOU, _GIOU, _DIOU, _CIOU, _IOA = range(len(_KINDS))
_PAIRS_PER_TASK = 1 << 19  # enough work to pay for starting a thread


def box_iou(a: ArrayLike, b: ArrayLike, *, kind: str = "iou", box_format: str = "xyxy") -> Array:
    """Return the overlap of every box of `a` with every box of `b`, of shape (len(a), len(b)).

    `kind` is "iou", "giou", "diou", "ciou", or "ioa": the intersection over the area of the box of `a`.
    A ratio with nothing to divide by is 0.
    """
    require_choice(kind, "kind", _KINDS)
    rows, others = as_corner_pair(a, b, ("a", "b"), box_format)
    columns = np.ascontiguousarray(others.T)
    overlaps = np.empty((len(rows), len(others)), rows.dtype)
    step = max(_PAIRS_PER_TASK // max(len(others), 1), 1)
    run_parallel(
        lambda part: _fill_matrix(rows[part], columns, _KINDS.index(kind), overlaps[part]),
        [slice(start, start + step) for start in range(0, len(rows), step)],
    )
    return overlaps


def paired_iou(a: ArrayLike, b: ArrayLike, *, kind: str = "iou", box_format: str = "xyxy") -> Array:
    """Return the overlap of `a[i]` with `b[i]`: the diagonal of `box_iou`."""
    require_choice(kind, "kind", _KINDS)
    first, second = as_corner_pair(a, b, ("a", "b"), box_format)
    if len(first) != len(second):
        raise InputError(f"a has {len(first)} boxes and b has {len(second)}; box_iou compares all with all")
    overlaps = np.empty(len(first), first.dtype)
    _fill_pairs(first, second, _KINDS.index(kind), overlaps)
    return overlaps


@helper
def _store(a: Box, b: Box, kind: int, overlaps: Array, position: int) -> None:
    if kind == _IOU:
        overlaps[position] = iou(a, b)
    elif kind == _GIOU:
        overlaps[position] = giou(a, b)
    elif kind == _DIOU:
        overlaps[position] = diou(a, b)
    elif kind == _CIOU:
        overlaps[position] = ciou(a, b)
    else:
        overlaps[position] = ioa(a, b)


@helper
def _fill_row(box: Box, columns: Array, kind: int, overlaps: Array) -> None:
    for column in range(len(overlaps)):
        _store(box, box_in_column(columns, column), kind, overlaps, column)


@kernel
def _fill_matrix(rows: Array, columns: Array, kind: int, overlaps: Array) -> None:
    for row in range(len(rows)):
        box = box_in_row(rows, row)
        # With the kind a constant, each call becomes a loop of its own that has no branch.
        if kind == _IOU:
            _fill_row(box, columns, _IOU, overlaps[row])
        elif kind == _GIOU:
            _fill_row(box, columns, _GIOU, overlaps[row])
        elif kind == _DIOU:
            _fill_row(box, columns, _DIOU, overlaps[row])
        elif kind == _CIOU:
            _fill_row(box, columns, _CIOU, overlaps[row])
        else:
            _fill_row(box, columns, _IOA, overlaps[row])


@kernel
def _fill_pairs(first: Array, second: Array, kind: int, overlaps: Array) -> None:
    for row in range(len(overlaps)):
        _store(box_in_row(first, row), box_in_row(second, row), kind, overlaps, row)
