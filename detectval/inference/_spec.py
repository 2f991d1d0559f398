"""A detector's description, and the defaults of each family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from detectval._arrays import require_choice
from detectval._files import PathLike
from detectval.errors import InputError
from detectval.ops.internal import as_fraction, as_positive, as_size
from detectval.yolo import HEADS, NMS_METHODS
from detectval.yolo.internal import Head

DEPLOYMENT_THRESHOLD = 0.25
_SCORE_THRESHOLDS = {"deployment": DEPLOYMENT_THRESHOLD, "validation": 0.001}
_FAMILIES: dict[str, dict[str, Any]] = {
    "ultralytics": {"channel_order": "rgb", "divisor": 255.0, "iou_threshold": 0.7, "clip": True},
    "yolox": {"channel_order": "bgr", "divisor": 1.0, "iou_threshold": 0.65, "clip": False},
}


@dataclass(frozen=True)
class ModelSpec:
    """How to load and run a detector. What is None is inferred, or is the family's default.

    It pickles, if `model` and `head` do, so another process can load the same detector from it.
    """

    model: PathLike | Callable[[Any], Any]
    _: KW_ONLY
    backend: str | None = None  # onnxruntime, opencv or openvino
    device: str | None = None
    threads: int | None = None
    batch_size: int | None = None
    head: Head | None = None
    input_size: int | tuple[int, int] | None = None  # width, height
    class_names: tuple[str, ...] | None = None
    preprocessing: str | None = None  # ultralytics or yolox: whose letterbox and defaults to use
    channel_order: str | None = None
    divisor: float | None = None
    purpose: str = "deployment"  # or validation: which of the family's defaults to use
    score_threshold: float | None = None
    iou_threshold: float | None = None
    nms: str = "greedy"
    sigma: float = 0.5
    class_agnostic: bool = False
    multi_label: bool | None = None
    max_detections: int = 300
    clip: bool | None = None

    def __post_init__(self) -> None:
        require_choice(self.purpose, "purpose", _SCORE_THRESHOLDS)
        require_choice(self.nms, "nms", NMS_METHODS)
        for name, choices in (("preprocessing", _FAMILIES), ("channel_order", ("rgb", "bgr"))):
            if (value := getattr(self, name)) is not None:
                require_choice(value, name, choices)
        if isinstance(self.head, str):
            require_choice(self.head, "head", HEADS)
        for name, check in _CHECKS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(value, name))

    def changed(self, **options: Any) -> ModelSpec:
        known = [field.name for field in fields(self)]
        for name in options:
            require_choice(name, "a detector's option", known)
        return replace(self, **options)


def with_family_defaults(spec: ModelSpec) -> ModelSpec:
    family = spec.preprocessing or ("yolox" if spec.head == "yolox" else "ultralytics")
    defaults = {
        **_FAMILIES[family],
        "preprocessing": family,
        "score_threshold": _SCORE_THRESHOLDS[spec.purpose],
        "multi_label": (family, spec.purpose) == ("ultralytics", "validation"),
    }
    return replace(spec, **{name: value for name, value in defaults.items() if getattr(spec, name) is None})


def letterbox_convention(spec: ModelSpec) -> str:
    rounds_up = (spec.preprocessing, spec.purpose) == ("ultralytics", "validation")
    return "ultralytics-val" if rounds_up else str(spec.preprocessing)


def _as_count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")
    return int(value)


def _as_names(value: Any, name: str) -> tuple[str, ...]:
    """A list, or a map from 0, 1, 2 and so on, as data sets and exports write it."""
    if isinstance(value, dict):
        numbered = {str(key): item for key, item in value.items()}
        value = [numbered.get(str(index)) for index in range(len(value))]
    if not isinstance(value, list | tuple) or not value or not all(isinstance(v, str | int) for v in value):
        raise InputError(f"{name} must be a list of names, or a map that numbers them from 0")
    if any(isinstance(item, bool) for item in value):
        raise InputError(f"{name} holds true or false; in YAML, put quotes around a name such as no or on")
    return tuple(map(str, value))


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "threads": _as_count,
    "batch_size": _as_count,
    "max_detections": _as_count,
    "input_size": as_size,
    "class_names": _as_names,
    "divisor": as_positive,
    "sigma": as_positive,
    "score_threshold": as_fraction,
    "iou_threshold": as_fraction,
}
