"""The flags that say how to score, shared by every command that does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import click

from detectval.cli._types import CommaList

# Spelt out so that --help need not load NumPy. A test holds them equal to the library's tables.
PROTOCOLS = (
    "coco",
    "voc07",
    "voc12",
    "ultralytics",
    "ultralytics-8.3",
    "lvis",
    "lvis-fixed",
    "openimages",
    "dota",
)
IOU_TYPES = ("bbox", "segm", "keypoints", "obb", "boundary")
_MAX_STEPS = 1000


class _Thresholds(CommaList):
    """One threshold, a list, or FIRST:LAST:STEP."""

    name = "T|a,b|a:b:step"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        if not isinstance(value, str) or ":" not in value:
            return super().convert(value, param, ctx)
        numbers = super().convert(value.split(":"), param, ctx)
        if len(numbers) != 3 or not (
            numbers[2] > 0 and 0 <= (numbers[1] - numbers[0]) / numbers[2] < _MAX_STEPS
        ):
            self.fail(f"{value!r} is not FIRST:LAST:STEP, such as 0.5:0.95:0.05", param, ctx)
        import numpy as np

        first, last, step = numbers
        return tuple(np.linspace(first, last, round((last - first) / step) + 1).tolist())


class _AreaRanges(click.ParamType):  # type: ignore[type-arg]
    """`tiny=0:256,huge=1e5:inf`, or a map of pairs in a config file."""

    name = "NAME=LOW:HIGH,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            parts = [part.partition("=") for part in CommaList().convert(value, param, ctx)]
            if not all(equals for _, equals, _ in parts):
                self.fail(f"{value!r} is not NAME=LOW:HIGH, such as tiny=0:256", param, ctx)
            value = {name.strip(): bounds.split(":") for name, _, bounds in parts}
        return {name: CommaList(click.FLOAT).convert(bounds, param, ctx) for name, bounds in value.items()}


def scoring_options(
    *, extra_protocols: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the scoring flags; the command receives `scoring`, the keyword arguments of `evaluate`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option(
            "--protocol",
            type=click.Choice([*PROTOCOLS, *extra_protocols], case_sensitive=False),
            help="Whose scoring rules to follow. Default: coco, but lvis or openimages for their truth.",
        )
        @click.option("--iou", type=_Thresholds(click.FLOAT), help="IoU thresholds for matching.")
        @click.option("--area-ranges", type=_AreaRanges(), help="Size ranges, in square pixels.")
        @click.option("--max-dets", type=CommaList(click.INT), help="The largest detection cap, or all caps.")
        @click.option("--only-images", type=CommaList(), help="Score only these image ids.")
        @click.option("--only-classes", type=CommaList(), help="Score only these classes, by name or id.")
        @click.option("--class-agnostic", is_flag=True, help="Let a detection match an object of any class.")
        @click.option("--at-score", type=float, help="Count TP, FP and FN at this score.  [default: 0.25]")
        @functools.wraps(command)
        def with_scoring(**options: Any) -> None:
            caps = options.pop("max_dets")
            scoring = {
                "protocol": options.pop("protocol"),
                "iou_thresholds": options.pop("iou"),
                "area_ranges": options.pop("area_ranges"),
                "max_detections": caps[0] if caps and len(caps) == 1 else caps,
                "images": options.pop("only_images"),
                "classes": options.pop("only_classes"),
                "class_agnostic": options.pop("class_agnostic"),
                "score_threshold": options.pop("at_score"),
            }
            command(scoring={name: value for name, value in scoring.items() if value is not None}, **options)

        return with_scoring

    return decorate


def iou_type_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags for other shapes than boxes to `scoring`. Goes below `scoring_options`."""

    @click.option(
        "--iou-type",
        type=click.Choice(IOU_TYPES, case_sensitive=False),
        help="Match by boxes, masks, poses, oriented boxes or masks' boundaries. Default: by the input.",
    )
    @click.option(
        "--keypoint-sigmas",
        type=CommaList(click.FLOAT),
        help="How loosely each keypoint is judged. Default: the data set's, or else the protocol's.",
    )
    @functools.wraps(command)
    def with_iou_type(scoring: dict[str, Any], **options: Any) -> None:
        more = {name: options.pop(name) for name in ("iou_type", "keypoint_sigmas")}
        if more["iou_type"] and scoring.get("protocol") in PROTOCOLS:  # the files are read with it
            from detectval.detection.internal import iou_type_under

            more["iou_type"] = iou_type_under(scoring["protocol"], more["iou_type"])
        command(
            scoring=scoring | {name: value for name, value in more.items() if value is not None}, **options
        )

    return with_iou_type
