"""What a format says about its boxes, before they are put in pixels and joined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import Classes, Images
from detectval.data.internal import to_xywh
from detectval.data.joining import (
    Layout,
)
from detectval.errors import InputError, warn
from detectval.io._disk.image_files import NOMINAL_SIDE
from detectval.io._sheets.layouts import only_fitting_format

LARGEST_FRACTION = 2.0  # a box whose numbers are all below this is not in pixels


@dataclass(frozen=True)
class Sheet:
    path: PathLike
    boxes: Array  # four numbers a row, as written
    labels: Array  # class numbers or class names
    image_rows: Array  # positions in `images`
    images: Images
    place: Callable[[int], str]  # the start of a message about a row, such as "a.txt: line 3"
    box_format: str | None = None  # None if the file leaves it open
    usual_format: str | None = None  # what an open format is, unless the boxes rule that out
    layout: Layout = "stated"
    normalised: bool = False
    numbering: str = "id"  # what class numbers are, by the format's convention
    classes: Classes | None = None
    scores: Array | None = None
    areas: Array | None = None
    crowd: Array | None = None
    difficult: Array | None = None
    unread: tuple[str, ...] = ()  # what else the file holds, such as "polygons"

    def pixel_boxes(self, sizes: Array) -> tuple[Array, str]:
        """The boxes as xywh in pixels, and how they were read. `sizes` has a row an image; 0 is unknown."""
        sizes = sizes[self.image_rows]
        boxes = self.boxes
        if self.normalised:
            sizes = np.where(sizes > 0, sizes, NOMINAL_SIDE)
            boxes = boxes * np.tile(sizes, 2)
        if self.box_format or not len(boxes):
            return to_xywh(boxes, self.box_format or "xywh"), self.box_format or "xywh"
        box_format = only_fitting_format(boxes, sizes) or self.usual_format
        if box_format is None:
            numbers = " ".join(f"{number:g}" for number in self.boxes[0])
            raise InputError(
                f"{self.place(0)}: the box {numbers} could be two corners, a corner and a size, or a centre "
                "and a size; say which with --box-format xyxy, xywh or cxcywh"
            )
        if box_format == self.usual_format:
            return to_xywh(boxes, box_format), box_format
        flag = "--truth-box-format" if self.scores is None else "--box-format"
        message = (
            f"{self.path}: the boxes were read as {box_format}, since many would be impossible in the other "
            f"layouts. Confirm it with {flag} {box_format}."
        )
        warn("box-format-inferred", message)
        return to_xywh(boxes, box_format), box_format
