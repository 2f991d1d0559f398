"""What transformers' config.json and preprocessor_config.json say of a detector, or of an export of it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from detectval._files import read_text
from detectval.errors import InputError
from detectval.inference._runtimes._runtime import ConfigHints, Header, failures_named

CONFIG = "config.json"

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_DETR = {"size": {"shortest_edge": 800, "longest_edge": 1333}, "do_normalize": True}
_RT_DETR = {"size": {"height": 640, "width": 640}, "do_normalize": False}
_BILINEAR = 2
_UNSAVED_LABELS = {0: "LABEL_0", 1: "LABEL_1"}  # the default, which a config leaves out


class _ModelType(NamedTuple):
    """A model type's head, and the defaults of its processor."""

    head: str
    defaults: Mapping[str, Any]
    max_detections: int | None = None  # or else as many as it has queries
    size_step: int | None = None


_MODEL_TYPES = {
    name: kind
    for names, kind in {
        "detr table-transformer": _ModelType("detr", _DETR),
        "yolos": _ModelType("detr", _DETR, size_step=16),
        "conditional_detr dab-detr deformable_detr lw_detr": _ModelType("rt-detr", _DETR, 100),
        "rf_detr": _ModelType("rt-detr", _DETR),
        "d_fine deimv2 rt_detr rt_detr_v2": _ModelType("rt-detr", _RT_DETR),
    }.items()
    for name in names.split()
}


class HubConfigs(NamedTuple):
    model: Mapping[str, Any]
    processor: Mapping[str, Any]  # empty if its file is missing
    files: list[Path]

    def hints(self) -> ConfigHints:
        """Return the labels, the head and the preprocessing."""
        with failures_named(f"{self.files[0].parent}: its configs are not as transformers writes them"):
            labels = {int(key): name for key, name in self.model.get("id2label", _UNSAVED_LABELS).items()}
            options: dict[str, Any] = {}
            are_made_up = all(name == f"LABEL_{number}" for number, name in labels.items())
            if not are_made_up:
                options["class_names"] = [labels.get(each, f"unused {each}") for each in range(len(labels))]
            if (kind := _MODEL_TYPES.get(self.model.get("model_type", ""))) is None:
                return ConfigHints(options, len(labels))
            options |= {"head": kind.head, "first_class": 0, "multi_label": kind.head != "detr"}
            if most := kind.max_detections or self.model.get("num_queries"):
                options["max_detections"] = most
            if not self.processor:
                return ConfigHints(options, len(labels))
            given = {key: value for key, value in self.processor.items() if value is not None}
            settings = {**_IMAGENET, **kind.defaults, **given}
            options |= {"preprocessing": "transformers", **_resizing(settings), **_pixels(settings)}
            return ConfigHints(options, len(labels), kind.size_step, _unsupported_step(settings))


def read_configs(folder: Path) -> HubConfigs | None:
    """Return the configs in a folder, or None unless they are those of an object detector."""
    if not (path := folder / CONFIG).is_file():
        return None
    model = _read_object(path)
    if str(model.get("model_type")) not in _MODEL_TYPES and "ForObjectDetection" not in str(
        model.get("architectures")
    ):
        return None
    if (own := folder / "preprocessor_config.json").is_file():
        return HubConfigs(model, _read_object(own), [path, own])
    if (nested := folder / "processor_config.json").is_file():
        return HubConfigs(model, _read_object(nested).get("image_processor", {}), [path, nested])
    return HubConfigs(model, {}, [path])


def with_configs_beside(header: Header, path: Path) -> Header:
    """Add the configs to the header of an export from transformers. The hub keeps them above onnx/."""
    if {"pixel_values", "pred_boxes"}.isdisjoint(port.name for port in (*header.inputs, *header.outputs)):
        return header
    folder = path.absolute().parent
    configs = read_configs(folder) or (read_configs(folder.parent) if folder.name == "onnx" else None)
    if configs is None:
        return header
    return replace(header, hints=configs.hints(), sidecars=[*header.sidecars, *configs.files])


def _read_object(path: Path) -> dict[str, Any]:
    with failures_named(f"{path}: is not JSON"):
        content = json.loads(read_text(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no settings")
    return content


def _resizing(settings: Mapping[str, Any]) -> dict[str, Any]:
    size = settings["size"]
    if isinstance(size, int):  # as releases before 4.25 wrote it
        size = {"shortest_edge": size, "longest_edge": settings.get("max_size", 1333)}
    if size.get("shortest_edge") and size.get("longest_edge"):
        longest = size["longest_edge"]
        return {"resize": "short-side", "input_size": (longest, min(size["shortest_edge"], longest))}
    if size.get("width") and size.get("height"):
        return {"resize": "stretch", "input_size": (size["width"], size["height"])}
    return {}


def _pixels(settings: Mapping[str, Any]) -> dict[str, Any]:
    divisor = round(1 / settings.get("rescale_factor", 1 / 255), 6) if settings.get("do_rescale", True) else 1
    mean, std = (settings["image_mean"], settings["image_std"]) if settings["do_normalize"] else (0, 1)
    return {
        "interpolation": "antialias",
        "channel_order": "rgb",
        "divisor": divisor,
        "mean": mean,
        "std": std,
    }


def _unsupported_step(settings: Mapping[str, Any]) -> str:
    if not settings.get("do_resize", True):
        return "does not resize"
    if not _resizing(settings):
        return f"resizes to {settings['size']}"
    if settings.get("do_pad", True) and settings.get("pad_size") not in (None, settings["size"]):
        return f"pads to {settings['pad_size']}"
    return (
        ""
        if settings.get("resample", _BILINEAR) == _BILINEAR
        else "resizes with another filter than bilinear"
    )
