"""The parts of a data set that are called train, val and test, and finding them after the set has moved."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from detectval._decisions import decide
from detectval._files import PathLike, reading
from detectval.data.internal import parts_of
from detectval.errors import InputError

ALL_SPLITS = "all"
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


def chosen_split(path: PathLike, splits: Collection[str], wanted: str | None, hint: str = "") -> str:
    """Return and record the split to read: the user's, or else the only one, or else the validation set."""
    fitting = (
        list(splits) if wanted is None and len(splits) == 1 else matching_splits(splits, wanted or "val")
    )
    if len(fitting) != 1:
        known = f"choose one of {', '.join(splits)} with --split{hint}" if splits else "it has no splits"
        raise InputError(f"{path}: has no one split {wanted or 'val'!r}; {known}")
    record_split(fitting[0], wanted, [name for name in splits if name != fitting[0]])
    return fitting[0]


def matching_splits(splits: Collection[str], wanted: str) -> list[str]:
    """Return the splits that `wanted` may mean: `val` is also `Valid` and, failing that, `val2017`."""
    if wanted in splits:
        return [wanted]
    same = [name for name in splits if is_same_split(name, wanted)]
    return same or [name for name in splits if _plain(name).startswith(_plain(wanted))]


def record_split(split: str, wanted: str | None, others: Collection[str]) -> None:
    """Record the decision `split`. It has a note only if other splits are left out by default."""
    if wanted is not None:
        decide("split", split, "user")
    elif others:
        decide("split", split, "default", f"{split} is read, and not {', '.join(others)}; --split chooses.")
    else:
        decide("split", split, "file")


def shortened(stated: str) -> Iterator[str]:
    """A path as it is written, and then with ever fewer of its first steps, as a moved data set has it.

    The step that names the split stays, or `valid/images` would lead to the images of another split.
    """
    yield os.path.expanduser(stated.replace("\\", "/"))
    steps = parts_of(stated)
    last = max((place for place, step in enumerate(steps) if is_split(step)), default=len(steps) - 1)
    yield from ("/".join(steps[start:]) for start in range(1, last + 1))
