"""COCO ground truth."""

from __future__ import annotations

from collections import Counter
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import GroundTruth
from detectval.errors import InputError, Notice, warn
from detectval.io import _coco_json as coco
from detectval.io._coco_batches import read_in_batches

ANNOTATION = "annotations[{}]"


class Annotation(msgspec.Struct, gc=False):
    image_id: coco.RawId
    category_id: coco.RawId
    bbox: coco.Box
    area: float | None = None
    iscrowd: int | bool | None = 0
    id: coco.RawId | None = None
    ignore: Any = 0


Kind = TypeVar("Kind", bound=Annotation)


class Dataset(msgspec.Struct, Generic[Kind]):
    images: list[dict[str, Any]]
    annotations: list[Kind]
    categories: list[coco.Category]


def read_coco_truth(path: PathLike, *, iou_type: str = "bbox") -> GroundTruth:
    if iou_type == "bbox":
        content = coco.read_buffer(path)
        truth = _plain_truth(path, content)
        return to_truth(path, decode(path, Dataset[Annotation], content)) if truth is None else truth
    from detectval.io._coco_shapes import read_keypoints_truth, read_masks_truth

    return read_masks_truth(path) if iou_type == "segm" else read_keypoints_truth(path)


def _plain_truth(path: PathLike, content: bytes | memoryview) -> GroundTruth | None:
    """The truth, the quick way, if the file is of the usual kind and calls for no warning."""
    if (decoded := read_in_batches(content)) is None:
        return None
    numbers, rest = decoded
    if numbers.ignore.any() or not np.diff(np.sort(numbers.ids)).all():
        return None
    with coco.naming(path):
        return GroundTruth(
            numbers.boxes,
            numbers.class_ids,
            numbers.image_ids,
            box_format="xywh",
            areas=numbers.areas,
            crowd=numbers.crowd,
            images=coco.to_images(rest.images),
            classes=coco.to_classes(rest.categories),
        )


def to_truth(path: PathLike, dataset: Dataset[Any]) -> GroundTruth:
    annotations = dataset.annotations
    with coco.naming(path):
        boxes = coco.box_column(annotations, ANNOTATION)
        truth = GroundTruth(
            boxes,
            coco.id_column(annotations, "category_id"),
            coco.id_column(annotations, "image_id"),
            box_format="xywh",
            areas=_areas(annotations, boxes),
            crowd=np.fromiter(map(attrgetter("iscrowd"), annotations), bool, len(annotations)),
            images=coco.to_images(dataset.images),
            classes=coco.to_classes(dataset.categories),
        )
    return truth._with(warnings=(*_repeated_ids(path, annotations), *_ignore_flags(path, annotations)))


def decode(path: PathLike, schema: Any, content: bytes | memoryview | None = None) -> Any:
    content = coco.read_buffer(path) if content is None else content
    try:
        return msgspec.json.decode(content, type=schema)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass  # the slower reader below takes what pycocotools takes, and words the errors
    dataset, *more = coco.parse(path, bytes(content))
    if more or not isinstance(dataset, dict):
        raise InputError(
            f"{path}: COCO ground truth is one object with images, annotations and categories, but this is "
            "a list, as results are; the ground truth comes first"
        )
    return coco.convert(path, dataset, schema)


def _areas(annotations: list[Annotation], boxes: Array) -> Array:
    stated = list(map(attrgetter("area"), annotations))
    areas = np.array(stated, np.float64)
    if np.isnan(areas).any():
        areas = np.where([area is None for area in stated], boxes[:, 2] * boxes[:, 3], areas)
    return coco.finite(areas, ANNOTATION, "area")


def _repeated_ids(path: PathLike, annotations: list[Annotation]) -> list[Notice]:
    ids = list(map(attrgetter("id"), annotations))
    if len(set(ids)) == len(ids):
        return []
    repeated = [id_ for id_, count in Counter(ids).items() if count > 1 and id_ is not None]
    if not repeated:
        return []
    message = (
        f"{path}: annotation ids are repeated ({len(repeated):,} of them, such as {repeated[0]!r}). Every "
        "annotation is scored here, but pycocotools lets one replace the other; number them anew."
    )
    return [warn("repeated-annotation-ids", message)]


def _ignore_flags(path: PathLike, annotations: list[Annotation]) -> list[Notice]:
    if not any(map(attrgetter("ignore"), annotations)):
        return []
    count = sum(
        bool(each.ignore) and each.ignore not in ("0", "false") and not each.iscrowd for each in annotations
    )
    message = (
        f"{path}: {count:,} of the objects are marked `ignore`, which has no effect under COCO's rules: "
        "they count like any other. Mark them `iscrowd` to leave them out."
    )
    return [warn("ignore-flags", message)] if count else []
