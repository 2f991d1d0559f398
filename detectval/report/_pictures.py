"""Images with hits, false alarms and misses on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image as Pillow
from rich.cells import cell_len

from detectval.analysis.internal import MarkedImage
from detectval.errors import InputError
from detectval.inference.internal import read_image
from detectval.report._axes import SKY, VERMILION, axes, literal, require, short
from detectval.report._page import counted

if TYPE_CHECKING:
    from detectval.analysis.internal import Box, Image, Suspect
    from detectval.data.internal import Id

CANVAS = "#39434e"
_LONGEST_SIDE = 640  # pixels: twelve pictures then stay under 4 MB, even if they are pure noise
_CROP_SIDE = 240
_CROP_CONTEXT = 1.8  # a crop's side, over that of its box
_MOST_BOXES = 400  # of one kind on one picture
_MOST_LABELS = 14
_LABELS_ACROSS = 30  # a label's height is the width of the picture's frame over this
_FRAME_ASPECT = 4 / 3
_CHARACTER_WIDTH = 0.5  # of a label's height


class Kind(NamedTuple):
    """Kinds differ in their line too, for print in grey."""

    name: str
    colour: str
    dashes: tuple[int, ...]
    ink: str = "black"


# In the order of drawing: a dashed miss lets the false alarm on the same object show through.
KINDS = {
    "ignored": Kind("not scored", "#cccccc", (1, 2)),
    "hits": Kind("hit", SKY, ()),
    "false_alarms": Kind("false alarm", VERMILION, (), "white"),
    "misses": Kind("miss", "#f0e442", (3, 2)),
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
    pixels: Pillow.Image | None
    boxes: Mapping[str, Sequence[Box]]  # by a key of KINDS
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


def marked_picture(marked: MarkedImage, paths: Mapping[Id, Path]) -> Picture:
    boxes = {kind: getattr(marked, kind)[:_MOST_BOXES] for kind in KINDS}
    pixels = _read(paths.get(marked.image.id))
    view = _frame(marked.image, pixels, [box for each in boxes.values() for box in each])
    if pixels:
        pixels.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    counts = [
        counted(len(marked.hits), "hit"),
        counted(len(marked.false_alarms), "false alarm"),
        counted(len(marked.misses), "miss", "misses"),
    ]
    if any(len(getattr(marked, kind)) > _MOST_BOXES for kind in KINDS):
        counts.append(f"up to {_MOST_BOXES} of each drawn")
    return Picture(image_name(marked.image), ", ".join(counts), view, pixels, boxes)


def cropped_picture(suspect: Suspect, paths: Mapping[Id, Path]) -> Picture | None:
    """The surroundings of one box, or None without the image."""
    if (pixels := _read(paths.get(suspect.image.id))) is None:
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


def _read(path: Path | None) -> Pillow.Image | None:
    try:
        return Pillow.fromarray(read_image(path)[..., ::-1]) if path else None
    except InputError:
        return None


def _frame(image: Image, pixels: Pillow.Image | None, boxes: Sequence[Box]) -> Rectangle:
    if all(image.size):
        return Rectangle(0, 0, *image.size)
    if pixels:
        return Rectangle(0, 0, *pixels.size)
    ends = np.array([np.add(box.xywh[:2], box.xywh[2:]) for box in boxes]).reshape(-1, 2).max(0, initial=0)
    return Rectangle(0, 0, *np.where(ends > 0, ends * 1.05, 1).tolist())


def plot_image(image: MarkedImage, *, ax: Axes | None = None) -> Axes:
    """One of `analysis.worst_images(result).images`, on its picture if the truth knows where that is."""
    require(image, MarkedImage, "one of the `images` that `analysis.worst_images` returns")
    paths = {image.image.id: image.image.path} if image.image.path else {}
    return draw_picture(marked_picture(image, paths), axes(ax, grid=None))


def draw_picture(picture: Picture, ax: Axes) -> Axes:
    left, top, across, down = picture.view
    if picture.pixels:
        ax.imshow(np.asarray(picture.pixels), extent=(left, left + across, top + down, top))
    ax.set(xlim=(left, left + across), ylim=(top + down, top), xticks=[], yticks=[], aspect="equal")
    ax.set_facecolor(CANVAS)
    for kind, boxes in picture.boxes.items():
        outlines = [
            [(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for x, y, w, h in (b.xywh for b in boxes)
        ]
        style: dict[str, Any] = {"edgecolors": KINDS[kind].colour, "linestyles": [_line_style(KINDS[kind])]}
        ax.add_collection(PolyCollection(outlines, facecolors="none", linewidths=1.2, **style), autolim=False)
    for kind, text, place in picture.labels():
        patch = {"facecolor": KINDS[kind].colour, "linewidth": 0, "pad": 0.8}
        ink = KINDS[kind].ink
        x, y = place.x + place.height / 4, place.y + place.height / 2
        ax.text(x, y, text, size=6, va="center", color=ink, bbox=patch, clip_on=True, **literal())
    return ax


def draw_key(figure: Figure) -> None:
    lines = [Line2D([], [], color=kind.colour, linestyle=_line_style(kind), lw=2) for kind in KINDS.values()]
    names = [kind.name for kind in KINDS.values()]
    figure.legend(lines, names, loc="upper right", ncols=len(lines), facecolor=CANVAS, labelcolor="white")


def _line_style(kind: Kind) -> Any:
    return (0, kind.dashes) if kind.dashes else "solid"
