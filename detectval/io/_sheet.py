"""What any format but COCO's says about its boxes, before they are put in pixels and joined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import Classes, GroundTruth, Images
from detectval.data.internal import to_xywh
from detectval.errors import InputError, Notice, warn
from detectval.io._image_files import NOMINAL_SIDE, FileImages, sizes_of
from detectval.io._join_classes import are_ids_of, in_order, loosely
from detectval.io._layouts import only_fitting_format
from detectval.io._origin import Layout, Origin, read_as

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
    layout: Layout = "stated"
    normalised: bool = False
    numbering: str = "id"  # what class numbers are, by the format's convention
    classes: Classes | None = None
    scores: Array | None = None
    areas: Array | None = None
    crowd: Array | None = None
    difficult: Array | None = None
    unread: tuple[str, ...] = ()  # what else the file holds, such as "polygons"
    warnings: tuple[Notice, ...] = ()

    def pixel_boxes(self, sizes: Array) -> tuple[Array, str, list[Notice]]:
        """The boxes as xywh in pixels, and how they were read. `sizes` has a row an image; 0 is unknown."""
        sizes = sizes[self.image_rows]
        boxes = self.boxes
        if self.normalised:
            sizes = np.where(sizes > 0, sizes, NOMINAL_SIDE)
            boxes = boxes * np.tile(sizes, 2)
        if self.box_format or not len(boxes):
            return to_xywh(boxes, self.box_format or "xywh"), self.box_format or "xywh", []
        box_format = only_fitting_format(boxes, sizes) or self.usual_format
        if box_format is None:
            numbers = " ".join(f"{number:g}" for number in self.boxes[0])
            raise InputError(
                f"{self.place(0)}: the box {numbers} could be two corners, a corner and a size, or a centre "
                "and a size; say which with --box-format xyxy, xywh or cxcywh"
            )
        if box_format == self.usual_format:
            return to_xywh(boxes, box_format), box_format, []
        flag = "--truth-box-format" if self.scores is None else "--box-format"
        message = (
            f"{self.path}: the boxes were read as {box_format}, since many would be impossible in the other "
            f"layouts. Confirm it with {flag} {box_format}."
        )
        return to_xywh(boxes, box_format), box_format, [warn("box-format-inferred", message)]


def to_truth(sheet: Sheet, names: Classes | None, *, skip_unreadable: bool) -> GroundTruth:
    images, notices = sheet.images, list(sheet.warnings)
    if sheet.normalised:
        images = _with_sizes(images, skip_unreadable)
        notices += _unknown_sizes(sheet, images) + _outside_images(sheet)
    boxes, box_format, inferred = sheet.pixel_boxes(images.sizes)
    if (inverted := (boxes[:, 2:] < 0).any(axis=1)).any():
        row = int(inverted.argmax())
        fix = "" if sheet.layout == "stated" else "; if that is not its layout, pass --truth-box-format"
        raise InputError(
            f"{sheet.place(row)}: read as {box_format}, the box {sheet.boxes[row].tolist()} has a negative "
            f"width or height{fix}"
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
    notices += inferred + _names_alike(sheet, truth)
    return read_as(truth._with(warnings=tuple(notices)), box_format, Origin(sheet.layout))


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
    if names is None or (sheet.classes is not None and sheet.classes.named):
        return sheet.classes
    if sheet.numbering == "index" and not are_ids_of(sheet.labels, names):
        return Classes(range(len(names)), names=in_order(names).names)
    return names


def _names_alike(sheet: Sheet, truth: GroundTruth) -> list[Notice]:
    """Where names are typed for each object, a slip makes a class of its own."""
    if truth.classes.declared or not truth.classes.named:
        return []
    seen: dict[str, str] = {}
    for name in truth.classes.names:
        other = seen.setdefault(loosely(name), name)
        if other != name and len(name) > 1:  # "a" and "A" are two letters to read
            message = (
                f"{sheet.path}: {other!r} and {name!r} are scored as two classes. If they are one, spell "
                "them alike."
            )
            return [warn("class-names-alike", message)]
    return []
