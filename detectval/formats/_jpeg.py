"""The sizes of usual JPEG files, in a twentieth of the time that Pillow takes to open them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import as_file_names, helper, kernel, read_file, run_parallel

_FILES_PER_TASK = 256
_SHORT_START, _LONG_START = 1 << 12, 1 << 17  # most headers fit the first; one with a thumbnail the second
_START_OF_IMAGE, _START_OF_SCAN, _APPLICATION_1 = 0xFFD8, 0xFFDA, 0xFFE1
_FIRST_FRAME, _LAST_FRAME = 0xFFC0, 0xFFC2
_IS_SKIPPED = np.isin(np.arange(256), [0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)])  # tables and metadata
_SEGMENT_START = 10  # as many bytes as are read of any segment but EXIF's
_EXIF, _LITTLE_ENDIAN = int.from_bytes(b"Exif", "big"), int.from_bytes(b"II", "big")
_ENTRY_BYTES, _ORIENTATION_TAG, _SHORT = 12, 0x0112, 3


def upright_jpeg_sizes(paths: Sequence[str]) -> Array:
    """Return each file's width and height, or 0 and 0 unless it is a usual JPEG that EXIF does not turn."""
    (names, starts), sizes = as_file_names(paths), np.zeros((len(paths), 2), np.int64)

    def measure(first: int) -> None:
        rows = slice(first, first + _FILES_PER_TASK)
        _measure(names, starts[rows], np.empty(_LONG_START, np.uint8), sizes[rows])

    run_parallel(measure, range(0, len(paths), _FILES_PER_TASK))
    return sizes


@kernel
def _measure(names: Array, starts: Array, scratch: Array, sizes: Array) -> None:
    for file in range(len(starts)):
        for room in (_SHORT_START, _LONG_START):
            length = read_file(names[starts[file] :], scratch[:room])
            sizes[file, 0], sizes[file, 1] = _size_in(scratch[: max(length, 0)])
            if sizes[file, 0] or length < room or _number(scratch, 0, 2, False) != _START_OF_IMAGE:
                break


@helper
def _number(data: Array, at: int, length: int, is_little_endian: bool) -> Any:
    value = np.int64(0)
    for place in range(length):
        value = value << 8 | np.int64(data[at + (length - 1 - place if is_little_endian else place)])
    return value


@helper
def _size_in(data: Array) -> tuple[int, int]:
    at, width, height = 2, 0, 0
    while at + _SEGMENT_START <= len(data) and _number(data, 0, 2, False) == _START_OF_IMAGE:
        marker, end = _number(data, at, 2, False), at + 2 + _number(data, at + 2, 2, False)
        if marker == _START_OF_SCAN and width and height:
            return width, height
        if _FIRST_FRAME <= marker <= _LAST_FRAME and data[at + 4] == 8:  # bits
            height, width = _number(data, at + 5, 2, False), _number(data, at + 7, 2, False)
        elif marker >> 8 != 0xFF or not _IS_SKIPPED[marker & 0xFF]:
            break
        is_exif = marker == _APPLICATION_1 and _number(data, at + 4, 4, False) == _EXIF
        if is_exif and not _is_upright(data[at + _SEGMENT_START : end]):
            break
        at = end
    return 0, 0


@helper
def _is_upright(exif: Array) -> bool:
    """Return whether the first directory of tags is whole, and has the orientation 1 or none."""
    if len(exif) < _ENTRY_BYTES:
        return False
    order = _number(exif, 0, 2, False) == _LITTLE_ENDIAN
    first = _number(exif, 4, 4, order) + 2
    end = first + _ENTRY_BYTES * (_number(exif, first - 2, 2, order) if first <= len(exif) else 0)
    if end > len(exif):
        return False
    for at in range(first, end, _ENTRY_BYTES):
        is_one = _number(exif, at + 2, 2, order) == _SHORT and _number(exif, at + 8, 2, order) == 1
        if _number(exif, at, 2, order) == _ORIENTATION_TAG and not is_one:
            return False
    return True
