"""Where an image lies on a network's input, for each way of resizing."""

from __future__ import annotations

from typing import Any

from detectval._arrays import Array
from detectval._opencv import import_opencv
from detectval.inference._spec import ModelSpec
from detectval.yolo import Letterbox, letterbox
from detectval.yolo.internal import resized

Size = tuple[int, int]

_LONG_TO_SHORT = 5 / 3  # DETR's 1333 to 800


def letterbox_convention(spec: ModelSpec) -> str:
    rounds_up = (spec.preprocessing, spec.purpose) == ("ultralytics", "validation")
    return "ultralytics-val" if rounds_up else str(spec.preprocessing)


def place(image_size: Size, spec: ModelSpec, stride: int) -> Letterbox:
    size: Any = spec.input_size
    if spec.resize == "letterbox":
        return letterbox(image_size, size, convention=letterbox_convention(spec))
    if spec.resize == "crop":
        ratio = max(side / own for side, own in zip(size, image_size, strict=True))
        width, height = (max(round(own * ratio), side) for side, own in zip(size, image_size, strict=True))
        return _centred(image_size, (width, height), size)
    return stretched(
        image_size, _by_short_side(image_size, size, stride) if spec.resize == "short-side" else size
    )


def stretched(image_size: Size, size: Size) -> Letterbox:
    return _centred(image_size, size, size)


def _centred(image_size: Size, resized_size: Size, size: Size) -> Letterbox:
    offset = -((resized_size[0] - size[0]) // 2), -((resized_size[1] - size[1]) // 2)
    scale = resized_size[0] / image_size[0], resized_size[1] / image_size[1]
    return Letterbox(image_size, size, resized_size, offset, scale)


def _by_short_side(image_size: Size, size: Size, stride: int) -> Size:
    """The smaller side of `size` is for the image's short side, and the larger bounds its long side."""
    short, longest = sorted(size)
    longest = int(short * _LONG_TO_SHORT) if longest == short else longest
    ratio = min(short / min(image_size), longest / max(image_size))
    width, height = (max(round(side * ratio / stride), 1) * stride for side in image_size)
    return width, height


def placed_pixels(image: Array, frame: Letterbox, interpolation: str | None) -> tuple[Array, Size]:
    """The part of the resized image that lies on the input, and where its corner lies."""
    if interpolation == "area" and max(frame.scale) < 1:
        cv2 = import_opencv()
        pixels = cv2.resize(image, frame.resized_size, interpolation=cv2.INTER_AREA)
    else:
        pixels = resized(image, frame.resized_size)
    part, corner = shown_part(frame)
    return pixels[part], corner


def shown_part(frame: Letterbox) -> tuple[tuple[slice, slice], Size]:
    """The rows and columns of the resized image that lie on the input, and where their corner lies."""
    (left, top), (width, height) = frame.offset, frame.input_size
    return (slice(max(-top, 0), height - top), slice(max(-left, 0), width - left)), (
        max(left, 0),
        max(top, 0),
    )
