"""The flags that say how to read truth and detections, shared by the commands that take them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from detectval.data import Detections, GroundTruth

_BOX_FORMAT = click.Choice(["xywh", "xyxy", "cxcywh"], case_sensitive=False)


@dataclass(frozen=True)
class Inputs:
    format: str | None = None
    truth_format: str | None = None
    truth_encoding: str | None = None
    box_format: str | None = None
    truth_box_format: str | None = None
    class_ids: str | None = None
    score_column: str | None = None
    names: str | None = None
    split: str | None = None
    images: str | None = None
    encoding: str | None = None
    hierarchy: str | None = None
    image_labels: str | None = None

    def truth(self, path: str, **more: Any) -> GroundTruth:
        from detectval.io import read_ground_truth

        # --box-format is about the detections, so it never overrides what the truth says of itself.
        own = {"box_format": self.truth_box_format, "default_box_format": self.box_format}
        own |= {"format": self.truth_format, "encoding": self.truth_encoding or self.encoding}
        options = self._options("names", "split", "images", "hierarchy", "image_labels")
        return read_ground_truth(path, **{**own, **options, **more})

    def detections(self, path: str, truth: GroundTruth, **more: Any) -> Detections:
        from detectval.io import read_detections

        options = self._options("format", "box_format", "class_ids", "score_column", "names", "encoding")
        return read_detections(path, truth, **{**options, **more})

    def _options(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading flags; the command receives them as `inputs`."""

    @click.option("--format", metavar="NAME", help="The detections' format, such as coco, yolo or table.")
    @click.option(
        "--truth-format", metavar="NAME", help="The truth's format. By default the content shows it."
    )
    @click.option(
        "--box-format",
        type=_BOX_FORMAT,
        help="What a detection's four numbers are; the truth's too, if its rows leave that open.",
    )
    @click.option("--truth-box-format", type=_BOX_FORMAT, help="The same for the truth alone.")
    @click.option(
        "--class-ids",
        type=click.Choice(["id", "index", "index+1", "coco", "name"], case_sensitive=False),
        help="Whether the detections' class numbers are the truth's ids, positions, COCO's ids or names.",
    )
    @click.option(
        "--score-column",
        type=click.Choice(["second", "last"], case_sensitive=False),
        help="Where text rows hold the score. Default: last in YOLO rows, second in rows of pixels.",
    )
    @click.option(
        "--names",
        type=click.Path(dir_okay=False),
        help="Names for numbered classes: one a line, a data.yaml or a COCO file.",
    )
    @click.option("--split", metavar="NAME", help="The part of a data set, such as train. Default: val.")
    @click.option("--images", type=click.Path(file_okay=False), help="The folder of the truth's images.")
    @click.option(
        "--encoding", metavar="NAME", help="That of the text files, such as cp1252. Default: UTF-8."
    )
    @click.option("--truth-encoding", metavar="NAME", help="The same for the truth alone.")
    @click.option(
        "--hierarchy",
        type=click.Path(dir_okay=False),
        help="Open Images' JSON file of classes and subclasses.",
    )
    @click.option(
        "--image-labels",
        type=click.Path(dir_okay=False),
        help="Open Images' table of the classes that are known to be in each image, or not to be.",
    )
    @functools.wraps(command)
    def with_inputs(**options: Any) -> None:
        inputs = Inputs(**{field.name: options.pop(field.name) for field in fields(Inputs)})
        command(inputs=inputs, **options)

    return with_inputs
