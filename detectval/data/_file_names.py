"""File names, which are all that tells images apart in most formats."""

from __future__ import annotations

import os
import re
import unicodedata

from detectval._files import PathLike

IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "avif bmp dng gif heic heif jfif jp2 jpeg jpg mpo pbm pgm png ppm tif tiff webp".split()  # noqa: SIM905
)


def composed(text: str) -> str:
    """Return the name with "ö" as one character. macOS stores it as two."""
    return unicodedata.normalize("NFC", text)


def split_suffix(name: str) -> tuple[str, str]:
    """Return what `os.path.splitext` does, in a fraction of its time for a usual name."""
    stem, dot, end = name.rpartition(".")
    if not dot:
        return name, ""
    return (stem, dot + end) if end.isalnum() and stem[-1:].isalnum() else os.path.splitext(name)


def suffix_of(name: PathLike) -> str:
    return split_suffix(os.fspath(name))[1].lower()


def parts_of(file_name: str) -> list[str]:
    """Return the steps of a path that was written on any system. The last is the file's own name."""
    return [part for part in file_name.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def without_image_suffix(name: str) -> str:
    """Remove an image's suffix. Other dots belong to the name, as in `frame.0012`."""
    stem, suffix = split_suffix(name)
    return stem if suffix.lower() in IMAGE_SUFFIXES else name


def stem_of(file_name: str) -> str:
    is_bare = "/" not in file_name and "\\" not in file_name and file_name != "."
    return without_image_suffix(file_name if is_bare else parts_of(file_name)[-1])


def before_upload(stem: str) -> str:
    """Label Studio puts eight hex digits and a hyphen before the name of a file that is uploaded to it."""
    return re.sub(r"^[0-9a-f]{8}-(?=.)", "", stem)
