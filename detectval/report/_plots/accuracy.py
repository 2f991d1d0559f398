"""Plots of accuracy: classes, errors, calibration, curves, confusion, and those of regression and ranking."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from rich.cells import cell_len

from detectval._arrays import Array
from detectval.analysis import (
    Analysis,
    Calibration,
    ConfusionMatrix,
    ErrorBreakdown,
    OperatingPoints,
    calibration,
    confusion_matrix,
    error_breakdown,
    operating_points,
)
from detectval.classification import ClassificationResult
from detectval.classification._metrics import Curve
from detectval.detection import Evaluation
from detectval.errors import InputError
from detectval.inference import Run
from detectval.ranking import RankingResult
from detectval.regression import RegressionResult
from detectval.report._fonts import drawable
from detectval.report._names import short_names
from detectval.report._plots.axes import (
    UNIT_RANGE,
    LegendEntry,
    axes,
    legend,
    literal,
    name_rows,
    require,
    say_empty,
)
from detectval.report._style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    MOST_BARS,
    MOST_CONFUSED,
    MOST_CURVES,
    ORANGE,
    PALETTE,
    SKY,
    VERMILION,
    commonest,
)

_ROOMY = 7  # up to this many columns, counts are larger
_LARGEST_KEPT = 2
_NAME_WIDTH = 18
_CHARACTERS_ACROSS = 40
_RIGHT = LinearSegmentedColormap.from_list("right", ["#eaf3fa", BLUE])
_WRONG = LinearSegmentedColormap.from_list("wrong", ["#fdf1e7", VERMILION])
_FPPI_RANGE = (0.001, 10)
_DARK = 0.65  # from this share up, a cell needs white text


Evaluated: TypeAlias = Evaluation | Analysis | Run

_MOST_DOTS = 3000  # beyond this, dots hide each other and swell the page
_HEXAGONS_ACROSS = 50
_MARKERS = "os^Dvx"


def evaluation_of(result: Evaluated) -> Evaluation:
    require(
        result, (Evaluation, Analysis, Run), "what `evaluate`, `analysis.analyze` or `inference.run` returns"
    )
    return result if isinstance(result, Evaluation) else result.evaluation


def plot_class_ap(result: Evaluated, *, ax: Axes | None = None) -> Axes:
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


def plot_error_costs(result: Evaluated | ErrorBreakdown, *, ax: Axes | None = None) -> Axes:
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


def plot_calibration(result: Evaluated | Calibration, *, ax: Axes | None = None) -> Axes:
    """Plot the reliability curves of an evaluation or of its `analysis.calibration`."""
    found = result if isinstance(result, Calibration) else calibration(evaluation_of(result))
    ax = axes(ax, "Mean score of the detections in a bin", "What they achieve")
    ax.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    if not found.hit.counts.any():
        return say_empty(ax, "No detections")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    entries: list[LegendEntry] = []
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


def plot_pr_curves(
    result: Evaluated | ClassificationResult, *, classes: Iterable[Any] | None = None, ax: Axes | None = None
) -> Axes:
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


def plot_miss_rate(
    result: Evaluated, *, classes: Iterable[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the miss rate over the false alarms per image. `classes` is as in `plot_pr_curves`."""
    evaluation = evaluation_of(result)
    names = commonest(evaluation)[:MOST_CURVES] if classes is None else _listed(classes)
    fppi, lines = np.geomspace(*_FPPI_RANGE, 401), {}
    for name in names:
        curve = evaluation.miss_rate_curve(name)
        lines[name] = fppi, np.append(1, curve.miss_rate)[np.searchsorted(curve.fppi, fppi, "right")]
    ax = axes(ax, "False alarms per image", "Miss rate")
    legend(ax, _draw_classes(ax, lines, evaluation.per_class, "steps-post"))
    ax.axvspan(0.01, 1, color=GREY, alpha=0.1, linewidth=0)  # where the log-average is taken
    ax.set(xscale="log", xlim=_FPPI_RANGE)
    ax.xaxis.set_major_formatter("{x:g}")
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
) -> list[LegendEntry]:
    ax.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    if not lines:
        say_empty(ax, "No objects")
    entries: list[LegendEntry] = []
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


def plot_thresholds(result: Evaluated | OperatingPoints, *, ax: Axes | None = None) -> Axes:
    """Plot precision, recall and F1 over the score threshold, all classes pooled, with the chosen one marked.

    `result` is an evaluation, or its `analysis.operating_points`.
    """
    points = result if isinstance(result, OperatingPoints) else operating_points(evaluation_of(result))
    curve, chosen = points.curve, points.overall.score_threshold
    ax = axes(ax, "Score threshold")
    entries: list[LegendEntry] = [
        (ax.plot(curve.scores, curve.precision, color=BLUE, linestyle="--")[0], "precision"),
        (ax.plot(curve.scores, curve.recall, color=ORANGE, linestyle="-.")[0], "recall"),
        (ax.plot(curve.scores, curve.f1, color=INK, linewidth=2)[0], "F1"),
    ]
    if not math.isnan(chosen):
        entries.append((ax.axvline(chosen, color=GREY, linewidth=1), str(points.goal)))
    ax.set(xlim=curve.scores[[0, -1]], ylim=UNIT_RANGE)
    legend(ax, entries)
    return ax


class Heatmap(NamedTuple):
    """Only right answers lie on the diagonal."""

    rows: list[str]
    columns: list[str]
    counts: Array


def plot_confusion(
    result: Evaluated | ConfusionMatrix | ClassificationResult, *, ax: Axes | None = None
) -> Axes:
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
