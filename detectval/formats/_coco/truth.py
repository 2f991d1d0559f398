"""COCO ground truth."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._decisions import settle
from detectval._files import PathLike
from detectval._shapes import IOU_TYPES
from detectval.data import Classes, GroundTruth
from detectval.data.internal import Id, Origin, positions, to_xywh
from detectval.errors import InputError, suppress_warnings, warn
from detectval.formats._coco.annotations import Annotations
from detectval.formats._coco.catalogues import is_lvis, to_classes, to_images
from detectval.formats._coco.from_dicts import annotations_of, with_unasked
from detectval.formats._coco.from_text import ANNOTATION, Document, scan_document
from detectval.formats._coco.shapes import TURNING_KEYS, iou_types_in, is_turned, keys_of
from detectval.formats._format import UnknownContent
from detectval.formats._json import naming, opened, parse

_KEYS = ("image_id", "category_id", "bbox", "area", "iscrowd", "id", "ignore")
_SECTIONS = ("images", "annotations", "categories")


def _keys(iou_types: Iterable[str]) -> list[str]:
    shapes = [key for iou_type in iou_types for key in keys_of(iou_type).keys]
    return list(dict.fromkeys([*_KEYS, *shapes]))


def read_dataset(path: PathLike, *iou_types: str) -> Document:
    with opened(path) as file:
        document = scan_document(path, file, lambda _: dict.fromkeys([*_keys(iou_types), *TURNING_KEYS]))
        if document and document.header is not None and document.header.keys() >= {"images", "categories"}:
            return document
        file.seek(0)
        dataset, *more = parse(path, file.read())
    return dataset_of(path, [dataset, *more] if more else dataset, *iou_types)


def dataset_of(path: PathLike, dataset: Any, *iou_types: str) -> Document:
    first = dataset[0] if isinstance(dataset, list | tuple) and dataset else dataset
    if isinstance(first, Mapping) and first.keys() >= {"image_id", "score"}:
        raise InputError(
            f"{path}: COCO ground truth is one object with images, annotations and categories, but this is "
            "a list of results; the ground truth comes first"
        )
    if not isinstance(dataset, Mapping) or dataset.keys().isdisjoint(_SECTIONS):
        raise UnknownContent(f"{path}: is not COCO ground truth, with images, annotations and categories")
    if lacking := [section for section in _SECTIONS if section not in dataset]:
        raise InputError(f"{path}: has no `{lacking[0]}`, which COCO ground truth needs")
    records = dataset["annotations"]
    with naming(path):
        if not isinstance(records, list | tuple):
            raise InputError(f"`annotations` must be a list, not {records!r:.60}")
        annotations = annotations_of(records, _keys(iou_types), ANNOTATION)
    annotations = with_unasked(annotations, records, [key for key in TURNING_KEYS if key not in annotations])
    return Document(annotations, records[0] if records else {}, dict(dataset))


def held_shapes(path: PathLike, dataset: Any = None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The IoU types for which every annotation has a shape, and words for what else annotations hold."""
    kinds = {"segm": "segmentation", "keypoints": "keypoints"}
    try:
        with suppress_warnings():
            records, first, _ = (
                read_dataset(path, *kinds) if dataset is None else dataset_of(path, dataset, *kinds)
            )
    except InputError:
        return (), ("malformed masks or keypoints",)
    held = {name: records.is_complete(key) for name, key in kinds.items() if key in records and records.count}
    shapes = [name for name, is_whole in held.items() if is_whole] + ["obb"] * is_turned(records)
    partial = [IOU_TYPES[name].noun for name, is_whole in held.items() if not is_whole]
    return tuple(shapes), (*partial, *["attributes"] * bool(first.get("attributes")))


def to_truth(path: PathLike, document: Document, iou_type: str, box_format: str | None) -> GroundTruth:
    box_format = settle("truth-box-format", user=box_format, file="xywh", default="xywh")
    records, header = document.annotations.located(path), document.header or {}
    with naming(path):
        images, classes = to_images(header["images"]), to_classes(header["categories"])
        image_ids, class_ids = (records.required(key).values for key in ("image_id", "category_id"))

        def image_sizes() -> Array:
            return np.vstack([images.sizes, [0, 0]])[positions(image_ids, images.ids)]

        stated = _boxes_and_areas(records, box_format)
        shape, (boxes, areas) = keys_of(iou_type).of_objects(records, *stated, image_sizes)
        heeds_ignore = is_lvis(images) or IOU_TYPES[iou_type].heeds_ignore
        own_boxes = np.where(np.isnan(stated[0]), boxes, stated[0])  # turning a box leaves its area as it is
        areas = stated[1] if areas is None else areas
        shapes: dict[str, Any] = {} if shape is None else {shape.field: shape}
        truth = GroundTruth(
            boxes,
            class_ids,
            image_ids,
            box_format="xywh",
            areas=np.where(np.isnan(areas), own_boxes[:, 2] * own_boxes[:, 3], areas),
            crowd=records.numbers("iscrowd", 0),
            difficult=records.numbers("ignore", 0) if heeds_ignore else None,
            images=images,
            classes=classes,
            **shapes,
        )
    _warn_of_repeated_ids(path, records)
    if not heeds_ignore:
        _warn_of_ignore_flags(path, records)
    origin = Origin(
        box_format,
        "assumed",
        shapes=iou_types_in(records, document.first_record),
        parent_classes=_parent_classes(classes, truth.class_ids),
        keypoint_count=_keypoint_count(classes),
    )
    return truth.replace_unchecked(origin=origin)


def _boxes_and_areas(records: Annotations, box_format: str) -> tuple[Array, Array]:
    """NaN for what is not stated, and for an area that was worked out from numbers that are not xywh."""
    boxes, areas = records.lists("bbox", 4), records.numbers("area")
    if box_format == "xywh":
        return boxes, areas
    areas = np.where(areas == boxes[:, 2] * boxes[:, 3], np.nan, areas)
    return np.where(np.isnan(boxes), np.nan, to_xywh(np.nan_to_num(boxes), box_format)), areas


def repeated_ids(records: Annotations) -> Array:
    ids = np.sort(records.columns["id"].values) if "id" in records else np.empty(0)
    repeats = ids[1:][ids[1:] == ids[:-1]]
    return np.unique(repeats) if len(repeats) else repeats


def _warn_of_repeated_ids(path: PathLike, records: Annotations) -> None:
    if len(repeated := repeated_ids(records)):
        message = (
            f"{path}: annotation ids are repeated ({len(repeated):,} of them, such as "
            f"{repeated[:1].tolist()[0]!r}). Every annotation is scored here, but pycocotools lets one "
            "replace the other; number them anew."
        )
        warn("repeated-annotation-ids", message)


def _warn_of_ignore_flags(path: PathLike, records: Annotations) -> None:
    if "ignore" not in records:
        return
    if count := int(((records.numbers("ignore", 0) != 0) & (records.numbers("iscrowd", 0) == 0)).sum()):
        message = (
            f"{path}: {count:,} of the objects are marked `ignore`, which has no effect under COCO's rules: "
            "they count like any other. Mark them `iscrowd` to leave them out."
        )
        warn("ignore-flags", message)


def _parent_classes(classes: Classes, labelled: Array) -> tuple[Id, ...]:
    """Those without objects that other classes name as their supercategory, as Roboflow's first does."""
    parents = [name if isinstance(name, str) else None for name in classes.fields.get("supercategory", ())]
    rows = [
        row
        for row, name in enumerate(classes.names if set(parents) & set(classes.names) else ())
        if name in parents[:row] + parents[row + 1 :]
    ]
    if not rows:
        return ()
    ids = classes.ids[rows]
    return tuple(ids[positions(ids, np.unique(labelled)) < 0].tolist())


def _keypoint_count(classes: Classes) -> int:
    lengths = {
        len(names) for names in classes.fields.get("keypoints", ()) if isinstance(names, list) and names
    }
    return lengths.pop() if len(lengths) == 1 else 0
