"""The parts of a data set that are called train, val and test, and finding them after the set has moved."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from detectval._files import PathLike, reading
from detectval.data.internal import parts_of
from detectval.errors import InputError, warn

_SPLIT = re.compile(r"(train|training|val|valid|validation|test|testing)[-_]?[0-9]*", re.IGNORECASE)
_SHORT_FORMS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


def is_split(name: str) -> bool:
    return _SPLIT.fullmatch(_plain(name)) is not None


def is_same_split(first: str, second: str) -> bool:
    return _plain(first) == _plain(second)


def _plain(name: str) -> str:
    """CVAT's folder for the subset Train is obj_Train_data."""
    word = name.lower().removeprefix("obj_").removesuffix("_data")
    return _SHORT_FORMS.get(word, word)


def subfolders(folder: Path) -> list[str]:
    with reading(folder):
        return sorted(entry.name for entry in os.scandir(folder) if entry.is_dir())


def chosen_split(path: PathLike, splits: Collection[str], wanted: str | None) -> str:
    """The one of `splits` that is meant: by default the only one, or else the validation set."""
    if wanted in splits or (wanted is None and len(splits) == 1):
        return wanted or next(iter(splits))
    word = _plain(wanted or "val")
    fitting = [name for name in splits if _plain(name) == word] or [
        name for name in splits if _plain(name).startswith(word)
    ]
    if len(fitting) != 1:
        known = f"choose one of {', '.join(splits)} with --split" if splits else "it has no splits"
        raise InputError(f"{path}: has no one split {wanted or 'val'!r}; {known}")
    return fitting[0]


def warn_of_merged_splits(path: PathLike, splits: Collection[str]) -> None:
    if len(splits) > 1:
        message = f"{path}: its splits {', '.join(splits)} are all read together. Choose one with --split."
        warn("splits-merged", message)


def shortened(stated: str) -> Iterator[str]:
    """A path as it is written, and then with ever fewer of its first steps, as a moved data set has it.

    The step that names the split stays, or `valid/images` would lead to the images of another split.
    """
    yield os.path.expanduser(stated.replace("\\", "/"))
    steps = parts_of(stated)
    last = max((place for place, step in enumerate(steps) if is_split(step)), default=len(steps) - 1)
    yield from ("/".join(steps[start:]) for start in range(1, last + 1))
