"""Boxes as a file has them, before they are put in pixels and joined, and the geometry that readers need."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import BOX_FORMATS, Array, ArrayLike, as_numbers
from detectval._files import PathLike
from detectval._jit import helper, kernel, map_row_blocks
from detectval._shapes import IOU_TYPES, Keypoints, Masks, OrientedBoxes, Shape
from detectval.data import Classes, Detections, Images
from detectval.data._origin import Layout, Numbering, Origin
from detectval.data._rows import to_xywh
from detectval.errors import InputError
from detectval.formats._images import NOMINAL_SIDE

DIGITS = 9  # so that a quarter turn gives whole numbers again

QUADRILATERAL_VALUES = 8
_LARGEST_FRACTION = 2.0  # unclipped boxes stick out past 1
_LARGEST_STRAY = 16.0  # and a few weak ones, on a narrow image, are several times its size
_ROUNDING = 1e-9
_ELLIPSE_POINTS = 64

_OVERHANG = 0.2  # of its own size: detectors that do not clip leave boxes a little past the edge
_MOST_IMPOSSIBLE = 0.01  # the share of impossible boxes that the right layout may have
_FEWEST_IMPOSSIBLE = 0.1  # the share that rules a layout out
_ENOUGH_IMPOSSIBLE = 10  # fewer could be chance


@dataclass(frozen=True)
class RawBoxes:
    """A file's boxes as they are written, and what it states about them. `reading` decides the rest."""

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
    alternatives: Mapping[str, RawBoxes] = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # what else the file holds, such as "attributes"
    keypoint_count: int = 0
    keypoint_values: int = 3
    keypoint_sigmas: tuple[float, ...] = ()
    orphans: tuple[str, ...] = ()

    def origin(self, box_format: str, numbering: Numbering | None = None) -> Origin:
        """Return what the finished table remembers of its file."""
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
            orphans=self.orphans,
        )

    def in_pixels(self, sizes: Array) -> Array:
        """Return the boxes' numbers in pixels. `sizes` has a row for each image, with 0 for unknown."""
        if not self.normalised:
            return self.boxes
        scales, pixels = np.tile(self._scale(sizes), 2), np.empty(self.boxes.shape)

        def scale(rows: slice) -> None:
            np.multiply(self.boxes[rows], scales.take(self.image_rows[rows], axis=0), out=pixels[rows])

        map_row_blocks(scale, len(pixels))
        return pixels

    def _scale(self, sizes: Array) -> Array:
        return np.where(sizes > 0, sizes, NOMINAL_SIDE) if self.normalised else np.ones_like(sizes)

    def geometry(self, sizes: Array, box_format: str, iou_type: str) -> dict[str, Any]:
        """Return the columns of boxes and of the wanted shape, in pixels."""
        boxes = np.ascontiguousarray(self.in_pixels(sizes), np.float64)
        if box_format != "xywh" or not np.isfinite(boxes).all():  # else a copy would only take memory
            boxes = to_xywh(boxes, box_format)
        columns: dict[str, Any] = {"boxes": boxes}
        if self.angles is not None:
            corners = rotated_corners(boxes, self.angles)
            columns["boxes"] = to_xywh(enclosing_boxes(corners).round(DIGITS), "xyxy")
            if iou_type == "obb":
                return columns | {"corners": OrientedBoxes.of(corners, self.place)}
        if iou_type != "bbox":
            scale, sizes = self._scale(sizes)[self.image_rows], sizes[self.image_rows]
            shapes = self._shapes_for(iou_type, sizes).mapped(scale, 0, sizes)
            columns[shapes.field] = shapes.checked(sizes, self.place)
        return columns

    def _shapes_for(self, iou_type: str, sizes: Array) -> Shape:
        """Make the shapes of an IoU type, or fail if the file has none."""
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


def rotated_corners(boxes: ArrayLike, radians: ArrayLike) -> Array:
    """Return the corners, (N, 4, 2), of xywh boxes that are turned clockwise about their centres."""
    boxes, radians = np.reshape(boxes, (-1, 4)), np.reshape(radians, (-1, 1))
    cos, sin = np.cos(radians), np.sin(radians)
    across, down = boxes[:, 2:3] / 2 * [-1, 1, 1, -1], boxes[:, 3:] / 2 * [-1, -1, 1, 1]
    offsets = np.stack([across * cos - down * sin, across * sin + down * cos], axis=2)
    return (boxes[:, :2] + boxes[:, 2:] / 2)[:, None] + offsets


def ellipse(x: float, y: float, across: float, down: float, turn: float) -> tuple[list[float], Array]:
    """Return an ellipse's exact box, and a ring of points on it. `turn` is in radians."""
    cos, sin = math.cos(turn), math.sin(turn)
    half_width, half_height = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    ring = np.column_stack([across * np.cos(angles), down * np.sin(angles)]) @ [[cos, sin], [-sin, cos]]
    return [x - half_width, y - half_height, x + half_width, y + half_height], ring + np.array([x, y])


def enclosing_boxes(corners: Array) -> Array:
    """Return the xyxy box round each set of points."""
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def are_upright(corners: Array) -> bool:
    """Return whether all sides run along the axes, so that upright boxes say the same."""
    return bool((np.abs(corners - np.roll(corners, 1, axis=1)).min(axis=2) < _ROUNDING).all())


def is_fraction(coordinates: ArrayLike) -> Array:
    """Return for each coordinate whether it can be a fraction of the image's size, and not only pixels."""
    return np.less(coordinates, _LARGEST_FRACTION) & np.greater(coordinates, -_LARGEST_FRACTION)


def must_be_pixels(boxes: Array) -> Array:
    """Return for each box whether it cannot be in fractions of the image's size, in view of all the boxes."""
    large = np.zeros(len(boxes), bool)

    def mark(rows: slice) -> None:
        for is_small in is_fraction(boxes[rows]).T:  # far quicker than `all` along such short rows
            large[rows] |= ~is_small

    map_row_blocks(mark, len(boxes))
    if 0 < large.sum() < len(boxes) / 2:
        large[large] = ~(np.abs(boxes[large]) < _LARGEST_STRAY).all(axis=1)
    return large


def count_impossible(boxes: Array, limits: ArrayLike) -> dict[str, int]:
    """Return for each layout how many boxes have a negative size, or lie well outside their image.

    `limits` is the images' width and height: one pair for all boxes, or one for each.
    """
    counts = np.zeros(len(BOX_FORMATS), np.int64)
    _count_impossible(as_numbers(boxes.T, "boxes"), as_numbers(limits, "limits").reshape(-1, 2), counts)
    return dict(zip(("xyxy", "xywh", "cxcywh"), counts.tolist(), strict=True))


@helper
def _is_impossible(start: float, size: float, limit: float) -> bool:
    margin = size * _OVERHANG
    return (size < 0) | (start + margin < 0) | (start + size - margin > limit)


@kernel
def _count_impossible(columns: Array, limits: Array, counts: Array) -> None:
    for row in range(columns.shape[1]):
        as_corners = as_sized = as_centred = False
        for axis in range(2):
            first, second = columns[axis, row], columns[axis + 2, row]
            limit = limits[min(row, len(limits) - 1), axis]
            as_corners |= _is_impossible(first, second - first, limit)
            as_sized |= _is_impossible(first, second, limit)
            as_centred |= _is_impossible(first - second / 2, second, limit)
        counts[0] += as_corners
        counts[1] += as_sized
        counts[2] += as_centred


def fits(count: int, total: int) -> bool:
    return count <= _MOST_IMPOSSIBLE * total


def is_ruled_out(count: int, total: int) -> bool:
    return count >= max(_FEWEST_IMPOSSIBLE * total, _ENOUGH_IMPOSSIBLE)


def only_fitting_format(boxes: Array, sizes: Array) -> str | None:
    """Return the layout that fits if both others are ruled out.

    `sizes` has a row per box, with 0 for unknown.
    """
    counts = count_impossible(boxes, np.where(sizes > 0, sizes, np.inf))
    left = [name for name, count in counts.items() if not is_ruled_out(count, len(boxes))]
    return left[0] if len(left) == 1 and fits(counts[left[0]], len(boxes)) else None


class Results(NamedTuple):
    """COCO results under their own ids, and what the file says about them."""

    path: PathLike
    detections: Detections
    place: Callable[[int], str]  # the start of a message about a row
    images: Images | None  # the lists of a whole data set with scores
    classes: Classes | None
    shapes: tuple[str, ...]  # the IoU types, besides bbox, that the first record has shapes for
    has_boxes: bool
    by_ultralytics: bool  # its predictions.json has the stems of file names for image ids
