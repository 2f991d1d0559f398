"""What every format can do. The members are in `_formats`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from detectval.data import Classes, GroundTruth
from detectval.errors import InputError
from detectval.formats._disk.source import Source

if TYPE_CHECKING:
    from detectval.formats._coco.results import Results
    from detectval.formats._sheets.sheet import Sheet


@dataclass(frozen=True)
class Request:
    """What the user said about how to read. The options are those of the two public readers."""

    iou_type: str = "bbox"
    box_format: str | None = None
    names: Classes | None = None
    # For ground truth:
    split: str | None = None
    images: Path | None = None
    skip_unreadable: bool = False
    default_box_format: str | None = (
        None  # a box format that holds only where neither the file nor its boxes say
    )
    has_image_labels: bool = False  # whether Open Images' other files come with it
    # For detections:
    class_ids: str | None = None
    score_column: str | None = None
    truth: GroundTruth | None = None


class UnknownContent(InputError):
    """A file that `may_be` of a format is not. The message is completed with the list of what is read."""


class Written(NamedTuple):
    path: Path
    objects: int


class Format:
    title: str  # how messages name it
    holds_truth = True
    holds_detections = False
    iou_types: tuple[str, ...] = ("bbox",)  # the shapes that it can write, those that it prefers first
    shapes_at_once = 3  # how many of them one object can have

    def recognises(self, source: Source) -> bool:
        """Whether the content shows this format and no other."""
        raise NotImplementedError

    def may_be(self, source: Source) -> bool:
        """Whether to try this format, if none recognises the source."""
        return False

    def has_splits(self, source: Source) -> bool:
        """Whether the reader sees to `request.split` itself. If not, a split is a subfolder or a file."""
        return False

    def read(self, source: Source, request: Request) -> Sheet | GroundTruth | Results:
        """Parse the source. All formats but COCO give a Sheet, which has scores if `source.scored`."""
        raise NotImplementedError

    def extras(self, source: Source, truth: GroundTruth) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The IoU types that the source has shapes for, and words for whatever else `truth` lacks of it."""
        return truth.origin.shapes, truth.origin.unread

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        """Write a truth that declares all its classes, and warn of all that the format cannot hold."""
        raise NotImplementedError
