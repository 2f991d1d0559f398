"""What was run and how, how fast it is, and where the time goes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from detectval._text import listing
from detectval.report._page import Block, Chart, Facts, KeyFigure, Page, Section, Table
from detectval.report._wording import UNDEFINED, cell, counted, fps, milliseconds

if TYPE_CHECKING:
    from detectval.inference import Speed
    from detectval.inference._speed import SpeedRow

_PERCENTILES = ("p50", "p90", "p95", "p99")
_TILES_IN_A_ROW = 7  # the tables hold the rest

_NAMES_SHOWN = 3
_HASH_SHOWN = 12
_SOURCES = {
    "given": "as given",
    "metadata": "from its metadata",
    "shapes": "from its shapes",
    "output": "from its output",
    "metadata and output": "from its metadata and output",
    "family": "the family's",
    "labels": "tried on the labels",
    "preset": "from the preset",
}


def speed_page(result: Speed) -> Page:
    row, metrics = result.fastest, result.metrics
    unit = "a frame" if row.timing.batch_size == 1 else f"a batch of {row.timing.batch_size}"
    latencies = [
        KeyFigure(label, milliseconds(metrics[key]), f"ms {unit}")
        for label, key in (("Median latency", "p50_ms"), ("95% within", "p95_ms"), ("99% within", "p99_ms"))
        if not math.isnan(metrics[key])
    ]
    is_sweep = len(result.rows) > 1
    fastest = [_sweep_finding(result)] if is_sweep else []
    model = model_facts(row.model, "Model, at the setting of highest FPS" if is_sweep else "Model")
    return Page(
        kind="Speed report",
        title=row.model["name"],
        scope=f"From decoded frame to boxes, NMS included, on {counted(result.frames['count'], 'frame')}",
        tiles=[
            fps_tile(row),
            *latencies,
            *_further_tiles(row),
            KeyFigure("Memory", cell(metrics["peak_memory_mb"], 0), "MB at the peak"),
        ][:_TILES_IN_A_ROW],
        findings=[*fastest, pace_finding(row), *_further_findings(result)],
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


def _sweep_finding(result: Speed) -> str:
    """Name the fastest setting, but only if its interval is clear of all the others'."""
    best, count = result.fastest, len(result.rows)
    low = best.timing.fps_interval[0]  # NaN after too few calls
    close = [row.label for row in result.rows if row is not best and not low > row.timing.fps_interval[1]]
    if not close:
        return f"The fastest of {count} settings is {best.label}."
    return (
        f"None of the {count} settings is measurably the fastest: {best.label} has the highest FPS, but "
        f"its interval is not clear of that of {'; '.join(close)}. A higher --min-seconds may part them."
    )


def fps_tile(row: SpeedRow) -> KeyFigure:
    return KeyFigure("FPS", fps(row.timing.fps), f"{row.mode}, on {row.model['device']}")


def pace_finding(row: SpeedRow) -> str:
    metrics = row.timing.metrics
    slowest = max(row.timing.stages, key=lambda name: metrics[f"{name}_ms"])
    interval = "" if math.isnan(metrics["fps_low"]) else f", 95% interval {_interval(row)}"
    share = metrics[f"{slowest}_ms"] / metrics["mean_ms"]
    pace = f"{fps(row.timing.fps)} frames a second ({row.mode}{interval})"
    network = _metric(row, "network_ms") / metrics["mean_ms"]
    alone = "" if math.isnan(network) else f", and the network alone {network:.0%}"
    return f"It handles {pace}; {slowest} takes {share:.0%} of the time{alone}."


def _metric(row: SpeedRow, key: str) -> float:
    return row.timing.metrics.get(key, math.nan)


def _joules(value: float) -> str:
    return cell(value, 3 if value < 1 else 2)


def _further_tiles(row: SpeedRow) -> list[KeyFigure]:
    streams = counted((row.conditions or {}).get("streams", 1), "stream")
    tiles = (
        ("network_ms", "Network alone", milliseconds, "ms a call, without copies"),
        ("throughput_fps", "Throughput", fps, f"FPS with {streams}"),
        ("joules_per_frame", "Energy", _joules, "joules a frame"),
        ("device_memory_mb", "Device memory", lambda value: cell(value, 0), "MB in use"),
    )
    return [
        KeyFigure(label, written(value), note)
        for key, label, written, note in tiles
        if not math.isnan(value := _metric(row, key))
    ]


def _further_findings(result: Speed) -> Iterator[str]:
    row = result.fastest
    if streams := (row.conditions or {}).get("streams"):
        throughput = _metric(row, "throughput_fps")
        yield (
            f"With {counted(streams, 'stream')} it handles {fps(throughput)} frames a second, "
            f"{throughput / row.timing.fps:.2f} times as many, and a call takes "
            f"{milliseconds(_metric(row, 'stream_ms'))} ms."
        )
    if not math.isnan(decoded := _metric(row, "decode_fps")):
        keeps_up = decoded >= max(each.best_fps for each in result.rows)
        verdict = "keeps up" if keeps_up else "does not keep up"
        in_turn = fps(1 / (1 / decoded + 1 / row.timing.fps))
        yield (
            f"Decoding {verdict}, at {fps(decoded)} frames a second. "
            f"A loop that decodes and detects by turns would reach {in_turn}."
        )


def speed_blocks(result: Any, rows: Sequence[SpeedRow]) -> list[Block]:
    """Describe the timings. `rows` are those that `result`, a speed or a comparison, has timed."""
    height = max(2.6, 1.1 + 0.28 * len(rows))
    stages = _stages_table(rows)
    return [
        Chart("stages", stages.title, result, height=height, stand_in=stages),
        Chart("latency", "Latency of the timed calls", result, height=height),
        _latency_table(rows),
        _sustained_table(rows),
    ]


def _stages_table(rows: Sequence[SpeedRow]) -> Table:
    stages = list(dict.fromkeys(name for row in rows for name in row.timing.stages))

    def times(row: SpeedRow) -> list[str]:
        metrics = row.timing.metrics
        spent = [metrics.get(f"{name}_ms", math.nan) for name in stages]
        shares = [f"{milliseconds(ms)} ({ms / metrics['mean_ms']:.0%})" for ms in spent]
        return [*shares, *(milliseconds(_metric(row, f"{name}_ms")) for name in others)]

    others = {"mean": "end to end", "network": "network", "load": "load", "first_call": "first call"}
    cells = [[row.label, *times(row)] for row in rows]
    note = "The network's time is the part of inference that is left without copies."
    return Table("Where the time goes", ["ms a call", *stages, *others.values()], cells, note)


def _sustained_table(rows: Sequence[SpeedRow]) -> Table:
    """Return the table of sustained figures.

    It has a column for each figure that could be read, and without any it is not shown.
    """
    columns = {
        "throughput_fps": ("FPS with streams", fps),
        "stream_ms": ("ms a call then", milliseconds),
        "joules_per_frame": ("joules a frame", _joules),
        "device_memory_mb": ("MB on the device", lambda value: cell(value, 0)),
    }
    columns = {key: each for key, each in columns.items() if any(_metric(row, key) >= 0 for row in rows)}
    cells = [
        [row.label, *(written(_metric(row, key)) for key, (_, written) in columns.items())] for row in rows
    ]
    headers = ["timed", *(header for header, _ in columns.values())]
    return Table("Under sustained load", headers, cells if columns else [])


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
    return Facts("How it was timed", lines | dict(_further_conditions(row, frames)))


def _further_conditions(row: SpeedRow, frames: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    conditions = row.conditions or {}
    if not math.isnan(decoded := _metric(row, "decode_fps")):
        recorded = f", recorded at {frames['video_fps']:.4g}" if frames.get("video_fps") else ""
        yield "video", f"decodes at {fps(decoded)} FPS{recorded}"
    if streams := conditions.get("streams"):
        networks = counted(conditions["stream_networks"], "network")
        yield (
            "streams",
            f"{streams}, on {networks} with {counted(conditions['stream_threads'], 'thread')} each",
        )
    if conditions.get("energy_of"):
        yield "energy", f"all that {conditions['energy_of']} drew, its idle power included"
    if conditions.get("device_memory_of"):
        yield "device memory", f"held by {conditions['device_memory_of']}"


def model_facts(model: Mapping[str, Any], title: str = "Model", *, paired_by: str | None = None) -> Facts:
    """Describe a `Detector.record()`, with the source of everything that was inferred."""

    def sourced(text: str, key: str) -> str:
        source = model["sources"].get(key)
        return f"{text} ({_SOURCES.get(source, source)})" if source else text

    width, height = model["input_size"]
    pairing = f", paired with the data set's by {paired_by}" if paired_by else ""
    lines = {
        "file": f"{model['name']}{_bulk(model)}, SHA-256 {model['sha256'][:_HASH_SHOWN]}",
        "back end": f"{_backend(model)}, threads {_threads(model)}, batch {model['batch_size']}",
        "head": sourced(_head(model), "head"),
        "input": sourced(f"{width}x{height} {model['input_dtype']}", "input_size"),
        "preprocessing": sourced(_preprocessing(model), "preprocessing"),
        "classes": sourced(_classes(model), "class_names") + pairing,
        "postprocessing": _postprocessing(model),
    }
    if model.get("takes") == "image":  # a function prepares its images itself
        del lines["head"], lines["input"], lines["preprocessing"]
    elif processor := model["backend_settings"].get("processor"):
        del lines["head"], lines["input"]
        lines["preprocessing"] = f"by its own {processor}"
    return Facts(title, lines)


def _backend(model: Mapping[str, Any]) -> str:
    if model["backend"] == "callable":
        return "a Python callable"
    precision = f", {model['precision']}" if model.get("precision") else ""
    graph = ", as a CUDA graph" if model["backend_settings"].get("cuda_graph") else ""
    options = "".join(f", {key}={value}" for key, value in (model.get("backend_options") or {}).items())
    return f"{model['backend']} {model['backend_version']} on {model['device']}{precision}{graph}{options}"


def _bulk(model: Mapping[str, Any]) -> str:
    size, parameters = model.get("file_size_mb"), model.get("parameters")
    return (f", {size:,.2f} MB" if size else "") + (f", {parameters:,} parameters" if parameters else "")


def _threads(model: Mapping[str, Any]) -> str:
    return f"{model['threads']}{'' if model.get('threads_confirmed', True) else ' asked for'}"


def _head(model: Mapping[str, Any]) -> str:
    task = model.get("task")
    return model["head"] if task in (None, "detect") else f"{model['head']}, task {task}"


def _preprocessing(model: Mapping[str, Any]) -> str:
    parts = [f"{model['channel_order'].upper()} / {model['divisor']:g}"]
    for name, usual in (("mean", 0), ("std", 1)):
        if any(each != usual for each in model.get(name) or ()):
            parts.append(f"{name} {','.join(f'{each:g}' for each in model[name])}")
    resize = model.get("resize", "letterbox")
    parts.append(f"{model['letterbox']} letterbox" if resize == "letterbox" else resize)
    if model.get("tile"):
        parts.append(f"tiles of {model['tile']} px that overlap by {model['tile_overlap']:.0%}")
    if model.get("preprocess_on") == "device":
        parts.append("on the device")
    return ", ".join(parts)


def _classes(model: Mapping[str, Any]) -> str:
    if not (names := model["class_names"]):
        return f"{model['class_count']:,} without names" if model["class_count"] else "without names"
    return f"{len(names):,}: {listing(names, most=_NAMES_SHOWN)}"


def _postprocessing(model: Mapping[str, Any]) -> str:
    if model.get("task") == "classify":
        return f"the best {model['max_detections']:,} classes"
    parts = [f"score above {model['score_threshold']:g}"]
    if not model.get("needs_nms", model["head"] != "end2end"):
        parts.append("no NMS")
    else:
        is_gaussian = model["nms"] == "soft-gaussian"
        strength = f"sigma {model['sigma']:g}" if is_gaussian else f"IoU {model['iou_threshold']:g}"
        parts.append("multi-label" if model["multi_label"] else "best class")
        parts.append(
            f"{model['nms']} NMS at {strength}{' across classes' if model['class_agnostic'] else ''}"
        )
    parts += [f"at most {model['max_detections']:,}", "clipped" if model["clip"] else "unclipped"]
    return ", ".join(parts)
