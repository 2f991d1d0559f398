"""What a format says about its boxes, before they are put in pixels and joined."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._shapes import IOU_TYPES, Keypoints, Masks, OrientedBoxes, Shape
from detectval.data import Classes, Images
from detectval.data.internal import Layout, Numbering, Origin, to_xywh
from detectval.errors import InputError
from detectval.formats._disk.image_files import NOMINAL_SIDE
from detectval.formats._sheets.outlines import hulls, turned

LARGEST_FRACTION = 2.0  # a box whose numbers are all below this is not in pixels
DIGITS = 9  # so that a quarter turn gives whole numbers again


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
    numbering: str = "id"  # what class numbers are by the format's convention; see ClassJoin.ids_of
    classes: Classes | None = None
    scores: Array | None = None
    areas: Array | None = None
    crowd: Array | None = None
    difficult: Array | None = None
    fields: Mapping[str, Array] = field(default_factory=dict)  # other columns, such as track_id
    angles: Array | None = None  # radians by which the boxes are turned clockwise about their centres
    # By IoU type, what makes that column in the boxes' unit. It may refuse a row that has no such shape.
    shapes: Mapping[str, Callable[[], Shape]] = field(default_factory=dict)
    held: tuple[str, ...] = ()  # the IoU types whose shapes say more than the boxes, the closest first
    has_boxes: bool = True  # False if `boxes` only enclose those shapes
    # Other ways to read the rows, by their value of --score-column. The first is the format's convention.
    alternatives: Mapping[str, Sheet] = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # what else the file holds, such as "attributes"
    keypoint_count: int = 0
    keypoint_values: int = 3
    keypoint_sigmas: tuple[float, ...] = ()

    def origin(self, box_format: str, numbering: Numbering | None = None) -> Origin:
        return Origin(
            box_format,
            self.layout,
            numbering,
            shapes=self.held,
            has_boxes=self.has_boxes,
            unread=self.unread,
            keypoint_count=self.keypoint_count,
            keypoint_values=self.keypoint_values,
            keypoint_sigmas=self.keypoint_sigmas,
        )

    def in_pixels(self, sizes: Array) -> Array:
        """Return the boxes' numbers in pixels. `sizes` has a row for each image, with 0 for unknown."""
        return self.boxes * np.tile(self._scale(sizes), 2) if self.normalised else self.boxes

    def _scale(self, sizes: Array) -> Array:
        scale = np.where(sizes > 0, sizes, NOMINAL_SIDE) if self.normalised else np.ones_like(sizes)
        return scale[self.image_rows]

    def geometry(self, sizes: Array, box_format: str, iou_type: str) -> dict[str, Any]:
        """Return the columns of boxes and of the wanted shape, in pixels."""
        boxes = to_xywh(self.in_pixels(sizes), box_format)
        columns: dict[str, Any] = {"boxes": boxes}
        if self.angles is not None:
            corners = turned(boxes, self.angles)
            columns["boxes"] = to_xywh(hulls(corners).round(DIGITS), "xyxy")
            if iou_type == "obb":
                return columns | {"corners": OrientedBoxes.of(corners, self.place)}
        if iou_type != "bbox":
            scale, sizes = self._scale(sizes), sizes[self.image_rows]
            shapes = self._shapes_for(iou_type, sizes).mapped(scale, 0, sizes)
            columns[shapes.field] = shapes.checked(sizes, self.place)
        return columns

    def _shapes_for(self, iou_type: str, sizes: Array) -> Shape:
        wanted = IOU_TYPES[iou_type].shape
        if not len(self.boxes):
            return wanted.of([])
        make = next((make for name, make in self.shapes.items() if IOU_TYPES[name].shape is wanted), None)
        if make is None:
            other = (
                f", but {IOU_TYPES[self.held[0]].noun} (--iou-type {self.held[0]})"
                if self.held
                else ", only boxes"
            )
            raise InputError(f"{self.path}: holds no {wanted.noun}{other}")
        # Only an IoU of areas stays the same when one axis is stretched, and masks are drawn in pixels.
        needs_sizes = wanted is Masks or (self.normalised and wanted is Keypoints)
        if needs_sizes and (unsized := ~sizes.all(axis=1)).any():
            raise InputError(
                f"{self.place(int(unsized.argmax()))}: {wanted.noun} need the image's size, which is "
                "unknown; name the images' folder with --images"
            )
        return make()
