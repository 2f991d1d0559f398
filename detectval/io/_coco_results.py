"""COCO results: an array of records, one record a line, or a whole dataset with scores."""

from __future__ import annotations

import io
import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detectval._files import PathLike, reading
from detectval.data import Classes, Detections, Images
from detectval.errors import InputError
from detectval.io import _coco_json as coco
from detectval.io._scanner import scan

_HEAD_BYTES = 1 << 16


class CocoResults(NamedTuple):
    """Detections with the file's own ids, and the images and classes that it lists, if it does."""

    detections: Detections
    first_record: dict[str, Any]  # its extra fields tell which tool wrote the file
    images: Images | None = None
    classes: Classes | None = None


class _Record(msgspec.Struct, gc=False):
    image_id: coco.RawId
    category_id: coco.RawId
    bbox: coco.Box
    score: float


class _Dataset(msgspec.Struct):
    images: list[dict[str, Any]] = []
    categories: list[coco.Category] = []


def read_coco_results(path: PathLike, *, iou_type: str = "bbox") -> CocoResults:
    # A plain file is scanned block by block, and so is never in memory whole.
    content = None if os.path.isfile(path) and not coco.is_gzip(path) else coco.read_bytes(path)

    def open_file() -> Any:
        return open(path, "rb") if content is None else io.BytesIO(content)

    with reading(path):
        coco.require_within_limit(path, os.path.getsize(path))
        with open_file() as file:
            first = first_record(file)
        needs_shapes = _needs_shapes(first, iou_type)
        found = None if needs_shapes else scan(open_file)
    if found is None:
        content = coco.read_bytes(path) if content is None else content
        if not needs_shapes or (found := decode_with_shapes(path, content, iou_type)) is None:
            return _from_values(path, coco.parse(path, content), iou_type)
    return CocoResults(found, first)


def _needs_shapes(first: Any, iou_type: str) -> bool:
    """Whether masks or keypoints must be read: to be scored, or because the boxes follow from them."""
    has_no_box = isinstance(first, dict) and not first.get("bbox")
    return iou_type != "bbox" or (has_no_box and bool(first.keys() & {"segmentation", "keypoints"}))


def decode_with_shapes(path: PathLike, content: bytes, iou_type: str) -> Detections | None:
    """A plain list of records with masks or keypoints, or None if `content` is anything else."""
    from detectval.io import _coco_shapes as shapes

    try:
        records = shapes.decode_records(content)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    with coco.naming(path):
        return shapes.to_detections(records, "record {}", iou_type)


def first_record(file: Any) -> dict[str, Any]:
    text = file.read(_HEAD_BYTES).decode(errors="replace")
    with suppress(ValueError, RecursionError):  # longer than the head, or faulty, which the reader will say
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    return {}


def _from_values(path: PathLike, values: list[Any], iou_type: str) -> CocoResults:
    first = values[0]
    if isinstance(first, dict) and "annotations" in first and len(values) == 1:
        return _from_dataset(path, first, iou_type)
    if isinstance(first, dict) and "image_id" in first:
        records = values
    elif all(isinstance(value, list) for value in values):
        records = [record for value in values for record in value]
    else:
        raise InputError(
            f"{path}: COCO results are a list of records with image_id, category_id, bbox and score, or a "
            f"dataset with such `annotations`, but this file holds {_describe(first)}"
        )
    found = _to_detections(path, records, iou_type)
    return CocoResults(found, records[0] if records else {})


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {list(value)[:5]}"
    return "a list and then other values" if isinstance(value, list) else "a single value"


def _from_dataset(path: PathLike, content: dict[str, Any], iou_type: str) -> CocoResults:
    records = content["annotations"]
    if (
        isinstance(records, list)
        and records
        and not any("score" in r for r in records if isinstance(r, dict))
    ):
        raise InputError(
            f"{path}: no annotation has a score, so this looks like ground truth; the detections come second"
        )
    dataset = coco.convert(path, content, _Dataset)
    found = _to_detections(path, records, iou_type, within="annotations")
    with coco.naming(path):
        images = coco.to_images(dataset.images) if dataset.images else None
        classes = coco.to_classes(dataset.categories) if dataset.categories else None
    return CocoResults(found, records[0] if records else {}, images, classes)


def _to_detections(path: PathLike, values: Any, iou_type: str, within: str = "") -> Detections:
    record_name = f"{within}[{{}}]" if within else "record {}"
    if _needs_shapes(values[0] if isinstance(values, list) and values else None, iou_type):
        from detectval.io import _coco_shapes as shapes

        records = coco.convert(path, values, list[shapes.Record], within)
        with coco.naming(path):
            return shapes.to_detections(records, record_name, iou_type)
    records = coco.convert(path, values, list[_Record], within)
    with coco.naming(path):
        return Detections._trusted(
            boxes=coco.box_column(records, record_name),
            scores=coco.finite(np.array([record.score for record in records]), record_name, "score"),
            class_ids=coco.id_column(records, "category_id"),
            image_ids=coco.id_column(records, "image_id"),
        )
