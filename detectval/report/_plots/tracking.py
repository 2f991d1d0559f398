"""Plots of a tracker's scores."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from detectval.report._plots.axes import UNIT_RANGE, LegendEntry, axes, legend, name_rows, require, say_empty
from detectval.report._style import BLUE, FAINT, GREEN, INK, MOST_TIMELINES, ORANGE, SKY, VERMILION
from detectval.tracking import Timeline, TrackingResult

_TAKES = "what `tracking.evaluate` returns"


def plot_hota(result: TrackingResult, *, ax: Axes | None = None) -> Axes:
    """Plot HOTA and its parts against the IoU that a hit needs."""
    require(result, TrackingResult, _TAKES)
    ax, curves = axes(ax, "IoU threshold"), result.by_threshold
    entries: list[LegendEntry] = []
    for name, colour, style in (
        ("HOTA", INK, "-"),
        ("DetA", BLUE, "--"),
        ("AssA", ORANGE, "-."),
        ("LocA", GREEN, ":"),
    ):
        [line] = ax.plot(curves["alpha"], curves[name], style, color=colour)
        entries.append((line, f"{name} {result.metrics[name]:.2f}"))
    ax.set(xlim=(0, 1), ylim=UNIT_RANGE)
    legend(ax, entries)
    return ax


def plot_timelines(result: TrackingResult, *, sequence: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot when each object of a sequence, by default the first, is followed, missed and given another id.

    Of many objects, those with most switches and then most missed frames are shown.
    """
    require(result, TrackingResult, _TAKES)
    ax = axes(ax, "frame", "object", grid="x")
    timelines = result.timelines(next(iter(result.per_sequence)) if sequence is None else sequence)
    if not timelines:
        return say_empty(ax, "No objects")
    worst = sorted(timelines, key=lambda each: (-each.switches, -_missed(each)))[:MOST_TIMELINES]
    worst.sort(key=lambda each: each.stretches[0].first_frame)
    has_classes = len({each.class_name for each in timelines}) > 1
    rows = name_rows(ax, [f"{each.class_name} " * has_classes + str(each.object_id) for each in worst])
    ax.tick_params(axis="y", labelsize="small")
    switches: list[tuple[float, int]] = []
    for row, timeline in zip(rows, worst, strict=True):
        spans, colours, last_id, changes = [], [], None, 0
        for first, last, track_id in timeline.stretches:
            if track_id is not None and last_id not in (None, track_id):
                switches.append((first - 0.5, row))
                changes += 1
            last_id = last_id if track_id is None else track_id
            spans.append((first - 0.5, last - first + 1))
            colours.append(FAINT if track_id is None else (BLUE, SKY)[changes % 2])
        ax.broken_barh(spans, (row - 0.3, 0.6), facecolors=colours, linewidth=0)
    across, down = zip(*switches, strict=True) if switches else ((), ())
    [marks] = ax.plot(
        across, down, "D", color=VERMILION, markersize=4, markeredgecolor="white", markeredgewidth=0.4
    )
    ax.locator_params(axis="x", integer=True)
    keys = Patch(color=BLUE), Patch(color=SKY), Patch(color=FAINT), marks
    legend(ax, list(zip(keys, ("followed", "next id", "missed", "switch"), strict=True)))
    return ax


def _missed(timeline: Timeline) -> int:
    return sum(last - first + 1 for first, last, track_id in timeline.stretches if track_id is None)
