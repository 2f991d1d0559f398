"""Plots of a data set's labels, split by split."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from detectval.analysis._faults import frame_sizes
from detectval.report._plots.axes import LegendEntry, axes, legend, name_rows, say_empty
from detectval.report._style import MOST_BARS, PALETTE

if TYPE_CHECKING:
    from detectval.analysis import Audit

_SIZE_BINS, _POSITION_BINS = 24, 20


def plot_class_shares(result: Audit, *, ax: Axes | None = None) -> Axes:
    """Draw each split's share of the commonest classes."""
    ax, splits = axes(ax, "share of the split's objects", grid="x"), result.class_counts
    names = [name for name, _ in sum(splits.values(), Counter[str]()).most_common(MOST_BARS)]
    rows, height = np.array(name_rows(ax, names)), 0.8 / len(splits)
    entries: list[LegendEntry] = []
    for place, (split, counts) in enumerate(splits.items()):
        shares = [counts[name] / max(counts.total(), 1) for name in names]
        bars = ax.barh(rows - 0.4 + (place + 0.5) * height, shares, height, color=_colour(place))
        entries.append((bars, split))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, entries)
    return ax


def plot_box_sizes(result: Audit, *, ax: Axes | None = None) -> Axes:
    """Draw each split's histogram of the boxes' sizes."""
    ax = axes(ax, "square root of the box's area, in pixels", "share of the split's objects", grid="y")
    areas = {split: truth.boxes[:, 2:].clip(0).prod(axis=1) for split, truth in result.splits.items()}
    sides = {split: np.sqrt(each[each > 0]) for split, each in areas.items()}
    if not len(every := np.concatenate(list(sides.values()))):
        return say_empty(ax, "no boxes")
    edges = np.geomspace(every.min() / 1.5, every.max() * 1.5, _SIZE_BINS + 1)
    entries: list[LegendEntry] = []
    for place, (split, own) in enumerate(sides.items()):
        shares = np.histogram(own, edges)[0] / max(len(own), 1)
        entries.append((ax.stairs(shares, edges, color=_colour(place), linewidth=1.6), split))
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, entries)
    return ax


def plot_box_positions(result: Audit, *, split: str, ax: Axes | None = None) -> Axes:
    """Draw where in the image the centres of a split's boxes lie."""
    ax, truth = axes(ax, "share of the width", "share of the height", grid=None), result.splits[split]
    centres = (truth.boxes[:, :2] + truth.boxes[:, 2:] / 2) / frame_sizes(truth)
    if not len(centres := centres[np.isfinite(centres).all(axis=1)].clip(0, 1)):
        return say_empty(ax, "no boxes on images of known size")
    counts = np.histogram2d(centres[:, 1], centres[:, 0], _POSITION_BINS, [[0, 1], [0, 1]])[0]
    image = ax.imshow(counts, "Blues", vmin=0, extent=(0, 1, 1, 0), aspect=3 / 4, interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, label="objects", shrink=0.8)
    bar.ax.locator_params(axis="y", integer=True)
    return ax


def _colour(place: int) -> str:
    return PALETTE[place % len(PALETTE)]
