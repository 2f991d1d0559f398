"""Masks in any of COCO's forms, as checked run lengths that are safe to hand to pycocotools.

Its C code trusts its input: runs that do not fill their image make it loop for ever, and a wild polygon
or a string that is cut short crashes the process.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from pycocotools import mask as coco_masks

from detectval._arrays import Array, as_array
from detectval._jit import helper, kernel, run_parallel
from detectval.errors import InputError

RunLengths: TypeAlias = dict[str, Any]  # "size" is height and width; "counts" is the compressed text

_MAX_PIXELS = 2**31 - 1
_MAX_COORDINATE = 1e6  # outlines are traced point by point, so their length costs memory
_TRIANGLE = 6
_MASKS_PER_TASK = 4096
_DAMAGED = -1
_TEXT = (str, bytes)

# The text holds each run in groups of five bits, low ones first, as the characters from "0" on.
_FIRST_CHARACTER, _CHARACTERS = ord("0"), 64
_GROUP_BITS, _MOST_BITS = 5, 35
_VALUE, _SIGN, _CONTINUES = 0x1F, 0x10, 0x20
_PLAIN_RUNS = 3  # each later one is stored as its difference from the last run of the same colour


def is_compressed(mask: Any) -> bool:
    return isinstance(mask, dict) and isinstance(mask.get("counts"), _TEXT) and "size" in mask


def compress(mask: Any, name: str, width: float = 0, height: float = 0) -> RunLengths:
    """Polygons (on an image of this size), plain run lengths or a 2-D array of flags, compressed."""
    try:
        if isinstance(mask, dict):
            return mask if is_compressed(mask) else _from_counts(mask["counts"], *mask["size"])
        if isinstance(mask, list | tuple):
            return _from_polygons(mask, int(height), int(width))
        return _from_pixels(as_array(mask, name))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = error if isinstance(error, InputError) else "is neither a list of polygons nor run lengths"
        raise InputError(f"{name}: the mask {cause}") from error


def _from_counts(counts: Sequence[int], height: int, width: int) -> RunLengths:
    if not 0 < height * width <= _MAX_PIXELS or min(counts) < 0 or sum(counts) != height * width:
        raise InputError(f"has runs that do not add up to its size of {height} by {width}")
    return coco_masks.frPyObjects({"size": [height, width], "counts": counts}, height, width)


def _from_polygons(polygons: Sequence[Any], height: int, width: int) -> RunLengths:
    if not polygons:
        raise InputError("is empty: it has no polygon")
    if not 0 < height * width <= _MAX_PIXELS:
        raise InputError("is a polygon, which needs the width and height of its image in the ground truth")
    outlines = [np.array(each, np.float64).ravel() for each in polygons if len(each) >= _TRIANGLE]
    if not all(np.abs(outline).max() <= _MAX_COORDINATE for outline in outlines):
        raise InputError(f"has a coordinate that is NaN or beyond {_MAX_COORDINATE:,.0f} pixels")
    if not outlines:  # points and lines cover nothing
        return _from_counts([height * width], height, width)
    parts = coco_masks.frPyObjects(outlines, height, width)
    return parts[0] if len(parts) == 1 else coco_masks.merge(parts)


def _from_pixels(pixels: Array) -> RunLengths:
    if pixels.ndim != 2 or not pixels.size or not ((pixels == 0) | (pixels == 1)).all():
        raise InputError("must be polygons, run lengths, or a 2-D array of only 0 and 1")
    return coco_masks.encode(np.asfortranarray(pixels, np.uint8))


def measure(masks: Sequence[RunLengths], rows: Array, record_name: str) -> tuple[Array, Array]:
    """Check the masks; give their (height, width) rows and areas. `record_name` has {} for a mask's row."""
    try:
        sizes = np.array(list(map(itemgetter("size"), masks)), np.int64).reshape(len(masks), 2)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("the size of every mask must be its height and width") from error
    pixels = np.empty((len(masks), 2), np.int64)

    def count(first: int) -> None:
        own = slice(first, first + _MASKS_PER_TASK)
        content, ends = _as_bytes(list(map(itemgetter("counts"), masks[own])))
        _count_pixels(np.frombuffer(content, np.uint8), ends, pixels[own])

    run_parallel(count, range(0, len(masks), _MASKS_PER_TASK))
    totals = sizes.prod(axis=1, dtype=np.float64)
    is_sound = (sizes > 0).all(axis=1) & (totals <= _MAX_PIXELS) & (pixels.sum(axis=1) == totals)
    if not is_sound.all():
        place = int(is_sound.argmin())
        raise InputError(
            f"{record_name.format(rows[place])}: the mask is damaged: its runs do not add up to its size of "
            f"{sizes[place, 0]} by {sizes[place, 1]}"
        )
    return sizes, pixels[:, 1].astype(np.float64)


def _as_bytes(texts: list[Any]) -> tuple[bytes, Array]:
    """The texts end to end, and where each ends."""
    if set(map(type, texts)) == {str} and (joined := "".join(texts)).isascii():
        content = joined.encode()
    else:
        texts = [text if isinstance(text, bytes) else text.encode(errors="surrogatepass") for text in texts]
        content = b"".join(texts)
    return content, np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()


@helper
def _background_and_foreground(text: Array) -> tuple[int, int]:
    runs, value, bits = 0, 0, 0
    before_last, last, background, foreground = 0, 0, 0, 0
    for character in text:
        group: Any = np.int64(character) - _FIRST_CHARACTER
        if not 0 <= group < _CHARACTERS or bits == _MOST_BITS:
            return _DAMAGED, _DAMAGED
        value |= (group & _VALUE) << bits
        bits += _GROUP_BITS
        if not group & _CONTINUES:
            value -= (group & _SIGN) << (bits - _GROUP_BITS + 1)
            run = value + before_last if runs >= _PLAIN_RUNS else value
            if run < 0:
                return _DAMAGED, _DAMAGED
            foreground += run * (runs & 1)
            background += run * (~runs & 1)
            before_last, last = last, run
            runs, value, bits = runs + 1, 0, 0
    return (_DAMAGED, _DAMAGED) if bits else (background, foreground)


@kernel
def _count_pixels(text: Array, ends: Array, pixels: Array) -> None:
    for row in range(len(ends)):
        start = ends[row - 1] if row else 0
        pixels[row, 0], pixels[row, 1] = _background_and_foreground(text[start : ends[row]])
