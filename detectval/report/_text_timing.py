"""Models and their speed in a terminal."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from detectval._text import printable
from detectval.report._text import cell, table
from detectval.report._text_detection import evaluation_text

if TYPE_CHECKING:
    from detectval.inference import Run, Speed
    from detectval.inference.internal import SpeedRow

_PERCENTILES = ("p50", "p90", "p95", "p99")
_NAMES_SHOWN = 3
_HASH_SHOWN = 12
_SOURCES = {
    "given": "as given",
    "metadata": "from its metadata",
    "shapes": "from its shapes",
    "output": "from its output",
    "metadata and output": "from its metadata and output",
    "family": "the family's",
    "assumed": "assumed",
}


def run_text(result: Run) -> str:
    summary = [["accuracy", f"{result.model['score_threshold']:g}", result.metrics["AP"], None]]
    fps = _fps(result.speed.timing.fps) if result.speed else None
    summary.append(["speed", f"{result.timed_threshold:g}", result.metrics["AP_timed"], fps])
    parts = [
        model_text(result.model, paired_by=result.predictions.class_rule),
        evaluation_text(result.evaluation),
        *([timing_text(result.speed)] if result.speed else []),
        table(["setting for", "score above", "AP", "FPS"], summary),
    ]
    return "\n\n".join(parts)


def speed_text(result: Speed) -> str:
    is_sweep = len(result.rows) > 1
    model = model_text(result.rows[0].model, with_backend=not is_sweep)
    return f"{model}\n\n{_sweep_text(result) if is_sweep else timing_text(result)}"


def model_text(model: Mapping[str, Any], *, with_backend: bool = True, paired_by: str | None = None) -> str:
    """What was run and how, with the source of everything that was inferred."""

    def sourced(text: str, key: str) -> str:
        return f"{text} ({_SOURCES[model['sources'][key]]})" if key in model["sources"] else text

    _, _, height, width = model["input_shape"]
    pixels = f"{model['channel_order'].upper()} / {model['divisor']:g}, {model['letterbox']} letterbox"
    engine = f"{_backend(model)}, threads {model['threads']}, batch {model['batch_size']}"
    pairing = f", paired with the data set's by {paired_by}" if paired_by else ""
    lines = {
        "model": f"{model['name']}, SHA-256 {model['sha256'][:_HASH_SHOWN]}",
        **({"back end": engine} if with_backend else {}),
        "head": sourced(model["head"], "head"),
        "input": sourced(f"{width}x{height} {model['input_dtype']}", "input_size"),
        "preprocessing": sourced(pixels, "preprocessing"),
        "classes": sourced(_classes(model), "class_names") + pairing,
        "postprocessing": _postprocessing(model),
    }
    return _labelled(lines)


def timing_text(result: Speed) -> str:
    """The fastest row in full."""
    row = result.fastest
    timing, metrics = row.timing, row.timing.metrics
    stages = [
        [name, _ms(metrics[f"{name}_ms"]), f"{metrics[f'{name}_ms'] / metrics['mean_ms']:.0%}"]
        for name in timing.stages
    ]
    stages.append(["end to end", _ms(metrics["mean_ms"]), "100%"])
    unit = "frame" if timing.batch_size == 1 else f"batch of {timing.batch_size}"
    lines = {
        "FPS": f"{_fps(timing.fps)} {row.mode}, 95% interval {_interval(row)}",
        "latency, ms": ", ".join(f"{name} {_ms(metrics[f'{name}_ms'])}" for name in _PERCENTILES),
        "start, ms": f"load {_ms(metrics['load_ms'])}, first call {_ms(metrics['first_call_ms'])}",
        "timed": f"{len(timing.latencies):,} calls at score {row.model['score_threshold']:g}, "
        f"{row.boxes_per_frame:.1f} boxes a frame",
        **_conditions(result),
    }
    return (
        f"{table(['stage', f'ms a {unit}', 'share'], stages)}\n\n{_labelled(lines)}{_withheld_note(result)}"
    )


def _sweep_text(result: Speed) -> str:
    times = ("preprocess", "inference", "postprocess", *_PERCENTILES, "load", "first_call")
    headers = ["back end", "threads", "batch", "FPS", "95% interval", "pre", "infer", "post", *_PERCENTILES]
    headers += ["load", "first"]
    compared = any(row.agreement for row in result.rows)
    rows = [
        [
            _backend(row.model),
            row.model["threads"],
            row.timing.batch_size,
            _fps(row.timing.fps),
            _interval(row),
            *(_ms(row.timing.metrics[f"{name}_ms"]) for name in times),
            *([_verdict(row)] if compared else []),
        ]
        for row in result.rows
    ]
    lines = {
        "fastest": f"{result.fastest.label}: {_fps(result.timing.fps)} FPS {result.fastest.mode}",
        "times": "in ms a call, which is one batch; the rows took turns",
        **_conditions(result),
    }
    headers += ["detections"] if compared else []
    return f"{table(headers, rows)}\n\n{_labelled(lines)}{_withheld_note(result)}"


def _verdict(row: SpeedRow) -> str:
    if row.agreement is None:
        return "reference"
    if row.agreement.agrees is None:
        return "none to compare"
    return "agree" if row.agreement.agrees else f"DIFFER: {row.agreement.share:.1%} same"


def _conditions(result: Speed) -> dict[str, str]:
    frames, machine = result.frames, result.timing.machine
    sizes = "{}x{}".format(*frames["sizes"][0]) if len(frames["sizes"]) == 1 else "mixed sizes"
    kind = "synthetic" if frames["synthetic"] else "real"
    gpus = "".join(f"; {gpu}" for gpu in result.fastest.model["backend_settings"].get("gpus", ()))
    return {
        "frames": f"{frames['count']:,} {kind}, of {sizes}, decoded beforehand",
        "peak memory": f"{cell(result.metrics['peak_memory_mb'], 0)} MB for the whole process, "
        f"{frames['memory_mb']:.0f} of them frames",
        "machine": f"{machine['processor']}, cores {machine['cores']}{gpus}",
    }


def _withheld_note(result: Speed) -> str:
    if not any(math.isnan(row.timing.metrics["p99_ms"]) for row in result.rows):
        return ""
    return "\n\nA dash needs more --min-calls: 11 for p50, 64 for p90, 130 for p95, 662 for p99."


def _backend(model: Mapping[str, Any]) -> str:
    if model["backend"] == "callable":
        return "a Python callable"
    return f"{model['backend']} {model['backend_version']} on {model['device']}"


def _classes(model: Mapping[str, Any]) -> str:
    if not (names := model["class_names"]):
        return f"{model['class_count']:,} without names" if model["class_count"] else "without names"
    return f"{len(names):,}: {', '.join(names[:_NAMES_SHOWN])}{', ...' if len(names) > _NAMES_SHOWN else ''}"


def _postprocessing(model: Mapping[str, Any]) -> str:
    parts = [f"score above {model['score_threshold']:g}"]
    if model["head"] == "end2end":
        parts.append("no NMS")
    else:
        strength = (
            f"sigma {model['sigma']:g}"
            if model["nms"] == "soft-gaussian"
            else f"IoU {model['iou_threshold']:g}"
        )
        parts.append("multi-label" if model["multi_label"] else "best class")
        parts.append(
            f"{model['nms']} NMS at {strength}{' across classes' if model['class_agnostic'] else ''}"
        )
    return ", ".join(
        [*parts, f"at most {model['max_detections']:,}", "clipped" if model["clip"] else "unclipped"]
    )


def _labelled(lines: Mapping[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join(f"{label:<{width}}  {printable(text)}" for label, text in lines.items())


def _interval(row: SpeedRow) -> str:
    low, high = row.timing.fps_interval
    return cell(low) if math.isnan(low) else f"{_fps(low)} to {_fps(high)}"


def _fps(value: float) -> str:
    return cell(value, 2 if value < 10 else 1)


def _ms(value: float) -> str:
    return cell(value, 2 if value < 100 else 0)
