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
    annotations: list[_Record]
    images: list[dict[str, Any]] = []
    categories: list[coco.Category] = []


def read_coco_results(path: PathLike, *, iou_type: str = "bbox") -> CocoResults:
    # A plain file is scanned block by block, and so is never in memory whole.
    content = None if os.path.isfile(path) and not coco.is_gzip(path) else coco.read_bytes(path)

    def open_file() -> Any:
        return open(path, "rb") if content is None else io.BytesIO(content)

    with reading(path):
        coco.require_within_limit(path, os.path.getsize(path))
        if (found := scan(open_file)) is not None:
            with open_file() as file:
                return CocoResults(found, _first_record(file.read(_HEAD_BYTES)))
    return _from_values(path, coco.parse(path, coco.read_bytes(path) if content is None else content))


def _first_record(head: bytes) -> dict[str, Any]:
    text = head.decode(errors="replace")
    with suppress(ValueError):  # a record longer than the head
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    return {}


def _from_values(path: PathLike, values: list[Any]) -> CocoResults:
    first = values[0]
    if isinstance(first, dict) and "annotations" in first and len(values) == 1:
        return _from_dataset(path, first)
    if isinstance(first, dict) and "image_id" in first:
        records = values
    elif all(isinstance(value, list) for value in values):
        records = [record for value in values for record in value]
    else:
        raise InputError(
            f"{path}: COCO results are a list of records with image_id, category_id, bbox and score, or a "
            f"dataset with such `annotations`, but this file holds {_describe(first)}"
        )
    found = _to_detections(path, coco.convert(path, records, list[_Record]), "record {}")
    return CocoResults(found, records[0] if records else {})


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {list(value)[:5]}"
    return "a list and then other values" if isinstance(value, list) else "a single value"


def _from_dataset(path: PathLike, content: dict[str, Any]) -> CocoResults:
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
    found = _to_detections(path, dataset.annotations, "annotations[{}]")
    with coco.naming(path):
        images = coco.to_images(dataset.images) if dataset.images else None
        classes = coco.to_classes(dataset.categories) if dataset.categories else None
    return CocoResults(found, records[0] if records else {}, images, classes)


def _to_detections(path: PathLike, records: list[_Record], record_name: str) -> Detections:
    with coco.naming(path):
        return Detections._trusted(
            boxes=coco.box_column(records, record_name),
            scores=coco.finite(np.array([record.score for record in records]), record_name, "score"),
            class_ids=coco.id_column(records, "category_id"),
            image_ids=coco.id_column(records, "image_id"),
        )
