"""The flags that say how to read truth and detections, shared by the commands that take them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from detectval.cli._flags import Command, add_flags, flag

if TYPE_CHECKING:
    from detectval.data import Detections, GroundTruth

_CHANGES = "Changing the labels"
_FILE = click.Path(dir_okay=False)
_BOX_FORMAT = click.Choice(["xywh", "xyxy", "cxcywh"], case_sensitive=False)


class _Renaming(click.types.StringParamType):
    is_pair = True  # so a config may give a map from old names to new


@dataclass(frozen=True)
class Inputs:
    images: str | None = flag(
        "--images", "The folder of the truth's images, or their video.", type=click.Path()
    )
    first_frame: int | None = flag(
        "--first-frame", "What the labels call a video's first frame.", type=click.IntRange(0, 1)
    )
    names: str | None = flag(
        "--names", "Names for numbered classes: one a line, a data.yaml or a COCO file.", type=_FILE
    )
    map: tuple[str, ...] | None = flag(
        "--map",
        "Merge or rename classes on both sides, as in car,bus,truck=vehicle. Repeatable.",
        multiple=True,
        metavar="OLD,...=NEW",
        type=_Renaming(),
        topic=_CHANGES,
    )
    split: str | None = flag(
        "--split", "The part of a data set, such as train. Default: val.", metavar="NAME"
    )
    box_format: str | None = flag(
        "--box-format",
        "What a detection's four numbers are; the truth's too, if its rows leave that open.",
        type=_BOX_FORMAT,
    )
    truth_box_format: str | None = flag(
        "--truth-box-format", "The same for the truth alone.", type=_BOX_FORMAT
    )
    class_ids: str | None = flag(
        "--class-ids",
        "Whether the detections' class numbers are the truth's ids, positions, COCO's ids or names.",
        type=click.Choice(["id", "index", "index+1", "coco", "name"], case_sensitive=False),
    )
    score_column: str | None = flag(
        "--score-column",
        "Where text rows hold the score. Default: last in YOLO rows, second in rows of pixels.",
        type=click.Choice(["second", "last"], case_sensitive=False),
    )
    format: str | None = flag(
        "--format", "The detections' format, such as coco, yolo or table.", metavar="NAME"
    )
    truth_format: str | None = flag(
        "--truth-format", "The truth's format. By default the content shows it.", metavar="NAME"
    )
    encoding: str | None = flag(
        "--encoding", "That of the text files, such as cp1252. Default: UTF-8.", metavar="NAME"
    )
    truth_encoding: str | None = flag("--truth-encoding", "The same for the truth alone.", metavar="NAME")
    hierarchy: str | None = flag(
        "--hierarchy", "Open Images' JSON file of classes and subclasses.", type=_FILE
    )
    image_labels: str | None = flag(
        "--image-labels",
        "Open Images' table of the classes that are known to be in each image, or not to be.",
        type=_FILE,
    )
    marks: str | None = flag(
        "--marks",
        "The explorer's file of marks. Other commands correct the truth by it.",
        type=_FILE,
        topic=_CHANGES,
    )

    def truth(self, path: str, **more: Any) -> GroundTruth:
        from detectval.io import read_ground_truth

        return read_ground_truth(path, **self._truth_keywords() | more)

    def splits(self, path: str, **more: Any) -> dict[str, GroundTruth]:
        from detectval.reading._splits import read_splits

        return read_splits(path, **self._truth_keywords() | more)

    def _truth_keywords(self) -> dict[str, Any]:
        from detectval.io import read_ground_truth

        # --box-format is about the detections, so it never overrides what the truth says of itself.
        own: dict[str, Any] = {"box_format": self.truth_box_format, "default_box_format": self.box_format}
        own |= {"format": self.truth_format, "encoding": self.truth_encoding or self.encoding}
        return self._keywords_of(read_ground_truth) | own

    def detections(self, path: str, truth: GroundTruth, **more: Any) -> Detections:
        from detectval.io import read_detections

        return read_detections(path, truth, **self._keywords_of(read_detections) | more)

    def _keywords_of(self, reader: Callable[..., object]) -> dict[str, Any]:
        """Return the flags that the reader has keywords for."""
        keywords = inspect.signature(reader).parameters
        return {name: value for name, value in vars(self).items() if name in keywords}


def input_options(command: Command) -> Command:
    """Add the reading flags; the command receives them as `inputs`."""
    return add_flags(command, Inputs, "Reading", "inputs")
