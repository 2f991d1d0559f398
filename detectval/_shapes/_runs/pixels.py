"""From pixels to spans and back."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from detectval._arrays import Array, as_array
from detectval._opencv import import_opencv
from detectval._shapes._ragged import Ragged
from detectval._shapes._runs.spans import PIXEL_BITS, spans_of_keys
from detectval.errors import InputError

_PROBABLE = 0.5
_FLAGS_IN_WORD = 8
_PIXELS_IN_A_SKETCH = 1 << 22
_PIXELS_AT_ONCE = 1 << 20  # on the host, to stay in cache
_PIXELS_AT_ONCE_ON_DEVICE = 1 << 27  # to wait for the device seldom, and yet take little of its memory


def spans_of_stack(stack: Any) -> Ragged:
    """Return the spans of an array or a tensor of shape (masks, height, width).

    Only the runs leave a tensor's device.
    """
    count, height, width = stack.shape
    is_on_host = getattr(stack, "is_cpu", True)
    step = max((_PIXELS_AT_ONCE if is_on_host else _PIXELS_AT_ONCE_ON_DEVICE) // (height * width), 1)
    keys = [
        _keys(_as_flags(stack[first : first + step]), height) + (first << PIXEL_BITS)
        for first in range(0, count, step)
    ]
    return spans_of_keys(np.concatenate([np.empty(0, np.int64), *keys]), count)


def spans_of_bitmaps(bitmaps: Sequence[Array], origins: Array, sizes: Array) -> Ragged:
    """Return the spans of bitmaps.

    Each bitmap has its left and top at its origin, on an image of this height and width.
    """
    keys = [np.empty(0, np.int64)]
    for row, (bitmap, (left, top), (height, width)) in enumerate(
        zip(bitmaps, origins.tolist(), sizes.tolist(), strict=True)
    ):
        inside = bitmap[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        if inside.size:
            first_key = (row << PIXEL_BITS) + max(left, 0) * height + max(top, 0)
            keys.append(_keys(inside[None].astype(bool, copy=False), height) + first_key)
    return spans_of_keys(np.concatenate(keys), len(sizes))


def bitmap_of(edges: Array, height: int, box: Array) -> Array:
    """Return the pixels of one mask's spans within its bounds."""
    left, top, across, down = box.astype(np.int64).tolist()
    edges = edges.reshape(-1, 2).astype(np.int64)
    starts, ends = edges[edges[:, 0] < edges[:, 1]].T
    # A span that leaves its column makes the bounds as high as the image, so it keeps its length.
    firsts = (starts // height - left) * down + starts % height - top
    runs = np.diff(np.column_stack([firsts, firsts + ends - starts]).ravel(), prepend=0, append=across * down)
    return np.ascontiguousarray(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(across, down).T)


def trace(flags: Array, holes: bool) -> list[Array]:
    """Return rings along the edges of the pixels. Drawing the outer ones gives the mask without its holes."""
    cv2 = import_opencv()
    if not flags.size:
        return []
    # OpenCV passes through the centres of pixels. At twice the size, those round to the corners.
    doubled = flags.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    rings, _ = cv2.findContours(
        doubled, cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    corners = [(ring[:, 0] + 1) // 2 for ring in rings]
    return [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)].astype(np.float64) for ring in corners]


def sketch(edges: Array, height: int, box: Array) -> list[Array]:
    """Return rings round a mask and its holes.

    Within huge bounds, only every so many pixels are looked at.
    """
    left, top, across, down = box.astype(np.int64).tolist()
    if (step := math.ceil(math.sqrt(across * down / _PIXELS_IN_A_SKETCH))) <= 1:
        flags = bitmap_of(edges, height, box)
    else:
        seen = np.arange(left, left + across, step)[:, None] * height + np.arange(top, top + down, step)
        flags = np.ascontiguousarray(np.searchsorted(edges, seen, side="right").T % 2 == 1)
    return [np.minimum(ring * step, box[2:]) + box[:2] for ring in trace(flags, holes=True)]


def resampled(flags: Array, left: int, top: int, scale: Array, offset: Array) -> tuple[Array, list[int]]:
    """Return a bitmap and its origin in the frame where a point is at (x, y) * scale + offset."""
    origin = []
    for axis, start, factor, shift in zip((1, 0), (left, top), scale, offset, strict=True):
        length = flags.shape[axis]
        first, end = np.ceil(np.array([start, start + length]) * factor + shift - 0.5).astype(np.int64)
        sources = np.floor((np.arange(first, end) + 0.5 - shift) / factor).astype(np.int64) - start
        flags = flags.take(sources, axis=axis, mode="clip")
        origin.append(first)
    return flags, origin


def _as_flags(pixels: Any) -> Any:
    if "float" not in str(pixels.dtype):
        return pixels if "bool" in str(pixels.dtype) else pixels != 0
    if not ((pixels.min() >= 0) & (pixels.max() <= 1)):
        raise InputError("masks of floats must be probabilities from 0 to 1, not logits or NaN")
    return pixels > _PROBABLE


def _keys(flags: Any, image_height: int) -> Array:
    """Return sorted keys of the pixels that differ from the one above, with background above and below."""
    count, height, width = flags.shape
    size = count * (height + 1) * width
    words = -(-size // _FLAGS_IN_WORD), _FLAGS_IN_WORD
    padded: Any = flags.new_zeros(words) if hasattr(flags, "new_zeros") else np.zeros(words, bool)
    changes = padded.reshape(-1)[:size].reshape(count, height + 1, width)
    changes[:, :-1] = flags
    changes[:, 1:] ^= flags
    places = np.flatnonzero(padded) if isinstance(padded, np.ndarray) else _set_places(padded)
    lines, columns = np.divmod(places, width)
    masks, rows = np.divmod(lines, height + 1)
    return np.sort((masks << PIXEL_BITS) + columns * image_height + rows)


def _set_places(words: Any) -> Array:
    """Return `flatnonzero` of a tensor of flags in rows of eight. torch searches whole words far faster."""
    busy = words.view(sys.modules["torch"].int64).nonzero()[:, 0]
    rows, offsets = words[busy].nonzero(as_tuple=True)
    return as_array(busy[rows] * _FLAGS_IN_WORD + offsets, "masks")
