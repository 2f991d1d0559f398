"""Raw anchor grids of logits, one tensor for each scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike, as_numbers
from detectval._jit import helper, kernel
from detectval.errors import InputError
from detectval.ops._checks import as_positive
from detectval.yolo._candidates import Candidates
from detectval.yolo._heads import BOX_FIELDS, ROW_FIELDS, matching_heads
from detectval.yolo._scan import (
    NOT_A_NUMBER,
    Filter,
    as_bits,
    collect,
    note,
    number_at,
    store_centred,
    unpack,
)

_LOGIT_MARGIN = 0.999  # keeps the shortcut on logits below the threshold, whatever the rounding


@dataclass(frozen=True)
class Darknet:
    """A head of raw anchor grids.

    A grid is (batch, anchors * (5 + C), rows, columns) or (batch, anchors, rows, columns, 5 + C).
    For each grid, in the order of the outputs, `anchors` holds (width, height) pairs in input pixels
    and `strides` the pixels per cell. With s for `scale_xy` (one number, or one for each grid),
    centre = (sigmoid(t) * s - (s - 1) / 2 + cell) * stride. Size is anchor * exp(t) or, with
    `squared_sizes`, anchor * (2 * sigmoid(t))^2. YOLOv5 and v7 use the latter, and s = 2.
    """

    anchors: ArrayLike
    strides: ArrayLike
    _: KW_ONLY
    scale_xy: ArrayLike = 1.0
    squared_sizes: bool = False

    def __post_init__(self) -> None:
        strides = _positive_numbers(self.strides, "strides")
        scales = _positive_numbers(self.scale_xy, "scale_xy")
        if not hasattr(self.anchors, "__len__") or len(self.anchors) != len(strides):
            raise InputError(f"anchors must hold one list of pairs for each of {len(strides)} strides")
        if len(scales) not in (1, len(strides)):
            raise InputError(f"scale_xy must be one number, or one for each of {len(strides)} strides")
        sides = [_positive_numbers(level, "anchors") for level in self.anchors]
        if any(not level or len(level) % 2 for level in sides):
            raise InputError("the anchors of each grid must be (width, height) pairs")
        pairs = tuple(tuple(zip(level[::2], level[1::2], strict=True)) for level in sides)
        object.__setattr__(self, "anchors", pairs)
        object.__setattr__(self, "strides", strides)
        object.__setattr__(self, "scale_xy", scales if len(scales) == len(strides) else scales * len(strides))


def _positive_numbers(values: ArrayLike, name: str) -> tuple[float, ...]:
    return tuple(as_positive(value, f"each of {name}") for value in as_numbers(values, name).ravel().tolist())


class _Grid(NamedTuple):
    """How to find one grid's numbers in its flat tensor, and what they mean."""

    first_box: int  # boxes are numbered through all grids, by anchor, row and column
    box_count: int
    columns: int
    cells: int
    class_count: int
    cell_step: int
    field_step: int
    stride: float
    scale_xy: float


def lay_out(head: Darknet, shapes: Sequence[tuple[int, ...]], class_count: int | None) -> list[_Grid]:
    """Return the grids of these outputs, or an InputError if they are not this head's."""
    for shape in shapes:
        if len(shape) not in (4, 5):
            others = " or ".join(matching_heads(shape)) or "no known head"
            raise InputError(
                f"an output of shape {shape} is no anchor grid of the Darknet head; it fits {others}"
            )
    if len(shapes) != len(head.strides):
        raise InputError(f"the head has {len(head.strides)} grids, but the output has {len(shapes)} tensors")
    grids: list[_Grid] = []
    for shape, anchors, stride, scale in zip(shapes, head.anchors, head.strides, head.scale_xy, strict=True):
        fields_last, cells = len(shape) == 5, shape[2] * shape[3]
        fields = shape[4] if fields_last else shape[1] // len(anchors)
        class_count = fields - ROW_FIELDS if class_count is None else class_count
        channels = len(anchors) * (1 if fields_last else fields)
        if shape[1] != channels or fields != ROW_FIELDS + class_count or fields <= ROW_FIELDS:
            raise InputError(
                f"an output of shape {shape} is no grid of {len(anchors)} anchors with 5 + classes "
                "numbers each, for the same classes in every grid"
            )
        steps = (fields, 1) if fields_last else (1, cells)
        first_box = sum(grid.box_count for grid in grids)
        grids.append(
            _Grid(
                first_box, len(anchors) * cells, shape[3], cells, fields - ROW_FIELDS, *steps, stride, scale
            )
        )
    widths = [grid.columns * grid.stride for grid in grids]
    if max(widths) - min(widths) >= max(head.strides):
        raise InputError(
            f"grids of {[grid.columns for grid in grids]} columns at strides {list(head.strides)} "
            "do not cover one input; list anchors and strides in the order of the outputs"
        )
    return grids


def read_darknet(outputs: Sequence[Array], head: Darknet, grids: list[_Grid], wanted: Filter) -> Candidates:
    tensors = [as_bits(output).reshape(-1) for output in outputs]
    threshold = np.float32(wanted.score_threshold)

    def scan(keys: Array) -> int:
        count = 0
        for bits, grid in zip(tensors, grids, strict=True):
            if count != NOT_A_NUMBER:
                count = _scan_grid(bits, grid, threshold, wanted.multi_label, keys, count)
        return count

    def fill(*columns: Array) -> bool:
        return all(
            _fill_from_grid(bits, grid, np.array(anchors), bool(head.squared_sizes), *columns)
            for bits, grid, anchors in zip(tensors, grids, head.anchors, strict=True)
        )

    return collect(scan, fill, sum(grid.box_count for grid in grids), grids[0].class_count, wanted)


@helper
def _sigmoid(logit: Any) -> Any:
    return 1 / (1 + np.exp(-np.float64(logit)))


@helper
def _logit_below(probability: Any) -> Any:
    """Return a logit up to which the sigmoid stays under `probability`, so that it need not be computed."""
    lowered = probability * _LOGIT_MARGIN
    return np.log(lowered / (1 - lowered))


@helper
def _field(bits: Array, grid: _Grid, anchor: int, cell: int, field: int) -> Any:
    start = anchor * grid.cells * (ROW_FIELDS + grid.class_count)
    return number_at(bits, start + cell * grid.cell_step + field * grid.field_step)


@kernel
def _scan_grid(bits: Array, grid: _Grid, threshold: Any, multi_label: bool, keys: Array, count: int) -> int:
    least_logit = _logit_below(threshold)
    for box in range(grid.box_count):
        anchor, cell = divmod(box, grid.cells)
        logit = _field(bits, grid, anchor, cell, BOX_FIELDS)
        if logit <= least_logit:
            continue
        objectness, first_index = _sigmoid(logit), (grid.first_box + box) * grid.class_count
        best, best_class = threshold, 0
        for class_index in range(grid.class_count):
            logit = _field(bits, grid, anchor, cell, ROW_FIELDS + class_index)
            if logit <= least_logit:
                continue
            score = np.float32(objectness * _sigmoid(logit))
            if np.isnan(score):
                return NOT_A_NUMBER
            if score > best and multi_label:
                count = note(keys, count, score, first_index + class_index)
            elif score > best:
                best, best_class = score, class_index
        if best > threshold:
            count = note(keys, count, best, first_index + best_class)
    return count


@helper
def _centre(logit: Any, cell: int, grid: _Grid) -> Any:
    return (_sigmoid(logit) * grid.scale_xy - (grid.scale_xy - 1) / 2 + cell) * grid.stride


@helper
def _growth(logit: Any, squared: bool) -> Any:
    return (2 * _sigmoid(logit)) ** 2 if squared else np.exp(np.float64(logit))


@kernel
def _fill_from_grid(
    bits: Array,
    grid: _Grid,
    anchors: Array,
    squared: bool,
    keys: Array,
    boxes: Array,
    scores: Array,
    class_ids: Array,
    rows: Array,
) -> bool:
    are_finite = True
    for rank in range(len(keys)):
        box = unpack(keys, rank, grid.class_count, scores, class_ids, rows) - grid.first_box
        if 0 <= box < grid.box_count:
            anchor, cell = divmod(box, grid.cells)
            are_finite &= store_centred(
                boxes[rank],
                _centre(_field(bits, grid, anchor, cell, 0), cell % grid.columns, grid),
                _centre(_field(bits, grid, anchor, cell, 1), cell // grid.columns, grid),
                _growth(_field(bits, grid, anchor, cell, 2), squared) * anchors[anchor, 0],
                _growth(_field(bits, grid, anchor, cell, 3), squared) * anchors[anchor, 1],
            )
    return are_finite
