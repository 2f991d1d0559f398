"""What any format but COCO's says about its boxes, before they are put in pixels and joined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import Classes, GroundTruth, Images
from detectval.data._boxes import to_xywh
from detectval.errors import InputError, Notice, warn
from detectval.io._image_files import NOMINAL_SIDE, FileImages, sizes_of
from detectval.io._layouts import OpenBoxFormat, only_fitting_format

LARGEST_FRACTION = 2.0  # a box whose numbers are all below this is not in pixels
_ROUNDING = 0.01  # how far past 0..1 a fraction may be before YOLO trainers drop its image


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
    normalised: bool = False
    numbering: str = "id"  # what class numbers are, by the format's convention
    classes: Classes | None = None
    scores: Array | None = None
    areas: Array | None = None
    crowd: Array | None = None
    difficult: Array | None = None
    unread: tuple[str, ...] = ()  # what else the file holds, such as "polygons"
    warnings: tuple[Notice, ...] = ()

    def pixel_boxes(self, sizes: Array) -> tuple[Array, list[Notice]]:
        """The boxes as xywh in pixels. `sizes` has a row for each image, with 0 for unknown."""
        sizes = sizes[self.image_rows]
        boxes = self.boxes
        if self.normalised:
            sizes = np.where(sizes > 0, sizes, NOMINAL_SIDE)
            boxes = boxes * np.tile(sizes, 2)
        if self.box_format or not len(boxes):
            return to_xywh(boxes, self.box_format or "xywh"), []
        box_format = only_fitting_format(boxes, sizes) or self.usual_format
        if box_format is None:
            numbers = " ".join(f"{number:g}" for number in self.boxes[0])
            raise OpenBoxFormat(
                f"{self.place(0)}: the box {numbers} could be two corners, a corner and a size, or a centre "
                "and a size; say which with --box-format xyxy, xywh or cxcywh"
            )
        if box_format == self.usual_format:
            return to_xywh(boxes, box_format), []
        message = (
            f"{self.path}: the boxes were read as {box_format}, since many would be impossible in the other "
            f"layouts. Confirm it with --box-format {box_format}."
        )
        return to_xywh(boxes, box_format), [warn("box-format-inferred", message)]


def to_truth(sheet: Sheet, names: Classes | None, *, skip_unreadable: bool) -> GroundTruth:
    images, notices = sheet.images, list(sheet.warnings)
    if sheet.normalised:
        images = _with_sizes(images, skip_unreadable)
        notices += _unknown_sizes(sheet, images) + _outside_images(sheet)
    boxes, inferred = sheet.pixel_boxes(images.sizes)
    if (inverted := (boxes[:, 2:] < 0).any(axis=1)).any():
        row = int(inverted.argmax())
        layout = f"read as {sheet.box_format}, " if sheet.box_format else ""
        raise InputError(
            f"{sheet.place(row)}: {layout}the box {sheet.boxes[row].tolist()} has a negative width or height"
        )
    truth = GroundTruth(
        boxes,
        sheet.labels,
        images.ids[sheet.image_rows],
        box_format="xywh",
        areas=sheet.areas,
        crowd=sheet.crowd,
        difficult=sheet.difficult,
        images=images,
        classes=_classes(sheet, names),
    )
    return truth._with(warnings=(*notices, *inferred))


def _with_sizes(images: Images, skip_unreadable: bool) -> Images:
    sizes = sizes_of(images, np.arange(len(images)), skip_unreadable=skip_unreadable)
    if sizes.all():
        return images._with(sizes=sizes)
    return FileImages._trusted(**{**vars(images), "sizes": sizes, "nominal": True})


def _unknown_sizes(sheet: Sheet, images: Images) -> list[Notice]:
    unknown = int((~images.sizes.all(axis=1)).sum())
    if not unknown:
        return []
    message = (
        f"{sheet.path}: the size of {unknown:,} of the {len(images):,} images is unknown, so a square of "
        f"{NOMINAL_SIDE:g} pixels stands in. IoU is the same at any size, but the figures for small, medium "
        "and large objects mean nothing, and VOC's are approximate. Name the images' folder with --images."
    )
    return [warn("image-sizes-unknown", message)]


def _outside_images(sheet: Sheet) -> list[Notice]:
    rows = np.flatnonzero(((sheet.boxes < -_ROUNDING) | (sheet.boxes > 1 + _ROUNDING)).any(axis=1))
    if not len(rows):
        return []
    message = (
        f"{sheet.place(int(rows[0]))}: the box has numbers outside 0..1 ({len(rows):,} such boxes in all). "
        "They are scored as given, but Ultralytics drops the whole image; clip them."
    )
    return [warn("labels-outside-image", message)]


def _classes(sheet: Sheet, names: Classes | None) -> Classes | None:
    if sheet.labels.dtype.kind == "U":
        found = np.unique(sheet.labels)
        return Classes(found, names=found.tolist())._with(declared=False)
    return sheet.classes if sheet.classes is not None and sheet.classes.named else names or sheet.classes
