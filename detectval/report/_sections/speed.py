"""How fast a model is, and where the time goes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from detectval.report._page import Block, Chart, Facts, Page, Section, Table, Tile
from detectval.report._sections.model import model_facts
from detectval.report._wording import UNDEFINED, cell, counted, fps, milliseconds

if TYPE_CHECKING:
    from detectval.inference import Speed
    from detectval.inference.internal import SpeedRow

_PERCENTILES = ("p50", "p90", "p95", "p99")


def speed_page(result: Speed) -> Page:
    row, metrics = result.fastest, result.metrics
    unit = "a frame" if row.timing.batch_size == 1 else f"a batch of {row.timing.batch_size}"
    latencies = [
        Tile(label, milliseconds(metrics[key]), f"ms {unit}")
        for label, key in (("Median latency", "p50_ms"), ("95% within", "p95_ms"), ("99% within", "p99_ms"))
        if not math.isnan(metrics[key])
    ]
    is_sweep = len(result.rows) > 1
    fastest = [f"The fastest of {len(result.rows)} settings is {row.label}."] if is_sweep else []
    model = model_facts(row.model, "Model, at the fastest setting" if is_sweep else "Model")
    return Page(
        kind="Speed report",
        title=row.model["name"],
        scope=f"From decoded frame to boxes, NMS included, on {counted(result.frames['count'], 'frame')}",
        tiles=[
            fps_tile(row),
            *latencies,
            Tile("Memory", cell(metrics["peak_memory_mb"], 0), "MB at the peak"),
        ],
        findings=[*fastest, pace_finding(row)],
        sections=[
            Section("Conditions", model, conditions_facts(result)),
            Section("Speed", *speed_blocks(result, result.rows)),
        ],
        export=Table(
            "",
            ["setting", *metrics],
            [[each.label, *map(each.timing.metrics.get, metrics)] for each in result.rows],
        ),
        settings=result.to_dict()["settings"],
        warnings=result.warnings,
    )


def fps_tile(row: SpeedRow) -> Tile:
    return Tile("FPS", fps(row.timing.fps), f"{row.mode}, on {row.model['device']}")


def pace_finding(row: SpeedRow) -> str:
    metrics = row.timing.metrics
    slowest = max(row.timing.stages, key=lambda name: metrics[f"{name}_ms"])
    interval = "" if math.isnan(metrics["fps_low"]) else f", 95% interval {_interval(row)}"
    share = metrics[f"{slowest}_ms"] / metrics["mean_ms"]
    pace = f"{fps(row.timing.fps)} frames a second ({row.mode}{interval})"
    return f"It handles {pace}; {slowest} takes {share:.0%} of the time."


def speed_blocks(result: Any, rows: Sequence[SpeedRow]) -> list[Block]:
    """`rows` are those that `result`, a speed or a comparison, has timed."""
    height = max(2.6, 1.1 + 0.28 * len(rows))
    stages = _stages_table(rows)
    return [
        Chart("stages", stages.title, result, height=height, stand_in=stages),
        Chart("latency", "Latency of the timed calls", result, height=height),
        _latency_table(rows),
    ]


def _stages_table(rows: Sequence[SpeedRow]) -> Table:
    stages = list(dict.fromkeys(name for row in rows for name in row.timing.stages))

    def times(row: SpeedRow) -> list[str]:
        metrics = row.timing.metrics
        spent = [metrics.get(f"{name}_ms", math.nan) for name in stages]
        shares = [f"{milliseconds(ms)} ({ms / metrics['mean_ms']:.0%})" for ms in spent]
        return [*shares, *(milliseconds(metrics[f"{name}_ms"]) for name in ("mean", "load", "first_call"))]

    headers = ["ms a call", *stages, "end to end", "load", "first call"]
    return Table("Where the time goes", headers, [[row.label, *times(row)] for row in rows])


def _latency_table(rows: Sequence[SpeedRow]) -> Table:
    compared = any(row.agreement for row in rows)
    cells = [
        [
            row.label,
            fps(row.timing.fps),
            _interval(row),
            *(milliseconds(row.timing.metrics[f"{name}_ms"]) for name in _PERCENTILES),
            len(row.timing.latencies),
            *[_agreement(row)] * compared,
        ]
        for row in rows
    ]
    note = "Latencies are in ms a call, which is one batch." + " The rows took turns." * (len(rows) > 1)
    if any(math.isnan(row.timing.metrics["p99_ms"]) for row in rows):
        note += " A dash needs more --min-calls: 11 for p50, 64 for p90, 130 for p95, 662 for p99."
    headers = ["timed", "FPS", "95% interval", *_PERCENTILES, "calls", *["detections"] * compared]
    return Table("Frames per second and latency", headers, cells, note)


def _interval(row: SpeedRow) -> str:
    low, high = row.timing.fps_interval
    return UNDEFINED if math.isnan(low) else f"{fps(low)} to {fps(high)}"


def _agreement(row: SpeedRow) -> str:
    if row.agreement is None:
        return "reference"
    if row.agreement.agrees is None:
        return "none to compare"
    return "agree" if row.agreement.agrees else f"DIFFER: {row.agreement.share:.1%} same"


def conditions_facts(result: Speed) -> Facts:
    row, frames, machine = result.fastest, result.frames, result.timing.machine
    sizes = "{}x{}".format(*frames["sizes"][0]) if len(frames["sizes"]) == 1 else "mixed sizes"
    kind = "synthetic" if frames["synthetic"] else "real"
    gpus = "".join(f"; {gpu}" for gpu in row.model["backend_settings"].get("gpus", ()))
    lines = {
        "frames": f"{frames['count']:,} {kind}, of {sizes}, decoded beforehand",
        "boxes": f"{row.boxes_per_frame:.1f} a frame, at score above {row.model['score_threshold']:g}",
        "peak memory": f"{cell(result.metrics['peak_memory_mb'], 0)} MB for the whole process, "
        f"{frames['memory_mb']:.0f} of them frames",
        "machine": f"{machine['processor']}, cores {machine['cores']}{gpus}",
    }
    return Facts("How it was timed", lines)
