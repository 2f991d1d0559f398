"""File names and folders, as data sets use them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Container
from pathlib import Path

from detectval._files import PathLike, reading

IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "avif bmp dng gif heic heif jfif jp2 jpeg jpg mpo pbm pgm png ppm tif tiff webp".split()  # noqa: SIM905
)


def composed(text: str) -> str:
    """macOS stores "ö" as two characters; it is the same name."""
    return unicodedata.normalize("NFC", text)


def suffix_of(name: PathLike) -> str:
    return os.path.splitext(name)[1].lower()


def parts_of(file_name: str) -> list[str]:
    """The steps of a path that was written on any system. The last is the file's own name."""
    return [part for part in file_name.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def without_image_suffix(name: str) -> str:
    """Other dots belong to the name, as in `frame.0012`."""
    return os.path.splitext(name)[0] if suffix_of(name) in IMAGE_SUFFIXES else name


def stem_of(file_name: str) -> str:
    return without_image_suffix(parts_of(file_name)[-1])


def list_files(folder: PathLike, suffixes: Container[str], *, deep: bool = True) -> list[str]:
    """Sorted paths relative to `folder`, with `/` between steps. Hidden files and folders are left out."""
    found: list[str] = []
    waiting, seen = [""], set()
    while waiting:
        prefix = waiting.pop()
        here = os.path.join(folder, prefix)
        if not os.path.isdir(here) or (real := os.path.realpath(here)) in seen:  # links can form a loop
            continue
        seen.add(real)
        with reading(here), os.scandir(here) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                if not entry.is_dir():
                    if suffix_of(entry.name) in suffixes:
                        found.append(prefix + entry.name)
                elif deep:
                    waiting.append(f"{prefix}{entry.name}/")
    return sorted(found)


def twin_folder(folder: PathLike, old: str, new: str) -> Path | None:
    """The folder whose path has `new` in place of the last `old`, if there is one."""
    parts = Path(os.path.abspath(folder)).parts
    steps = [step for step, part in enumerate(parts) if part.lower() == old]
    if not steps:
        return None
    twins = (Path(*parts[: steps[-1]], name, *parts[steps[-1] + 1 :]) for name in (new, new.capitalize()))
    return next((twin for twin in twins if os.path.isdir(twin)), None)
