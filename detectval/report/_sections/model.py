"""What was run, and how."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from detectval._text import listing
from detectval.report._page import Facts

_NAMES_SHOWN = 3
_HASH_SHOWN = 12
_SOURCES = {
    "given": "as given",
    "metadata": "from its metadata",
    "shapes": "from its shapes",
    "output": "from its output",
    "metadata and output": "from its metadata and output",
    "family": "the family's",
    "preset": "from the preset",
}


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
