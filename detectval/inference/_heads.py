"""Which head a network has, from the shape and the range of one output."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError

_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS_PER_CELL = 3
_BOX = 4
_END2END_COLUMNS = 6
_ROUNDING = 0.02  # how far quantisation may push a probability out of 0..1
# YOLOX gives offsets in cells and logarithms of sizes; a 12 would be a box of a million pixels.
_LARGEST_OFFSET, _LARGEST_LOGARITHM = 32, 12
_LARGEST_NORMALISED = 1.5


class AmbiguousHeadError(InputError):
    """The output is a detector's, but more than one family gives its like."""


def head_output(outputs: list[Array]) -> int:
    """Which output holds the boxes. Older YOLOv5 exports add their three raw grids after it."""
    places = [place for place, output in enumerate(outputs) if output.ndim == 3]
    if len(places) != 1 or max(outputs[places[0]].shape[1:]) <= _BOX:
        shapes = ", ".join(str(output.shape) for output in outputs) or "no tensor"
        raise InputError(
            f"is not a detector with a known head: it gives {shapes}, where one tensor of "
            "(batch, boxes, values) or (batch, values, boxes) is needed"
        )
    return places[0]


def recognise_head(rows: Array, size: tuple[int, int], *, classes: int | None, end2end: bool) -> str:
    """`rows` is one image's output. `classes` and `end2end` are what the model says of itself."""
    rows = rows.astype(np.float32)
    if not np.isfinite(rows).all():
        raise InputError("gives values that are not finite; its weights or its precision are at fault")
    if rows.shape == (0, _END2END_COLUMNS):  # NMS inside the graph, which found nothing
        return "end2end"
    cells = _cell_counts(size)
    if _is_end2end(rows, cells, claimed=end2end):
        _require_pixels(rows, size)
        return "end2end"
    boxes_last = len(rows) not in cells and (rows.shape[1] in cells or len(rows) < rows.shape[1])
    if boxes_last and _has_probabilities(rows.T):
        _require_pixels(rows.T, size)
        return "yolov8"
    if not _has_probabilities(rows) or rows.shape[1] < _END2END_COLUMNS:
        raise InputError(
            f"is not a detector with a known head: its output of shape {rows.shape} an image does not hold "
            "four box values followed by scores in 0..1"
        )
    if len(rows) in cells and _is_undecoded(rows):
        return "yolox"
    _require_pixels(rows, size)
    if classes == rows.shape[1] - _BOX:
        raise InputError("looks like a transposed yolov8 head; export it as (batch, 4 + classes, boxes)")
    if _is_undecoded(rows) and rows[:, 2:_BOX].min() < 0:
        raise InputError(f"gives undecoded boxes, but its {len(rows)} rows do not fit YOLOX's grids")
    if len(rows) in cells:
        raise AmbiguousHeadError(
            "is ambiguous: it gives decoded boxes with objectness, one a cell, as YOLOv6 and decoded YOLOX "
            "exports both do. Give --head yolov5, and for YOLOX --preprocessing yolox as well"
        )
    return "yolov5"


def class_count(head: str, shape: tuple[int, ...]) -> int | None:
    """How many classes one image's output has room for; an end2end head does not show it."""
    if head == "end2end":
        return None
    return shape[0] - _BOX if head == "yolov8" else shape[1] - _BOX - 1


def _cell_counts(size: tuple[int, int]) -> set[int]:
    width, height = size
    return {
        sum(math.ceil(height / stride) * math.ceil(width / stride) for stride in strides)
        for strides in _STRIDE_SETS
    }


def _is_end2end(rows: Array, cells: set[int], *, claimed: bool) -> bool:
    if rows.shape[1] != _END2END_COLUMNS:
        return False
    scores, classes = rows[:, _BOX], rows[:, _BOX + 1]
    if not _are_probabilities(scores) or (classes != np.round(classes)).any():
        return False
    # With one class, YOLOv5 and YOLOX have six columns too, and the last may well round to 1 throughout.
    one_row_per_anchor = len(rows) in {count * each for count, each in product(cells, (1, _ANCHORS_PER_CELL))}
    best_first = (np.diff(scores) <= 0).all() and scores[0] > scores[-1]
    return bool(claimed or best_first or not one_row_per_anchor)


def _has_probabilities(rows: Array) -> bool:
    return rows[:, _BOX:].size > 0 and _are_probabilities(rows[:, _BOX:])


def _are_probabilities(values: Array) -> bool:
    return bool(values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING)


def _is_undecoded(rows: Array) -> bool:
    centres, sizes = rows[:, :2], rows[:, 2:_BOX]
    could_be_fractions = sizes.min() > 0 and sizes.max() <= _LARGEST_NORMALISED
    return bool(
        centres.max() <= _LARGEST_OFFSET and sizes.max() <= _LARGEST_LOGARITHM and not could_be_fractions
    )


def _require_pixels(rows: Array, size: tuple[int, int]) -> None:
    boxes = rows[:, :_BOX]
    if boxes.min() >= 0 and 0 < boxes.max() <= _LARGEST_NORMALISED:
        raise InputError(
            f"seems to give boxes in 0..1, as RT-DETR does, not in pixels of its {size[0]}x{size[1]} input; "
            "wrap it in a callable that scales them"
        )
