"""The flags that say how to load, run and time a model, shared by every command that does."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from detectval.cli._output import say, settings_file
from detectval.cli._types import CommaList

if TYPE_CHECKING:
    from detectval.inference import ModelSpec
    from detectval.timing import Schedule

Command: TypeAlias = Callable[..., None]

_COUNT = click.IntRange(min=1)
_FRACTION = click.FloatRange(0, 1)


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


class Size(CommaList):
    """`640`, `640x384`, or `[640, 384]` in a config file."""

    name = "N|WxH"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        sides = super().convert(value.lower().split("x") if isinstance(value, str) else value, param, ctx)
        if len(sides) not in (1, 2):
            self.fail(f"{value!r} is not a size such as 640 or 640x384", param, ctx)
        return sides[0], sides[-1]


class _Sizes(Size):
    """`320,416,640x384`. In a config file, a list of two plain numbers is still one width and height."""

    name = "N|WxH,..."

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        sizes = value.split(",") if isinstance(value, str) else value
        if not isinstance(value, str) and len(value) == 2 and "x" not in "".join(map(str, value)).lower():
            sizes = [value]
        return tuple(Size.convert(self, size, param, ctx) for size in sizes)


class _BackendOption(click.ParamType):  # type: ignore[type-arg]
    name = "KEY=VALUE"
    is_pair = True
    _UNSAFE = ("lib_path", "backend_path", "op_packages", "filepath")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        key, sign, _ = value.partition("=")
        if not key.strip() or not sign:
            self.fail(f"{value!r} is not KEY=VALUE", param, ctx)
        is_from_config = ctx and param and value in (ctx.default_map or {}).get(param.name, ())
        if is_from_config and any(mark in key.lower() for mark in self._UNSAFE):
            self.fail(f"{key} loads code or replaces a file, so only the command line may set it", param, ctx)
        return value


class _Names(click.ParamType):  # type: ignore[type-arg]
    """A file of names, or the list itself in a config file."""

    name = "FILE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        from detectval.data.internal import in_order
        from detectval.formats.internal import read_names

        return in_order(read_names(settings_file(value))).names


class _Numbers(click.ParamType):  # type: ignore[type-arg]
    """Text or a list, which ModelSpec reads."""

    takes_rows = True  # in a config file, as YOLOv5's own YAML gives its anchors

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


class _Decoder(click.ParamType):  # type: ignore[type-arg]
    """Config files are passed around as data, so none may name code to run."""

    name = "FILE.py:FUNCTION"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ctx and param and param.name in (ctx.default_map or {}):
            self.fail("a decoder runs code, so only the command line may name it, with --decoder", param, ctx)
        return value


_BACKEND = _choice("onnxruntime", "opencv", "openvino", "litert", "ncnn", "torch")
# Spelt out, so that --help need not import the pipeline; a test holds them to its tables.
HEADS = (
    *("yolov5", "yolov8", "yolov8-apart", "yolox", "end2end", "end2end-lists", "yolov7-end2end"),
    *("yolov5-grids", "yolov3-grids", "yolov8-grids", "detr", "rt-detr", "ssd"),
    *("nanodet", "nanodet-plus", "picodet", "paddle", "classifier"),
)
PRESETS = (
    *("deformable-detr", "detr", "imagenet", "nanodet", "nanodet-plus", "picodet", "rf-detr", "rt-detr"),
    *("ssd", "yolo-cls", "yolov5"),
)
_NOT_OF_THE_MODEL = ("trust", "device", "decoder", "backend_options", "preprocess_on")
# Each flag with the ModelSpec field that it sets, its type and its help.
_SWEEPABLE = (
    ("--backend", "backend", _BACKEND, "What runs the network.  [default: the best for the file]"),
    ("--threads", "threads", _COUNT, "CPU threads.  [default: all cores]"),
    ("--batch", "batch_size", _COUNT, "Images a call.  [default: the model's, else 1]"),
)
_FLAGS = (
    (
        "--device",
        "device",
        str,
        "cpu, cuda, cuda:1, tensorrt, coreml; gpu or npu on OpenVINO.  [default: cpu]",
    ),
    ("--precision", "precision", _choice("fp32", "fp16"), "[default: the file's and the device's]"),
    ("--backend-option", "backend_options", _BackendOption(), "A setting of the back end's own. Repeatable."),
    (
        "--preprocess-on",
        "preprocess_on",
        _choice("host", "device"),
        "Where frames are resized.  [default: device for torch on an accelerator]",
    ),
    ("--preset", "preset", str, f"What the file does not say: {', '.join(PRESETS)}, or a YAML file."),
    ("--head", "head", _choice(*HEADS), "The output's layout."),
    ("--decoder", "decoder", _Decoder(), "Your own function from the outputs to boxes. It runs as code."),
    (
        "--task",
        "task",
        _choice("detect", "segment", "pose", "obb", "classify"),
        "For an export without metadata.",
    ),
    ("--anchors", "anchors", _Numbers("W,H,W,H,..."), "For raw grids, finest first.  [default: YOLOv5's]"),
    ("--input-size", "input_size", Size(_COUNT), "The input of a model with dynamic shapes."),
    ("--model-names", "class_names", _Names(), "The model's class names, in its own order."),
    (
        "--preprocessing",
        "preprocessing",
        _choice("ultralytics", "yolox", "centred"),
        "Whose letterbox and defaults.",
    ),
    ("--resize", "resize", _choice("letterbox", "stretch", "short-side", "crop"), "How an image is fitted."),
    ("--interpolation", "interpolation", _choice("linear", "area"), "How an image is shrunk."),
    ("--pad-value", "pad_value", click.IntRange(0, 255), "The grey of a letterbox.  [default: 114]"),
    (
        "--channels-last/--channels-first",
        "channels_last",
        bool,
        "For an input that does not show its layout.",
    ),
    ("--channel-order", "channel_order", _choice("rgb", "bgr"), "What the network takes."),
    ("--divisor", "divisor", float, "What pixel values are divided by."),
    ("--mean", "mean", _Numbers("R,G,B"), "Subtracted from the pixels; for 0 to 1 or for 0 to 255."),
    ("--std", "std", _Numbers("R,G,B"), "What they are then divided by, on the same scale."),
    ("--bit-depth", "bit_depth", click.IntRange(8, 16), "The bits that 16-bit images use."),
    ("--trust", "trust", bool, "Let a .pt file run code of its own."),
    ("--tile", "tile", _COUNT, "Run overlapping tiles of this many pixels, and join their boxes."),
    ("--tile-overlap", "tile_overlap", click.FloatRange(0, 0.9), "As a share of a tile.  [default: 0.2]"),
    ("--score-threshold", "score_threshold", _FRACTION, "Keep boxes that score above this."),
    ("--nms", "nms", _choice("greedy", "soft-linear", "soft-gaussian", "diou"), "The NMS method."),
    ("--nms-iou", "iou_threshold", _FRACTION, "Suppress above this overlap."),
    ("--nms-sigma", "sigma", float, "The width of soft-gaussian NMS."),
    ("--agnostic-nms/--class-nms", "class_agnostic", bool, "Suppress across classes, or within each."),
    (
        "--multi-label/--best-class",
        "multi_label",
        bool,
        "Keep every class of a box that passes, or its best.",
    ),
    ("--max-boxes", "max_detections", _COUNT, "Boxes kept for an image.  [default: 300]"),
    ("--clip/--no-clip", "clip", bool, "Cut boxes to the image."),
)
_SCHEDULE = (
    ("--warmup-calls", click.IntRange(min=0), "Untimed calls, at least.  [default: 5]"),
    ("--warmup-seconds", click.FloatRange(min=0), "Untimed seconds, at least.  [default: 0.5]"),
    ("--min-calls", _COUNT, "Timed calls, at least; p99 needs 662.  [default: 130]"),
    ("--min-seconds", click.FloatRange(min=0), "Timed seconds, at least.  [default: 2]"),
)


@dataclass(frozen=True)
class ModelOptions:
    given: dict[str, Any]  # by ModelSpec field; what the user left out is absent
    swept: dict[str, tuple[Any, ...]]

    def spec(self, model: str, purpose: str) -> ModelSpec:
        from detectval.inference import ModelSpec

        return ModelSpec(model, purpose=purpose, **self.given)

    @staticmethod
    def as_config(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Fields of ModelSpec under the names of their flags, but for those that a config should not hold."""
        keys = {field: flag.partition("/")[0][2:].replace("-", "_") for flag, field, _, _ in _FLAGS}
        return {
            key: list(value) if isinstance(value, tuple) else value
            for field, key in keys.items()
            if (value := settings.get(field)) is not None and field not in _NOT_OF_THE_MODEL
        }


def model_options(*, sweep: bool = False) -> Callable[[Command], Command]:
    """Add the model flags; the command receives `model_options`. With `sweep`, four of them take lists."""

    lists: dict[str, Any] = {field: CommaList(kind) for _, field, kind, _ in _SWEEPABLE}
    lists = lists | {"input_size": _Sizes(_COUNT)} if sweep else {}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_model(**options: Any) -> None:
            given = {field: options.pop(f"model_{field}") for _, field, _, _ in (*_SWEEPABLE, *_FLAGS)}
            given["backend_options"] = given["backend_options"] or None
            swept = {field: given.pop(field) or () for field in lists}
            command(model_options=ModelOptions(_without_none(given), swept), **options)

        decorated: Command = with_model
        for flag, field, kind, text in reversed((*_SWEEPABLE, *_FLAGS)):
            decorated = click.option(
                flag,
                f"model_{field}",
                type=lists.get(field, kind),
                default=None,
                multiple=isinstance(kind, _BackendOption),
                is_flag=True if kind is bool else None,
                help=f"{text} A list sweeps." if field in lists else text,
            )(decorated)
        return decorated

    return decorate


def timing_options(command: Command) -> Command:
    """Add the flags of the timing; the command receives `schedule` and `frames`."""

    @click.option("--frames", type=_COUNT, default=32, show_default=True, help="Frames to time on.")
    @functools.wraps(command)
    def with_schedule(**options: Any) -> None:
        from detectval.timing import Schedule

        names = [flag.removeprefix("--").replace("-", "_") for flag, _, _ in _SCHEDULE]
        schedule = Schedule(**_without_none({name: options.pop(name) for name in names}))
        command(schedule=schedule, **options)

    decorated: Command = with_schedule
    for flag, kind, text in reversed(_SCHEDULE):
        decorated = click.option(flag, type=kind, help=text)(decorated)
    return decorated


@contextmanager
def progress_bar(description: str, then: Schedule | None = None) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a terminal. It ends with the last image, before any timing."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(description, total=None)

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done == total:
            bar.stop()
            if then:
                announce_timing(then)

    with bar:
        yield advance


def announce_timing(schedule: Schedule) -> None:
    """A line for whoever waits at a terminal. A moving bar would take a core from what is timed."""
    if sys.stderr.isatty():
        say(f"Timing at least {schedule.min_calls:,} calls and {schedule.min_seconds:g} s ...")


def _without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
