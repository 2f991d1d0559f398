"""How COCO's records hold each kind of shape, and the boxes and areas that follow from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, stop
from detectval._shapes import IOU_TYPES, Boxes, Keypoints, Masks, OrientedBoxes, Shape
from detectval.errors import InputError, warn
from detectval.formats.coco.records import Annotations

ROTATION = "attributes.rotation"
_FEW_WITHOUT_MASKS = 0.01  # so few are the model's own empty masks
_CORNER_NUMBERS, _TURNED_BOX_NUMBERS = 8, 5


class Extents(NamedTuple):
    """The boxes and areas of a table's rows."""

    boxes: Array  # xywh
    areas: Array | None  # NaN or None stands for width times height


class ShapeKeys:
    """How COCO's records hold one kind of shape.

    This base is for boxes, which are NaN where a record has none.
    """

    keys: tuple[str, ...] = ()

    def of_objects(
        self, records: Annotations, boxes: Array, areas: Array, image_sizes: Callable[[], Array] | None
    ) -> tuple[Shape | None, Extents]:
        """Return the truth's shapes and extents. `image_sizes` gives the size of each record's image."""
        return None, Extents(upright(records, boxes), areas)

    def of_results(self, records: Annotations, boxes: Array) -> Shape | None:
        """Return the results' shapes, unless they are boxes."""
        return None

    def measure_results(self, records: Annotations, boxes: Array) -> Extents:
        """Return the extents of results whose first record has this shape but no box."""
        raise NotImplementedError

    def to_values(self, shape: Any, *, scored: bool) -> dict[str, list[Any]]:
        """Return each record's values for writing, by key."""
        raise NotImplementedError


class _MaskKeys(ShapeKeys):
    keys = ("segmentation",)

    def of_objects(
        self, records: Annotations, boxes: Array, areas: Array, image_sizes: Callable[[], Array] | None
    ) -> tuple[Shape, Extents]:
        masks = records.required("segmentation").values
        has_no_box, has_no_area = np.isnan(boxes[:, 0]), np.isnan(areas)
        if len(rows := np.flatnonzero(has_no_box | has_no_area)):
            sizes = image_sizes()[rows] if image_sizes else None
            drawn = masks[rows].checked(sizes, lambda row: records.name(rows.item(row))).drawn()
            boxes, areas = boxes.copy(), areas.copy()
            boxes[has_no_box] = drawn.bounds()[has_no_box[rows]]
            areas[has_no_area] = drawn.areas()[has_no_area[rows]]
        return masks, Extents(boxes, areas)

    def of_results(self, records: Annotations, boxes: Array) -> Shape:
        if records.is_complete("segmentation"):
            return records.required("segmentation").values
        has_mask = records.has("segmentation")
        left, top, width, height = boxes[~has_mask].T
        right, bottom = left + width, top + height
        outlines = np.column_stack([left, top, left, bottom, right, bottom, right, top])
        message = (
            f"{len(outlines):,} of the {records.count:,} detections have no segmentation, so their boxes "
            "would "
            "be scored as masks, as pycocotools does. Save the masks, or score with --iou-type bbox."
        )
        (stop if len(outlines) > _FEW_WITHOUT_MASKS * records.count else warn)("boxes-as-masks", message)
        given = [records.columns["segmentation"].values] if has_mask.any() else []
        masks = Masks.concatenate([_rings_of(outlines), *given])
        return masks[np.argsort(np.argsort(has_mask, kind="stable"))]

    def measure_results(self, records: Annotations, boxes: Array) -> Extents:
        masks = records.required("segmentation").values
        if masks.is_polygon.any():  # its area depends on the size of its image, which results do not give
            name = records.name(int(masks.is_polygon.argmax()))
            raise InputError(f"{name}: a mask given as polygons needs a bbox beside it")
        masks = masks.checked(name=records.name).drawn()
        return Extents(np.where(np.isnan(boxes), masks.bounds(), boxes), masks.areas())

    def to_values(self, shape: Masks, *, scored: bool) -> dict[str, list[Any]]:
        masks = list(shape.public())
        pictures = [row for row, mask in enumerate(masks) if not isinstance(mask, dict | list | tuple)]
        for row, mask in zip(pictures, shape[pictures].run_lengths() if pictures else (), strict=True):
            masks[row] = mask
        return {"segmentation": masks}


class _KeypointKeys(ShapeKeys):
    keys = ("keypoints", "num_keypoints")

    def of_objects(
        self, records: Annotations, boxes: Array, areas: Array, image_sizes: Callable[[], Array] | None
    ) -> tuple[Shape, Extents]:
        poses, stated = self.of_results(records, boxes), records.numbers("num_keypoints")
        counts = np.where(np.isnan(stated), poses.labelled(), stated)
        records.required("bbox")
        if missing := int(np.isnan(areas).sum()):
            message = (
                f"{missing:,} of the objects have no area, so OKS is scaled by their boxes. That is more "
                "forgiving than COCO's scale, which is the area of the mask."
            )
            decide("keypoint-scale", "box", "file", message)
        return Keypoints(poses.points, counts), Extents(boxes, areas)

    def of_results(self, records: Annotations, boxes: Array) -> Keypoints:
        values, lengths, _ = records.required("keypoints")
        length = int(np.ravel(lengths)[0]) if records.count else 0
        if len(odd := np.flatnonzero((np.ravel(lengths) != length) | bool(length % 3))):
            raise InputError(
                f"{records.name(odd[0])}: keypoints must be x, y and visibility for each point, with as many "
                f"points in every record, but there are {np.ravel(lengths)[odd[0]]} numbers"
            )
        return Keypoints(values.reshape(records.count, length // 3, 3))

    def measure_results(self, records: Annotations, boxes: Array) -> Extents:
        return Extents(self.of_results(records, boxes).bounds(), None)

    def to_values(self, shape: Keypoints, *, scored: bool) -> dict[str, list[Any]]:
        flat = shape.points.reshape(len(shape), 3 * shape.points.shape[1])
        if scored:
            return {"keypoints": flat.tolist()}
        whole = [[int(value) if value.is_integer() else value for value in row] for row in flat.tolist()]
        return {"keypoints": whole, "num_keypoints": shape.counts().astype(np.int64).tolist()}


class _CornerKeys(ShapeKeys):
    keys = ("poly", "rbox", ROTATION, "segmentation")

    def of_objects(
        self, records: Annotations, boxes: Array, areas: Array, image_sizes: Callable[[], Array] | None
    ) -> tuple[Shape, Extents]:
        shape = self.of_results(records, boxes)
        stays = ~np.isnan(boxes) & (records.numbers(ROTATION, 0) == 0)[:, None]
        return shape, Extents(np.where(stays, boxes, shape.bounds()), areas)

    def of_results(self, records: Annotations, boxes: Array) -> OrientedBoxes:
        corners = _stated_corners(records, boxes)
        if not any(key in records for key in ROTATION_KEYS) and records.count:
            if (outlines := _quadrilaterals(records)) is not None:
                return OrientedBoxes.of(outlines, records.name)
            message = (
                f"None of the {records.count:,} COCO records has corners or an angle (poly, rbox, "
                f"{ROTATION}, or a segmentation of four points), so their upright boxes are scored."
            )
            decide("oriented-boxes", "upright", "file", message)
        return corners

    def measure_results(self, records: Annotations, boxes: Array) -> Extents:
        return Extents(np.where(np.isnan(boxes), self.of_results(records, boxes).bounds(), boxes), None)

    def to_values(self, shape: OrientedBoxes, *, scored: bool) -> dict[str, list[Any]]:
        """Return the corners as `poly`, and for ground truth as a segmentation too.

        `poly` says that they are oriented boxes; tools that know no such thing read the segmentation.
        """
        rings = shape.corners.reshape(len(shape), _CORNER_NUMBERS).tolist()
        return {"poly": rings} if scored else {"segmentation": [[ring] for ring in rings], "poly": rings}


ROTATION_KEYS = ("poly", "rbox", ROTATION)
# Of results without boxes, the first kind that occurs gives them; that is pycocotools' order.
KEYS_BY_SHAPE: dict[type[Shape], ShapeKeys] = {
    Boxes: ShapeKeys(),
    Masks: _MaskKeys(),
    Keypoints: _KeypointKeys(),
    OrientedBoxes: _CornerKeys(),
}


def keys_of(iou_type: str) -> ShapeKeys:
    return KEYS_BY_SHAPE[IOU_TYPES[iou_type].shape]


def with_visibility(results: Annotations, point_count: int) -> Annotations:
    """Return the results with a visibility for each keypoint.

    A model that was trained without visibility gives only x and y, which the truth's count reveals.
    """
    column = results.columns.get("keypoints")
    if column is None or not len(column.values) or (np.ravel(column.lengths) != 2 * point_count).any():
        return results
    triples = np.insert(column.values.reshape(-1, 2), 2, 1, axis=1).ravel()
    column = column._replace(values=triples, lengths=3 * point_count)
    return replace(results, columns={**results.columns, "keypoints": column})


def iou_types_in(records: Annotations, first: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the IoU types, besides bbox, that the records have shapes for, going by the first."""
    keys = ("poly", "rbox", "segmentation", "keypoints")  # under others, a tensor may have no length
    lengths = {key: len(value) for key in keys if isinstance(value := first.get(key), Sized)}
    has_corners = lengths.get("poly") == _CORNER_NUMBERS or lengths.get("rbox") == _TURNED_BOX_NUMBERS
    held = {
        "obb": has_corners or is_rotated(records),
        "segm": lengths.get("segmentation"),
        "keypoints": lengths.get("keypoints"),
    }
    return tuple(name for name, is_held in held.items() if is_held)


def is_rotated(records: Annotations) -> bool:
    """Return whether the records are of oriented boxes. CVAT gives upright ones a rotation of 0."""
    has_rotation = ROTATION in records and bool((records.columns[ROTATION].values % 180).any())
    has_corners = any(
        key in records and (np.ravel(records.columns[key].lengths) == length).any()
        for key, length in (("poly", _CORNER_NUMBERS), ("rbox", _TURNED_BOX_NUMBERS))
    )
    return records.count > 0 and (has_rotation or has_corners)


def upright(records: Annotations, boxes: Array) -> Array:
    """Return the stated boxes, or the box round a rotated one that is stored unrotated or has none."""
    if not is_rotated(records):
        records.required("bbox")
        return boxes
    stays = ~np.isnan(boxes) & (records.numbers(ROTATION, 0) == 0)[:, None]
    return boxes if stays.all() else np.where(stays, boxes, _stated_corners(records, boxes).bounds())


def _stated_corners(records: Annotations, boxes: Array) -> OrientedBoxes:
    """Return each record's `poly`, or else its `rbox`, or else its box rotated about the centre."""
    corners, turned = records.lists("poly", _CORNER_NUMBERS), records.lists("rbox", _TURNED_BOX_NUMBERS)
    if (lacks := np.isnan(corners[:, 0])).any():
        angles = np.radians(records.numbers(ROTATION, 0))
        from_boxes = np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:], angles])
        turned = np.where(np.isnan(turned), from_boxes, turned)
        if (has_nothing := lacks & np.isnan(turned[:, 0])).any():
            raise InputError(f"{records.name(int(has_nothing.argmax()))} has no poly, rbox or bbox")
        corners = corners.copy()
        corners[lacks] = OrientedBoxes.of(turned[lacks]).corners.reshape(-1, _CORNER_NUMBERS)
    return OrientedBoxes.of(corners, records.name)


def _quadrilaterals(records: Annotations) -> Array | None:
    """Return the segmentations, if each is one ring of four points, as DOTA's converters write them."""
    if not records.is_complete("segmentation"):
        return None
    masks, rings = records.columns["segmentation"].values, []
    for row in range(records.count) if masks.is_polygon.all() else ():
        own = masks.polygons(row)
        if len(own) != 1 or own[0].size != _CORNER_NUMBERS:
            return None
        rings += own
    return np.array(rings) if rings else None


def _rings_of(outlines: Array) -> Masks:
    return Masks.from_polygons(outlines.ravel(), np.full(len(outlines), outlines.shape[1]))
