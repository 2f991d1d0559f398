"""Labelled objects and detections."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from detectval._arrays import (
    BOX_FORMATS,
    Array,
    ArrayLike,
    as_array,
    as_boxes,
    as_numbers,
    require_choice,
    require_finite,
)
from detectval.data._catalogues import Classes, Images
from detectval.data._frozen import Frozen
from detectval.data._ids import ABSENT, Id, as_ids, join_ids, positions
from detectval.errors import InputError, Notice

Rows = TypeVar("Rows", bound="_BoxTable")


class _BoxTable(Frozen):
    _ROW_FIELDS: ClassVar[tuple[str, ...]]

    boxes: Array
    class_ids: Array
    image_ids: Array
    masks: Array | None = None  # one COCO segmentation (polygons or run lengths) per row
    keypoints: Array | None = None  # (rows, points, 3): x, y, visibility
    warnings: tuple[Notice, ...] = ()  # what was noticed on reading
    _read_as: str = "xywh"  # what the four numbers were taken for, so that other readings can be tried
    _origin: Any = None  # how a file was read, if they came from one: see io/_origin.py

    def _set_shared(
        self,
        boxes: ArrayLike,
        box_format: str,
        class_ids: ArrayLike,
        image_ids: ArrayLike,
        masks: Sequence[Any] | None,
        keypoints: ArrayLike | None,
    ) -> None:
        self._set(boxes=to_xywh(boxes, box_format), _read_as=box_format)
        self._set(class_ids=self._ids(class_ids, "class_ids"), image_ids=self._ids(image_ids, "image_ids"))
        if masks is not None:
            self._set(masks=self._one_per_box(np.fromiter(masks, object), "masks"))
        if keypoints is not None:
            self._set(keypoints=self._one_per_box(_as_keypoints(keypoints), "keypoints"))

    def _ids(self, values: ArrayLike, name: str) -> Array:
        ids = as_ids(values, name)
        is_shared = len(ids) == 1 and as_array(values, name).ndim == 0
        return np.repeat(ids, len(self)) if is_shared else self._one_per_box(ids, name)

    def _numbers(self, values: ArrayLike, name: str) -> Array:
        numbers = np.array(as_numbers(values, name), ndmin=1)
        if numbers.shape[1:] not in ((), (1,)):
            raise InputError(f"{name} must be a flat list, not of shape {numbers.shape}")
        require_finite(numbers, name)
        return self._one_per_box(numbers.reshape(-1), name)

    def _one_per_box(self, column: Array, name: str) -> Array:
        if len(column) != len(self):
            raise InputError(f"{name} has {len(column)} entries for {len(self)} boxes")
        return column

    @property
    def xyxy(self) -> Array:
        """The boxes as corners, in a new array."""
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self: Rows, rows: Any) -> Rows:
        """The rows picked by a slice, a mask or indices."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(as_array(rows, "rows"))
            rows = rows if rows.size else rows.astype(np.intp)
        columns = {name: getattr(self, name) for name in self._ROW_FIELDS}
        return self._with(
            **{name: np.ascontiguousarray(data[rows]) for name, data in columns.items() if data is not None}
        )


class GroundTruth(_BoxTable):
    """The labelled objects of a set of images.

    One id in place of `class_ids` or `image_ids` holds for every box. `areas` default to width times
    height. `images` (ids, or an Images) and `classes` (names in order of id, a map from id to name, or
    a Classes) declare what exists; without them, whatever the objects or detections name exists.
    """

    _ROW_FIELDS = ("boxes", "class_ids", "image_ids", "areas", "crowd", "difficult", "masks", "keypoints")

    areas: Array
    crowd: Array
    difficult: Array
    images: Images
    classes: Classes

    def __init__(
        self,
        boxes: ArrayLike,
        class_ids: ArrayLike,
        image_ids: ArrayLike,
        *,
        box_format: str = "xyxy",
        areas: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        difficult: ArrayLike | None = None,
        masks: Sequence[Any] | None = None,
        keypoints: ArrayLike | None = None,
        images: Images | ArrayLike | None = None,
        classes: Classes | Sequence[str] | Mapping[Id, str] | None = None,
    ) -> None:
        self._set_shared(boxes, box_format, class_ids, image_ids, masks, keypoints)
        self._set(
            areas=self.boxes[:, 2] * self.boxes[:, 3] if areas is None else self._numbers(areas, "areas"),
            crowd=self._flags(crowd, "crowd"),
            difficult=self._flags(difficult, "difficult"),
            images=self._declare_images(images, image_ids),
            classes=self._declare_classes(classes),
        )

    def _flags(self, values: ArrayLike | None, name: str) -> Array:
        return np.zeros(len(self), bool) if values is None else self._numbers(values, name) != 0

    def _declare_images(self, images: Images | ArrayLike | None, given_ids: ArrayLike) -> Images:
        if images is None:
            # With no boxes, an id given for all of them still names an image.
            named = self.image_ids if len(self) else as_ids(given_ids, "image_ids")
            return Images(np.unique(named))._with(declared=False)
        images = images if isinstance(images, Images) else Images(images)
        rows = positions(self.image_ids, images.ids)
        if (rows == ABSENT).any():
            row = int(np.argmax(rows == ABSENT))
            unknown = self.image_ids[row].item()
            raise InputError(f"object {row} is on image {unknown!r}, which is not among the images")
        if self.image_ids.dtype.kind != images.ids.dtype.kind:
            self._set(image_ids=images.ids[rows])
        return images

    def _declare_classes(self, classes: Classes | Sequence[str] | Mapping[Id, str] | None) -> Classes:
        if classes is None:
            return Classes(np.unique(self.class_ids))._with(declared=False)
        if isinstance(classes, Classes):
            return classes
        if isinstance(classes, Mapping):
            return Classes(list(classes), names=list(classes.values()))
        labelled_by_name = (
            len(self) and (positions(self.class_ids, as_ids(classes, "classes")) != ABSENT).all()
        )
        by_name = labelled_by_name and self.class_ids.dtype.kind == "U"
        return Classes(classes if by_name else range(len(classes)), names=classes)

    def __repr__(self) -> str:
        return (
            f"GroundTruth({len(self):,} objects, {len(self.images):,} images, {len(self.classes):,} classes)"
        )


class Detections(_BoxTable):
    """Scored boxes. One id in place of `class_ids` or `image_ids` holds for every box."""

    _ROW_FIELDS = ("boxes", "scores", "class_ids", "image_ids", "areas", "masks", "keypoints")

    scores: Array
    areas: Array | None = None  # for size ranges; None means width times height

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        class_ids: ArrayLike,
        image_ids: ArrayLike,
        *,
        box_format: str = "xyxy",
        areas: ArrayLike | None = None,
        masks: Sequence[Any] | None = None,
        keypoints: ArrayLike | None = None,
    ) -> None:
        self._set_shared(boxes, box_format, class_ids, image_ids, masks, keypoints)
        self._set(scores=self._numbers(scores, "scores"))
        if areas is not None:
            self._set(areas=self._numbers(areas, "areas"))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        """The rows of all parts, in order."""
        filled = [part for part in parts if len(part)] or [cls([], [], [], [])]
        columns = {}
        for name in cls._ROW_FIELDS:
            pieces = [piece for part in filled if (piece := getattr(part, name)) is not None]
            if pieces and len(pieces) < len(filled):
                raise InputError(f"only some of the detections have {name}")
            if pieces:
                columns[name] = join_ids(pieces) if name.endswith("_ids") else np.concatenate(pieces)
        return cls._trusted(**columns, _read_as=filled[0]._read_as)

    def __repr__(self) -> str:
        return f"Detections({len(self):,} boxes)"


def to_xywh(boxes: ArrayLike, box_format: str) -> Array:
    """A fresh, finite float64 array. Boxes that are xywh already keep every bit."""
    require_choice(box_format, "box_format", BOX_FORMATS)
    xywh = as_boxes(boxes, "boxes").copy()
    require_finite(xywh, "boxes")
    if box_format == "xywh":
        return xywh
    with np.errstate(over="ignore"):
        if box_format == "xyxy":
            xywh[:, 2:] -= xywh[:, :2]
        else:
            xywh[:, :2] -= xywh[:, 2:] / 2
    require_finite(xywh, f"boxes, converted from {box_format},")
    return xywh


def from_xywh(boxes: Array, box_format: str) -> Array:
    numbers = boxes.copy()
    if box_format == "xyxy":
        numbers[:, 2:] += boxes[:, :2]
    elif box_format == "cxcywh":
        numbers[:, :2] += boxes[:, 2:] / 2
    return numbers


def _as_keypoints(values: ArrayLike) -> Array:
    points = as_numbers(values, "keypoints").copy()
    if not len(points):
        return np.empty((0, 0, 3))
    if points.ndim == 2 and points.shape[1] % 3 == 0:
        points = points.reshape(len(points), -1, 3)
    if points.ndim != 3 or points.shape[2] != 3:
        raise InputError(f"keypoints must have shape (N, points, 3) or (N, 3 * points), not {points.shape}")
    require_finite(points, "keypoints")
    return points
