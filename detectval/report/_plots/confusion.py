"""The confusion heatmap."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from rich.cells import cell_len

from detectval._arrays import Array
from detectval.analysis import ConfusionMatrix, confusion_matrix
from detectval.classification import ClassificationResult
from detectval.report._colours import BLUE, FAINT, INK
from detectval.report._names import short
from detectval.report._plots.axes import axes, literal, name_rows
from detectval.report._plots.detection import evaluation_of
from detectval.report._selection import MOST_CONFUSED

_ROOMY = 7  # up to this many columns, counts are larger
_LARGEST_KEPT = 2
_NAME_WIDTH = 18
_CHARACTERS_ACROSS = 40
_SHADES = LinearSegmentedColormap.from_list("share", ["#eaf3fa", BLUE])
_DARK = 0.65  # from this share up, a cell needs white text


def plot_confusion(result: Any, *, ax: Axes | None = None) -> Axes:
    """Counts, shaded by their share of the row. Of many classes, the largest and most confused are shown.

    `result` is a classification, an evaluation of boxes, or its `analysis.confusion_matrix`.
    """
    if isinstance(result, ClassificationResult):
        names, matrix = _condensed(list(result.classes), result.confusion)
    else:
        found = result if isinstance(result, ConfusionMatrix) else confusion_matrix(evaluation_of(result))
        names, matrix = _condensed(list(found.names), found.matrix)
        names.append("(background)")
    ax = axes(ax, "Predicted", "Truth", grid=None)
    totals = matrix.sum(axis=1, keepdims=True)
    shares, edges = matrix / np.where(totals, totals, 1), np.arange(len(names) + 1) - 0.5
    filled = np.ma.masked_equal(shares, 0)
    ax.pcolormesh(edges, edges, filled, cmap=_SHADES, vmin=0, vmax=1)
    ax.hlines(edges, edges[0], edges[-1], color=FAINT, linewidth=0.5)
    ax.vlines(edges, edges[0], edges[-1], color=FAINT, linewidth=0.5)
    is_roomy = len(names) <= _ROOMY
    for row, column in np.argwhere(matrix).tolist():
        ink, size = "white" if shares[row, column] >= _DARK else INK, 9 if is_roomy else 7
        count = _count(matrix[row, column], is_roomy)
        ax.text(column, row, count, ha="center", va="center", in_layout=False, color=ink, size=size)
    places = name_rows(ax, names, _NAME_WIDTH)
    labels = [short(name, _NAME_WIDTH) for name in names]
    fits = max(map(cell_len, labels), default=0) * len(labels) <= _CHARACTERS_ACROSS
    slant: dict[str, Any] = {} if fits else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, labels, **slant | literal())
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _condensed(names: list[Any], matrix: Array) -> tuple[list[Any], Array]:
    """At most MOST_CONFUSED, then the others as one, then any background. Row and column totals are kept."""
    count = len(names)
    between, size = matrix[:count, :count], (matrix.sum(axis=0) + matrix.sum(axis=1))[:count]
    used = np.flatnonzero(size)
    kept = used
    if len(used) > MOST_CONFUSED:
        kept = np.array(_most_confused(between, used[np.argsort(-size[used], kind="stable")]))
    has_others = len(kept) < len(used)
    places = np.full(len(matrix), len(kept))
    places[kept], places[count:] = np.arange(len(kept)), len(kept) + has_others
    small = np.zeros((len(kept) + has_others + len(matrix) - count,) * 2, matrix.dtype)
    rows, columns = matrix.nonzero()
    np.add.at(small, (places[rows], places[columns]), matrix[rows, columns])
    others = [f"({len(used) - len(kept):,} more)"] if has_others else []
    return [*(names[label] for label in kept), *others], small


def _most_confused(matrix: Array, largest_first: Array) -> list[int]:
    """The few largest classes, then both classes of each most confused pair, then the next largest."""
    pairs = np.argwhere(matrix)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    pairs = pairs[np.argsort(-matrix[pairs[:, 0], pairs[:, 1]], kind="stable")]
    order = np.concatenate([largest_first[:_LARGEST_KEPT], pairs.ravel(), largest_first])
    return list(dict.fromkeys(order.tolist()))[:MOST_CONFUSED]


def _count(value: float, is_roomy: bool) -> str:
    if value < 100:
        return f"{value:.3g}"
    if value < (1e6 if is_roomy else 1e4):
        return f"{value:,.0f}" if is_roomy else f"{value:.0f}"
    return f"{value / 1e3:.0f}k" if value < 1e6 else f"{value / 1e6:.1f}M"
