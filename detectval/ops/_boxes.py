"""Upright boxes: formats, areas, clipping, and IoU and its relatives."""

from __future__ import annotations

import numpy as np

from detectval._arrays import (
    BOX_FORMATS,
    Array,
    ArrayLike,
    as_array,
    as_boxes,
    as_numbers,
    require_choice,
    require_finite,
)
from detectval._jit import helper, kernel, run_parallel
from detectval.errors import InputError, warn
from detectval.ops._checks import as_size
from detectval.ops._geometry import (
    HALF,
    Box,
    area,
    box_in_column,
    box_in_row,
    ciou,
    diou,
    giou,
    ioa,
    iou,
    is_regular,
)

_XYXY, _XYWH, _CXCYWH = range(len(BOX_FORMATS))
_FLOAT32 = np.dtype(np.float32)

_KINDS = ("iou", "giou", "diou", "ciou", "ioa")
_IOU, _GIOU, _DIOU, _CIOU, _IOA = range(len(_KINDS))
_PAIRS_PER_TASK = 1 << 19  # enough work to pay for starting a thread


def convert_boxes(
    boxes: ArrayLike,
    source: str,
    target: str,
    *,
    normalize: ArrayLike | None = None,
    denormalize: ArrayLike | None = None,
) -> Array:
    """Return boxes in another format ("xyxy", "xywh" or "cxcywh"), as a new (N, 4) array.

    Give the image's (width, height) as `denormalize` if the boxes are fractions of it and pixels are
    wanted, or as `normalize` for the opposite.
    """
    require_choice(source, "source", BOX_FORMATS)
    require_choice(target, "target", BOX_FORMATS)
    given = as_float_boxes(boxes, "boxes")
    require_finite(given, "boxes")
    converted = _converted(given, source, target)
    if denormalize is not None:
        converted *= np.array(as_size(denormalize, "denormalize") * 2, converted.dtype)
    if normalize is not None:
        converted /= np.array(as_size(normalize, "normalize") * 2, converted.dtype)
    return converted


def box_area(boxes: ArrayLike, *, box_format: str = "xyxy") -> Array:
    """Return width times height, with no +1. A box with a negative side has no area."""
    corners = as_corners(boxes, "boxes", box_format)
    areas = np.empty(len(corners), corners.dtype)
    _measure(corners, areas)
    return areas


def clip_boxes(boxes: ArrayLike, image_size: ArrayLike, *, box_format: str = "xyxy") -> Array:
    """Return the part of each box inside an image of (width, height), as a new array in the same format."""
    given = as_float_boxes(boxes, "boxes")
    corners = as_corners(given, "boxes", box_format)
    clipped = np.clip(corners, 0, np.array(as_size(image_size, "image_size") * 2, corners.dtype))
    # A box that was inside already keeps every bit, which a trip through corners would not.
    return np.where(
        (clipped == corners).all(axis=1, keepdims=True), given, _converted(clipped, "xyxy", box_format)
    )


def as_floats(values: ArrayLike, name: str) -> Array:
    """Return C-contiguous float32 for floats of up to 32 bits, and float64 for all else."""
    array = as_array(values, name)
    if array.dtype is _FLOAT32 and array.flags.c_contiguous:
        return array
    return as_numbers(array, name, np.float32 if array.dtype.char in "ef" else np.float64)


def as_corners(values: ArrayLike, name: str, box_format: str) -> Array:
    """Return finite xyxy boxes in float32 or float64, without a copy where possible."""
    boxes = as_float_boxes(values, name)
    if box_format != "xyxy":
        require_choice(box_format, "box_format", BOX_FORMATS)
        boxes = _converted(boxes, box_format, "xyxy")
    if _count_irregular(boxes):
        require_finite(as_float_boxes(values, name), name)
        inverted = (boxes[:, 2:] < boxes[:, :2]).any(axis=1)
        if inverted.any():
            warn(
                "negative-size",
                f"{name}[{inverted.argmax()}] has a negative width or height when read as {box_format}, "
                "so it overlaps nothing; check box_format",
            )
    return boxes


def as_corner_pair(
    first: ArrayLike, second: ArrayLike, names: tuple[str, str], box_format: str
) -> tuple[Array, Array]:
    """Return two sets of boxes in the wider of their precisions."""
    a, b = as_corners(first, names[0], box_format), as_corners(second, names[1], box_format)
    return (a, b) if a.dtype == b.dtype else (np.asarray(a, np.float64), np.asarray(b, np.float64))


def as_float_boxes(values: ArrayLike, name: str) -> Array:
    boxes = as_floats(values, name)
    return boxes if boxes.shape[1:] == (4,) else as_boxes(boxes, name, boxes.dtype)


def _converted(boxes: Array, source: str, target: str) -> Array:
    converted = boxes.copy()
    if source != target:
        _convert(converted, BOX_FORMATS.index(source), BOX_FORMATS.index(target))
    return converted


@kernel
def _convert(boxes: Array, source: int, target: int) -> None:
    """Convert boxes. Each pair of formats goes directly, so that a number which both hold keeps every bit."""
    for row in range(len(boxes)):
        for axis in range(2):
            first, second = boxes[row, axis], boxes[row, axis + 2]
            size = second - first if source == _XYXY else second
            low = first - size * HALF if source == _CXCYWH else first
            if target == _XYXY:
                high = first + size * HALF if source == _CXCYWH else first + size
                boxes[row, axis], boxes[row, axis + 2] = low, high
            else:
                boxes[row, axis], boxes[row, axis + 2] = low if target == _XYWH else low + size * HALF, size


@kernel
def _count_irregular(boxes: Array) -> int:
    count = 0
    for row in range(len(boxes)):
        count += not is_regular(box_in_row(boxes, row))
    return count


@kernel
def _measure(boxes: Array, areas: Array) -> None:
    for row in range(len(boxes)):
        areas[row] = area(box_in_row(boxes, row))


def box_iou(a: ArrayLike, b: ArrayLike, *, kind: str = "iou", box_format: str = "xyxy") -> Array:
    """Return the overlap of every box of `a` with every box of `b`.

    Parameters
    ----------
    a, b : array of shape (N, 4) and (M, 4)
        The boxes.
    kind : {"iou", "giou", "diou", "ciou", "ioa"}
        "ioa" is the intersection over the area of the box of `a`.
    box_format : {"xyxy", "xywh", "cxcywh"}
        What the four numbers of a box are.

    Returns
    -------
    array of shape (N, M)
        A ratio with nothing to divide by is 0.

    Examples
    --------
    >>> from detectval import ops
    >>> ops.box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]]).tolist()
    [[0.5, 0.0]]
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
