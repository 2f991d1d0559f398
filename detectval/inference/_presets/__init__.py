"""What a model's file does not settle: presets, a YAML file each, and the defaults below them."""

from __future__ import annotations

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from detectval.errors import InputError
from detectval.formats.internal import read_typed_yaml
from detectval.inference._families import Family
from detectval.inference._spec import SCORE_THRESHOLDS, ModelSpec
from detectval.yolo.internal import GREY

FOLDER = Path(__file__).parent
PRESETS = tuple(sorted(path.stem for path in FOLDER.glob("*.yaml")))
USUAL_CAP = 300

# A preset is also a config file, so its keys are the flags' names.
_FIELDS_BY_FLAG = {
    "model_names": "class_names",
    "nms_iou": "iou_threshold",
    "nms_sigma": "sigma",
    "agnostic_nms": "class_agnostic",
    "max_boxes": "max_detections",
}
_NOT_FOR_PRESETS = {
    "model",
    "backend",
    "device",
    "threads",
    "batch_size",
    "purpose",
    "preset",
    "decoder",
    "takes",
    "trust",
}
_CONVENTIONS: dict[str, dict[str, Any]] = {
    "ultralytics": {"channel_order": "rgb", "divisor": 255.0, "iou_threshold": 0.7, "clip": True},
    "yolox": {"channel_order": "bgr", "divisor": 1.0, "iou_threshold": 0.65, "clip": False},
    "centred": {"channel_order": "rgb", "divisor": 255.0, "iou_threshold": 0.6, "clip": True},
}
PLAIN: dict[str, Any] = {
    "resize": "letterbox",
    "interpolation": "linear",
    "pad_value": GREY,
    "mean": (0.0, 0.0, 0.0),
    "std": (1.0, 1.0, 1.0),
}
_LARGEST_AFTER_DIVIDING = 2  # a larger mean or std is one of pixels from 0 to 255


def read_preset(preset: Any) -> dict[str, Any]:
    """The fields of ModelSpec that a packaged preset, or a file like one, sets."""
    if preset is None:
        return {}
    if preset not in PRESETS and not os.path.isfile(preset):
        raise InputError(f"{preset}: is neither a file nor one of the presets {', '.join(PRESETS)}")
    path = FOLDER / f"{preset}.yaml" if preset in PRESETS else preset
    known = {field.name for field in fields(ModelSpec)} - _NOT_FOR_PRESETS
    settings: dict[str, Any] = {}
    for key, value in read_typed_yaml(path).items():
        flag = str(key).replace("-", "_")
        if (field := _FIELDS_BY_FLAG.get(flag, flag)) not in known:
            reason = ", since that runs code; give --decoder" if field == "decoder" else ""
            raise InputError(f"{path}: a preset cannot set {key!r}{reason}")
        is_size = field == "input_size" and isinstance(value, str)
        settings[field] = (
            [int(side) if side.isdecimal() else side for side in value.split("x")] if is_size else value
        )
    try:
        checked = with_divisor(ModelSpec(path, **settings))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return {
        field: value for field in (*settings, "divisor") if (value := getattr(checked, field)) is not None
    }


def with_divisor(spec: ModelSpec) -> ModelSpec:
    """A mean and a std are published for pixels of 0 to 1 or of 0 to 255, and show by their size which."""
    if spec.divisor or (spec.mean or PLAIN["mean"], spec.std or PLAIN["std"]) == (
        PLAIN["mean"],
        PLAIN["std"],
    ):
        return spec
    return spec.changed(divisor=1 if _are_of_pixels(spec) else 255)


def _are_of_pixels(spec: ModelSpec) -> bool:
    return max(0, 0, *(spec.mean or ()), *(spec.std or ())) > _LARGEST_AFTER_DIVIDING


def with_defaults(spec: ModelSpec, preset: dict[str, Any], head: Family | type[Family] | None) -> ModelSpec:
    """The user's word stands first, then what the outputs settle, the user's preset, and the family's."""
    spec = with_divisor(spec)._filled(dict(head.defaults(spec.purpose)) if isinstance(head, Family) else {})
    usual = read_preset(head.preset) if head and not spec.preprocessing else {}
    spec = spec._filled(usual | preset)
    convention = spec.preprocessing or (head or Family).preprocessing
    spec = spec._filled(
        {
            **PLAIN,
            **_CONVENTIONS[convention],
            "preprocessing": convention,
            "score_threshold": SCORE_THRESHOLDS[spec.purpose],
            "multi_label": convention != "yolox" and spec.purpose == "validation",
            "max_detections": USUAL_CAP,
        }
    )
    if spec.divisor != 1 and _are_of_pixels(spec):
        raise InputError(
            f"the mean {spec.mean} and the std {spec.std} apply after the division by {spec.divisor:g}, "
            "and are too large for that; give both on one scale, and leave out --divisor"
        )
    return spec
