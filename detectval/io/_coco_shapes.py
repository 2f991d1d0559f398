"""The masks and keypoints of COCO records, and the boxes and areas that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias, TypedDict

import msgspec
import numpy as np
from pycocotools import mask as coco_masks

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._shapes import Keypoints
from detectval.data import Detections, GroundTruth
from detectval.data.internal import positions
from detectval.detection.internal import compress, is_compressed, measure
from detectval.errors import InputError, warn
from detectval.io import _coco_json as coco
from detectval.io._coco_truth import ANNOTATION, Annotation, Dataset, decode, to_truth
from detectval.io._collector import collector_paused

_MASKS_AT_ONCE = 4096  # pycocotools unpacks all that it is given


class _RunLengths(TypedDict):
    size: tuple[int, int]
    counts: str | list[int]


_Mask: TypeAlias = _RunLengths | list[list[float]] | None
_Numbers: TypeAlias = tuple[float, ...] | None


class Record(msgspec.Struct, gc=False):
    image_id: coco.RawId
    category_id: coco.RawId
    score: float
    bbox: _Numbers = None
    segmentation: _Mask = None
    keypoints: _Numbers = None


class _MaskAnnotation(Annotation):
    bbox: _Numbers = None  # type: ignore[assignment]
    segmentation: _Mask = None


class _PoseAnnotation(Annotation):
    keypoints: _Numbers = None
    num_keypoints: int | None = None


@collector_paused()
def read_masks_truth(path: PathLike) -> GroundTruth:
    dataset = decode(path, Dataset[_MaskAnnotation])
    with coco.naming(path):
        masks = np.fromiter(_required(dataset.annotations, "segmentation", ANNOTATION), object)
        _fill_in_from_masks(dataset)
        _require_boxes(dataset.annotations, ANNOTATION)
    return to_truth(path, dataset)._with(masks=masks)


def _fill_in_from_masks(dataset: Dataset[_MaskAnnotation]) -> None:
    """Give the annotations that lack a box or an area those of their mask."""
    annotations = dataset.annotations
    rows = [row for row, each in enumerate(annotations) if not each.bbox or each.area is None]
    if not rows:
        return
    images = coco.to_images(dataset.images)
    sizes = np.vstack([images.sizes, [0, 0]])[positions(coco.id_column(annotations, "image_id"), images.ids)]
    masks = [compress(annotations[row].segmentation, ANNOTATION.format(row), *sizes[row]) for row in rows]
    _, areas = measure(masks, np.array(rows), ANNOTATION)
    for row, mask, area in zip(rows, masks, areas.tolist(), strict=True):
        each = annotations[row]
        each.bbox = each.bbox or tuple(coco_masks.toBbox(mask))
        each.area = area if each.area is None else each.area


def read_keypoints_truth(path: PathLike) -> GroundTruth:
    dataset = decode(path, Dataset[_PoseAnnotation])
    annotations = dataset.annotations
    with coco.naming(path):
        points = _keypoints(annotations, ANNOTATION)
    stated = np.array([each.num_keypoints for each in annotations], np.float64)
    counts = np.where(np.isnan(stated), (points[:, :, 2] > 0).sum(axis=1), stated)
    truth = to_truth(path, dataset)._with(keypoints=Keypoints(points, counts))
    if missing := sum(each.area is None for each in annotations):
        message = (
            f"{path}: {missing:,} of the objects have no area, so OKS is scaled by their boxes. That is more "
            "forgiving than COCO's scale, which is the area of the mask."
        )
        return truth._with(warnings=(*truth.warnings, warn("keypoints-without-area", message)))
    return truth


@collector_paused()
def decode_records(content: bytes) -> list[Record]:
    return msgspec.json.decode(content, type=list[Record])


def to_detections(records: Sequence[Record], record_name: str, iou_type: str) -> Detections:
    """As in pycocotools, the first record decides whether areas are those of boxes, masks or keypoints."""
    columns: dict[str, Any] = {}
    points = None
    if not records or records[0].bbox:
        _require_boxes(records, record_name)
        columns["boxes"] = coco.box_column(records, record_name)
    elif records[0].segmentation:
        columns["boxes"], columns["areas"] = _measure_masks(records, record_name)
    elif records[0].keypoints:
        points = _keypoints(records, record_name)
        columns["boxes"] = _boxes_around(points)
    else:
        raise InputError(f"{record_name.format(0)} has no bbox, segmentation or keypoints")

    if iou_type == "segm":
        columns |= _masks_or_boxes(records)
    elif iou_type == "keypoints":
        columns["keypoints"] = _keypoints(records, record_name) if points is None else points
    return Detections._trusted(
        scores=coco.finite(np.array([record.score for record in records]), record_name, "score"),
        class_ids=coco.id_column(records, "category_id"),
        image_ids=coco.id_column(records, "image_id"),
        **columns,
    )


def _boxes_around(points: Array) -> Array:
    by_point = np.ascontiguousarray(points[:, :, :2].swapaxes(0, 1))  # NumPy reduces the first axis fastest
    corners = by_point.min(axis=0)
    return np.hstack([corners, by_point.max(axis=0) - corners])


def _measure_masks(records: Sequence[Record], record_name: str) -> tuple[Array, Array]:
    masks = _required(records, "segmentation", record_name)
    for row, mask in enumerate(masks):
        if isinstance(mask, list):  # its area depends on the size of its image, which results do not give
            raise InputError(f"{record_name.format(row)}: a mask given as polygons needs a bbox beside it")
        if not is_compressed(mask):
            masks[row] = compress(mask, record_name.format(row))
    _, areas = measure(masks, np.arange(len(masks)), record_name)
    starts = range(0, len(masks), _MASKS_AT_ONCE)
    boxes = np.vstack([coco_masks.toBbox(masks[start : start + _MASKS_AT_ONCE]) for start in starts])
    if stated := [row for row, record in enumerate(records) if record.bbox]:
        _require_boxes(records, record_name, allow_none=True)
        boxes[stated] = [records[row].bbox for row in stated]
    return coco.finite(boxes, record_name, "bbox"), areas


def _masks_or_boxes(records: Sequence[Record]) -> dict[str, Any]:
    masks = np.fromiter(map(attrgetter("segmentation"), records), object, len(records))
    bare = [row for row, record in enumerate(records) if record.segmentation is None]
    for row in bare:
        left, top, width, height = records[row].bbox or ()
        right, bottom = left + width, top + height
        masks[row] = [[left, top, left, bottom, right, bottom, right, top]]
    message = (
        f"{len(bare):,} of the {len(records):,} detections have no segmentation, so their boxes are scored "
        "as masks, as pycocotools does."
    )
    return {"masks": masks, "warnings": (warn("boxes-as-masks", message),) if bare else ()}


def _required(records: Sequence[Any], field: str, record_name: str) -> list[Any]:
    values = list(map(attrgetter(field), records))
    if not all(values):
        lacking = [row for row, value in enumerate(values) if not value]
        raise InputError(
            f"{record_name.format(lacking[0])} has no {field} ({len(lacking):,} of {len(values):,} have none)"
        )
    return values


def _require_boxes(records: Sequence[Any], record_name: str, *, allow_none: bool = False) -> None:
    for row, record in enumerate(records):
        if len(box := record.bbox or ()) != 4 and (box or not allow_none):
            raise InputError(f"{record_name.format(row)}: bbox must be four numbers, but has {len(box)}")


def _keypoints(records: Sequence[Any], record_name: str) -> Array:
    values = _required(records, "keypoints", record_name)
    length = len(values[0]) if values else 0
    for row, each in enumerate(values):
        if len(each) != length or length % 3:
            raise InputError(
                f"{record_name.format(row)}: keypoints must be x, y and visibility for each point, with as "
                f"many points in every record, but there are {len(each)} numbers"
            )
    flat = np.fromiter(chain.from_iterable(values), np.float64, len(values) * length)
    flat = flat.reshape(len(values), length)
    return coco.finite(flat, record_name, "keypoints").reshape(len(values), length // 3, 3)
