"""A detector's description, and the checks of its fields."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from detectval._arrays import as_numbers, require_choice, require_finite, require_kind
from detectval._files import PathLike
from detectval.errors import InputError
from detectval.inference._families import FAMILIES
from detectval.inference._tasks import CLASSIFY, TASKS
from detectval.ops.internal import as_count, as_fraction, as_positive, as_size
from detectval.yolo import NMS_METHODS
from detectval.yolo.internal import Head

DEPLOYMENT_THRESHOLD = 0.25
SCORE_THRESHOLDS = {"deployment": DEPLOYMENT_THRESHOLD, "validation": 0.001}
CHOICES: dict[str, Collection[str]] = {
    "purpose": SCORE_THRESHOLDS,
    "nms": NMS_METHODS,
    "takes": ("batch", "image"),
    "task": (*reversed(TASKS), CLASSIFY),
    "preprocessing": ("ultralytics", "yolox", "centred"),
    "channel_order": ("rgb", "bgr"),
    "resize": ("letterbox", "stretch", "short-side", "crop"),
    "interpolation": ("linear", "area"),
    "precision": ("fp32", "fp16"),
    "preprocess_on": ("host", "device"),
}
_LARGEST_OVERLAP = 0.9
_SMALLEST_TILE = 16
_WHITE = 255


@dataclass(frozen=True)
class ModelSpec:
    """How to load and run a detector. What is None is inferred, or is the preset's or the family's default.

    It pickles, if `model` and `head` do, so another process can load the same detector from it.
    """

    model: PathLike | Callable[[Any], Any]
    _: KW_ONLY
    backend: str | None = None  # onnxruntime, opencv, openvino, litert, ncnn or torch
    device: str | None = None
    threads: int | None = None
    batch_size: int | None = None
    head: Head | None = None
    input_size: int | tuple[int, int] | None = None  # width, height
    class_names: tuple[str, ...] | None = None
    preprocessing: str | None = None  # ultralytics, yolox or centred: whose letterbox and defaults to use
    channel_order: str | None = None
    divisor: float | None = None
    purpose: str = "deployment"  # or validation: which of the family's defaults to use
    score_threshold: float | None = None
    iou_threshold: float | None = None
    nms: str = "greedy"
    sigma: float = 0.5
    class_agnostic: bool = False
    multi_label: bool | None = None
    max_detections: int | None = None  # 300, or as many as a run's protocol scores
    clip: bool | None = None
    preset: PathLike | None = None  # the name of a packaged one, or a YAML file
    decoder: str | Callable[..., Any] | None = None  # FILE.py:FUNCTION, which becomes the head
    takes: str = "batch"  # or image, for a function from one image to its detections
    task: str | None = None  # detect, segment, pose, obb or classify
    anchors: tuple[float, ...] | None = None  # widths and heights, from the finest grid on
    resize: str | None = None  # letterbox, stretch, short-side or crop
    interpolation: str | None = None  # linear, or area to shrink by averaging
    pad_value: int | None = None
    mean: tuple[float, ...] | None = None  # of red, green and blue, once they are divided
    std: tuple[float, ...] | None = None
    channels_last: bool | None = None
    tile: int | None = None  # the side of a tile, in the pixels of the image
    tile_overlap: float = 0.2
    precision: str | None = None  # fp32 or fp16; the record has the one in effect
    backend_options: Any = None  # a map, or texts such as KEY=VALUE; kept as pairs
    preprocess_on: str | None = None  # host, or device: the default for torch on an accelerator
    bit_depth: int | None = None
    trust: bool = False

    def __post_init__(self) -> None:
        for name in ("model", "decoder", "head"):
            if not callable(value := getattr(self, name)) and (value is not None or name == "model"):
                require_kind(value, name, str | os.PathLike, "a function, or else text")
        if isinstance(self.head, str):
            require_choice(self.head, "head", FAMILIES)
        for field in fields(self):
            if (value := getattr(self, field.name)) is None and field.default is None:
                continue
            if field.name in CHOICES:
                require_choice(value, field.name, CHOICES[field.name])
            elif field.name in _CHECKS:
                object.__setattr__(self, field.name, _CHECKS[field.name](value, field.name))

    def changed(self, **options: Any) -> ModelSpec:
        """A twin with other values for these fields."""
        known = [field.name for field in fields(self)]
        for name in options:
            require_choice(name, "a detector's option", known)
        return replace(self, **options)

    def _filled(self, defaults: dict[str, Any]) -> ModelSpec:
        """With these values wherever none was given."""
        unset = {field.name for field in fields(self) if getattr(self, field.name) == field.default}
        return replace(self, **{name: value for name, value in defaults.items() if name in unset})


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


def _as_list(value: Any, name: str) -> list[float]:
    """Numbers, nested or not, or text that holds them between commas, brackets or spaces."""
    if isinstance(value, str):
        try:
            value = [float(part) for part in re.split(r"[\s,;/x()\[\]]+", value) if part]
        except ValueError as error:
            raise InputError(f"{name} must be numbers, not {value!r}") from error
    if isinstance(value, list | tuple) and any(isinstance(part, str) for part in value):
        return [number for part in value for number in _as_list(part, name)]
    numbers = as_numbers(value, name).ravel()
    require_finite(numbers, name)
    return numbers.tolist()


def _as_colour(value: Any, name: str) -> tuple[float, ...]:
    if len(numbers := _as_list(value, name)) not in (1, 3):
        raise InputError(f"{name} must be one number, or three for red, green and blue, not {value!r}")
    return tuple(numbers * (3 // len(numbers)))


def _as_anchors(value: Any, name: str) -> tuple[float, ...]:
    if not (sides := _as_list(value, name)) or len(sides) % 2:
        raise InputError(f"{name} must be pairs of a width and a height, not {value!r}")
    return tuple(as_positive(side, f"each of {name}") for side in sides)


def _between(low: float, high: float, kind: type) -> Callable[[Any, str], Any]:
    def check(value: Any, name: str) -> Any:
        if not hasattr(value, "__index__" if kind is int else "__float__") or not low <= value <= high:
            raise InputError(
                f"{name} must be a {'whole ' * (kind is int)}number from {low} to {high}, not {value!r}"
            )
        return kind(value)

    return check


def _as_path(value: Any, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a name or a path, not {value!r}")
    return os.fspath(value)


def _as_options(value: Any, name: str) -> tuple[tuple[str, str], ...] | None:
    given = [value] if isinstance(value, str) else value.items() if isinstance(value, Mapping) else value
    options = {}
    for each in given if isinstance(given, Iterable) else [given]:
        pair = each.split("=", 1) if isinstance(each, str) else each
        if not isinstance(pair, list | tuple) or len(pair) != 2 or not str(pair[0]).strip():
            raise InputError(f"each of {name} must be KEY=VALUE, not {each!r}")
        options[str(pair[0]).strip()] = str(pair[1]).strip()
    return tuple(options.items()) or None


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "threads": as_count,
    "backend_options": _as_options,
    "batch_size": as_count,
    "max_detections": as_count,
    "input_size": as_size,
    "class_names": _as_names,
    "divisor": as_positive,
    "sigma": as_positive,
    "score_threshold": as_fraction,
    "iou_threshold": as_fraction,
    "preset": _as_path,
    "anchors": _as_anchors,
    "bit_depth": _between(8, 16, int),
    "pad_value": _between(0, _WHITE, int),
    "mean": _as_colour,
    "std": lambda value, name: tuple(as_positive(each, name) for each in _as_colour(value, name)),
    "tile": _between(_SMALLEST_TILE, 1 << 30, int),
    "tile_overlap": _between(0, _LARGEST_OVERLAP, float),
}
