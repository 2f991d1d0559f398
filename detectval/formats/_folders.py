"""Folders as data sets use them: their files, and their splits called train, val and test."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

from detectval._decisions import decide
from detectval._files import PathLike, reading
from detectval.data._file_names import parts_of
from detectval.errors import InputError

# Marks a folder while `convert` writes to it.
UNFINISHED = "detectval-unfinished"
_NAME_LISTS = ("classes.txt", "_classes.txt", "labels.txt", "names.txt", "_darknet.labels")
_NOTES = re.compile(r"(readme|licen[cs]e)(\..*)?\.txt", re.IGNORECASE)

ALL_SPLITS = "all"
OTHER_SPLITS = "other-splits"  # the question whose answer lists the splits that were not read
TRAINING_IMAGES = "training-images"  # the question whose answer names the training split, if it was read
_SPLIT = re.compile(r"(train|training|val|valid|validation|test|testing)[-_]?[0-9]*", re.IGNORECASE)
_SHORT_FORMS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}

_Entries: TypeAlias = tuple[list[str], list[str]]
_listings: ContextVar[dict[str, _Entries]] = ContextVar("listings")


@contextmanager
def listing_once() -> Iterator[None]:
    """List each folder only once inside, though one format after another asks what it holds."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def _entries(folder: PathLike) -> _Entries:
    """Return the sorted names of a folder's files, and of its folders."""
    listings, key = _listings.get({}), os.path.join(folder, "")
    if key not in listings:
        files, folders = list[str](), list[str]()
        with reading(folder), os.scandir(folder) as entries:
            for entry in entries:
                (folders if entry.is_dir() else files).append(entry.name)
        listings[key] = sorted(files), sorted(folders)
    return listings[key]


def list_files(
    folder: PathLike, suffixes: Collection[str] | None = None, *, deep: bool = True, unfinished: bool = False
) -> list[str]:
    """Return the files' sorted paths relative to `folder`, with `/` between steps, but no hidden ones."""
    found: list[str] = []
    waiting, seen, endings = [""], set(), ("",) if suffixes is None else tuple(suffixes)
    while waiting:
        prefix = waiting.pop()
        here = os.path.join(folder, prefix)
        if not os.path.isdir(here) or (real := os.path.realpath(here)) in seen:  # links can form a loop
            continue
        seen.add(real)
        files, folders = _entries(here)
        if UNFINISHED in files and not unfinished:
            raise InputError(
                f"{here}: holds only a part of a data set, since its conversion did not finish; run it again"
            )
        found += [prefix + name for name in files if name.lower().endswith(endings) and name[0] != "."]
        waiting += [f"{prefix}{name}/" for name in folders if deep and name[0] != "."]
    return sorted(found)


def parallel_folder(folder: PathLike, old: str, new: str) -> Path | None:
    """Return the folder whose path has `new` in place of the last `old`, if there is one."""
    parts = Path(os.path.abspath(folder)).parts
    steps = [step for step, part in enumerate(parts) if part.lower() == old]
    if not steps:
        return None
    twins = (Path(*parts[: steps[-1]], name, *parts[steps[-1] + 1 :]) for name in (new, new.capitalize()))
    return next((twin for twin in twins if os.path.isdir(twin)), None)


def is_names_file(name: str) -> bool:
    return (name := name.lower()) in _NAME_LISTS or name.endswith(".names")


def is_auxiliary(name: str) -> bool:
    """Return whether the file is called like one that only comes with labels: a note, or a list of names."""
    own_name = name.rpartition("/")[2]
    return is_names_file(own_name) or is_note(own_name)


def is_note(file_name: str) -> bool:
    return _NOTES.fullmatch(file_name) is not None


def is_split(name: str) -> bool:
    return _SPLIT.fullmatch(_usual_name(name)) is not None


def is_same_split(first: str, second: str) -> bool:
    return _usual_name(first) == _usual_name(second)


def _usual_name(name: str) -> str:
    """Return the usual word for a split. CVAT's folder for the subset Train is obj_Train_data."""
    word = name.lower().removeprefix("obj_").removesuffix("_data")
    return _SHORT_FORMS.get(word, word)


def subfolders(folder: Path) -> list[str]:
    return list(_entries(folder)[1])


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
    return same or [name for name in splits if _usual_name(name).startswith(_usual_name(wanted))]


def record_split(split: str, wanted: str | None, others: Collection[str]) -> None:
    """Record the decision `split`. It has a note only if other splits are left out by default."""
    if wanted is not None:
        decide("split", split, "user")
    elif others:
        decide("split", split, "default", f"{split} is read, and not {', '.join(others)}; --split chooses.")
    else:
        decide("split", split, "file")
    if others:
        decide(OTHER_SPLITS, ",".join(others), "file")
    if is_training_split(split):
        record_training_images(split, f"the split is {split}")


def is_training_split(name: str) -> bool:
    return is_split(name) and _usual_name(name).startswith("train")


def record_training_images(training_split: str, evidence: str) -> None:
    note = f"These are training images: {evidence}. A model scores higher on them than on new ones."
    decide(TRAINING_IMAGES, training_split, "file", note)


def path_tails(stated: str) -> Iterator[str]:
    """Yield a path as it is written, and then with ever fewer of its first steps, as a moved data set has it.

    The step that names the split stays, or `valid/images` would lead to the images of another split.
    """
    yield os.path.expanduser(stated.replace("\\", "/"))
    steps = parts_of(stated)
    last = max((position for position, step in enumerate(steps) if is_split(step)), default=len(steps) - 1)
    yield from ("/".join(steps[start:]) for start in range(1, last + 1))
