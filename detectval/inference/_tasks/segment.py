"""Masks: each box has coefficients after its scores, which weigh the prototypes of a second output.

A mask is that sum, resized to the input, cut free of padding and resized to the image, where it is above 0.
Both resizes are linear and treat the axes apart, so they fold into four weights for each row and each column.
That is what lets a mask be worked out inside its box alone, and straight into run lengths.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval._shapes import Masks, Ragged
from detectval.errors import InputError
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput
from detectval.inference._tasks._task import Task
from detectval.yolo import Candidates, Letterbox, letterbox
from detectval.yolo._candidates import PendingShapes, with_shapes

_TAPS = 4
_SCALES = (4, 8, 2, 1)  # how many times smaller than the input prototypes are


class _Taps(NamedTuple):
    """For each row or column of the image, which lines of a plane it is made of, and by what weights."""

    lines: Array  # (pixels, 4), rising
    weights: Array

    def within(self, low: float, extent: float) -> tuple[_Taps, int, slice]:
        """Return the taps in a box, counted from the first line that they need; that pixel; the lines."""
        start, stop = (min(max(int(np.ceil(edge)), 0), len(self.lines)) for edge in (low, low + extent))
        lines = self.lines[start:stop]
        first, last = (lines[0, 0], lines[-1, -1]) if len(lines) else (0, -1)
        return _Taps(lines - first, self.weights[start:stop]), start, slice(first, last + 1)


@dataclass(frozen=True, eq=False)
class PendingMasks(PendingShapes):
    planes: Array  # (planes, height, width), each covering the network's input
    mixing: Array  # for each candidate a weight for every plane, or else the number of its one plane
    input_size: tuple[int, int]
    cell_boxes: Array | None = None  # each candidate's corners in cells, if a mask is made of whole cells

    def finish(self, kept: Array, boxes: Array, frame: Letterbox | None) -> dict[str, Any]:
        frame = frame or letterbox(self.input_size, self.input_size)
        taps = _taps if self.cell_boxes is None else _nearest_taps
        columns, rows = (taps(frame, axis, self.planes.shape[2 - axis]) for axis in (0, 1))
        if self.cell_boxes is not None:  # the pixels of the cells that start inside each box
            ends = [
                np.searchsorted(each.lines[:, 0], self.cell_boxes[kept, axis::2])
                for axis, each in enumerate((columns, rows))
            ]
            boxes = np.column_stack(
                [*(each[:, 0] for each in ends), *(each[:, 1] - each[:, 0] for each in ends)]
            )
        width, height = frame.image_size
        counts = []
        for candidate, (x, y, box_width, box_height) in zip(kept.tolist(), boxes.tolist(), strict=True):
            across, left, plane_columns = columns.within(x, box_width)
            down, top, plane_rows = rows.within(y, box_height)
            logits = self._logits(candidate, plane_rows, plane_columns)
            edges = np.empty(len(across.lines) * (len(down.lines) + 1) + 2, np.int64)
            line = np.empty(logits.shape[1], np.float32)
            count = _run_lengths(logits, across, down, left * height + top, height, width, line, edges)
            counts.append(edges[:count].copy())
        packed = Ragged.of_lengths(np.concatenate([np.empty(0, np.int64), *counts]), list(map(len, counts)))
        return {Masks.field: Masks.from_counts(packed, np.tile([height, width], (len(kept), 1))).drawn(1)}

    def _logits(self, candidate: int, rows: slice, columns: slice) -> Array:
        """Return a mask's logits column by column, as run lengths go."""
        mixing, window = self.mixing[candidate], self.planes[:, rows, columns]
        logits = np.einsum("p,pyx->yx", mixing, window) if mixing.ndim else window[mixing]
        return np.ascontiguousarray(logits.T, np.float32)


class Segmenting(Task):
    name, iou_type = "segment", "segm"

    def __init__(self, output: str, is_channels_last: bool, width: int) -> None:
        self._output, self._is_channels_last, self.width = output, is_channels_last, width
        self.outputs = (output,)

    @classmethod
    def shown_by(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task | None:
        width, height = sample.input_size
        sides = [(height // scale, width // scale) for scale in _SCALES]
        if len(planes := sample.named_with(axes=3)) != 1:
            return None
        shape = sample.first[planes[0]].shape
        for is_channels_last, count, plane in ((False, shape[0], shape[1:]), (True, shape[2], shape[:2])):
            if plane in sides and count <= values.shape[1]:
                return cls(planes[0], is_channels_last, count)
        return None

    @classmethod
    def stated_for(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task:
        if task := cls.shown_by(sample, values, class_count):
            return task
        raise InputError(f"is said to give masks, but has no prototypes among {sample.listing}")

    def attach(
        self, found: Candidates, values: Array, outputs: Tensors, size: tuple[int, int], unit: Array
    ) -> Candidates:
        planes = outputs[self._output]
        planes = np.ascontiguousarray(
            planes.transpose(2, 0, 1) if self._is_channels_last else planes, np.float32
        )
        return with_shapes(found, PendingMasks(planes, values.astype(np.float32), size))


def in_whole_cells(found: Candidates) -> Candidates:
    """Return candidates whose masks are not smoothed: each pixel takes the value of its prototype cell."""
    if not isinstance(masks := found._shapes, PendingMasks):
        return found
    cells_per_pixel = np.divide(masks.planes.shape[:0:-1], masks.input_size)
    return with_shapes(found, replace(masks, cell_boxes=found.boxes * np.tile(cells_per_pixel, 2)))


def cells_of_pixels(frame: Letterbox, axis: int, plane_side: int) -> Array:
    """Return the cell of a plane in which each column (axis 0) or row of the image lies."""
    on_input = (np.arange(frame.image_size[axis]) + 0.5) * frame.scale[axis] + frame.offset[axis]
    return (on_input * plane_side / frame.input_size[axis]).astype(np.int64).clip(0, plane_side - 1)


def _nearest_taps(frame: Letterbox, axis: int, plane_side: int) -> _Taps:
    lines = cells_of_pixels(frame, axis, plane_side)[:, None].repeat(_TAPS, axis=1)
    return _Taps(lines, np.full(lines.shape, 1 / _TAPS, np.float32))


def _taps(frame: Letterbox, axis: int, plane_side: int) -> _Taps:
    pixels = np.arange(frame.image_size[axis])
    on_input, first_weights = _bilinear(pixels, len(pixels), frame.resized_size[axis])
    on_plane, second_weights = _bilinear(on_input + frame.offset[axis], frame.input_size[axis], plane_side)
    weights = (first_weights[..., None] * second_weights).astype(np.float32)
    return _Taps(on_plane.reshape(-1, _TAPS), weights.reshape(-1, _TAPS))


def _bilinear(pixels: Array, side: int, source_side: int) -> tuple[Array, Array]:
    """Return the two pixels of the source that each of these is made of, and their weights."""
    position = np.clip((pixels + 0.5) * source_side / side - 0.5, 0, source_side - 1)
    before = position.astype(np.int64)
    share = position - before
    return np.stack([before, np.minimum(before + 1, source_side - 1)], -1), np.stack([1 - share, share], -1)


@helper
def _toggle(edges: Array, count: int, position: int) -> int:
    """Add an edge to the run lengths.

    A run that ends at the foot of a column and starts again at the head of the next is one run.
    """
    if count and edges[count - 1] == position:
        return count - 1
    edges[count] = position
    return count + 1


@helper
def _mix_column(logits: Array, across: _Taps, column: int, line: Array) -> None:
    for y in range(len(line)):
        line[y] = 0
    for tap in range(_TAPS):
        source, weight = logits[across.lines[column, tap]], across.weights[column, tap]
        for y in range(len(line)):
            line[y] += weight * source[y]


@helper
def _is_inside(line: Array, down: _Taps, row: int) -> bool:
    total = np.float32(0)
    for tap in range(_TAPS):
        total += down.weights[row, tap] * line[down.lines[row, tap]]
    return bool(total > 0)


@kernel
def _run_lengths(
    logits: Array, across: _Taps, down: _Taps, corner: int, height: int, width: int, line: Array, edges: Array
) -> int:
    """Put COCO's counts in `edges`, and return how many. `corner` is the box's first pixel."""
    count = 0
    for column in range(len(across.lines)):
        _mix_column(logits, across, column, line)
        start, was_inside = corner + column * height, False
        for row in range(len(down.lines)):
            if _is_inside(line, down, row) != was_inside:
                count, was_inside = _toggle(edges, count, start + row), not was_inside
        if was_inside:
            count = _toggle(edges, count, start + len(down.lines))
    if count == 0 or edges[count - 1] != height * width:
        edges[count] = height * width
        count += 1
    for place in range(count - 1, 0, -1):
        edges[place] -= edges[place - 1]
    return count
