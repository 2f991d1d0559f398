"""An image's size as it is shown, from its header alone."""

from __future__ import annotations

import os
import struct
import warnings
import zlib
from typing import Any, BinaryIO

from detectval._files import PathLike
from detectval.errors import InputError

_ORIENTATION_TAG = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
_LONGEST_EXIF = 1 << 16


def read_size(path: PathLike) -> tuple[int, int]:
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's, about huge images and odd EXIF
            image = _open(file)
            width, height = image.size  # a TIFF's is turned already
            # Not getexif(), which would decode the whole of a PNG.
            block = image.info.get("exif") or (image.format == "PNG" and _exif_after_pixels(file))
            return (height, width) if block and _is_turned(block) else (width, height)
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or of no known kind"
        raise InputError(f"{path}: the image's size cannot be read: {cause}") from error


def _open(file: BinaryIO) -> Any:
    from PIL import Image

    try:
        return Image.open(file)
    except Image.DecompressionBombError as error:
        # No pixel is decoded here. The limit is one for the whole process, so it is not lifted.
        file.seek(0)
        start = file.read(16)
        for reader, accepts in Image.OPEN.values():
            if accepts and accepts(start) is True:
                file.seek(0)
                try:
                    return reader(file, "")
                except Image.DecompressionBombError:
                    break
        raise ValueError from error


def _exif_after_pixels(file: BinaryIO) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_EXIF, 0))
    tail = file.read()
    start = tail.rfind(b"eXIf")
    end = start + 4 + int.from_bytes(tail[max(start - 4, 0) : start], "big")
    is_chunk = start >= 4 and zlib.crc32(tail[start:end]).to_bytes(4, "big") == tail[end : end + 4]
    return tail[start + 4 : end] if is_chunk else b""


def _is_turned(block: bytes) -> bool:
    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(block)
        return exif.get(_ORIENTATION_TAG) in _QUARTER_TURNS
    except (SyntaxError, ValueError, OSError, struct.error):
        return False  # decoders show such an image as it is stored
