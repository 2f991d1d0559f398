"""A picture on matplotlib's axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path

from detectval.analysis._images import MarkedImage
from detectval.report._fonts import drawable
from detectval.report._pictures.picture import (
    CANVAS,
    STYLES,
    MarkStyle,
    Photos,
    Picture,
    PictureMark,
    is_region,
    marked_picture,
)
from detectval.report._plots.axes import axes, literal, require

_TINT = 0.2


def plot_image(image: MarkedImage, *, ax: Axes | None = None) -> Axes:
    """Plot one of `analysis.worst_images(result).images`, on its picture if the truth knows where that is."""
    require(image, MarkedImage, "one of the `images` that `analysis.worst_images` returns")
    return draw_picture(marked_picture(image, Photos([image.image])), axes(ax, grid=None))


def draw_picture(picture: Picture, ax: Axes) -> Axes:
    left, top, across, down = picture.view
    if picture.pixels:
        ax.imshow(np.asarray(picture.pixels), extent=(left, left + across, top + down, top))
    ax.set(xlim=(left, left + across), ylim=(top + down, top), xticks=[], yticks=[], aspect="equal")
    ax.set_facecolor(CANVAS)
    for key, marks in picture.marks.items():
        _draw_marks(ax, marks, STYLES[key])
    for key, text, bounds in picture.labels:
        patch = {"facecolor": STYLES[key].colour, "linewidth": 0, "pad": 0.8}
        x, y = bounds.x + bounds.height / 4, bounds.y + bounds.height / 2
        look = {"size": 6, "va": "center", "color": STYLES[key].ink, "bbox": patch, **literal()}
        ax.text(x, y, drawable(text), clip_on=True, **look)
    return ax


def _draw_marks(ax: Axes, marks: Sequence[PictureMark], style: MarkStyle) -> None:
    paths = [Path.make_compound_path(*map(Path, mark.lines)) for mark in marks]
    tints = [(style.colour, _TINT * is_region(mark.lines)) for mark in marks]
    look: dict[str, Any] = {"edgecolors": style.colour, "linestyles": [_line_style(style)], "linewidths": 1.2}
    ax.add_collection(PathCollection(paths, facecolors=tints, **look), autolim=False)
    if dots := [line[0] for mark in marks for line in mark.lines if len(line) == 1]:
        ax.plot(*np.transpose(dots), "o", color=style.colour, markersize=2.5, scalex=False, scaley=False)


def draw_key(figure: Figure, pictures: Sequence[Picture]) -> None:
    styles = [style for key, style in STYLES.items() if any(each.marks.get(key) for each in pictures)]
    lines = [Line2D([], [], color=style.colour, linestyle=_line_style(style), lw=2) for style in styles]
    names = [style.name for style in styles]
    figure.legend(lines, names, loc="upper right", ncols=len(STYLES), facecolor=CANVAS, labelcolor="white")


def _line_style(style: MarkStyle) -> Any:
    return (0, style.dashes) if style.dashes else "solid"
