"""A picture on matplotlib's axes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from detectval.analysis.internal import MarkedImage
from detectval.report._pictures.photos import Photos
from detectval.report._pictures.picture import CANVAS, STYLES, MarkStyle, Picture, marked_picture
from detectval.report._plots.axes import axes, literal, require


def plot_image(image: MarkedImage, *, ax: Axes | None = None) -> Axes:
    """One of `analysis.worst_images(result).images`, on its picture if the truth knows where that is."""
    require(image, MarkedImage, "one of the `images` that `analysis.worst_images` returns")
    return draw_picture(marked_picture(image, Photos([image.image])), axes(ax, grid=None))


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
        style: dict[str, Any] = {"edgecolors": STYLES[kind].colour, "linestyles": [_line_style(STYLES[kind])]}
        ax.add_collection(PolyCollection(outlines, facecolors="none", linewidths=1.2, **style), autolim=False)
    for kind, text, place in picture.labels():
        patch = {"facecolor": STYLES[kind].colour, "linewidth": 0, "pad": 0.8}
        ink = STYLES[kind].ink
        x, y = place.x + place.height / 4, place.y + place.height / 2
        ax.text(x, y, text, size=6, va="center", color=ink, bbox=patch, clip_on=True, **literal())
    return ax


def draw_key(figure: Figure) -> None:
    lines = [Line2D([], [], color=kind.colour, linestyle=_line_style(kind), lw=2) for kind in STYLES.values()]
    names = [kind.name for kind in STYLES.values()]
    figure.legend(lines, names, loc="upper right", ncols=len(lines), facecolor=CANVAS, labelcolor="white")


def _line_style(kind: MarkStyle) -> Any:
    return (0, kind.dashes) if kind.dashes else "solid"
