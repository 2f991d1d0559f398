"""The confusion heatmap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from rich.cells import cell_len

from detectval._arrays import Array
from detectval.analysis import ConfusionMatrix, confusion_matrix
from detectval.classification import ClassificationResult
from detectval.report._colours import BLUE, FAINT, INK, VERMILION
from detectval.report._fonts import drawable
from detectval.report._names import short_names
from detectval.report._plots.axes import axes, literal, name_rows
from detectval.report._plots.detection import evaluation_of
from detectval.report._selection import MOST_CONFUSED

_ROOMY = 7  # up to this many columns, counts are larger
_LARGEST_KEPT = 2
_NAME_WIDTH = 18
_CHARACTERS_ACROSS = 40
_RIGHT = LinearSegmentedColormap.from_list("right", ["#eaf3fa", BLUE])
_WRONG = LinearSegmentedColormap.from_list("wrong", ["#fdf1e7", VERMILION])
_DARK = 0.65  # from this share up, a cell needs white text


class Heatmap(NamedTuple):
    """Only right answers lie on the diagonal."""

    rows: list[str]
    columns: list[str]
    counts: Array


def plot_confusion(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix as counts, shaded by their share of the row.

    Of many classes, the largest and most confused are shown.

    `result` is a classification, an evaluation, or its `analysis.confusion_matrix`.
    """
    if isinstance(result, ClassificationResult):
        rows, columns = result.confusion.nonzero()
        heatmap = _condensed(result.classes, rows, columns, result.confusion[rows, columns], background=[])
    else:
        found = result if isinstance(result, ConfusionMatrix) else confusion_matrix(evaluation_of(result))
        rows, columns, counts = found.cells.T
        heatmap = _condensed(found.names, rows, columns, counts, background=["(background)"])
    ax = axes(ax, "Predicted", "Truth", grid=None)
    _draw_cells(ax, heatmap.counts)
    name_rows(ax, heatmap.rows, max(map(cell_len, heatmap.rows), default=0))
    labels = heatmap.columns
    fits = max(map(cell_len, labels), default=0) * len(labels) <= _CHARACTERS_ACROSS
    slant: dict[str, Any] = {} if fits else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(labels)), list(map(drawable, labels)), **slant | literal())
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _draw_cells(ax: Axes, counts: Array) -> None:
    totals = counts.sum(axis=1, keepdims=True)
    shares, is_right = counts / np.where(totals, totals, 1), np.eye(*counts.shape, dtype=np.bool_)
    down, across = (np.arange(size + 1) - 0.5 for size in counts.shape)
    for shown, shades in ((is_right, _RIGHT), (~is_right, _WRONG)):
        ax.pcolormesh(across, down, np.ma.masked_equal(shares * shown, 0), cmap=shades, vmin=0, vmax=1)
    ax.hlines(down, across[0], across[-1], color=FAINT, linewidth=0.5)
    ax.vlines(across, down[0], down[-1], color=FAINT, linewidth=0.5)
    is_roomy = counts.shape[1] <= _ROOMY
    for row, column in np.argwhere(counts).tolist():
        ink, size = "white" if shares[row, column] >= _DARK else INK, 9 if is_roomy else 7
        count = _count(counts[row, column], is_roomy)
        ax.text(column, row, count, ha="center", va="center", in_layout=False, color=ink, size=size)


def _condensed(
    names: Sequence[Any], rows: Array, columns: Array, counts: Array, background: list[str]
) -> Heatmap:
    """Build the heatmap from the cells that are not empty.

    The classes that are left out share a row, and two columns.
    """
    is_class = np.maximum(rows, columns) < len(names)
    sizes = np.bincount(np.r_[rows, columns], np.r_[counts, counts], len(names))[: len(names)]
    kept = used = np.flatnonzero(sizes)
    if len(used) > MOST_CONFUSED:
        confused = np.flatnonzero(is_class & (rows != columns))
        pairs = np.column_stack([rows, columns])[confused[np.argsort(-counts[confused], kind="stable")]]
        kept = _most_confused(pairs, used[np.argsort(-sizes[used], kind="stable")])
    labels, others = (
        short_names((names[label] for label in kept.tolist()), _NAME_WIDTH, names),
        len(used) - len(kept),
    )
    down = [*labels, *[f"({others:,} more)"] * bool(others), *background]
    across = [*labels, "(others, right)", *background, "(others, wrong)"] if others else down
    places = np.full(len(names) + 1, len(kept))
    places[kept], places[-1] = np.arange(len(kept)), len(down) - 1
    is_wrong_other = ~np.isin(columns, [*kept, len(names)]) & (rows != columns)
    small = np.zeros((len(down), len(across)), counts.dtype)
    np.add.at(small, (places[rows], np.where(is_wrong_other, len(across) - 1, places[columns])), counts)
    return Heatmap(down, across, small)


def _most_confused(pairs: Array, largest_first: Array) -> Array:
    """Return the few largest classes, then both classes of each most confused pair, then the next largest."""
    order = np.concatenate([largest_first[:_LARGEST_KEPT], pairs.ravel(), largest_first])
    return np.array(list(dict.fromkeys(order.tolist()))[:MOST_CONFUSED])


def _count(value: float, is_roomy: bool) -> str:
    if value < 100:
        return f"{value:.3g}"
    if value < (1e6 if is_roomy else 1e4):
        return f"{value:,.0f}" if is_roomy else f"{value:.0f}"
    return f"{value / 1e3:.0f}k" if value < 1e6 else f"{value / 1e6:.1f}M"
