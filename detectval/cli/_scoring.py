"""The flags that say how to score, shared by every command that does."""

# ruff: noqa: RUF009  (`flag` makes a dataclass field)

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from detectval._members import IOU_TYPE_HOMES, PROTOCOL_HOMES
from detectval.cli._flags import Command, add_flags, flag
from detectval.cli._types import CommaList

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


@dataclass(frozen=True)
class _Scoring:
    """The fields are named as the keywords of `evaluate`."""

    protocol: str | None = flag(
        "--protocol", "Whose scoring rules to follow. Default: coco, but lvis or openimages for their truth."
    )
    iou_type: str | None = flag(
        "--iou-type",
        "Match by boxes, masks, poses, oriented boxes or masks' boundaries. Default: by the input.",
        type=click.Choice(list(IOU_TYPE_HOMES), case_sensitive=False),
    )
    iou_thresholds: tuple[float, ...] | None = flag(
        "--iou", "IoU thresholds for matching.", type=_Thresholds(click.FLOAT)
    )
    area_ranges: dict[str, Any] | None = flag(
        "--area-ranges", "Size ranges, in square pixels.", type=_AreaRanges()
    )
    max_detections: tuple[int, ...] | None = flag(
        "--max-dets", "The largest detection cap, or all caps.", type=CommaList(click.INT)
    )
    images: tuple[str, ...] | None = flag("--only-images", "Score only these image ids.", type=CommaList())
    classes: tuple[str, ...] | None = flag(
        "--only-classes", "Score only these classes, by name or id.", type=CommaList()
    )
    class_agnostic: bool = flag(
        "--class-agnostic", "Let a detection match an object of any class.", is_flag=True
    )
    score_threshold: float | None = flag(
        "--at-score", "Count TP, FP and FN at this score.  [default: 0.25]", type=float
    )
    keypoint_sigmas: tuple[float, ...] | None = flag(
        "--keypoint-sigmas",
        "How loosely each keypoint is judged. Default: the data set's, or else the protocol's.",
        type=CommaList(click.FLOAT),
    )

    def keywords(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.max_detections and len(self.max_detections) == 1:
            given["max_detections"] = self.max_detections[0]
        if self.iou_type and self.protocol in PROTOCOL_HOMES:  # the files are read with it
            from detectval.detection._protocols import iou_type_under

            given["iou_type"] = iou_type_under(self.protocol, self.iou_type)
        return given


def scoring_options(*, extra_protocols: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the scoring flags; the command receives `scoring`, the keyword arguments of `evaluate`."""
    protocols = click.Choice([*PROTOCOL_HOMES, *extra_protocols], case_sensitive=False)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_keywords(scoring: _Scoring, **options: Any) -> None:
            command(scoring=scoring.keywords(), **options)

        return add_flags(with_keywords, _Scoring, "Scoring", "scoring", {"protocol": protocols})

    return decorate
