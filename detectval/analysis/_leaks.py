"""Copies of one photo within a data set. Between two splits, they are leaks."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval._jit import run_parallel
from detectval.analysis._thumbnails import SIDE, are_flat, find_copies, read_thumbnail
from detectval.data import GroundTruth
from detectval.data._ids import Id
from detectval.errors import InputError
from detectval.formats._images import image_paths

Progress = Callable[[int, int], object]
_FILES_AT_ONCE = 256


@dataclass(frozen=True)
class Leak:
    """Two image files that show the same photo. `file` is in the split that was given first."""

    file: Path
    other: Path
    split: str
    other_split: str
    similarity: float  # 1 for the same pixels
    image_id: Id
    other_image_id: Id

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))


class ImageFile(NamedTuple):
    split: str
    image_id: Id
    path: Path


class Photos:
    """The thumbnails of all the images of a data set. A split whose folder is unknown has none."""

    def __init__(self, splits: Mapping[str, GroundTruth], progress: Progress | None = None) -> None:
        self.files = [
            ImageFile(split, image_id, path)
            for split, truth in splits.items()
            if truth.images.folder is not None
            for image_id, path in zip(truth.images.ids.tolist(), image_paths(truth.images), strict=True)
        ]
        self.faults: dict[int, str] = {}  # why a file cannot be read, by its row
        self._splits = list(splits)
        self._thumbnails = np.zeros((len(self.files), SIDE, SIDE), np.uint8)
        for start in range(0, len(self.files), _FILES_AT_ONCE):
            rows = range(start, min(start + _FILES_AT_ONCE, len(self.files)))
            run_parallel(self._read, rows)
            if progress:
                progress(rows.stop, len(self.files))
        self.flat: Array = are_flat(self._thumbnails)

    def _read(self, row: int) -> None:
        try:
            self._thumbnails[row] = read_thumbnail(self.files[row].path)
        except InputError as error:
            self.faults[row] = str(error)

    def leaks(self) -> tuple[Leak, ...]:
        """Return the pairs across splits and then those within one, each by falling similarity."""
        splits = np.array([self._splits.index(file.split) for file in self.files], np.intp)
        copies = find_copies(self._thumbnails, np.where(self.flat, -1, splits))
        similarities = {
            (one, other): value for one, other, value in zip(*map(np.ndarray.tolist, copies), strict=True)
        }
        # One file that is listed twice needs no pixels to show it.
        first_rows: dict[str, int] = {}
        for row, file in enumerate(self.files):
            if (first := first_rows.setdefault(os.path.abspath(file.path), row)) != row:
                similarities[first, row] = 1.0
        pairs = ((self.files[one], self.files[other], value) for (one, other), value in similarities.items())
        leaks = (
            Leak(one.path, other.path, one.split, other.split, round(value, 4), one.image_id, other.image_id)
            for one, other, value in pairs
        )
        return tuple(sorted(leaks, key=lambda leak: (leak.split == leak.other_split, -leak.similarity)))


def find_leaks(splits: Mapping[str, GroundTruth], progress: Progress | None = None) -> tuple[Leak, ...]:
    """Return the copies among the images of these splits. `progress` gets the files read, and their total."""
    return Photos(splits, progress).leaks()
