"""Where the time goes, and how much it varies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from detectval.analysis import Comparison
from detectval.errors import InputError
from detectval.inference import Run, Speed
from detectval.report._colours import GREY, INK, PALETTE, SKY
from detectval.report._names import short
from detectval.report._plots.axes import axes, legend, name_rows, require
from detectval.timing import Timing

_MS = 1e3
_BINS = 40
_INFERENCE = "inference"
_LABEL_WIDTH = 34
_TAIL = 3  # the histogram ends at this many times the 95th percentile, or one stall would flatten it


def _timings(result: Any) -> dict[str, Timing]:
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


def plot_stages(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the mean time of each stage for one frame, of a timing, a speed, a run or a comparison of models."""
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
        rows, entries = name_rows(ax, timings, _LABEL_WIDTH), []
        for index, name in enumerate(stages):
            colour, starts = PALETTE[index % len(PALETTE)], table[:, :index].sum(axis=1)
            bars = ax.barh(rows, table[:, index], 0.6, starts, color=colour, edgecolor="white", linewidth=0.5)
            entries.append((bars, short(name)))
            entries += _mark_networks(ax, timings, bars) if name == _INFERENCE else []
        ax.bar_label(bars, [f"{each.fps:,.1f} FPS" for each in timings.values()], padding=3)
        legend(ax, entries, right=True)
    ax.set_xlim(0, 1.35 * (table.max() if len(times) == 1 else table.sum(axis=1).max()))
    return ax


def _mark_networks(ax: Axes, timings: dict[str, Timing], bars: Any) -> list[tuple[Any, str]]:
    """Draw a line within each bar of inference, and return its entry for the legend."""
    marks = [
        ax.barh(bar.get_center()[1], ms / each.batch_size, 0.12, bar.get_x(), color=INK)
        for each, bar in zip(timings.values(), bars, strict=True)
        if (ms := each.metrics.get("network_ms", math.nan)) >= 0
    ]
    return [(mark, "network") for mark in marks[:1]]


def plot_latency(result: Any, *, ax: Axes | None = None) -> Axes:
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
    rows = name_rows(ax, timings, _LABEL_WIDTH)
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
