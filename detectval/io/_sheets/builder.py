"""Filling in a sheet object by object, for formats that nest their objects in their images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval.data import Classes, Images
from detectval.data.joining import (
    composed,
)
from detectval.errors import InputError
from detectval.io._disk.image_files import file_images, folder_beside
from detectval.io._disk.names import as_labels
from detectval.io._disk.source import Source
from detectval.io._sheets.sheet import Sheet


class _Object(NamedTuple):
    place: str
    image_row: int
    label: str
    corners: Sequence[float]
    score: object
    crowd: bool
    difficult: bool


@dataclass
class SheetBuilder:
    """A `place` is the start of a message about an image or an object, such as "a.xml: object 3"."""

    source: Source
    file_names: list[str] = field(default_factory=list)
    sizes: list[list[float]] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)  # what else the file holds, such as "attributes"
    _objects: list[_Object] = field(default_factory=list)

    def add_image(self, place: str, name: str, width: object = None, height: object = None) -> None:
        self.file_names.append(name.strip())
        self.sizes.append([max(number(side or 0, place, "the image's size"), 0) for side in (width, height)])

    def add_box(
        self,
        place: str,
        label: str,
        corners: Sequence[float],
        *,
        score: object = None,
        crowd: bool = False,
        difficult: bool = False,
    ) -> None:
        """An object on the latest image. `corners` are its left, top, right and bottom."""
        if not (label := composed(label.strip())):
            raise InputError(f"{place}: has no class name")
        self._objects.append(
            _Object(place, len(self.file_names) - 1, label, corners, score, crowd, difficult)
        )

    def sheet(self, images: Images, declared: Sequence[str] = ()) -> Sheet:
        """`images` has a row for each image added. `declared` is the file's list of class names, if any."""
        objects = self._objects
        labels, classes = as_labels([each.label for each in objects]), None
        if declared:
            names = list(dict.fromkeys([*map(composed, declared), *(each.label for each in objects)]))
            numbers = {name: number for number, name in enumerate(names)}
            labels = np.array([numbers[each.label] for each in objects], np.int64)
            classes = Classes(range(len(names)), names=names)
        scores = (number(each.score, each.place, "the score") for each in objects)
        return Sheet(
            self.source.path,
            np.array([each.corners for each in objects], np.float64).reshape(-1, 4),
            labels,
            np.array([each.image_row for each in objects], np.intp),
            images,
            lambda row: objects[row].place,
            box_format="xyxy",
            classes=classes,
            scores=np.fromiter(scores, np.float64) if self.source.scored else None,
            crowd=np.array([each.crowd for each in objects], bool),
            difficult=np.array([each.difficult for each in objects], bool),
            unread=tuple(sorted(self.unread)),
        )

    def images(self, folder: Path | None) -> Images:
        """The images as they were added. They are in `folder`, or else where the usual layouts keep them."""
        images = file_images(self.source.path, self.file_names, sizes=self.sizes)
        return images._with(folder=folder or folder_beside(self.source.path, images))


def number(value: Any, place: str, name: str) -> float:
    """A finite number, which the file may hold as text."""
    if value is None:
        raise InputError(f"{place}: {name} is missing")
    try:
        if math.isfinite(result := float(value)):
            return result
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(f"{place}: {name} must be a finite number, not {str(value).strip()[:40]!r}")
