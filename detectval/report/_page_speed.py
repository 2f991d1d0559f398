"""The reports of `fps` and `run`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from detectval.analysis import Analysis
from detectval.inference import Run, Speed
from detectval.inference.internal import SpeedRow
from detectval.report._page import Chart, Facts, Page, Section, Table, Tile, counted
from detectval.report._page_detection import detection_page
from detectval.report._plots_decision import plot_ap_against_fps
from detectval.report._plots_speed import plot_latency, plot_stages
from detectval.report._text_timing import (
    _backend,
    _conditions,
    _fps,
    _interval,
    _ms,
    _postprocessing,
    _verdict,
)

_PERCENTILES = ("p50", "p90", "p95", "p99")


def speed_page(result: Speed) -> Page:
    row, metrics = result.fastest, result.metrics
    unit = "a frame" if row.timing.batch_size == 1 else f"a batch of {row.timing.batch_size}"
    latencies = [
        Tile(f"Latency {name}", _ms(metrics[f"{name}_ms"]), f"ms {unit}")
        for name in ("p50", "p95", "p99")
        if not math.isnan(metrics[f"{name}_ms"])
    ]
    fastest = [f"The fastest of {len(result.rows)} settings is {row.label}."] if len(result.rows) > 1 else []
    return Page(
        kind="Speed report",
        title=row.model["name"],
        scope=f"From decoded frame to boxes, NMS included, on {counted(result.frames['count'], 'frame')}",
        tiles=[
            _fps_tile(row),
            *latencies,
            Tile("Memory", f"{metrics['peak_memory_mb']:,.0f}", "MB at the peak"),
        ],
        findings=[*fastest, _finding(row)],
        sections=[
            Section("Speed", *speed_charts(result, len(result.rows)), speed_table(result.rows)),
            Section("Conditions", _conditions_facts(result), model_facts(row.model, "Model")),
        ],
        export=Table(
            "", ["setting", *metrics], [[each.label, *each.timing.metrics.values()] for each in result.rows]
        ),
        settings=result.to_dict()["settings"],
        warnings=result.warnings,
    )


def run_page(result: Run, analysis: Analysis | None = None) -> Page:
    page = detection_page(analysis or result.evaluation, result.predictions.paths)
    settings = {**page.settings, "model": result.model, "timed_threshold": result.timed_threshold}
    page = replace(page, title=result.model["name"], settings=settings, warnings=result.warnings)
    model = model_facts(result.model, "How it was run")
    if (rate := getattr(result, "throughput", None)) and rate.images:  # a cluster's run
        tile = Tile("Throughput", _fps(rate.fps), f"images a second on {counted(rate.workers, 'worker')}")
        page = replace(page, tiles=[*page.tiles, tile])
    if not (speed := result.speed):
        return replace(page, sections=[*page.sections, Section("Model", model)])
    note = (
        f"AP is taken with scores above {result.model['score_threshold']:g}. The timed setting keeps "
        f"those above {result.timed_threshold:g}, and has an AP of {result.metrics['AP_timed']:.3f}."
    )
    model = replace(model, lines={**model.lines, **_conditions_facts(speed).lines})
    tradeoff = Chart("ap_against_fps", "AP against FPS", partial(plot_ap_against_fps, result), note)
    return replace(
        page,
        tiles=[*page.tiles, _fps_tile(speed.fastest)],
        findings=[*page.findings, _finding(speed.fastest)],
        sections=[
            *page.sections,
            Section("Speed", *speed_charts(speed, 1), speed_table(speed.rows), tradeoff, model),
        ],
    )


def _fps_tile(row: SpeedRow) -> Tile:
    return Tile("FPS", _fps(row.timing.fps), f"{row.mode}, on {row.model['device']}")


def _finding(row: SpeedRow) -> str:
    metrics = row.timing.metrics
    slowest = max(row.timing.stages, key=lambda name: metrics[f"{name}_ms"])
    interval = "" if math.isnan(metrics["fps_low"]) else f" (95% interval {_interval(row)})"
    share = metrics[f"{slowest}_ms"] / metrics["mean_ms"]
    pace = f"{_fps(row.timing.fps)} frames a second{interval}"
    return f"It handles {pace}; {slowest} takes {share:.0%} of the time."


def speed_charts(result: Any, rows: int) -> list[Chart]:
    height = max(2.6, 1.1 + 0.28 * rows)
    return [
        Chart("stages", "Where the time goes", partial(plot_stages, result), height=height),
        Chart("latency", "Latency of the timed calls", partial(plot_latency, result), height=height),
    ]


def speed_table(rows: Sequence[SpeedRow]) -> Table:
    compared, times = any(row.agreement for row in rows), ("mean", *_PERCENTILES, "load", "first_call")
    cells = [
        [
            row.label,
            _fps(row.timing.fps),
            _interval(row),
            *(_ms(row.timing.metrics[f"{name}_ms"]) for name in times),
            len(row.timing.latencies),
            *([_verdict(row)] if compared else []),
        ]
        for row in rows
    ]
    headers = ["timed", "FPS", "95% interval", *(name.replace("_", " ") for name in times), "calls"]
    note = "Times are in ms a call, which is one batch. A dash means too few calls for that percentile."
    return Table("Frames per second and latency", headers + ["detections"] * compared, cells, note, wide=True)


def _conditions_facts(result: Speed) -> Facts:
    row = result.fastest
    boxes = f"{row.boxes_per_frame:.1f} a frame, at score above {row.model['score_threshold']:g}"
    return Facts("How it was timed", {**_conditions(result), "boxes": boxes})


def model_facts(model: Mapping[str, Any], title: str) -> Facts:
    _, _, height, width = model["input_shape"]
    pixels = (
        f"{width}×{height} {model['input_dtype']}, {model['channel_order'].upper()} / {model['divisor']:g}"
    )
    lines = {
        "name": model["name"],
        "back end": f"{_backend(model)}, threads {model['threads']}, batch {model['batch_size']}",
        "head": model["head"],
        "input": pixels,
        "postprocessing": _postprocessing(model),
    }
    return Facts(title, lines)
