"""Curves over the score threshold, for detectors and for classifiers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from detectval._arrays import Array
from detectval.analysis import OperatingPoints, operating_points
from detectval.classification import ClassificationResult
from detectval.classification.internal import Curve
from detectval.errors import InputError
from detectval.report._colours import BLUE, FAINT, GREY, INK, ORANGE, PALETTE
from detectval.report._names import short_names
from detectval.report._plots.axes import UNIT_RANGE, axes, legend, require, say_empty
from detectval.report._plots.detection import evaluation_of
from detectval.report._selection import MOST_CURVES, commonest


def plot_pr_curves(result: Any, *, classes: Iterable[Any] | None = None, ax: Axes | None = None) -> Axes:
    """Plot precision over recall, of an evaluation or a classification.

    `classes` are by default the commonest 80. The first six get a colour and a name.
    """
    if isinstance(result, ClassificationResult):
        curves = _class_curves(result, classes)
        # A curve's first point flags nothing, so it has no precision of its own.
        lines = {
            name: (each.recall, np.r_[each.precision[1], each.precision[1:]]) for name, each in curves.items()
        }
        ax = axes(ax, "Recall", "Precision")
        legend(ax, _draw_classes(ax, lines, result.classes, "steps-pre"))
        return ax
    evaluation = evaluation_of(result)
    names = commonest(evaluation)[:MOST_CURVES] if classes is None else _listed(classes)
    sampled = {name: evaluation.pr_curve(name, interpolated=True) for name in names}
    ax = axes(ax, "Recall", "Precision")
    lines = {name: (each.recall, each.precision) for name, each in sampled.items()}
    entries = _draw_classes(ax, lines, evaluation.per_class)
    if classes is None and len(names) > 1:
        pooled = operating_points(evaluation).curve
        [line] = ax.plot(pooled.recall, pooled.precision, color=INK, linewidth=2.4, zorder=3)
        entries.insert(0, (line, "all, pooled"))
    legend(ax, entries)
    return ax


def plot_roc_curves(
    result: ClassificationResult, *, classes: Iterable[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the ROC curve of each class against the rest. `classes` is as in `plot_pr_curves`."""
    require(result, ClassificationResult, "what `classification.evaluate` returns")
    curves = _class_curves(result, classes)
    ax = axes(ax, "False positive rate", "True positive rate (recall)")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    lines = {name: (each.false_positive_rate, each.recall) for name, each in curves.items()}
    legend(ax, _draw_classes(ax, lines, result.classes))
    return ax


def _listed(classes: Iterable[Any]) -> list[Any]:
    return [classes] if isinstance(classes, str) else list(classes)


def _class_curves(result: ClassificationResult, classes: Iterable[Any] | None) -> dict[Any, Curve]:
    if not result.curves:
        raise InputError("curves need scores, and this classification was given none")
    largest = sorted(result.curves, key=lambda name: -result.per_class[name].support)
    names = largest[:MOST_CURVES] if classes is None else _listed(classes)
    if unknown := [name for name in names if name not in result.curves]:
        raise InputError(f"there is no curve for the class {unknown[0]!r}")
    return {name: result.curves[name] for name in names}


def _draw_classes(
    ax: Axes, lines: Mapping[Any, tuple[Array, Array]], all_classes: Iterable[Any], drawstyle: str = "default"
) -> list[tuple[Any, str]]:
    ax.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    if not lines:
        say_empty(ax, "No objects")
    entries = []
    labels = short_names(lines, among=all_classes)
    for label, points, colour in zip(labels, lines.values(), PALETTE, strict=False):
        [line] = ax.plot(*points, color=colour, linewidth=1.4, drawstyle=drawstyle)
        entries.append((line, label))
    if rest := list(lines.values())[len(PALETTE) :]:
        x, y = (
            np.concatenate([np.append(each, math.nan) for each in axis]) for axis in zip(*rest, strict=True)
        )
        colour = GREY if len(rest) <= len(PALETTE) else FAINT
        [line] = ax.plot(x, y, color=colour, linewidth=0.7, drawstyle=drawstyle, zorder=1)
        entries.append((line, f"{len(rest)} more"))
    return entries


def plot_thresholds(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot precision, recall and F1 over the score threshold, all classes pooled, with the chosen one marked.

    `result` is an evaluation, or its `analysis.operating_points`.
    """
    points = result if isinstance(result, OperatingPoints) else operating_points(evaluation_of(result))
    curve, chosen = points.curve, points.overall.score_threshold
    ax = axes(ax, "Score threshold")
    entries: list[tuple[Any, str]] = [
        (ax.plot(curve.scores, curve.precision, color=BLUE, linestyle="--")[0], "precision"),
        (ax.plot(curve.scores, curve.recall, color=ORANGE, linestyle="-.")[0], "recall"),
        (ax.plot(curve.scores, curve.f1, color=INK, linewidth=2)[0], "F1"),
    ]
    if not math.isnan(chosen):
        entries.append((ax.axvline(chosen, color=GREY, linewidth=1), str(points.goal)))
    ax.set(xlim=curve.scores[[0, -1]], ylim=UNIT_RANGE)
    legend(ax, entries)
    return ax
