"""Filling in a sheet object by object, for formats that nest their objects in their images."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._shapes import Keypoints, Masks, OrientedBoxes, Shape
from detectval.data import Classes, Images
from detectval.data.internal import composed
from detectval.errors import InputError, warn
from detectval.formats._disk.image_files import file_images, folder_beside
from detectval.formats._disk.names import as_labels
from detectval.formats._disk.source import Source
from detectval.formats._sheets.outlines import QUADRILATERAL_VALUES, are_upright, hulls
from detectval.formats._sheets.sheet import DIGITS, Sheet
from detectval.formats._sheets.tracks import (
    track_fields,
    track_numbers,
)


class _Object(NamedTuple):
    place: str
    image_row: int
    label: str
    box: Sequence[float]  # left, top, right and bottom
    score: object = None
    crowd: bool = False
    difficult: bool = False
    keypoints: Sequence[Sequence[float]] | None = None
    rings: Sequence[Array] = ()  # each of (x, y) points
    is_oriented: bool = False
    track: object = None
    pixels: Callable[[], Array] | None = None  # flags that fill the box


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

    def add_box(self, place: str, label: str, box: Sequence[float], **more: Any) -> None:
        """An object on the latest image, by its left, top, right and bottom.

        `more` may be its `score`, `crowd` (for a region in which detections are ignored), `difficult`,
        the id of its `track`, and `keypoints` as (x, y, visibility).
        """
        if not (label := composed(label.strip())):
            raise InputError(f"{place}: has no class name")
        if not all(map(math.isfinite, box)):
            raise InputError(f"{place}: its numbers must be finite")
        self._objects.append(_Object(place, len(self.file_names) - 1, label, box, **more))

    def add_polygons(self, place: str, label: str, rings: Sequence[ArrayLike], **more: Any) -> None:
        """Each ring is a list of points, or of x and y in turn."""
        if not rings or any(np.size(ring) % 2 or not np.size(ring) for ring in rings):
            raise InputError(f"{place}: a polygon must be pairs of x and y")
        points = [np.reshape(ring, (-1, 2)).astype(np.float64) for ring in rings]
        self.add_box(place, label, hulls(np.concatenate(points)[None])[0].tolist(), rings=points, **more)

    def add_oriented_box(self, place: str, label: str, corners: ArrayLike, **more: Any) -> None:
        """By its four corners, which `outlines.turned` gives for a box and an angle."""
        if np.size(corners) != QUADRILATERAL_VALUES:
            raise InputError(f"{place}: an oriented box must have four corners")
        self.add_polygons(place, label, [np.round(corners, DIGITS)], is_oriented=True, **more)

    def add_mask(
        self, place: str, label: str, box: Sequence[float], pixels: Callable[[], Array], **more: Any
    ) -> None:
        """`pixels` gives the flags within the box, and is called only if masks are wanted."""
        self.add_box(place, label, box, pixels=pixels, **more)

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
        sheet = Sheet(
            self.source.path,
            np.array([each.box for each in objects], np.float64).reshape(-1, 4),
            labels,
            np.array([each.image_row for each in objects], np.intp),
            images,
            lambda row: objects[row].place,
            box_format="xyxy",
            classes=classes,
            numbering="id" if declared else "name",
            scores=np.fromiter(scores, np.float64) if self.source.scored else None,
            crowd=np.array([each.crowd for each in objects], bool),
            difficult=np.array([each.difficult for each in objects], bool),
            fields=track_fields(track_numbers([each.track for each in objects])),
            unread=tuple(sorted(self.unread)),
        )
        return _with_shapes(sheet, objects)

    def images(self, folder: Path | None) -> Images:
        """The images as they were added. They are in `folder`, or else where the usual layouts keep them."""
        images = file_images(self.source.path, self.file_names, sizes=self.sizes)
        return images.replace_unchecked(folder=folder or folder_beside(self.source.path, images))


def _with_shapes(sheet: Sheet, objects: list[_Object]) -> Sheet:
    shapes: dict[str, Callable[[], Shape]] = {}
    held, unread = [], sheet.unread
    if any(len(each.rings) == 1 and each.rings[0].size == QUADRILATERAL_VALUES for each in objects):
        shapes["obb"] = lambda: OrientedBoxes.of(np.array(list(map(_corners, objects))), sheet.place)
        if not are_upright(np.reshape([each.rings[0] for each in objects if each.is_oriented], (-1, 4, 2))):
            held.append("obb")
    if count := max((len(each.keypoints or ()) for each in objects), default=0):
        shapes["keypoints"] = lambda: Keypoints(np.array([_points(each, count) for each in objects]))
        held.append("keypoints")
    if outlined := [each for each in objects if each.rings or each.pixels]:
        shapes["segm"] = lambda: _masks(objects, sheet.images.sizes)
        if not all(each.is_oriented for each in outlined):
            is_whole = len(outlined) == len(objects)
            held, unread = ([*held, "segm"], unread) if is_whole else (held, (*unread, "polygons and masks"))
    return replace(sheet, shapes=shapes, held=tuple(held), unread=unread, keypoint_count=count)


def _corners(item: _Object) -> Array:
    if not item.rings and not item.pixels:
        left, top, right, bottom = item.box
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    if len(item.rings) != 1 or item.rings[0].size != QUADRILATERAL_VALUES:
        raise InputError(f"{item.place}: an oriented box must have four corners, but this is another shape")
    return item.rings[0]


def _points(item: _Object, count: int) -> Array:
    if item.keypoints and len(item.keypoints) != count:
        raise InputError(f"{item.place}: has {len(item.keypoints)} keypoints, but others have {count}")
    return np.array(item.keypoints or np.zeros((count, 3)), np.float64)


def _masks(objects: list[_Object], sizes: Array) -> Masks:
    if bare := [each.place for each in objects if not each.rings and not each.pixels]:
        raise InputError(f"{bare[0]}: is a box, but masks need an outline for every object")
    outlined = [each for each in objects if not each.pixels]
    rings = [ring.ravel() for each in outlined for ring in each.rings]
    counts = [len(each.rings) for each in outlined]
    parts = [Masks.from_polygons(np.concatenate([[], *rings]), list(map(len, rings)), np.array(counts, int))]
    # One at a time, since the pixels of all could fill the memory.
    parts += [
        Masks.from_bitmaps([each.pixels()], each.box[:2], sizes[each.image_row])
        for each in objects
        if each.pixels
    ]
    order = np.argsort([bool(each.pixels) for each in objects], kind="stable")
    return Masks.concatenate(parts)[np.argsort(order)]


def warn_of_skipped(source: Source, tags: list[str]) -> None:
    if tags:
        kinds = ", ".join(sorted(set(tags)))
        warn(
            "shapes-left-out",
            f"{source.path}: {len(tags):,} of the shapes have no box and are left out: {kinds}.",
        )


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
