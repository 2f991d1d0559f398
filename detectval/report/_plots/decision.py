"""Plots for choosing a detector and a setting: differences, tuning, and where the time goes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from detectval.analysis import Comparison, Difference, Tuning
from detectval.analysis._compare import letter
from detectval.errors import InputError
from detectval.inference import Run, Speed
from detectval.report._fonts import drawable
from detectval.report._names import short, short_names
from detectval.report._plots.axes import LegendEntry, axes, legend, literal, name_rows, require, say_empty
from detectval.report._style import BLUE, FAINT, GREY, INK, MOST_DIFFERENCES, ORANGE, PALETTE, SKY
from detectval.timing import Timing

_LABEL_WIDTH = 28

_MS = 1e3
_BINS = 40
_INFERENCE = "inference"
_ROW_LABEL_WIDTH = 34
_TAIL = 3  # the histogram ends at this many times the 95th percentile, or one stall would flatten it


def plot_ap_against_fps(result: Comparison | Run | Tuning, *, ax: Axes | None = None) -> Axes:
    """Plot AP against FPS for each timed model, with its intervals.

    A line joins those that no other beats on both.

    Of a tuning, it shows the objective of each setting that was timed, and the budget.
    """
    require(result, (Comparison, Run, Tuning), "a comparison of models, a run or a tuning")
    if isinstance(result, Tuning):
        return _plot_finalists(result, ax)
    front: tuple[str, ...]
    if isinstance(result, Run):
        ap, front, runs = result.metrics["AP"], (), [result]
        models = [(result.model["name"], result.timing, ap, ap, ap)] if result.timing else []
    else:
        timed, front = [(each, each.speed.timing) for each in result.contenders if each.speed], result.front
        models = [(e.name, timing, e.ap, e.metrics["AP"].low, e.metrics["AP"].high) for e, timing in timed]
        runs = [each.run for each, _ in timed if each.run]
    if not models:
        raise InputError("this result was not timed")
    ax, points = axes(ax, "Frames per second", "AP"), {}
    fastest = max(timing.fps for _, timing, *_ in models)
    labels = short_names((name for name, *_ in models), _LABEL_WIDTH)
    for label, (name, timing, ap, low, high) in zip(labels, models, strict=True):
        points[name], colour = (timing.fps, ap), BLUE if name in front or not front else GREY
        ax.plot([timing.fps] * 2, [low, high], timing.fps_interval, [ap] * 2, color=colour, linewidth=1)
        ax.plot(timing.fps, ap, "o", color=colour, markersize=7, zorder=3)
        side = -1 if timing.fps > fastest * 0.7 else 1
        look = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", **literal()}
        ax.annotate(drawable(label), points[name], (6 * side, 6 if side > 0 else -13), **look)
    speeds, timed_aps = [timing.fps for _, timing, *_ in models], [run.metrics["AP_timed"] for run in runs]
    [marks] = ax.plot(speeds, timed_aps, "D", color=GREY, markerfacecolor="white", markersize=4.5, zorder=3)
    entries = [(marks, "AP at the score threshold that was timed")]
    if len(front) > 1:
        [line] = ax.plot(*zip(*map(points.get, front), strict=True), color=BLUE, linestyle=":", linewidth=1)
        entries.append((line, "the front: none is both faster and more accurate"))
    legend(ax, entries)
    ax.set(xlim=(0, fastest * 1.3), ylim=(0, min(max(ax.get_ylim()[1], 0.05) * 1.2, 1.08)))
    return ax


def _plot_finalists(result: Tuning, ax: Axes | None) -> Axes:
    if not (winner := result.winner):
        raise InputError("this tuning was not timed; give it input_sizes or min_fps")
    objective, finalists, budget = result.objective, result.finalists, result.min_fps
    ax, speeds = axes(ax, "Frames per second", objective), [each.fps for each in finalists]
    searched = {each: each.search.metrics[objective] for each in finalists}
    held_out = [each.held_out.metrics[objective] for each in finalists]
    [front] = ax.plot(
        *zip(*((each.fps, searched[each]) for each in result.front), strict=True), ":", color=BLUE
    )
    [dots] = ax.plot(speeds, list(searched.values()), "o", color=BLUE, zorder=3)
    [marks] = ax.plot(speeds, held_out, "D", color=GREY, markerfacecolor="white", markersize=4.5)
    entries: list[LegendEntry] = [(dots, "search"), (marks, "held out")]
    entries += [(front, "front")] * (len(result.front) > 1)
    for each, tested in zip(finalists, held_out, strict=True):
        ax.plot(each.speed.timing.fps_interval, [searched[each]] * 2, color=BLUE, linewidth=1)
        top = each.fps, max(searched[each], tested)
        ax.annotate(each.search.size_text, top, (0, 9), textcoords="offset points", ha="center", size="small")
    if result.meets_budget:
        [ring] = ax.plot(winner.fps, searched[winner], "o", color=ORANGE, fillstyle="none", ms=13, mew=2)
        entries.append((ring, "chosen"))
    if budget:
        entries.append(
            (ax.axvspan(0, budget, color=FAINT, alpha=0.5, lw=0, zorder=0), f"under {budget:g} FPS")
        )
    highest = max(*searched.values(), *held_out, 0.05)
    reach = max(*speeds, min(budget or 0, 2 * max(speeds)))  # a far budget would crowd the points
    ax.set(xlim=(0, reach * 1.15), ylim=(0, highest * 1.18))
    legend(ax, entries)
    return ax


def plot_differences(
    result: Comparison, *, pair: int = 0, per_class: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot the differences of `result.pairs[pair]` and their intervals: in each metric, or in classes' AP.

    Of many classes, the largest gains and the largest losses are shown, measurable ones first.
    """
    require(result, Comparison, "what `analysis.compare` returns")
    if pair not in range(len(result.pairs)):
        raise InputError(f"pair must be from 0 to {len(result.pairs) - 1}, not {pair!r}")
    chosen, letters = result.pairs[pair], {each.name: letter(at) for at, each in enumerate(result.contenders)}
    source = chosen.per_class if per_class else chosen.metrics
    changes = {name: each for name, each in source.items() if not math.isnan(each.difference)}
    names = _most_different(changes) if per_class else list(changes)
    first, second = letters[chosen.baseline], letters[chosen.other]
    exception = ", but for MR" if "MR" in names and not per_class else ""
    ax = axes(ax, f"{second} − {first} (above 0, {second} is better{exception})", grid="x")
    if not names:
        return say_empty(ax, "No objects")
    rows, entries = np.array(name_rows(ax, names, among=source)), []
    values = np.array([(changes[name].difference, changes[name].low, changes[name].high) for name in names])
    measurable, unsure = np.array([changes[name].is_measurable for name in names]), np.isnan(values[:, 1])
    for which, marker, colour, face, label in (
        (measurable, "o", BLUE, BLUE, "measurable"),
        (~measurable & ~unsure, "o", GREY, "white", "could be chance"),
        (unsure, "x", GREY, GREY, "too rare to tell"),
    ):
        ax.hlines(rows[which], *values[which, 1:].T, color=colour, linewidth=1.5)
        [dots] = ax.plot(
            values[which, 0], rows[which], marker, color=colour, markerfacecolor=face, markersize=5
        )
        entries += [(dots, label)] if which.any() else []
    ax.axvline(0, color=INK, linewidth=0.8, zorder=1)
    reach = max(np.nanmax(np.abs(values)), 0.001) * 1.08
    ax.set_xlim(-reach, reach)
    ax.locator_params(axis="x", nbins=6)
    legend(ax, entries, right=True)
    return ax


def _most_different(changes: Mapping[str, Difference]) -> list[str]:
    """Return the classes that differ most.

    Gains and losses take turns, so that neither detector's wins crowd out the other's.
    """
    ranked = sorted(
        changes, key=lambda name: (not changes[name].is_measurable, -abs(changes[name].difference))
    )
    gains, losses, ties = (
        [name for name in ranked if np.sign(changes[name].difference) == sign] for sign in (1, -1, 0)
    )
    in_turns = [name for turn in zip_longest(gains, losses) for name in turn if name is not None]
    return sorted([*in_turns, *ties][:MOST_DIFFERENCES], key=lambda name: -changes[name].difference)


def plot_tuning(result: Tuning, *, ax: Axes | None = None) -> Axes:
    """Plot the objective over the score threshold on the search's images, one line for each NMS setting.

    Of several input sizes, it shows that of the winner.
    """
    require(result, Tuning, "what `analysis.tune` returns")
    ax, objective = axes(ax, "Score threshold", result.objective), result.objective
    entries: list[LegendEntry] = []
    shown = [each for each in result.sweeps if each.input_size == result.search.tuned.input_size]
    for sweep in shown:
        [line] = ax.plot(
            sweep.score_thresholds, sweep.metrics[objective], color=FAINT, linewidth=0.8, zorder=1
        )
    for name, trial, colour, marker in (
        ("default", result.search.default, ORANGE, "s"),
        ("tuned", result.search.tuned, BLUE, "o"),
    ):
        for sweep in result.sweeps:
            if (sweep.suppression, sweep.input_size) == (trial.suppression, trial.input_size):
                ax.plot(sweep.score_thresholds, sweep.metrics[objective], color=colour)
        [dot] = ax.plot(trial.score_threshold, trial.metrics[objective], marker, color=colour, zorder=3)
        entries.append((dot, f"{name}: {trial}"))
    ax.set_ylim(bottom=0)
    legend(ax, [*entries, (line, "the other NMS settings")] if len(shown) > 2 else entries)
    return ax


Timed: TypeAlias = Timing | Speed | Run | Comparison


def _timings(result: Timed) -> dict[str, Timing]:
    require(result, (Timing, Speed, Run, Comparison), "a timing, a speed, a run or a comparison of models")
    if isinstance(result, Timing):
        return {"": result}
    if isinstance(result, Comparison):
        rows = [each.speed for each in result.contenders if each.speed]
    else:
        speed = result.speed if isinstance(result, Run) else result
        rows = list(speed.rows) if speed else []
    if not rows:
        raise InputError("this result was not timed")
    return {row.label: row.timing for row in rows}


def plot_stages(result: Timed, *, ax: Axes | None = None) -> Axes:
    """Plot the mean time a frame of each stage, of a timing, a speed, a run or a comparison of models."""
    timings = _timings(result)
    ax = axes(ax, "Milliseconds a frame", grid="x")
    times = [
        {name: each.metrics[f"{name}_ms"] / each.batch_size for name in each.stages}
        or {"call": _MS / each.fps}
        for each in timings.values()
    ]
    stages = list(dict.fromkeys(name for each in times for name in each))
    table = np.array([[each.get(name, 0) for name in stages] for each in times])
    if len(times) == 1:
        bars = ax.barh(name_rows(ax, stages), table[0], height=0.6, color=PALETTE[: len(stages)])
        ax.bar_label(bars, [f"{ms:.2f} ms, {ms / table.sum():.0%}" for ms in table[0]], padding=3)
        legend(
            ax,
            _mark_networks(ax, timings, bars[stages.index(_INFERENCE) :][:1]) if _INFERENCE in stages else [],
        )
    else:
        rows = name_rows(ax, timings, _ROW_LABEL_WIDTH)
        entries: list[LegendEntry] = []
        for index, name in enumerate(stages):
            colour, starts = PALETTE[index % len(PALETTE)], table[:, :index].sum(axis=1)
            bars = ax.barh(rows, table[:, index], 0.6, starts, color=colour, edgecolor="white", linewidth=0.5)
            entries.append((bars, short(name)))
            entries += _mark_networks(ax, timings, bars) if name == _INFERENCE else []
        ax.bar_label(bars, [f"{each.fps:,.1f} FPS" for each in timings.values()], padding=3)
        legend(ax, entries, right=True)
    ax.set_xlim(0, 1.35 * (table.max() if len(times) == 1 else table.sum(axis=1).max()))
    return ax


def _mark_networks(ax: Axes, timings: dict[str, Timing], bars: Sequence[Rectangle]) -> list[LegendEntry]:
    """Draw a line within each bar of inference, and return its entry for the legend."""
    marks = [
        ax.barh(bar.get_center()[1], ms / each.batch_size, 0.12, bar.get_x(), color=INK)
        for each, bar in zip(timings.values(), bars, strict=True)
        if (ms := each.metrics.get("network_ms", math.nan)) >= 0
    ]
    return [(mark, "network") for mark in marks[:1]]


def plot_latency(result: Timed, *, ax: Axes | None = None) -> Axes:
    """Plot a histogram of the timed calls or, for several timings, their spread.

    `result` is as for stages.
    """
    timings = _timings(result)
    if len(timings) > 1:
        return _spreads(axes(ax, "Milliseconds a call", grid="x"), timings)
    [timing] = timings.values()
    latencies = timing.latencies * _MS
    shown = latencies[latencies <= _TAIL * np.percentile(latencies, 95)]
    beyond = len(latencies) - len(shown)
    tail = f" ({beyond:,} more took up to {latencies.max():,.1f})" if beyond else ""
    ax = axes(ax, f"Milliseconds a call{tail}", "Calls", grid="y")
    ax.stairs(*np.histogram(shown, _BINS), fill=True, color=SKY)
    ax.locator_params(axis="y", integer=True)
    entries = []
    for name, dashes in (("p50", "-"), ("p95", "--"), ("p99", ":")):
        if not math.isnan(value := timing.metrics[f"{name}_ms"]):
            entries.append(
                (ax.axvline(value, color=INK, linestyle=dashes, linewidth=1), f"{name} {value:.2f} ms")
            )
    legend(ax, entries)
    return ax


def _spreads(ax: Axes, timings: dict[str, Timing]) -> Axes:
    rows = name_rows(ax, timings, _ROW_LABEL_WIDTH)
    spreads = np.array(
        [np.percentile(each.latencies * _MS, (5, 25, 50, 75, 95)) for each in timings.values()]
    )
    lowest, low, median, high, highest = spreads.T
    whiskers = ax.hlines(rows, lowest, highest, color=GREY, linewidth=1, zorder=1)
    boxes = ax.barh(rows, high - low, 0.4, low, color=SKY)
    [marks] = ax.plot(median, rows, "|", color=INK, markersize=12)
    ax.set_xlim(0, highest.max() * 1.05)
    legend(ax, [(marks, "median"), (boxes, "middle 50%"), (whiskers, "middle 90%")], right=True)
    return ax
