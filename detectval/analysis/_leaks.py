"""Copies of one photo within a data set. Between two splits, they are leaks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval._jit import run_parallel
from detectval.analysis._thumbnails import (
    SIDE,
    SKIPPED,
    are_flat,
    find_copies,
    find_same_scenes,
    read_thumbnail,
)
from detectval.data import GroundTruth, Images
from detectval.data._file_names import without_image_suffix
from detectval.data._ids import Id
from detectval.errors import InputError
from detectval.formats._images import image_paths

Progress = Callable[[int, int], object]
_FILES_AT_ONCE = 256
_LAST_NUMBER = re.compile(r"(\d+)\D*$")
_FRAMES_APART = 2  # among those that the data set has


@dataclass(frozen=True)
class Leak:
    """Two image files that show the same photo, or neighbouring frames. `file` is in the earlier split."""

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
    name: str
    path: Path


class ImageFiles:
    """The images of a data set, read as thumbnails. A split whose folder is unknown has none."""

    def __init__(self, splits: Mapping[str, GroundTruth], progress: Progress | None = None) -> None:
        self._files = [file for split, truth in splits.items() for file in _files_of(split, truth.images)]
        self._splits, count = list(splits), len(self._files)
        self._thumbnails, is_read = np.zeros((count, SIDE, SIDE), np.uint8), list[bool]()
        for start in range(0, count, _FILES_AT_ONCE):
            is_read += run_parallel(self._read, range(start, min(start + _FILES_AT_ONCE, count)))
            if progress:
                progress(len(is_read), count)
        self._is_flat = are_flat(self._thumbnails)  # as is one that could not be read
        self.unreadable = [file for file, read in zip(self._files, is_read, strict=True) if not read]
        self.searched = {file.split for file in compress(self._files, is_read)}
        self.flat_count = int(self._is_flat.sum()) - len(self.unreadable)

    def _read(self, row: int) -> bool:
        try:
            self._thumbnails[row] = read_thumbnail(self._files[row].path)
        except InputError:
            return False
        return True

    def leaks(self) -> tuple[Leak, ...]:
        """Return the pairs across splits and then those within one, each by falling similarity."""
        splits = np.array([self._splits.index(file.split) for file in self._files], np.intp)
        splits[self._is_flat] = SKIPPED
        similarities = find_same_scenes(self._thumbnails, _neighbours(self._files, splits))
        similarities |= find_copies(self._thumbnails, splits)
        # One file that is listed twice is a copy even if it is flat.
        first_rows: dict[str, int] = {}
        for row, file in enumerate(self._files):
            if (first := first_rows.setdefault(os.path.abspath(file.path), row)) != row:
                similarities[first, row] = 1.0
        pairs = (
            (self._files[one], self._files[other], value) for (one, other), value in similarities.items()
        )
        leaks = (
            Leak(one.path, other.path, one.split, other.split, round(value, 4), one.image_id, other.image_id)
            for one, other, value in pairs
        )
        return tuple(sorted(leaks, key=lambda leak: (leak.split == leak.other_split, -leak.similarity)))


def _files_of(split: str, images: Images) -> list[ImageFile]:
    if images.folder is None:
        return []
    paths = image_paths(images)
    names = images.file_names or [path.name for path in paths]
    return [ImageFile(split, *each) for each in zip(images.ids.tolist(), names, paths, strict=True)]


def _neighbours(files: list[ImageFile], splits: Array) -> Array:
    """Return the pairs of rows in different splits whose names make them neighbouring frames of a video."""
    stems = (without_image_suffix(file.name).partition(".rf.")[0] for file in files)  # Roboflow adds a hash
    frames = sorted(
        (stem[: number.start()], int(number[1]), row)
        for row, stem in enumerate(stems)
        if splits[row] != SKIPPED and (number := _LAST_NUMBER.search(stem))
    )
    pairs = [
        (row, other)
        for place, (video, _, row) in enumerate(frames)
        for other_video, _, other in frames[place + 1 : place + 1 + _FRAMES_APART]
        if video == other_video and splits[row] != splits[other]
    ]
    return np.array(pairs, np.intp).reshape(-1, 2)


def find_leaks(splits: Mapping[str, GroundTruth], progress: Progress | None = None) -> tuple[Leak, ...]:
    """Return the copies among the images of these splits. `progress` gets the files read, and their total."""
    return ImageFiles(splits, progress).leaks()
