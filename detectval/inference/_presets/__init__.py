"""What a model's file does not settle: presets, a YAML file each, and the defaults below them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from detectval._files import PathLike
from detectval.errors import InputError
from detectval.formats._yaml import read_typed_yaml
from detectval.inference._families import Family
from detectval.inference._spec import (
    OPTIONS,
    PRESETS,
    RUNTIME,
    SCORE_THRESHOLDS,
    ModelSpec,
    ResolvedSpec,
    with_fallbacks,
)
from detectval.yolo._preprocess import GREY

FOLDER = Path(__file__).parent

# A preset is also a config file, so its keys are the flags' names. It describes a model, not a machine.
_FIELDS_BY_KEY = {
    key: name
    for name, option in OPTIONS.items()
    if option.flag and option.topic != RUNTIME and not option.runs_code and name != "preset"
    for key in (option.key, name)
}
_CONVENTIONS: dict[str, dict[str, Any]] = {
    "ultralytics": {"channel_order": "rgb", "divisor": 255.0, "iou_threshold": 0.7, "clip": True},
    "yolox": {"channel_order": "bgr", "divisor": 1.0, "iou_threshold": 0.65, "clip": False},
    "transformers": {"channel_order": "rgb", "divisor": 255.0, "iou_threshold": 0.7, "clip": False},
    "centred": {"channel_order": "rgb", "divisor": 255.0, "iou_threshold": 0.6, "clip": True},
}
_DEFAULTS: dict[str, Any] = {
    "resize": "letterbox",
    "interpolation": "linear",
    "pad_value": GREY,
    "mean": (0.0, 0.0, 0.0),
    "std": (1.0, 1.0, 1.0),
    "tile_overlap": 0.2,
    "nms": "greedy",
    "sigma": 0.5,
    "class_agnostic": False,
    "max_detections": 300,
}
_MOST_CLASSES = 100_000
_LARGEST_AFTER_DIVIDING = 2  # a larger mean or std is one of pixels from 0 to 255


def read_preset(preset: PathLike | None) -> dict[str, Any]:
    """Return the fields of ModelSpec that a packaged preset, or a file like one, sets."""
    if preset is None:
        return {}
    if preset not in PRESETS and not os.path.isfile(preset):
        raise InputError(f"{preset}: is neither a file nor one of the presets {', '.join(PRESETS)}")
    path = FOLDER / f"{preset}.yaml" if preset in PRESETS else preset
    settings: dict[str, Any] = {}
    for key, value in read_typed_yaml(path).items():
        if (field := _FIELDS_BY_KEY.get(str(key).replace("-", "_"))) is None:
            runs_code = key in OPTIONS and OPTIONS[key].runs_code
            reason = f", since that runs code; give {OPTIONS[key].flag}" if runs_code else ""
            raise InputError(f"{path}: a preset cannot set {key!r}{reason}")
        settings[field] = value
    try:
        checked = _with_divisor(ModelSpec(path, **settings))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return {
        field: value for field in (*settings, "divisor") if (value := getattr(checked, field)) is not None
    }


def stated_in(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of ModelSpec that a model's metadata sets as a preset would. Only rf-detr's does."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        stated = json.loads(metadata["rfdetr_inference"])
        by_number = {int(number): name for number, name in stated.get("class_id_to_name", {}).items()}
        count = min(max(by_number, default=-1) + 1, _MOST_CLASSES)
        names = [by_number.get(number, f"unused {number}") for number in range(count)] or stated[
            "class_names"
        ]
        pixels = {"mean": stated["means"], "std": stated["stds"]}
        return read_preset("rf-detr") | pixels | {"class_names": names, "first_class": 0}
    return {}


def _with_divisor(spec: ModelSpec) -> ModelSpec:
    """Return the spec with the divisor that its mean and std imply.

    A mean and a std are published for pixels of 0 to 1 or of 0 to 255, and show by their size which.
    """
    is_neutral = spec.mean in (None, _DEFAULTS["mean"]) and spec.std in (None, _DEFAULTS["std"])
    if spec.divisor or is_neutral:
        return spec
    return spec.changed(divisor=1 if _are_of_pixels(spec) else 255)


def _are_of_pixels(spec: ModelSpec) -> bool:
    return max(0, 0, *(spec.mean or ()), *(spec.std or ())) > _LARGEST_AFTER_DIVIDING


def resolve(spec: ModelSpec, preset: dict[str, Any], head: Family | None) -> ResolvedSpec:
    """Fill in what the user left out: from the outputs, then the user's preset, then the family's."""
    spec = with_fallbacks(_with_divisor(spec), head.defaults(spec.purpose) if head else {})
    usual = {**head.usual, **read_preset(head.preset)} if head and not spec.preprocessing else {}
    fallbacks = usual | preset
    if spec.mean and spec.std and "mean" in fallbacks:
        fallbacks["divisor"] = 255  # the preset's own belongs to its mean and std; those of pixels imply 1
    spec = with_fallbacks(spec, fallbacks)
    convention = spec.preprocessing or (head or Family).preprocessing
    spec = with_fallbacks(
        spec,
        {
            **_DEFAULTS,
            **_CONVENTIONS[convention],
            "preprocessing": convention,
            "score_threshold": SCORE_THRESHOLDS[spec.purpose],
            "multi_label": convention != "yolox" and spec.purpose == "validation",
        },
    )
    if spec.divisor != 1 and _are_of_pixels(spec):
        raise InputError(
            f"the mean {spec.mean} and the std {spec.std} apply after the division by {spec.divisor:g}, "
            "and are too large for that; give both on one scale, and leave out --divisor"
        )
    return ResolvedSpec(**vars(spec))
