"""Every split of a data set."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from detectval._files import PathLike
from detectval.data import GroundTruth
from detectval.errors import InputError, Stop, suppress_warnings, warn
from detectval.formats._folders import ALL_SPLITS, OTHER_SPLITS, TRAINING_IMAGES, is_split
from detectval.reading._files import read_ground_truth


def read_splits(
    path: PathLike | Any, *, split: str | None = None, images: PathLike | None = None, **options: Any
) -> dict[str, GroundTruth]:
    """Return each split by its name, starting with the one that `read_ground_truth` reads.

    The options are that function's. Truth that has no splits is one split, called "all".
    """
    first = read_ground_truth(path, split=split, images=images, **options)
    splits = {split_of(first): first}
    options.pop("marks", None)  # they are about the first split
    for name in other_splits(first):
        try:
            with suppress_warnings():
                truth = read_ground_truth(path, split=name, **options)
                if truth.images.folder is None and images is not None:
                    truth = read_ground_truth(
                        path, split=name, images=_folder_of(name, Path(images)), **options
                    )
        except Stop:
            raise
        except InputError as error:
            warn("split-unread", f"The split {name} is left out, since it cannot be read. {error}")
            continue
        splits[name] = truth
        for notice in truth.warnings:
            if notice not in first.warnings:
                warn(notice.code, f"In {name}: {notice.message}")
    return splits


def split_of(truth: GroundTruth) -> str:
    return _answer(truth, "split") or ALL_SPLITS


def other_splits(truth: GroundTruth) -> list[str]:
    """Return the names of the data set's other splits, even of a training split that is the same files."""
    if not _answer(truth, "split"):
        return []
    names = [*_answer(truth, OTHER_SPLITS).split(","), _answer(truth, TRAINING_IMAGES)]
    return [name for name in dict.fromkeys(names) if name not in ("", split_of(truth))]


def _answer(truth: GroundTruth, question: str) -> str:
    return next((each.answer for each in truth.reading if each.question == question), "")


def _folder_of(split: str, images: Path) -> Path | None:
    """Return a split's images, given the folder of all of them or that of another split."""
    if any(map(is_split, images.parts[-2:])):
        twin = images.parent / split if is_split(images.name) else images.parent.parent / split / images.name
        return twin if twin.is_dir() else None
    return images / split if (images / split).is_dir() else images
