"""Which heads a tensor's shape can belong to."""

from __future__ import annotations

import math
from collections.abc import Sequence

from detectval._arrays import ArrayLike, require_choice
from detectval.errors import InputError
from detectval.ops.internal import as_size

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


def matching_heads(
    shape: Sequence[int], *, input_size: ArrayLike | None = None, class_count: int | None = None
) -> tuple[str, ...]:
    """The heads whose output can have this shape. Knowing the input or the classes narrows them down."""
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
    """The square input that comes closest to having this many cells."""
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
