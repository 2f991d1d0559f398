"""Finding raw grids among the outputs, and decoding each cell's distributions over distances."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._family import sigmoid, softmax
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick_classes

_STRIDES = (8, 16, 32, 64, 4, 128)


class GridOutput(NamedTuple):
    name: str
    axes: tuple[int, ...]  # the order that puts its rows and columns last
    channels: int

    def planes(self, outputs: Tensors) -> Array:
        """Return one image's (channels, rows, columns), with the anchors' channels one after the other."""
        tensor = outputs[self.name].transpose(self.axes)
        return tensor.reshape(-1, *tensor.shape[-2:])


# Channels first or last; then the same with the anchors on an axis of their own.
_LAYOUTS = {3: ((0, 1, 2), (2, 0, 1)), 4: ((0, 3, 1, 2), (0, 1, 2, 3), (2, 3, 0, 1))}


def find_grids(sample: SampleOutput) -> dict[int, list[GridOutput]] | None:
    """Return the outputs by stride, finest first, if all are grids that have the same layout."""
    width, height = sample.input_size
    strides = {(math.ceil(height / each), math.ceil(width / each)): each for each in _STRIDES[::-1]}
    axis_counts = {part.ndim for part in sample.first.values()}
    readings = []
    for axes in _LAYOUTS.get(axis_counts.pop(), ()) if len(axis_counts) == 1 else ():
        shapes = {name: part.transpose(axes).shape for name, part in sample.first.items()}
        if all(shape[-2:] in strides for shape in shapes.values()):
            grids = defaultdict(list)
            for name, shape in shapes.items():
                grids[strides[shape[-2:]]].append(GridOutput(name, axes, math.prod(shape[:-2])))
            readings.append(dict(sorted(grids.items())))
    return max(readings, key=len, default=None)


@functools.lru_cache(maxsize=8)
def cells_of(size: tuple[int, int], strides: tuple[int, ...]) -> Array:
    """Return the column, row and stride of every cell, grid by grid and row by row."""
    grids = []
    for stride in strides:
        rows, columns = np.indices((math.ceil(size[1] / stride), math.ceil(size[0] / stride))).reshape(2, -1)
        grids.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.vstack(grids).astype(np.float32)


def decode_distributions(
    scores: Array, sides: Array, cells: Array, wanted: Filter, *, offset: float, are_logits: bool
) -> Candidates:
    """Return the boxes that pass.

    `sides` has the logits of the left, top, right and bottom, measured from `offset` into each cell.
    """
    picked = pick_classes(sigmoid(scores) if are_logits else scores, wanted)
    rows, places = np.unique(picked.rows, return_inverse=True)
    bins = sides.shape[1] // BOX
    logits = sides[rows].reshape(len(rows), BOX, bins)
    # One bin is the distance itself, as in YOLO26.
    distances = logits[..., 0] if bins == 1 else softmax(logits) @ np.arange(bins, dtype=np.float32)
    points, strides = cells[rows, :2] + offset, cells[rows, 2:]
    boxes = np.hstack([points - distances[:, :2], points + distances[:, 2:]]) * strides
    return picked.with_boxes(boxes[places])
