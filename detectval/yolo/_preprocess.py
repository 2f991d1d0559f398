"""An image to a network's input tensor, with one resize and one pass over the pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, require_choice
from detectval._jit import helper, kernel
from detectval._opencv import import_opencv
from detectval.errors import InputError
from detectval.ops.internal import as_positive
from detectval.yolo._letterbox import Letterbox, letterbox
from detectval.yolo._scan import HALF_BIAS_GAP, HALF_SHIFT

_CHANNELS = 3
GREY = 114
DIVISORS = (1, 2**14)  # these keep every pixel within the normal range of float16
_EXPONENT_SHIFT = HALF_BIAS_GAP << 10  # the exponent of a float16 starts at bit 10
_JUST_UNDER_HALF = (1 << HALF_SHIFT) // 2 - 1
_TENSOR_TYPES = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(np.uint8))


def preprocess(
    image: ArrayLike,
    out: Array,
    *,
    convention: str = "ultralytics",
    channel_order: str | None = None,
    divisor: float | None = None,
) -> Letterbox:
    """Letterbox a uint8 BGR image of (height, width, 3), as OpenCV reads it, into `out`.

    `out` is (3, height, width), such as one image of a batch, in float32, float16 or uint8. The network
    gets "rgb" divided by 255 or, under the "yolox" convention, "bgr" divided by 1, unless `channel_order`
    or `divisor` say otherwise. A uint8 tensor holds the pixels undivided.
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

    spread(resized(pixels, frame.resized_size), frame.offset, channel_order, divisor, out)
    return frame


def spread(pixels: Array, offset: tuple[int, int], channel_order: str, divisor: float, out: Array) -> None:
    """Put BGR pixels on grey planes, in one pass."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1)
    planes = out.view(np.uint16) if out.dtype == np.float16 else out
    _spread(rows, *offset, np.float32(divisor), channel_order == "rgb", planes)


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
    """Bilinearly, to a width and a height."""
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
    """The float16 nearest to a float32 that is 0 or in its normal range, with ties to even."""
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
def _spread(rows: Array, left: int, top: int, divisor: Any, swap: bool, planes: Array) -> None:
    """Interleaved pixels to padded planes. A uint16 plane holds the bits of float16."""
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
