"""An image to a network's input: where it lies, by each family's convention, and one pass over its pixels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, as_boxes, require_choice
from detectval._jit import helper, kernel
from detectval._opencv import import_opencv
from detectval.errors import InputError
from detectval.ops._checks import as_positive, as_size

_ROUNDING: dict[str, Callable[[float], int]] = {
    "ultralytics": round,
    "ultralytics-val": math.ceil,
    "yolox": math.floor,
    "centred": round,
}
CONVENTIONS = tuple(_ROUNDING)

_CHANNELS = 3
GREY = 114
DIVISORS = (1, 2**14)  # these keep every pixel within the normal range of float16
HALF_SHIFT = 13  # float32 has this many more bits of mantissa than float16
HALF_BIAS_GAP = 127 - 15  # and a larger bias on its exponent
_EXPONENT_SHIFT = HALF_BIAS_GAP << 10  # the exponent of a float16 starts at bit 10
_JUST_UNDER_HALF = (1 << HALF_SHIFT) // 2 - 1
_TENSOR_TYPES = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(np.uint8))


@dataclass(frozen=True)
class Letterbox:
    """A point of the image lies at point * scale + offset on the input. Every pair is (x, y)."""

    image_size: tuple[int, int]
    input_size: tuple[int, int]
    resized_size: tuple[int, int]
    offset: tuple[int, int]
    scale: tuple[float, float]

    def to_input(self, boxes: ArrayLike) -> Array:
        """Map xyxy boxes on the image to float64 xyxy on the network's input."""
        return as_boxes(boxes, "boxes") * (self.scale * 2) + self.offset * 2

    def to_image(self, boxes: ArrayLike, *, clip: bool = False) -> Array:
        """Map xyxy boxes on the network's input to the image: the inverse of `to_input`."""
        mapped = (as_boxes(boxes, "boxes") - self.offset * 2) / (self.scale * 2)
        return np.clip(mapped, 0, self.image_size * 2) if clip else mapped


def letterbox(image_size: ArrayLike, input_size: ArrayLike, *, convention: str = "ultralytics") -> Letterbox:
    """Fit an image into a network's input, keeping its shape. Sizes are (width, height).

    "ultralytics" rounds the resized sides to nearest, as its `predict` does, and "ultralytics-val" rounds
    them up; both centre the image. "yolox" rounds them down and puts the image at the top left.
    "centred" is the first again, for models that have nothing to do with Ultralytics.
    """
    require_choice(convention, "convention", CONVENTIONS)
    width, height = as_size(image_size, "image_size")
    input_width, input_height = as_size(input_size, "input_size")
    ratio = min(input_width / width, input_height / height)
    to_pixels = _ROUNDING[convention]
    new_width = min(max(to_pixels(width * ratio), 1), input_width)
    new_height = min(max(to_pixels(height * ratio), 1), input_height)
    if convention == "yolox":
        # YOLOX scales its labels and its detections by the ratio from before rounding.
        offset, scale = (0, 0), (ratio, ratio)
    else:
        offset = (input_width - new_width) // 2, (input_height - new_height) // 2
        scale = new_width / width, new_height / height
    return Letterbox((width, height), (input_width, input_height), (new_width, new_height), offset, scale)


def preprocess(
    image: ArrayLike,
    out: Array,
    *,
    convention: str = "ultralytics",
    channel_order: str | None = None,
    divisor: float | None = None,
) -> Letterbox:
    """Letterbox an image into a network's input tensor, and return where it lies there.

    Parameters
    ----------
    image : uint8 array of shape (height, width, 3)
        BGR pixels, as OpenCV reads them.
    out : array of shape (3, height, width)
        The tensor to fill, such as one image of a batch: float32, float16, or uint8 for undivided pixels.
    convention : {"ultralytics", "ultralytics-val", "centred", "yolox"}
        How the image is resized and where it is put.
    channel_order : {"rgb", "bgr"}, optional
        What the network gets; by default "rgb", or "bgr" under "yolox".
    divisor : float, optional
        What the pixels are divided by; by default 255, or 1 under "yolox".

    Examples
    --------
    >>> import numpy as np
    >>> from detectval import yolo
    >>> frame = yolo.preprocess(np.zeros((360, 1280, 3), np.uint8), np.empty((3, 640, 640), np.float32))
    >>> frame.to_image([[0, 230, 640, 410]]).tolist()
    [[0.0, 0.0, 1280.0, 360.0]]
    """
    pixels = as_array(image, "image")
    _check(pixels, out)
    frame = letterbox(pixels.shape[1::-1], out.shape[:0:-1], convention=convention)
    usual_order, usual_divisor = ("bgr", 1) if convention == "yolox" else ("rgb", 255)
    channel_order = usual_order if channel_order is None else channel_order
    require_choice(channel_order, "channel_order", ("rgb", "bgr"))
    divisor = as_positive(usual_divisor if divisor is None else divisor, "divisor")
    if not DIVISORS[0] <= divisor <= DIVISORS[1]:
        raise InputError(f"divisor must be a number such as 255 or 1, not {divisor}")

    fill_planes(resized(pixels, frame.resized_size), frame.offset, channel_order, divisor, out)
    return frame


def fill_planes(
    pixels: Array, offset: tuple[int, int], channel_order: str, divisor: float, out: Array
) -> None:
    """Put BGR pixels on grey planes, in one pass."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1)
    planes = out.view(np.uint16) if out.dtype == np.float16 else out
    _fill_planes(rows, *offset, np.float32(divisor), channel_order == "rgb", planes)


def _check(pixels: Array, out: Array) -> None:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (_CHANNELS,) or not pixels.size:
        raise InputError(
            f"image must be uint8 of shape (height, width, 3), not {pixels.dtype} {pixels.shape}"
        )
    if not isinstance(out, np.ndarray) or out.ndim != 3 or len(out) != _CHANNELS:
        raise InputError(f"out must be a NumPy array of shape (3, height, width), not {np.shape(out)}")
    if out.dtype not in _TENSOR_TYPES or not out.flags.carray:
        raise InputError("out must be a writable, C-contiguous array of float32, float16 or uint8")


def resized(pixels: Array, size: tuple[int, int]) -> Array:
    """Resize bilinearly, to a width and a height."""
    height, width = pixels.shape[:2]
    if (width, height) == size:
        return pixels
    cv2 = import_opencv()
    step = width // size[0]
    if step % 2 and (width, height) == (step * size[0], step * size[1]):
        # At an odd whole ratio, such as 1080p to 640, every bilinear sample falls on a pixel's centre.
        centres = pixels[step // 2 :: step]
        return cv2.resize(centres, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


@helper
def _half_bits(value: Any) -> Any:
    """Return the float16 nearest to a float32 that is 0 or in its normal range, with ties to even."""
    bits = np.int32(np.float32(value).view(np.int32))
    rounded = np.int32(bits + _JUST_UNDER_HALF + (bits >> HALF_SHIFT & 1))
    return max(np.int32((rounded >> HALF_SHIFT) - _EXPONENT_SHIFT), np.int32(0))


@helper
def _store(line: Array, x: int, pixel: Any, divisor: Any) -> None:
    if isinstance(line[x], np.uint8):  # decided when compiling
        line[x] = pixel
    elif isinstance(line[x], np.uint16):
        line[x] = _half_bits(np.float32(pixel) / divisor)
    else:
        line[x] = np.float32(pixel) / divisor


@helper
def _store_grey(line: Array, divisor: Any) -> None:
    for x in range(len(line)):
        _store(line, x, GREY, divisor)


@kernel
def _fill_planes(rows: Array, left: int, top: int, divisor: Any, swap: bool, planes: Array) -> None:
    """Copy interleaved pixels to padded planes. A uint16 plane holds the bits of float16."""
    width = rows.shape[1] // _CHANNELS
    for y in range(planes.shape[1]):
        if not top <= y < top + len(rows):
            for plane in planes:
                _store_grey(plane[y], divisor)
            continue
        for plane in planes:
            _store_grey(plane[y][:left], divisor)
            _store_grey(plane[y][left + width :], divisor)
        row = rows[y - top]
        blue, green, red = planes[0, y][left:], planes[1, y][left:], planes[2, y][left:]
        if swap:
            blue, red = red, blue
        for x in range(width):
            _store(blue, x, row[_CHANNELS * x], divisor)
            _store(green, x, row[_CHANNELS * x + 1], divisor)
            _store(red, x, row[_CHANNELS * x + 2], divisor)
