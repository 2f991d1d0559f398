"""Labelled objects and detections."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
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
from detectval._jit import map_row_blocks
from detectval._shapes import IOU_TYPES, OPTIONAL_SHAPES, Boxes, Shape
from detectval.data._frozen import Frozen, load_arrays, save_arrays
from detectval.data._ids import ABSENT, Id, as_ids, is_text, join_ids, positions
from detectval.data._lists import Classes, Images, in_order
from detectval.data._origin import Origin
from detectval.errors import Decision, InputError, Notice

Rows = TypeVar("Rows", bound="_BoxTable")
Column = TypeVar("Column", bound="Array | Shape")


class _ShapeColumn:
    """Shows a column of shapes as users know it. The table keeps the `Shape` itself under the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, table: _BoxTable | None, owner: type) -> Array | None:
        shapes = None if table is None else vars(table).get(self._name)
        return None if shapes is None else shapes.public()

    def __set__(self, table: _BoxTable, value: Any) -> None:
        raise AttributeError(f"{type(table).__name__} is immutable")


class _BoxTable(Frozen):
    _ROW_FIELDS: ClassVar[tuple[str, ...]]

    boxes: Array
    class_ids: Array
    image_ids: Array
    masks = _ShapeColumn()  # one COCO segmentation (polygons or run lengths) per row
    keypoints = _ShapeColumn()  # (rows, points, 3): x, y, visibility
    corners = _ShapeColumn()  # (rows, 4, 2): of oriented boxes
    fields: Mapping[str, Array] = MappingProxyType({})  # any other columns, such as track_id
    warnings: tuple[Notice, ...] = ()  # what was noticed on reading
    reading: tuple[Decision, ...] = ()  # how the file was read
    reread: Callable[[str], Any] | None = None  # reads the file again, with the shapes of an IoU type
    origin: Origin = Origin()  # what a file says beyond its rows; not public

    def _set(self, **fields: Any) -> None:
        for name in fields.keys() & OPTIONAL_SHAPES:
            fields[name] = _as_shapes(name, fields[name])
        for column in fields.get("fields", {}).values():
            column.setflags(write=False)
        super()._set(**fields)

    def _saved(self, fields: dict[str, Any]) -> dict[str, Any]:
        shapes = {name: save_arrays(column.arrays()) for name, column in shapes_of(self).items()}
        fields = {
            name: value for name, value in fields.items() if name not in ("origin", "reread", "uncorrected")
        }
        fields["reading"] = [tuple(decision) for decision in self.reading]
        return fields | shapes | {"_origin": self.origin.saved(), "fields": save_arrays(self.fields)}

    def _loaded(self, saved: dict[str, Any]) -> dict[str, Any]:
        shapes = {
            name: shape.of_arrays(load_arrays(saved[name]))
            for name, shape in OPTIONAL_SHAPES.items()
            if saved.get(name)
        }
        origin, box_format = saved.pop("_origin"), saved.pop("_read_as", "xywh")
        saved["reading"] = tuple(Decision(*each) for each in saved.get("reading", ()))
        saved["fields"] = load_arrays(saved.get("fields", {}))
        return saved | shapes | {"origin": Origin.loaded(origin) if origin else Origin(box_format)}

    def _set_shared(
        self,
        boxes: ArrayLike,
        box_format: str,
        class_ids: ArrayLike,
        image_ids: ArrayLike,
        fields: Mapping[str, ArrayLike] | None,
        **shapes: Any,
    ) -> None:
        self._set(**{name: values for name, values in shapes.items() if values is not None})
        has_boxes = boxes is not None or not shapes_of(self)
        if not has_boxes:
            boxes, box_format = next(iter(shapes_of(self).values())).bounds(), "xywh"
        self._set(boxes=to_xywh(boxes, box_format), origin=Origin(box_format, has_boxes=has_boxes))
        self._set(class_ids=self._ids(class_ids, "class_ids"), image_ids=self._ids(image_ids, "image_ids"))
        for name, column in shapes_of(self).items():
            self._one_per_box(column, name)
        if fields:
            columns = {name: np.array(as_array(values, name), ndmin=1) for name, values in fields.items()}
            self._set(fields={name: self._one_per_box(column, name) for name, column in columns.items()})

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

    def _one_per_box(self, column: Column, name: str) -> Column:
        if len(column) != len(self):
            raise InputError(f"{name} has {len(column)} entries for {len(self)} boxes")
        return column

    @property
    def xyxy(self) -> Array:
        """Return the boxes as corners, in a new array."""
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self: Rows, rows: Any) -> Rows:
        """Return the rows picked by a slice, a mask or indices."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(as_array(rows, "rows"))
            rows = rows if rows.size else rows.astype(np.intp)
        taken = {name: column[rows] for name, column in columns_of(self).items()}
        return self.replace_unchecked(
            reread=None,
            uncorrected=None,
            fields={name: column[rows] for name, column in self.fields.items()},
            **{
                name: each if isinstance(each, Shape) else np.ascontiguousarray(each)
                for name, each in taken.items()
            },
        )


class GroundTruth(_BoxTable):
    """The labelled objects of a set of images.

    One id in place of `class_ids` or `image_ids` holds for every box. `areas` default to width times
    height. `images` (ids, or an Images) and `classes` (names in order of id, a map from id to name, or
    a Classes) declare what exists; without them, whatever the objects or detections name exists.
    `corners` of shape (N, 4, 2) are oriented boxes. With those, `masks` or `keypoints`, `boxes` may be None.
    `fields` maps the name of any other column, such as track_id, to one value for each object.
    """

    __module__ = "detectval.data"  # pickles name the public home, which will not move
    _ROW_FIELDS = ("boxes", "class_ids", "image_ids", "areas", "crowd", "difficult", *OPTIONAL_SHAPES)

    areas: Array
    crowd: Array
    difficult: Array
    images: Images
    classes: Classes
    # These two are set if marks have corrected the truth, and are not public.
    uncorrected: GroundTruth | None = None
    unscored_images: Array | None = None  # the ids of images that are listed, but not scored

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
        corners: ArrayLike | None = None,
        images: Images | ArrayLike | None = None,
        classes: Classes | Sequence[str] | Mapping[Id, str] | None = None,
        fields: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._set_shared(
            boxes, box_format, class_ids, image_ids, fields, masks=masks, keypoints=keypoints, corners=corners
        )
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
            return Images(np.unique(named)).replace_unchecked(declared=False)
        images = images if isinstance(images, Images) else Images(images)
        rows = positions(self.image_ids, images.ids)
        if (rows == ABSENT).any():
            row = int(np.argmax(rows == ABSENT))
            unknown = self.image_ids.item(row)
            raise InputError(f"object {row} is on image {unknown!r}, which is not among the images")
        if is_text(self.image_ids) != is_text(images.ids):
            self._set(image_ids=images.ids[rows])
        return images

    def _declare_classes(self, classes: Classes | Sequence[str] | Mapping[Id, str] | None) -> Classes:
        if classes is None:
            return Classes(np.unique(self.class_ids)).replace_unchecked(declared=False)
        if isinstance(classes, Classes):
            return classes
        if isinstance(classes, Mapping):
            return Classes(list(classes), names=list(classes.values()))
        labelled_by_name = (
            len(self) and (positions(self.class_ids, as_ids(classes, "classes")) != ABSENT).all()
        )
        by_name = labelled_by_name and is_text(self.class_ids)
        return Classes(classes if by_name else range(len(classes)), names=classes)

    def __repr__(self) -> str:
        return (
            f"GroundTruth({len(self):,} objects, {len(self.images):,} images, {len(self.classes):,} classes)"
        )


class Detections(_BoxTable):
    """Scored boxes. One id in place of `class_ids` or `image_ids` holds for every box."""

    __module__ = "detectval.data"
    _ROW_FIELDS = ("boxes", "scores", "class_ids", "image_ids", "areas", *OPTIONAL_SHAPES)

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
        corners: ArrayLike | None = None,
        fields: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._set_shared(
            boxes, box_format, class_ids, image_ids, fields, masks=masks, keypoints=keypoints, corners=corners
        )
        self._set(scores=self._numbers(scores, "scores"))
        if areas is not None:
            self._set(areas=self._numbers(areas, "areas"))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        """Return the rows of all parts, in order."""
        filled = [part for part in parts if len(part)] or [cls([], [], [], [])]
        columns = {}
        for name in cls._ROW_FIELDS:
            pieces = [piece for part in filled if (piece := vars(part).get(name)) is not None]
            if pieces and len(pieces) < len(filled):
                raise InputError(f"only some of the detections have {name}")
            if pieces:
                columns[name] = join_column(pieces)
        shared = [name for name in filled[0].fields if all(name in part.fields for part in filled)]
        fields = {name: join_column([part.fields[name] for part in filled]) for name in shared}
        return cls.make_unchecked(**columns, fields=fields, origin=replace(filled[0].origin, numbering=None))

    def __repr__(self) -> str:
        return f"Detections({len(self):,} boxes)"


def shapes_of(table: _BoxTable) -> dict[str, Shape]:
    """Return the shapes held beside the boxes, by the name of their column."""
    return {name: shapes for name in OPTIONAL_SHAPES if (shapes := vars(table).get(name)) is not None}


def shape_of(table: GroundTruth | Detections, iou_type: str) -> Shape:
    """Return the shapes that this IoU type compares."""
    return IOU_TYPES[iou_type].shape.held_by(table)


def outline_of(table: _BoxTable, row: int) -> list[Array]:
    """Return lines of (x, y) points that draw a row's mask, skeleton or oriented box, or else its box."""
    return next(iter(shapes_of(table).values()), Boxes(table.boxes)).outline(row)


def columns_of(table: _BoxTable) -> dict[str, Any]:
    """Return every array or `Shape` that has an entry for each row."""
    return {name: column for name in table._ROW_FIELDS if (column := vars(table).get(name)) is not None}


def to_xywh(boxes: ArrayLike, box_format: str) -> Array:
    """Return a fresh, finite float64 array. Boxes that are xywh already keep every bit."""
    require_choice(box_format, "box_format", BOX_FORMATS)
    given = as_boxes(boxes, "boxes")
    xywh = np.empty(given.shape)

    def convert(rows: slice) -> Any:
        own = xywh[rows]
        own[:] = given[rows]
        with np.errstate(over="ignore", invalid="ignore"):
            for start, size in (own.T[0::2], own.T[1::2]):  # NumPy is slow on rows of two
                if box_format == "xyxy":
                    size -= start
                elif box_format == "cxcywh":
                    start -= size / 2
        return np.isfinite(own).all()

    if not all(map_row_blocks(convert, len(given))):
        require_finite(given, "boxes")
        require_finite(xywh, f"boxes, converted from {box_format},")
    return xywh


def from_xywh(boxes: Array, box_format: str) -> Array:
    numbers = boxes.copy()
    if box_format == "xyxy":
        numbers[:, 2:] += boxes[:, :2]
    elif box_format == "cxcywh":
        numbers[:, :2] += boxes[:, 2:] / 2
    return numbers


def join_column(pieces: Sequence[Any]) -> Any:
    """Return the pieces of one column end to end, be they numbers, ids or shapes."""
    if isinstance(pieces[0], Shape):
        return pieces[0].concatenate(pieces)
    return join_ids(list(pieces)) if any(map(is_text, pieces)) else np.concatenate(pieces)


def _as_shapes(name: str, values: Any) -> Shape | None:
    return values if values is None or isinstance(values, Shape) else OPTIONAL_SHAPES[name].of(values)


def detector_classes(truth: GroundTruth) -> Classes:
    """Return the classes in order, without those that only group others and that a YOLO export leaves out."""
    classes = in_order(truth.classes)
    return classes.take(positions(classes.ids, np.array(truth.origin.parent_classes)) == ABSENT)
