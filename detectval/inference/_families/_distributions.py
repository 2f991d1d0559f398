"""Heads that give each side of a box as a distribution over its distances from a cell, in strides."""

from __future__ import annotations

import functools
import math

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._family import sigmoid, softmax
from detectval.inference._probe import BOX
from detectval.yolo import Candidates
from detectval.yolo.internal import Filter, pick_classes


@functools.lru_cache(maxsize=8)
def cells_of(size: tuple[int, int], strides: tuple[int, ...]) -> Array:
    """The column, row and stride of every cell, grid by grid and row by row."""
    grids = []
    for stride in strides:
        rows, columns = np.indices((math.ceil(size[1] / stride), math.ceil(size[0] / stride))).reshape(2, -1)
        grids.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.vstack(grids).astype(np.float32)


def decode_distributions(
    scores: Array, sides: Array, cells: Array, wanted: Filter, *, offset: float, are_logits: bool
) -> Candidates:
    """`sides` has the logits of the left, top, right and bottom, measured from `offset` into each cell."""
    picked = pick_classes(sigmoid(scores) if are_logits else scores, wanted)
    rows, places = np.unique(picked.rows, return_inverse=True)
    bins = sides.shape[1] // BOX
    logits = sides[rows].reshape(len(rows), BOX, bins)
    # One bin is the distance itself, as in YOLO26.
    distances = logits[..., 0] if bins == 1 else softmax(logits) @ np.arange(bins, dtype=np.float32)
    points, strides = cells[rows, :2] + offset, cells[rows, 2:]
    boxes = np.hstack([points - distances[:, :2], points + distances[:, 2:]]) * strides
    return picked.with_boxes(boxes[places])
