"""Collecting boxes object by object, for formats that nest them in their images, as JSON records do."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

import msgspec
import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._shapes import Keypoints, Masks, OrientedBoxes, Shape
from detectval.data import Classes, Images
from detectval.data._file_names import composed
from detectval.data._lists import normalise_name
from detectval.errors import InputError, warn
from detectval.formats._folders import is_auxiliary
from detectval.formats._format import BoxSource
from detectval.formats._images import file_images, folder_beside
from detectval.formats._json import parse, read_bytes
from detectval.formats._names import as_labels
from detectval.formats._raw_boxes import DIGITS, QUADRILATERAL_VALUES, RawBoxes, are_upright, enclosing_boxes
from detectval.formats._tracks import track_fields, track_numbers

if TYPE_CHECKING:
    from typing_extensions import Unpack

_VISIBLE = 2.0
_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_POINTS = ["nose", *(side + part for part in _PARTS for side in ("left", "right"))]

Record = TypeVar("Record")
_FILES_SAMPLED = 3  # the first may be a tool's settings
_EMPTY = len("[ ]\r\n")


class Attributes(TypedDict, total=False):
    """What an object may have beside its class and its shape."""

    score: object  # a number, or the text of one
    crowd: bool  # whether it is a region in which detections are ignored
    difficult: bool
    keypoints: Sequence[Sequence[float]]  # each (x, y, visibility)
    track: object  # the id of its track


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
class BoxBuilder:
    """Collects a file's images and objects one by one. A `place` is the start of a message about one."""

    source: BoxSource
    file_names: list[str] = field(default_factory=list)
    sizes: list[list[float]] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)  # what else the file holds, such as "attributes"
    _objects: list[_Object] = field(default_factory=list)

    def add_image(self, place: str, name: str, width: object = None, height: object = None) -> None:
        """Start a new image. An unknown size is None."""
        self.file_names.append(name.strip())
        self.sizes.append(
            [max(finite_number(side or 0, place, "the image's size"), 0) for side in (width, height)]
        )

    def add_box(
        self,
        place: str,
        label: str,
        box: Sequence[float],
        *,
        rings: Sequence[Array] = (),
        **more: Unpack[Attributes],
    ) -> None:
        """Add an object to the latest image, by its left, top, right and bottom, and perhaps its outline."""
        self._add(_Object(place, len(self.file_names) - 1, label, box, rings=rings, **more))

    def _add(self, item: _Object) -> None:
        if not self.file_names:
            raise InputError(f"{item.place}: comes before any image")
        if not (label := composed(item.label.strip())):
            raise InputError(f"{item.place}: has no class name")
        if not all(map(math.isfinite, item.box)):
            raise InputError(f"{item.place}: its numbers must be finite")
        self._objects.append(item if label == item.label else item._replace(label=label))

    def add_polygons(
        self, place: str, label: str, rings: Sequence[ArrayLike], **more: Unpack[Attributes]
    ) -> None:
        """Add an object by its rings, each a list of points or of x and y in turn."""
        if not rings or any(np.size(ring) % 2 or not np.size(ring) for ring in rings):
            raise InputError(f"{place}: a polygon must be pairs of x and y")
        points = [np.reshape(ring, (-1, 2)).astype(np.float64) for ring in rings]
        self.add_box(
            place, label, enclosing_boxes(np.concatenate(points)[None])[0].tolist(), rings=points, **more
        )

    def add_oriented_box(
        self, place: str, label: str, corners: ArrayLike, **more: Unpack[Attributes]
    ) -> None:
        """Add an object by its four corners, which `rotated_corners` gives for a box and an angle."""
        if np.size(corners) != QUADRILATERAL_VALUES:
            raise InputError(f"{place}: an oriented box must have four corners")
        ring = np.round(corners, DIGITS).reshape(-1, 2).astype(np.float64)
        image_row, box = len(self.file_names) - 1, enclosing_boxes(ring[None])[0].tolist()
        self._add(_Object(place, image_row, label, box, rings=[ring], is_oriented=True, **more))

    def add_mask(
        self,
        place: str,
        label: str,
        box: Sequence[float],
        pixels: Callable[[], Array],
        **more: Unpack[Attributes],
    ) -> None:
        """Add a mask. `pixels` gives the flags within the box, and is called only if masks are wanted."""
        self._add(_Object(place, len(self.file_names) - 1, label, box, pixels=pixels, **more))

    def build(self, images: Images, declared: Sequence[str] = ()) -> RawBoxes:
        """Return all the objects as columns.

        `images` has a row for each image added. `declared` is the file's list of class names, if any.
        """
        objects = self._objects
        labels, classes = as_labels([each.label for each in objects]), None
        if declared:
            names = list(dict.fromkeys([*map(composed, declared), *(each.label for each in objects)]))
            numbers = {name: number for number, name in enumerate(names)}
            labels = np.array([numbers[each.label] for each in objects], np.int64)
            classes = Classes(range(len(names)), names=names)
        absent = 1 if self.source.tracks else None
        scores = (
            finite_number(absent if each.score is None else each.score, each.place, "the score")
            for each in objects
        )
        raw = RawBoxes(
            self.source.path,
            np.fromiter(chain.from_iterable([each.box for each in objects]), np.float64).reshape(-1, 4),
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
        return _with_shapes(raw, objects)

    def images(self, folder: Path | None) -> Images:
        """Return the images as they were added.

        They are in `folder`, or else where the usual layouts keep them.
        """
        images = file_images(self.source.path, self.file_names, sizes=self.sizes)
        return images.replace_unchecked(folder=folder or folder_beside(self.source.path, images))


def _with_shapes(raw: RawBoxes, objects: list[_Object]) -> RawBoxes:
    """Return the boxes with the means to make their masks, keypoints and corners."""
    shapes: dict[str, Callable[[], Shape]] = {}
    held, unread = [], raw.unread
    if any(len(each.rings) == 1 and each.rings[0].size == QUADRILATERAL_VALUES for each in objects):
        shapes["obb"] = lambda: OrientedBoxes.of(np.array(list(map(_corners, objects))), raw.place)
        if not are_upright(np.reshape([each.rings[0] for each in objects if each.is_oriented], (-1, 4, 2))):
            held.append("obb")
    if count := max((len(each.keypoints or ()) for each in objects), default=0):
        shapes["keypoints"] = lambda: Keypoints(np.array([_points(each, count) for each in objects]))
        held.append("keypoints")
    if outlined := [each for each in objects if each.rings or each.pixels]:
        shapes["segm"] = lambda: _masks(objects, raw.images.sizes)
        if not all(each.is_oriented for each in outlined):
            is_whole = len(outlined) == len(objects)
            held, unread = ([*held, "segm"], unread) if is_whole else (held, (*unread, "polygons and masks"))
    return replace(raw, shapes=shapes, held=tuple(held), unread=unread, keypoint_count=count)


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


def warn_of_skipped(source: BoxSource, tags: list[str]) -> None:
    """Warn that shapes of these kinds have no box, and are left out."""
    if tags:
        kinds = ", ".join(sorted(set(tags)))
        warn(
            "shapes-left-out",
            f"{source.path}: {len(tags):,} of the shapes have no box and are left out: {kinds}.",
        )


def finite_number(value: Any, place: str, name: str) -> float:
    """Return a value as a finite number, or fail. The file may hold it as text."""
    if value is None:
        raise InputError(f"{place}: {name} is missing")
    try:
        if math.isfinite(result := float(value)):
            return result
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(f"{place}: {name} must be a finite number, not {str(value).strip()[:40]!r}")


@dataclass
class NamedPoints:
    """Keypoints that are drawn one by one. Their order is known only once all objects have been seen."""

    wanted: bool  # whether keypoints are to be scored, so that an open order is an error
    _objects: list[tuple[str, list[str], Sequence[Sequence[float]], list[list[float]]]] = field(
        default_factory=list
    )

    def of_object(self, place: str, points: Sequence[tuple[str, float, float]]) -> list[list[float]]:
        """Return the list that is to hold an object's keypoints, once `put_in_order` has filled it."""
        keypoints: list[list[float]] = []
        if points:
            names = [normalise_name(name) for name, _, _ in points]
            self._objects.append((place, names, [point[1:] for point in points], keypoints))
        return keypoints

    def put_in_order(self, unread: set[str]) -> None:
        """Fill in every object's keypoints, or add "keypoints" to `unread` if their order is open."""
        order = self._order()
        positions, is_drawn_order = {name: row for row, name in enumerate(order)}, order is self._fullest
        for place, names, _, _ in self._objects:
            rows = [positions.get(name, -1) for name in names]
            if len(set(rows)) < len(rows) or -1 in rows or (is_drawn_order and rows != sorted(rows)):
                if self.wanted:
                    raise InputError(
                        f"{place}: its keypoints repeat a name, or are not in the order of the others; call "
                        "them by their numbers, or as COCO does"
                    )
                return unread.add("keypoints")
        for _, names, points, keypoints in self._objects:
            known = dict(zip(names, points, strict=True))
            keypoints += [[*known[name], _VISIBLE] if name in known else [0, 0, 0] for name in order]
        return None

    @property
    def _fullest(self) -> list[str]:
        return max((names for _, names, _, _ in self._objects), key=len, default=[])

    def _order(self) -> list[str]:
        """Return the points' names in order: by their numbers, as COCO has them, or else as drawn."""
        names = {name for _, names, _, _ in self._objects for name in names}
        if all(name.isdecimal() for name in names):
            return sorted(names, key=lambda name: name.zfill(20))
        # A face's five landmarks have COCO's names too, but a person has limbs.
        is_person = names <= set(_COCO_POINTS) and not names <= set(_COCO_POINTS[:5])
        return _COCO_POINTS if is_person else self._fullest


def keys_in(source: BoxSource) -> frozenset[str]:
    """Return the JSON keys near the start of the file, or of a folder's first files.

    A converted set has none: it keeps a tool's files beside the labels that are trained on, and meant.
    """
    if not source.is_folder or not (names := source.files(".json")):
        return source.json_keys
    stems = {Path(name).stem for name in names}
    if any(Path(name).stem in stems and not is_auxiliary(name) for name in source.files(".txt", ".xml")):
        return frozenset()
    sampled = islice(filter(has_content, json_files(source)), _FILES_SAMPLED)
    return frozenset(key for file in sampled for key in source.inside(file).json_keys)


def has_content(file: Path) -> bool:
    return os.path.isfile(file) and os.path.getsize(file) > _EMPTY


def json_files(source: BoxSource) -> list[Path]:
    return [source.path / name for name in source.files(".json")] if source.is_folder else [source.path]


def values_in(file: Path, content: bytes | None = None) -> list[Any]:
    """Return the items of the file's list, or else its one value or the values of its lines."""
    values = parse(file, read_bytes(file) if content is None else content)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def as_type(place: object, value: object, kind: type[Record]) -> Record:
    """Return a JSON value as `kind`, or fail and name the place. Numbers may be written as text."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = re.sub(r" - at `\$\.?(.*)`$", r" (at \1)", str(error))
        raise InputError(f"{place}: {cause}") from error


def records_in(file: Path, kind: type[Record]) -> list[tuple[str, Record]]:
    """Return the place and the content of each of the file's records."""
    places = ((f"{file}: record {index}", value) for index, value in enumerate(values_in(file)))
    return [(place, as_type(place, value, kind)) for place, value in places]


def with_class_names(raw: RawBoxes, names: list[str | None]) -> RawBoxes:
    """Return a detector's numbered rows with the class names that they repeat, one for each row."""
    raw, known = replace(raw, numbering="index"), dict[int, str]()
    if not names or None in names:
        return raw
    plain = (composed(str(name).strip()) for name in names)
    for row, (number, name) in enumerate(zip(raw.labels.tolist(), plain, strict=True)):
        if known.setdefault(number, name) != name:
            raise InputError(
                f"{raw.place(row)}: the class {number} is {name!r} here, but was {known[number]!r}"
            )
    if all(name in (str(number), f"class{number}") for number, name in known.items()):
        return raw  # a model that has no names repeats the numbers
    classes = Classes(np.array(list(known)), names=list(known.values()))
    return replace(raw, classes=classes.replace_unchecked(declared=False))
