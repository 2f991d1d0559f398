"""The size of a usual JPEG file, in a tenth of the time that Pillow takes to open it."""

from __future__ import annotations

import os
import re
import struct

from detectval._files import READ_FLAGS

_START_BYTES = (1 << 12, 1 << 17)  # most headers fit the first; one with a thumbnail fits the second
_SEGMENT, _FRAME = struct.Struct(">HH"), struct.Struct(">BHHB")
_START_OF_SCAN, _EXIF = 0xFFDA, 0xFFE1
_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
_SKIPPED = frozenset([0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)])  # tables and metadata
# EXIF's tag for the orientation, in either byte order, unless the one number 1 follows it.
_MAY_BE_TURNED = re.compile(rb"\x01\x12\0(?!\x03\0\0\0\x01\0\x01)|\x12\x01(?!\x03\0\x01\0\0\0\x01\0)(?s:.)\0")


def plain_jpeg_size(path: str) -> tuple[int, int] | None:
    """Return the width and height of an upright JPEG file, or None for any other file or a missing one."""
    for length in _START_BYTES:
        try:
            return _size_in(_start_of(path, length))
        except struct.error:  # the header goes on
            continue
        except (OSError, ValueError):
            break
    return None


def _start_of(path: str, length: int) -> bytes:
    descriptor = os.open(path, READ_FLAGS)
    try:
        return os.read(descriptor, length)
    finally:
        os.close(descriptor)


def _size_in(start: bytes) -> tuple[int, int] | None:
    if not start.startswith(b"\xff\xd8"):
        return None
    at, size = 2, None
    while True:
        marker, length = _SEGMENT.unpack_from(start, at)
        if marker == _START_OF_SCAN:
            return size
        if marker in _FRAMES:
            bits, height, width, channels = _FRAME.unpack_from(start, at + _SEGMENT.size)
            size = (width, height) if width and height and bits == 8 and channels in (1, 3, 4) else None
        elif marker not in _SKIPPED or (
            marker == _EXIF and _MAY_BE_TURNED.search(start, at, at + 2 + length)
        ):
            return None
        at += 2 + length
