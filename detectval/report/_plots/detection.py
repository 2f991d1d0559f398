"""A detector's classes, errors and calibration."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from detectval.analysis import Analysis, Calibration, ErrorBreakdown, calibration, error_breakdown
from detectval.detection import Evaluation
from detectval.inference import Run
from detectval.report._colours import BLUE, GREY, ORANGE
from detectval.report._plots.axes import UNIT_RANGE, axes, legend, name_rows, require, say_empty
from detectval.report._selection import MOST_BARS, commonest


def evaluation_of(result: Any) -> Evaluation:
    require(
        result, (Evaluation, Analysis, Run), "what `evaluate`, `analysis.analyze` or `inference.run` returns"
    )
    return result if isinstance(result, Evaluation) else result.evaluation


def plot_class_ap(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the AP of the commonest classes of an evaluation, beside the mean over all."""
    evaluation = evaluation_of(result)
    names = sorted(commonest(evaluation)[:MOST_BARS], key=lambda name: -evaluation.per_class[name].ap)
    ax = axes(ax, "AP", grid="x")
    if not names:
        return say_empty(ax, "No objects")
    rows = name_rows(ax, names, among=evaluation.per_class)
    _bars(ax, rows, [evaluation.per_class[name].ap for name in names], "{:.2f}")
    mean = ax.axvline(evaluation.metrics["AP"], color=ORANGE, linestyle="--", zorder=0.9)
    ax.set(xlim=(0, 1.08), xticks=np.linspace(0, 1, 6))
    legend(ax, [(mean, f"mean of all classes, {evaluation.metrics['AP']:.3f}")])
    return ax


def plot_error_costs(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot what fixing each type of error would add to AP, of an evaluation or its
    `analysis.error_breakdown`.
    """
    errors = result if isinstance(result, ErrorBreakdown) else error_breakdown(evaluation_of(result))
    ax = axes(ax, f"Gain in AP{100 * errors.iou_threshold:.0f} if this type alone were fixed", grid="x")
    if np.isnan(errors.ap):
        return say_empty(ax, "No objects")
    costs = dict(zip(errors.costs, np.nan_to_num(list(errors.costs.values())).tolist(), strict=True))
    names = sorted(costs, key=lambda name: -costs[name])
    _bars(ax, name_rows(ax, names), [costs[name] for name in names], "{:+.3f}")
    ax.set_xlim(min(0, *costs.values()), max(0.01, *costs.values()) * 1.18)
    return ax


def _bars(ax: Axes, rows: range, values: list[float], pattern: str) -> None:
    bars = ax.barh(rows, values, height=0.68, color=BLUE)
    ax.bar_label(bars, fmt=pattern, padding=3, size="small", bbox={"color": ax.get_facecolor(), "pad": 0.5})


def plot_calibration(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the reliability curves of an evaluation or of its `analysis.calibration`."""
    found = result if isinstance(result, Calibration) else calibration(evaluation_of(result))
    ax = axes(ax, "Mean score of the detections in a bin", "What they achieve")
    ax.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    if not found.hit.counts.any():
        return say_empty(ax, "No detections")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    entries = []
    for name, curve, colour, marker in (
        ("share of hits", found.hit, BLUE, "o"),
        ("Pr(Object) × overlap", found.iou, ORANGE, "s"),
    ):
        if curve:
            used = curve.counts > 0
            [line] = ax.plot(
                curve.mean_scores[used], curve.mean_targets[used], color=colour, marker=marker, ms=4
            )
            entries.append((line, name))
    legend(ax, entries)
    return ax
