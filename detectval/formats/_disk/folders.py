"""Folders, as data sets use them."""

from __future__ import annotations

import os
from collections.abc import Container
from pathlib import Path

from detectval._files import PathLike, reading
from detectval.data.internal import suffix_of
from detectval.errors import InputError

# Marks a folder while `convert` writes to it.
UNFINISHED = "detectval-unfinished"


def list_files(
    folder: PathLike, suffixes: Container[str] | None = None, *, deep: bool = True, unfinished: bool = False
) -> list[str]:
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
                if entry.name == UNFINISHED and not unfinished:
                    raise InputError(
                        f"{here}: holds only a part of a data set, since its conversion "
                        "did not finish; run it again"
                    )
                if entry.name.startswith("."):
                    continue
                if not entry.is_dir():
                    if suffixes is None or suffix_of(entry.name) in suffixes:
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
