"""A photo with hits, false alarms and misses on it: finding it, and describing it for HTML and matplotlib."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.cells import cell_len

from detectval.data._ids import Id, as_ids, positions
from detectval.errors import InputError
from detectval.report._names import short_names
from detectval.report._style import SKY, VERMILION
from detectval.report._wording import counted

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

    from detectval._arrays import Array
    from detectval.analysis._images import Box, Image, MarkedImage, MissingLabel
    from detectval.data import Images

_QUADRILATERAL = 5  # points, since a ring ends on its first

CANVAS = "#39434e"
_LONGEST_SIDE = 640  # pixels: twelve pictures then stay under 4 MB, even if they are pure noise
_CROP_SIDE = 240
_CROP_CONTEXT = 1.8  # a crop's side, over that of its box
_MOST_BOXES = 400  # of one kind on one picture
_MOST_POINTS = 8000  # of all outlines on one picture
_FEWEST_POINTS = 12  # of one outline
_MOST_LABELS = 14
_LABELS_ACROSS = 30  # a label's height is the width of the picture's frame over this
_FRAME_ASPECT = 4 / 3
_CHARACTER_WIDTH = 0.5  # of a label's height


@dataclass(frozen=True)
class Photos:
    """Those `wanted` are at their `paths`, or else where a model run over the `catalogue` would look."""

    wanted: Sequence[Image]
    catalogue: Images | None = None
    paths: Mapping[Id, Path] | None = None

    def read(self, image: Image) -> Pixels | None:
        """Read a photo upright, as a model sees it. A missing or damaged photo costs only its own picture."""
        from PIL.Image import fromarray

        from detectval.inference._images import read_image

        try:
            path = self._located.get(image.id)
            return fromarray(read_image(path)[..., ::-1]) if path else None
        except InputError:
            return None

    @cached_property
    def _located(self) -> Mapping[Id, Path | None]:
        from detectval.formats._images import image_paths

        if self.paths is not None:
            return self.paths
        stated = {image.id: image.path for image in self.wanted}
        if self.catalogue is None or self.catalogue.folder is None:
            return stated
        rows = positions(as_ids(list(stated), "ids"), self.catalogue.ids)
        return dict(zip(stated, image_paths(self.catalogue.take(rows)), strict=True))


def is_region(lines: Sequence[Array]) -> bool:
    """Return whether to tint the shape.

    Rings with more corners than a box has are easier to see when they are tinted.
    """
    return sum(map(len, lines)) > _QUADRILATERAL and all(
        len(line) > 2 and (line[0] == line[-1]).all() for line in lines
    )


def anchor_of(lines: Sequence[Array], xywh: Sequence[float]) -> tuple[float, float]:
    """Return where a label touches the shape: the leftmost of its highest points."""
    points = np.concatenate(lines) if lines else np.array([xywh[:2]])
    x, y = points[np.lexsort(points.T)[0]].tolist()
    return x, y


def thinned(lines: Sequence[Array], most_points: int) -> list[Array]:
    """Drop points from the lines.

    A traced mask has a point at each step of its edge, far more than a small picture shows.
    """
    step = -(-sum(map(len, lines)) // most_points)
    return [np.r_[line[:-1:step], line[-1:]] if len(line) > _QUADRILATERAL * step else line for line in lines]


class MarkStyle(NamedTuple):
    """Styles differ in their line too, for print in grey."""

    name: str
    colour: str
    dashes: tuple[int, ...]
    ink: str = "black"


# In the order of drawing: a dashed miss lets the false alarm on the same object show through.
STYLES = {
    "ignored": MarkStyle("not scored", "#cccccc", (1, 2)),
    "hits": MarkStyle("hit", SKY, ()),
    "false_alarms": MarkStyle("false alarm", VERMILION, (), "white"),
    "misses": MarkStyle("miss", "#f0e442", (3, 2)),
    "found_alone": MarkStyle("found by this one alone", "#3ddc84", ()),
    "suspect": MarkStyle("label", "#f0e442", (3, 2)),
    "proposal": MarkStyle("proposal", "#3ddc84", ()),
}
_OUTCOMES = ("ignored", "hits", "false_alarms", "misses")


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: Rectangle) -> bool:
        across = self.x < other.x + other.width and other.x < self.x + self.width
        return across and self.y < other.y + other.height and other.y < self.y + self.height


class PictureMark(NamedTuple):
    """An object or a detection. `lines` draw its shape, and `bounds` enclose it."""

    name: str
    score: float
    bounds: Rectangle
    lines: Sequence[Array]

    def text(self, name: str = "") -> str:
        return (name or self.name) + ("" if math.isnan(self.score) else f" {self.score:.2f}")


class Label(NamedTuple):
    style: str
    text: str
    bounds: Rectangle


@dataclass(frozen=True)
class Picture:
    """`pixels` fill `view`, which is in the marks' coordinates. Without them the canvas is blank."""

    name: str
    caption: str
    view: Rectangle
    pixels: Pixels | None
    marks: Mapping[str, Sequence[PictureMark]]  # by a key of STYLES
    labels: Sequence[Label] = ()


def marked_picture(
    marked: MarkedImage,
    photos: Photos,
    classes: Collection[str] = (),
    found_alone: Sequence[Box] | None = None,
) -> Picture:
    """Describe an image with its marks.

    Labels tell all `classes` apart. Any `found_alone` are labelled in place of the mistakes.
    """
    boxes = {style: getattr(marked, style) for style in _OUTCOMES}
    boxes |= {} if found_alone is None else {"found_alone": found_alone}
    most_points = max(_MOST_POINTS // max(sum(map(len, boxes.values())), 1), _FEWEST_POINTS)
    marks = {style: [_mark(box, most_points) for box in each[:_MOST_BOXES]] for style, each in boxes.items()}
    pixels = photos.read(marked.image)
    view = _frame(marked.image, pixels, [box for each in boxes.values() for box in each])
    if pixels:
        pixels.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    counts = [
        counted(len(marked.hits), "hit"),
        counted(len(marked.false_alarms), "false alarm"),
        counted(len(marked.misses), "miss", "misses"),
    ]
    if any(len(each) > _MOST_BOXES for each in boxes.values()):
        counts.append(f"up to {_MOST_BOXES} of each drawn")
    styles = ("false_alarms", "misses") if found_alone is None else ("found_alone",)
    labels = _labels([(style, mark) for style in styles for mark in marks[style]], view, classes)
    return Picture(image_name(marked.image), ", ".join(counts), view, pixels, marks, labels)


def _mark(box: Box, most_points: int = _MOST_POINTS) -> PictureMark:
    return PictureMark(box.name, box.score, Rectangle(*box.xywh), thinned(box.outline, most_points))


def _labels(marks: list[tuple[str, PictureMark]], view: Rectangle, classes: Collection[str]) -> list[Label]:
    """Place labels for the largest marks, as far as they fit without covering each other."""
    marks = sorted(marks, key=lambda each: -each[1].bounds.width * each[1].bounds.height)
    names = short_names((mark.name for _, mark in marks), among=classes)
    height, labels = max(view.width, view.height * _FRAME_ASPECT) / _LABELS_ACROSS, list[Label]()
    for (style, mark), name in zip(marks, names, strict=True):
        text, (x, y) = mark.text(name), anchor_of(mark.lines, mark.bounds)
        width = (cell_len(text) + 1) * height * _CHARACTER_WIDTH
        bounds = Rectangle(
            max(min(x, view.x + view.width - width), view.x), max(y - height, view.y), width, height
        )
        if len(labels) < _MOST_LABELS and not any(bounds.overlaps(each.bounds) for each in labels):
            labels.append(Label(style, text, bounds))
    return labels


def cropped_picture(suspect: MissingLabel, photos: Photos) -> Picture | None:
    """Return the surroundings of one box, or None without the image."""
    if (pixels := photos.read(suspect.image)) is None:
        return None
    mark = _mark(suspect.box)
    view, crop = surroundings(mark.bounds, _frame(suspect.image, pixels, []), pixels)
    return Picture(mark.text(), image_name(suspect.image), view, crop, {"false_alarms": [mark]})


def surroundings(box: Rectangle, frame: Rectangle, pixels: Pixels) -> tuple[Rectangle, Pixels]:
    """Return the part of the frame around a box, and its pixels."""
    x, y, width, height = box
    wanted = max(max(width, height) * _CROP_CONTEXT, frame.width / 8)
    across, down = min(wanted, frame.width), min(wanted, frame.height)
    left = min(max(x + (width - across) / 2, 0), frame.width - across)
    top = min(max(y + (height - down) / 2, 0), frame.height - down)
    scales = np.tile([pixels.width / frame.width, pixels.height / frame.height], 2)
    corners = np.minimum(scales * (left, top, left + across, top + down), pixels.size * 2).tolist()
    size = [math.ceil(_CROP_SIDE * side / max(across, down)) for side in (across, down)]
    return Rectangle(left, top, across, down), pixels.resize(size, box=tuple(corners))


def image_name(image: Image) -> str:
    return image.file_name or f"image {image.id}"


def _frame(image: Image, pixels: Pixels | None, boxes: Sequence[Box]) -> Rectangle:
    if all(image.size):
        return Rectangle(0, 0, *image.size)
    if pixels:
        return Rectangle(0, 0, *pixels.size)
    ends = np.array([np.add(box.xywh[:2], box.xywh[2:]) for box in boxes]).reshape(-1, 2).max(0, initial=0)
    return Rectangle(0, 0, *np.where(ends > 0, ends * 1.05, 1).tolist())
