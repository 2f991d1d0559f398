"""Images with hits, false alarms and misses on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.cells import cell_len

from detectval.report._colours import SKY, VERMILION
from detectval.report._names import short
from detectval.report._wording import counted

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

    from detectval.analysis.internal import Box, Image, MarkedImage, Suspect
    from detectval.report._pictures.photos import Photos

CANVAS = "#39434e"
_LONGEST_SIDE = 640  # pixels: twelve pictures then stay under 4 MB, even if they are pure noise
_CROP_SIDE = 240
_CROP_CONTEXT = 1.8  # a crop's side, over that of its box
_MOST_BOXES = 400  # of one kind on one picture
_MOST_LABELS = 14
_LABELS_ACROSS = 30  # a label's height is the width of the picture's frame over this
_FRAME_ASPECT = 4 / 3
_CHARACTER_WIDTH = 0.5  # of a label's height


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
}


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: Rectangle) -> bool:
        across = self.x < other.x + other.width and other.x < self.x + self.width
        return across and self.y < other.y + other.height and other.y < self.y + self.height


class Label(NamedTuple):
    kind: str
    text: str
    place: Rectangle


@dataclass(frozen=True)
class Picture:
    """`pixels` fill `view`, which is in the boxes' coordinates. Without them the canvas is blank."""

    name: str
    caption: str
    view: Rectangle
    pixels: Pixels | None
    boxes: Mapping[str, Sequence[Box]]  # by a key of STYLES
    is_crop: bool = False

    def labels(self) -> Iterator[Label]:
        """For the largest mistakes, as far as they fit without covering each other."""
        view, placed = self.view, list[Rectangle]()
        height = max(view.width, view.height * _FRAME_ASPECT) / _LABELS_ACROSS
        mistakes = [(kind, box) for kind in ("false_alarms", "misses") for box in self.boxes.get(kind, ())]
        for kind, box in sorted(mistakes, key=lambda each: -each[1].xywh[2] * each[1].xywh[3]):
            text = describe(box, short(box.name))
            width = (cell_len(text) + 1) * height * _CHARACTER_WIDTH
            x = max(min(box.xywh[0], view.x + view.width - width), view.x)
            place = Rectangle(x, max(box.xywh[1] - height, view.y), width, height)
            if not self.is_crop and len(placed) < _MOST_LABELS and not any(map(place.overlaps, placed)):
                placed.append(place)
                yield Label(kind, text, place)


def describe(box: Box, name: str) -> str:
    return name if math.isnan(box.score) else f"{name} {box.score:.2f}"


def marked_picture(marked: MarkedImage, photos: Photos) -> Picture:
    boxes = {kind: getattr(marked, kind)[:_MOST_BOXES] for kind in STYLES}
    pixels = photos.read(marked.image)
    view = _frame(marked.image, pixels, [box for each in boxes.values() for box in each])
    if pixels:
        pixels.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    counts = [
        counted(len(marked.hits), "hit"),
        counted(len(marked.false_alarms), "false alarm"),
        counted(len(marked.misses), "miss", "misses"),
    ]
    if any(len(getattr(marked, kind)) > _MOST_BOXES for kind in STYLES):
        counts.append(f"up to {_MOST_BOXES} of each drawn")
    return Picture(image_name(marked.image), ", ".join(counts), view, pixels, boxes)


def cropped_picture(suspect: Suspect, photos: Photos) -> Picture | None:
    """The surroundings of one box, or None without the image."""
    if (pixels := photos.read(suspect.image)) is None:
        return None
    frame, (x, y, width, height) = _frame(suspect.image, pixels, []), suspect.box.xywh
    wanted = max(max(width, height) * _CROP_CONTEXT, frame.width / 8)
    across, down = min(wanted, frame.width), min(wanted, frame.height)
    left = min(max(x + (width - across) / 2, 0), frame.width - across)
    top = min(max(y + (height - down) / 2, 0), frame.height - down)
    scales = np.tile([pixels.width / frame.width, pixels.height / frame.height], 2)
    corners = np.minimum(scales * (left, top, left + across, top + down), pixels.size * 2).tolist()
    size = [math.ceil(_CROP_SIDE * side / max(across, down)) for side in (across, down)]
    return Picture(
        describe(suspect.box, suspect.box.name),
        image_name(suspect.image),
        Rectangle(left, top, across, down),
        pixels.resize(size, box=tuple(corners)),
        {"false_alarms": [suspect.box]},
        is_crop=True,
    )


def image_name(image: Image) -> str:
    return image.file_name or f"image {image.id}"


def _frame(image: Image, pixels: Pixels | None, boxes: Sequence[Box]) -> Rectangle:
    if all(image.size):
        return Rectangle(0, 0, *image.size)
    if pixels:
        return Rectangle(0, 0, *pixels.size)
    ends = np.array([np.add(box.xywh[:2], box.xywh[2:]) for box in boxes]).reshape(-1, 2).max(0, initial=0)
    return Rectangle(0, 0, *np.where(ends > 0, ends * 1.05, 1).tolist())
