"""The heads that give one tensor: which of them a shape fits, and reading one image's part where it lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_boxes, as_numbers, require_choice, require_finite
from detectval._jit import helper, kernel
from detectval.data._ids import as_ids
from detectval.errors import InputError
from detectval.ops._checks import as_size
from detectval.ops._suppression import pack
from detectval.yolo._candidates import Candidates
from detectval.yolo._scan import (
    NOT_A_NUMBER,
    Filter,
    as_bits,
    collect,
    note,
    number_at,
    pick,
    pick_classes,
    store_centred,
    unpack,
)

_LAYOUTS = {
    "yolov5": "(batch, boxes, 5 + classes)",
    "yolov8": "(batch, 4 + classes, boxes)",
    "yolox": "(batch, cells, 5 + classes), with a row for each cell of the input at strides 8, 16 and 32",
    "end2end": "(batch, boxes, 6)",
}
HEADS = tuple(_LAYOUTS)

BOX_FIELDS = 4
ROW_FIELDS = 5  # a box and its objectness
END2END_FIELDS = 6
YOLOX_STRIDES = (8, 16, 32)
_END2END_ROWS = 300
_USUAL_CLASSES = 80  # more classes than this, and than there are boxes, mean that the axes are swapped

_BLOCK, _CHUNK = 1024, 64  # scores tested at once; nearly all such runs hold nothing above the threshold
_NOWHERE = -1


def matching_heads(
    shape: Sequence[int], *, input_size: ArrayLike | None = None, class_count: int | None = None
) -> tuple[str, ...]:
    """Return the heads whose output can have this shape.

    Knowing the input or the classes narrows them down.
    """
    size = None if input_size is None else as_size(input_size, "input_size")
    return tuple(head for head in HEADS if _fits(shape, head, size, class_count))


def check_shape(
    shape: Sequence[int], head: str, *, input_size: ArrayLike | None = None, class_count: int | None = None
) -> None:
    """Raise an InputError, naming the heads that do fit, unless `head` can have this shape."""
    require_choice(head, "head", HEADS)
    size = None if input_size is None else as_size(input_size, "input_size")
    if _fits(shape, head, size, class_count):
        return
    message = f"an output of shape {tuple(shape)} does not fit the {head} head, which gives {_LAYOUTS[head]}"
    if class_count is not None and head != "end2end":
        message += f", here for {class_count} classes"
    raise InputError(f"{message}; {_advice(shape, head, size, class_count)}")


def yolox_input_size(cells: int) -> tuple[int, int]:
    """Return the square input that comes closest to having this many cells."""
    coarsest = YOLOX_STRIDES[-1]
    side = coarsest * math.isqrt(cells // _yolox_cells((coarsest, coarsest)))
    return side, side


def _yolox_cells(size: tuple[int, int]) -> int:
    return sum((size[0] // stride) * (size[1] // stride) for stride in YOLOX_STRIDES)


def _fits(shape: Sequence[int], head: str, size: tuple[int, int] | None, class_count: int | None) -> bool:
    if len(shape) != 3:
        return False
    if head == "end2end":
        return shape[2] == END2END_FIELDS
    boxes, fields = (shape[2], shape[1]) if head == "yolov8" else (shape[1], shape[2])
    classes = fields - (BOX_FIELDS if head == "yolov8" else ROW_FIELDS)
    if classes < 1 or (head == "yolox" and boxes != _yolox_cells(size or yolox_input_size(boxes))):
        return False
    if class_count is not None:
        return classes == class_count
    looks_swapped = classes > _USUAL_CLASSES and fields > boxes > BOX_FIELDS
    return not looks_swapped and (shape[1], shape[2]) != (_END2END_ROWS, END2END_FIELDS)


def _advice(shape: Sequence[int], head: str, size: tuple[int, int] | None, class_count: int | None) -> str:
    hints = []
    if others := matching_heads(shape, input_size=size, class_count=class_count):
        hints.append(f"it fits {' or '.join(others)}")
    elif len(shape) == 2 and (
        others := matching_heads((1, *shape), input_size=size, class_count=class_count)
    ):
        hints.append(f"with a batch axis in front it would fit {' or '.join(others)}")
    elif len(shape) in (4, 5):
        hints.append("if it is a raw anchor grid, it fits the Darknet head")
    else:
        hints.append("it fits no known head")
    if len(shape) == 3 and head == "yolox" and size is None:
        hints.append("an input that is not square needs input_size")
    elif len(shape) == 3 and class_count is None:
        classes = shape[1] - BOX_FIELDS if head == "yolov8" else shape[2] - ROW_FIELDS
        if _fits(shape, head, size, classes):
            hints.append(f"if it is {head} after all, give class_count={classes}")
    return "; ".join(hints)


def read_yolov8(output: Array, wanted: Filter) -> Candidates:
    bits = as_bits(output)
    class_count, box_count = len(bits) - BOX_FIELDS, bits.shape[1]
    limits = _limits(wanted.score_threshold, bits.itemsize)
    scores = bits[BOX_FIELDS:].ravel()
    scan = partial(_scan_columns, scores, box_count, class_count, *limits, wanted.multi_label)
    return collect(scan, partial(_fill_from_columns, bits), box_count, class_count, wanted)


@lru_cache(maxsize=16)
def _limits(score_threshold: float, itemsize: int) -> tuple[Any, Any]:
    """Return the threshold in float32, and the least bits of a score of this size that may pass it."""
    threshold = np.float32(score_threshold + 0.0)  # adding 0.0 turns -0.0 into 0.0
    # Rounding to float16 may go up, and then a score of these very bits passes.
    return threshold, threshold.astype(f"f{itemsize}").view(f"u{itemsize}")


def read_rows(output: Array, wanted: Filter, yolox_size: tuple[int, int] | None = None) -> Candidates:
    """Read the yolov5 head or, given the size of its input, the yolox head."""
    bits = as_bits(output)
    scan = partial(_scan_rows, bits, np.float32(wanted.score_threshold), wanted.multi_label)
    fill = (
        partial(_fill_from_rows, bits) if yolox_size is None else partial(_fill_from_cells, bits, *yolox_size)
    )
    return collect(scan, fill, len(bits), bits.shape[1] - ROW_FIELDS, wanted)


def read_end2end(output: Array, wanted: Filter) -> Candidates:
    rows = as_numbers(output, "output", np.float32)
    require_finite(rows, "output")
    scores, classes = rows[:, BOX_FIELDS], rows[:, BOX_FIELDS + 1]
    class_ids = classes.astype(np.int64)
    if (class_ids != classes).any():
        raise InputError(
            "the last column of the output holds fractions, where the end2end head has classes; "
            "it fits yolov5 or yolox with one class"
        )
    return pick(scores, class_ids, wanted).among(rows[:, :BOX_FIELDS], needs_nms=False)


def read_decoded(decoded: Any, wanted: Filter) -> Candidates:
    """Read what a user's decoder returned: (boxes, scores per class) or (boxes, scores, class_ids)."""
    if not isinstance(decoded, tuple | list) or len(decoded) not in (2, 3):
        raise InputError("a decoder must return (boxes, class_scores) or (boxes, scores, class_ids)")
    boxes = as_boxes(decoded[0], "the decoder's boxes", np.float32)
    scores = as_numbers(decoded[1], "the decoder's scores", np.float32)
    require_finite(boxes, "the decoder's boxes")
    require_finite(scores, "the decoder's scores")
    if len(decoded) == 3:
        return pick(scores, _checked_ids(decoded[2], len(boxes), scores), wanted).among(boxes)
    if scores.ndim != 2 or len(scores) != len(boxes) or not scores.shape[1]:
        raise InputError(
            f"the decoder's class scores must have shape ({len(boxes)}, classes), not {scores.shape}"
        )
    return pick_classes(scores, wanted).among(boxes)


def _checked_ids(class_ids: ArrayLike, count: int, scores: Array) -> Array:
    ids = as_ids(class_ids, "the decoder's class_ids")
    if not ids.shape == scores.shape == (count,):
        raise InputError(
            f"the decoder gave {count} boxes, but scores of {scores.shape} and classes of {ids.shape}"
        )
    return ids


@helper
def _any_from(chunk: Array, least_bits: Any) -> bool:
    """Return whether any bits reach the limit.

    Positive floats order as their bits do, and the bits of NaN and of negative floats are higher still.
    """
    highest = chunk[0]
    for position in range(len(chunk)):
        highest = max(highest, chunk[position])
    return highest >= least_bits


@helper
def _next_chunk(bits: Array, start: int, least_bits: Any) -> int:
    """Return the first chunk from `start` on that may hold a passing score; past the end if none does."""
    while start < len(bits):
        if start % _BLOCK == 0 and not _any_from(bits[start : start + _BLOCK], least_bits):
            start += _BLOCK
        elif not _any_from(bits[start : start + _CHUNK], least_bits):
            start += _CHUNK
        else:
            break
    return start


@kernel
def _scan_columns(
    bits: Array,
    box_count: int,
    class_count: int,
    threshold: Any,
    least_bits: Any,
    multi_label: bool,
    keys: Array,
) -> int:
    """Read (classes, boxes) scores in memory order.

    For one label, the far end of `keys` notes where each box's best key so far stands.
    """
    count, places = 0, keys[len(keys) - box_count :]
    if not multi_label:
        places[:] = _NOWHERE
    start = _next_chunk(bits, 0, least_bits)
    while start < len(bits):
        chunk = bits[start : start + _CHUNK]
        for position in range(len(chunk)):
            if chunk[position] < least_bits:
                continue
            score = number_at(chunk, position)
            if not score < np.inf:
                return NOT_A_NUMBER
            if score > threshold:
                class_index, box = divmod(start + position, box_count)
                index = box * class_count + class_index
                if multi_label:
                    count = note(keys, count, score, index)
                elif places[box] == _NOWHERE:
                    places[box], count = count, note(keys, count, score, index)
                else:
                    keys[places[box]] = min(keys[places[box]], pack(score, index))
        start = _next_chunk(bits, start + _CHUNK, least_bits)
    return count


@kernel
def _scan_rows(bits: Array, threshold: Any, multi_label: bool, keys: Array) -> int:
    """Collect the scores that pass, row by row.

    A class probability is at most 1, so a row of low objectness is never read further.
    """
    count, class_count = 0, bits.shape[1] - ROW_FIELDS
    for box in range(len(bits)):
        objectness = number_at(bits[box], BOX_FIELDS)
        if objectness <= threshold:
            continue
        probabilities = bits[box][ROW_FIELDS:]
        best, best_class = threshold, 0
        for class_index in range(class_count):
            score = objectness * number_at(probabilities, class_index)
            if score <= best:
                continue
            if not score < np.inf:
                return NOT_A_NUMBER
            if multi_label:
                count = note(keys, count, score, box * class_count + class_index)
            else:
                best, best_class = score, class_index
        if best > threshold:
            count = note(keys, count, best, box * class_count + best_class)
    return count


@kernel
def _fill_from_columns(
    bits: Array, keys: Array, boxes: Array, scores: Array, class_ids: Array, rows: Array
) -> bool:
    are_finite = True
    for rank in range(len(keys)):
        box = unpack(keys, rank, len(bits) - BOX_FIELDS, scores, class_ids, rows)
        x, y = number_at(bits[0], box), number_at(bits[1], box)
        are_finite &= store_centred(boxes[rank], x, y, number_at(bits[2], box), number_at(bits[3], box))
    return are_finite


@kernel
def _fill_from_rows(
    bits: Array, keys: Array, boxes: Array, scores: Array, class_ids: Array, rows: Array
) -> bool:
    are_finite = True
    for rank in range(len(keys)):
        row = bits[unpack(keys, rank, bits.shape[1] - ROW_FIELDS, scores, class_ids, rows)]
        are_finite &= store_centred(
            boxes[rank], number_at(row, 0), number_at(row, 1), number_at(row, 2), number_at(row, 3)
        )
    return are_finite


@helper
def _locate_cell(cell: int, width: int, height: int) -> tuple[Any, Any, Any]:
    """Return the column, row and stride of a cell, counted through the grids from fine to coarse."""
    for stride in YOLOX_STRIDES:
        columns = width // stride
        if cell < columns * (height // stride):
            break
        cell -= columns * (height // stride)
    return np.float32(cell % columns), np.float32(cell // columns), np.float32(stride)


@kernel
def _fill_from_cells(
    bits: Array,
    width: int,
    height: int,
    keys: Array,
    boxes: Array,
    scores: Array,
    class_ids: Array,
    rows: Array,
) -> bool:
    are_finite = True
    for rank in range(len(keys)):
        cell = unpack(keys, rank, bits.shape[1] - ROW_FIELDS, scores, class_ids, rows)
        row = bits[cell]
        across, down, stride = _locate_cell(cell, width, height)
        x, y = (number_at(row, 0) + across) * stride, (number_at(row, 1) + down) * stride
        are_finite &= store_centred(
            boxes[rank], x, y, np.exp(number_at(row, 2)) * stride, np.exp(number_at(row, 3)) * stride
        )
    return are_finite
