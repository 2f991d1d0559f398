"""Regression and ranking."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from detectval.ranking import RankingResult
from detectval.regression import RegressionResult
from detectval.report._plots.axes import UNIT_RANGE, axes, legend, require
from detectval.report._style import BLUE, GREY, INK, PALETTE, SKY

_MOST_DOTS = 3000  # beyond this, dots hide each other and swell the page
_HEXAGONS_ACROSS = 50
_MARKERS = "os^Dvx"


def plot_error_histogram(result: RegressionResult, *, ax: Axes | None = None) -> Axes:
    """Plot how a regression's errors are spread."""
    require(result, RegressionResult, "what `regression.evaluate` returns")
    ax, edges = axes(ax, "Error (prediction − truth)", "Samples", grid="y"), result.histogram["edges"]
    ax.bar(edges[:-1], result.histogram["counts"], np.diff(edges), align="edge", color=SKY, edgecolor="white")
    ax.locator_params(axis="y", integer=True)
    entries = [(ax.axvline(0, color=INK, linewidth=1), "no error")]
    if tolerance := result.settings["tolerance"]:
        lines = [ax.axvline(side * tolerance, color=INK, linewidth=1, linestyle="--") for side in (-1, 1)]
        entries.append((lines[0], "tolerance"))
    legend(ax, entries)
    return ax


def plot_predictions(result: RegressionResult, *, ax: Axes | None = None) -> Axes:
    """Plot predicted against true values.

    Many samples are shown as their density, so that no outlier is dropped.
    """
    require(result, RegressionResult, "what `regression.evaluate` returns")
    ax, truth, predicted = axes(ax, "Truth", "Prediction"), result.y_true, result.y_pred
    if len(truth) <= _MOST_DOTS:
        ax.plot(truth, predicted, "o", color=BLUE, markersize=4, markeredgewidth=0, alpha=0.55)
    else:
        shades = LinearSegmentedColormap.from_list("density", [SKY, BLUE, INK])
        ax.hexbin(
            truth, predicted, gridsize=_HEXAGONS_ACROSS, bins="log", mincnt=1, cmap=shades, linewidths=0.2
        )
    ends = [min(truth.min(), predicted.min()), max(truth.max(), predicted.max())]
    legend(ax, [(ax.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)[0], "a perfect prediction")])
    return ax


def plot_cutoffs(result: RankingResult, *, ax: Axes | None = None) -> Axes:
    """Plot a ranking's metrics at each k. Dotted lines are those of a random order."""
    require(result, RankingResult, "what `ranking.evaluate` returns")
    ax, cutoffs, entries = axes(ax, "Results looked at (k)"), sorted(result.settings["k"]), []
    families = dict.fromkeys(name.partition("@")[0] for name in result.metrics if "@" in name)
    for family, colour, marker in zip(families, PALETTE, _MARKERS, strict=False):
        model, chance = (
            [each.get(f"{family}@{k}", np.nan) for k in cutoffs] for each in (result.metrics, result.baseline)
        )
        entries.append((ax.plot(model, color=colour, marker=marker, markersize=5)[0], family))
        ax.plot(chance, color=colour, marker="_", linestyle=":", linewidth=1)
    ax.set_xticks(range(len(cutoffs)), map(str, cutoffs))
    ax.set_ylim(UNIT_RANGE)
    legend(ax, entries)
    return ax
