"""The options of a model. `ModelSpec` is the one table behind the keywords, flags, configs and presets.

`--help` reads it, so nothing here imports NumPy.
"""

# ruff: noqa: RUF009  (`_option` makes a dataclass field)

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import msgspec

from detectval._files import PathLike
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval.yolo import Darknet

Spec = TypeVar("Spec", bound="ModelSpec")

Count = Annotated[int, msgspec.Meta(ge=1)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]

DEPLOYMENT_THRESHOLD = 0.25
SCORE_THRESHOLDS = {"deployment": DEPLOYMENT_THRESHOLD, "validation": 0.001}

# The headings of --help.
RUNTIME = "Runtime"
MODEL = "The model, where its file does not say"
BEFORE = "Before the network"
AFTER = "After the network"


def _members(folder: str, suffix: str = ".py") -> tuple[str, ...]:
    """Return the names of a kind's members, which are those of their files, without importing any."""
    files = Path(__file__).with_name(folder).glob(f"[!_]*{suffix}")
    return tuple(sorted(path.stem.replace("_", "-") for path in files))


PRESETS = _members("_presets", ".yaml")
# The heads that share the decoder, and so the file, of `detections` or of `boxes-scores`.
_EXPORTERS = ("end2end", "end2end-lists", "paddle", "ssd", "yolov7-end2end", "yolov8-apart")


class Option(NamedTuple):
    """How a field of ModelSpec is given and checked. Its annotation checks it, unless it has a `parse`."""

    flag: str = ""  # none, if only Python can give it
    topic: str = ""
    help: str = ""
    choices: Collection[str] = ()
    parse: Callable[[Any, str], Any] | None = None  # from the value and the field's name
    metavar: str = ""
    runs_code: bool = False  # so that no config or preset may give it

    @property
    def key(self) -> str:
        """Return its name in configs and presets."""
        return self.flag.partition("/")[0].removeprefix("--").replace("-", "_")


def _option(*texts: str, default: Any = None, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*texts, **more)})  # type: ignore[arg-type]


def _convert(value: Any, kind: Any, name: str, *, strict: bool = True) -> Any:
    try:
        return msgspec.convert(_builtin(value), kind, strict=strict)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} cannot be {value!r:.80}: {error}") from error


def _builtin(value: Any) -> Any:
    """Return NumPy's and torch's numbers and arrays as Python's."""
    if isinstance(value, list | tuple):
        return list(map(_builtin, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _as_source(value: Any, name: str) -> Any:
    if not callable(value) and not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a function, or else text, not {type(value).__name__}")
    return value


def _as_head(value: Any, name: str) -> Any:
    if isinstance(value, str) or callable(value):
        return value
    from detectval.yolo import Darknet

    return value if isinstance(value, Darknet) else _as_source(value, name)


def _as_switch(value: Any, name: str) -> bool:
    return _convert(value, bool, name, strict=isinstance(value, str))  # 0 and 1 serve too


def _as_size(value: Any, name: str) -> tuple[int, int]:
    """Return a width and a height, from one side, both, or text such as 640x384."""
    sides = _flatten(value, name)
    return _convert(sides * 2 if len(sides) == 1 else sides, tuple[Count, Count], name, strict=False)


def _as_names(value: Any, name: str) -> tuple[str, ...]:
    """Return the names in a list, or in a map from 0, 1, 2 and so on, as exports write it."""
    if isinstance(value, dict):
        numbered = {str(key): item for key, item in value.items()}
        value = [numbered.get(str(index)) for index in range(len(value))]
    if not isinstance(value, list | tuple) or not value or not all(isinstance(v, str | int) for v in value):
        raise InputError(f"{name} must be a list of names, or a map that numbers them from 0")
    if any(isinstance(item, bool) for item in value):
        raise InputError(f"{name} holds true or false; in YAML, put quotes around a name such as no or on")
    return tuple(map(str, value))


def _flatten(value: Any, name: str) -> list[float]:
    """Return the numbers in nested lists, or in text that holds them between commas, brackets or spaces."""
    value = _builtin(value)
    if isinstance(value, list):
        return [number for part in value for number in _flatten(part, name)]
    if not isinstance(value, str):
        return [_convert(value, Finite, name)]
    try:
        return _flatten([float(part) for part in re.split(r"[\s,;/x()\[\]]+", value) if part], name)
    except ValueError as error:
        raise InputError(f"{name} must be numbers, not {value!r}") from error


def _as_colour(value: Any, name: str) -> tuple[float, ...]:
    if len(numbers := _flatten(value, name)) not in (1, 3):
        raise InputError(f"{name} must be one number, or three for red, green and blue, not {value!r}")
    return tuple(numbers * (3 // len(numbers)))


def _as_std(value: Any, name: str) -> tuple[float, ...]:
    return _convert(_as_colour(value, name), tuple[Positive, ...], name)


def _as_anchors(value: Any, name: str) -> tuple[float, ...]:
    if not (sides := _flatten(value, name)) or len(sides) % 2:
        raise InputError(f"{name} must be pairs of a width and a height, not {value!r}")
    return _convert(sides, tuple[Positive, ...], name)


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


@dataclass(frozen=True)
class ModelSpec:
    """How a user asks for a detector to be loaded and run.

    What is None is inferred, or is the preset's or the family's default. A spec pickles, if `model` and
    `head` do, so another process can load the same detector from it.
    """

    model: PathLike | Callable[[Any], Any] = field(metadata={"option": Option(parse=_as_source)})
    _: KW_ONLY
    purpose: str = _option(default="deployment", choices=SCORE_THRESHOLDS)  # which defaults to use
    takes: str = _option(default="batch", choices=("batch", "image"))  # what a function is called with

    backend: str | None = _option(
        "--backend",
        RUNTIME,
        "What runs the network.  [default: the best for the file]",
        choices=_members("_runtimes"),
    )
    threads: Count | None = _option("--threads", RUNTIME, "CPU threads.  [default: all cores]")
    batch_size: Count | None = _option("--batch", RUNTIME, "Images a call.  [default: the model's, else 1]")
    device: str | None = _option(
        "--device", RUNTIME, "cpu, cuda, cuda:1, tensorrt, coreml; gpu or npu on OpenVINO.  [default: cpu]"
    )
    precision: str | None = _option(
        "--precision", RUNTIME, "[default: the file's and the device's]", choices=("fp32", "fp16")
    )
    backend_options: Any = _option(
        "--backend-option", RUNTIME, "A setting of the back end's own. Repeatable.", parse=_as_options
    )
    preprocess_on: str | None = _option(
        "--preprocess-on",
        RUNTIME,
        "Where frames are resized.  [default: device for torch on an accelerator]",
        choices=("host", "device"),
    )
    trust: bool = _option(
        "--trust", RUNTIME, "Let a .pt file run code of its own.", default=False, runs_code=True
    )

    preset: PathLike | None = _option(
        "--preset",
        MODEL,
        f"What the file does not say: {', '.join(PRESETS)}, or a YAML file.",
        parse=_as_path,
    )
    head: "str | Darknet | Callable[..., Any] | None" = _option(
        "--head",
        MODEL,
        "The kind of output.",
        choices=sorted(_members("_families") + _EXPORTERS),
        parse=_as_head,
    )
    decoder: str | Callable[..., Any] | None = _option(
        "--decoder",
        MODEL,
        "Your own function from the outputs to boxes. It runs as code.",
        parse=_as_source,
        metavar="FILE.py:FUNCTION",
        runs_code=True,
    )
    task: str | None = _option(
        "--task",
        MODEL,
        "For an export without metadata.",
        choices=("detect", *_members("_tasks"), "classify"),
    )
    anchors: tuple[float, ...] | None = _option(
        "--anchors",
        MODEL,
        "For raw grids, finest first.  [default: YOLOv5's]",
        parse=_as_anchors,
        metavar="W,H,W,H,...",
    )
    layout: str | None = _option(
        "--model-layout",
        MODEL,
        "The order of a decoded box and its score and class, such as image,yxyx,score,class.",
        metavar="PARTS",
    )
    first_class: Annotated[int, msgspec.Meta(ge=0, le=1)] | None = _option(
        "--first-class", MODEL, "The number of the model's first class: 1 if 0 is a background."
    )
    class_names: tuple[str, ...] | None = _option(
        "--model-names", MODEL, "The model's class names, in its own order.", parse=_as_names
    )

    input_size: int | tuple[int, int] | None = _option(
        "--input-size", BEFORE, "The input of a model with dynamic shapes.", parse=_as_size
    )
    preprocessing: str | None = _option(
        "--preprocessing",
        BEFORE,
        "Whose letterbox and defaults.",
        choices=("ultralytics", "yolox", "centred", "transformers"),
    )
    resize: str | None = _option(
        "--resize", BEFORE, "How an image is fitted.", choices=("letterbox", "stretch", "short-side", "crop")
    )
    interpolation: str | None = _option(
        "--interpolation",
        BEFORE,
        "How an image is shrunk; antialias is Pillow's bilinear.",
        choices=("linear", "area", "antialias"),
    )
    pad_value: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = _option(
        "--pad-value", BEFORE, "The grey of a letterbox.  [default: 114]"
    )
    rect_batch: Annotated[int, msgspec.Meta(ge=0)] | None = _option(
        "--rect-batch", BEFORE, "Pad as `yolo val` does with this batch size; 0 pads to the input size."
    )
    canvas: tuple[int, int] | None = _option(parse=_as_size)  # what a run has settled on under `rect_batch`
    channels_last: bool | None = _option(
        "--channels-last/--channels-first", BEFORE, "For an input that does not show its layout."
    )
    channel_order: str | None = _option(
        "--channel-order", BEFORE, "What the network takes.", choices=("rgb", "bgr")
    )
    divisor: Positive | None = _option("--divisor", BEFORE, "What pixel values are divided by.")
    mean: tuple[float, ...] | None = _option(
        "--mean",
        BEFORE,
        "Subtracted from the pixels; for 0 to 1 or for 0 to 255.",
        parse=_as_colour,
        metavar="R,G,B",
    )
    std: tuple[float, ...] | None = _option(
        "--std", BEFORE, "What they are then divided by, on the same scale.", parse=_as_std, metavar="R,G,B"
    )
    bit_depth: Annotated[int, msgspec.Meta(ge=8, le=16)] | None = _option(
        "--bit-depth", BEFORE, "The bits that 16-bit images use.  [default: by their values]"
    )
    tile: Annotated[int, msgspec.Meta(ge=16)] | None = _option(
        "--tile", BEFORE, "Run overlapping tiles of this many pixels, and join their boxes."
    )
    tile_overlap: Annotated[float, msgspec.Meta(ge=0, le=0.9)] | None = _option(
        "--tile-overlap", BEFORE, "As a share of a tile.  [default: 0.2]"
    )

    score_threshold: Fraction | None = _option(
        "--score-threshold", AFTER, "Keep boxes that score above this."
    )
    nms: str | None = _option(
        "--nms", AFTER, "The NMS method.", choices=("greedy", "soft-linear", "soft-gaussian", "diou")
    )
    iou_threshold: Fraction | None = _option("--nms-iou", AFTER, "Suppress above this overlap.")
    sigma: Positive | None = _option("--nms-sigma", AFTER, "The width of soft-gaussian NMS.")
    class_agnostic: bool | None = _option(
        "--agnostic-nms/--class-nms", AFTER, "Suppress across classes, or within each."
    )
    multi_label: bool | None = _option(
        "--multi-label/--best-class", AFTER, "Keep every class of a box that passes, or its best."
    )
    max_detections: Count | None = _option("--max-boxes", AFTER, "Boxes kept for an image.  [default: 300]")
    clip: bool | None = _option("--clip/--no-clip", AFTER, "Cut boxes to the image.")
    mask_grid: str | None = _option(
        "--mask-grid", AFTER, "How fine the masks and their truth are.", choices=("image", "prototypes")
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            option, value = OPTIONS[each.name], getattr(self, each.name)
            if value is None and each.default is None:
                continue
            parse = option.parse or (_as_switch if each.type in (bool, bool | None) else None)
            value = parse(value, each.name) if parse else _convert(value, each.type, each.name)
            if option.choices and isinstance(value, str):
                _require_among(value, each.name, option.choices)
            object.__setattr__(self, each.name, value)

    def changed(self: Spec, **options: Any) -> Spec:
        """Return a copy with other values for these fields."""
        for name in options:
            _require_among(name, "a detector's option", OPTIONS)
        return replace(self, **options)


class ResolvedSpec(ModelSpec):
    """A ModelSpec with every default filled in, as a loaded detector has it."""

    threads: int
    batch_size: int
    input_size: tuple[int, int]
    preprocessing: str
    resize: str
    interpolation: str
    pad_value: int
    channel_order: str
    divisor: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    tile_overlap: float
    score_threshold: float
    nms: str
    iou_threshold: float
    sigma: float
    class_agnostic: bool
    multi_label: bool
    max_detections: int
    clip: bool


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(ModelSpec)}


def with_fallbacks(spec: ModelSpec, fallbacks: Mapping[str, Any]) -> ModelSpec:
    """Return the spec with these values wherever it has none."""
    return replace(spec, **{name: value for name, value in fallbacks.items() if getattr(spec, name) is None})


def _require_among(value: object, name: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
