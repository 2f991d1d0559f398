"""An image to a network's input tensor, with one resize and one pass over the pixels."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, require_choice
from detectval._jit import helper, kernel
from detectval.errors import InputError
from detectval.ops._checks import as_positive
from detectval.yolo._letterbox import Letterbox, letterbox

_CHANNELS = 3
_GREY = 114
_LEVELS = 256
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

    if frame.resized_size != frame.image_size:
        pixels = _resize(pixels, frame.resized_size)
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1)
    blue, green, red = out[::-1] if channel_order == "rgb" else out
    if out.dtype == np.float32:
        _spread_divided(rows, *frame.offset, np.float32(divisor), blue, green, red)
    else:
        table = _table(out.dtype.char, divisor)
        _spread_looked_up(
            rows, *frame.offset, table, *(plane.view(table.dtype) for plane in (blue, green, red))
        )
    return frame


def _check(pixels: Array, out: Array) -> None:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (_CHANNELS,) or not pixels.size:
        raise InputError(
            f"image must be uint8 of shape (height, width, 3), not {pixels.dtype} {pixels.shape}"
        )
    if not isinstance(out, np.ndarray) or out.ndim != 3 or len(out) != _CHANNELS:
        raise InputError(f"out must be a NumPy array of shape (3, height, width), not {np.shape(out)}")
    if out.dtype not in _TENSOR_TYPES or not out.flags.carray:
        raise InputError("out must be a writable, C-contiguous array of float32, float16 or uint8")


def _resize(pixels: Array, size: tuple[int, int]) -> Array:
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"OpenCV cannot be loaded ({error}); if libGL is missing, run `apt-get install libgl1 libglib2.0-0`"
        ) from error
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


@functools.lru_cache
def _table(type_code: str, divisor: float) -> Array:
    """The bits that stand for each pixel value, since kernels know no float16."""
    if type_code == np.dtype(np.uint8).char:
        return np.arange(_LEVELS, dtype=np.uint8)
    return (np.arange(_LEVELS, dtype=np.float32) / np.float32(divisor)).astype(np.float16).view(np.uint16)


@helper
def _pad(plane: Array, rows: Array, left: int, top: int, grey: Any) -> None:
    bottom, right = top + len(rows), left + rows.shape[1] // _CHANNELS
    for y in range(len(plane)):
        line = plane[y]
        if top <= y < bottom:
            line[:left] = grey
            line[right:] = grey
        else:
            line[:] = grey


@kernel
def _spread_divided(
    rows: Array, left: int, top: int, divisor: Any, blue: Array, green: Array, red: Array
) -> None:
    for plane in (blue, green, red):
        _pad(plane, rows, left, top, np.float32(_GREY) / divisor)
    for y in range(len(rows)):
        row, blues, greens, reds = rows[y], blue[top + y][left:], green[top + y][left:], red[top + y][left:]
        for x in range(len(row) // _CHANNELS):
            blues[x] = np.float32(row[_CHANNELS * x]) / divisor
            greens[x] = np.float32(row[_CHANNELS * x + 1]) / divisor
            reds[x] = np.float32(row[_CHANNELS * x + 2]) / divisor


@kernel
def _spread_looked_up(
    rows: Array, left: int, top: int, table: Array, blue: Array, green: Array, red: Array
) -> None:
    for plane in (blue, green, red):
        _pad(plane, rows, left, top, table[_GREY])
    for y in range(len(rows)):
        row, blues, greens, reds = rows[y], blue[top + y][left:], green[top + y][left:], red[top + y][left:]
        for x in range(len(row) // _CHANNELS):
            blues[x] = table[row[_CHANNELS * x]]
            greens[x] = table[row[_CHANNELS * x + 1]]
            reds[x] = table[row[_CHANNELS * x + 2]]
