"""COCO results: an array of records, one record a line, or a whole data set with scores."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detectval._arrays import Array, text_array
from detectval._files import PathLike
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._file_names import stem_of
from detectval.data._ids import ABSENT, is_text, positions
from detectval.data._lists import normalise_name
from detectval.errors import InputError
from detectval.formats._format import UnknownFormatError
from detectval.formats._json import errors_naming, opened, parse
from detectval.formats._raw_boxes import Results
from detectval.formats.coco.records import (
    ANNOTATION,
    RECORD,
    Annotations,
    Document,
    annotations_of,
    track_fields_of,
    track_keys,
)
from detectval.formats.coco.scanning import scan_document
from detectval.formats.coco.shapes import (
    KEYS_BY_SHAPE,
    ROTATION,
    Extents,
    iou_types_in,
    is_rotated,
    keys_of,
    upright,
    with_visibility,
)
from detectval.formats.coco.truth import to_classes, to_images

_KEYS = ("image_id", "category_id", "bbox", "score")


def to_results(path: PathLike, document: Document, iou_type: str, truth: GroundTruth) -> Results:
    """Parse the records. The truth says how many points a pose has, and which class names are known."""
    points = truth.origin.keypoint_count if truth.keypoints is None else truth.keypoints.shape[1]
    records = with_visibility(document.annotations.located(path), points)
    first, header = document.first_record, document.header or {}
    with errors_naming(path):
        found = to_detections(records, iou_type)
        images = to_images(header["images"]) if header.get("images") else None
        classes = to_classes(header["categories"]) if header.get("categories") else None
        classes = classes or _named_in_records(records, truth.classes)
    name, id_ = first.get("file_name"), first.get("image_id")
    is_stem = isinstance(name, str) and stem_of(name).lstrip("0") == str(id_).lstrip("0")
    return Results(
        path,
        found,
        lambda row: f"{path}: {records.name(row)}",
        images,
        classes,
        iou_types_in(records, first),
        has_boxes=not records.count or bool(records.has("bbox")[0]),
        by_ultralytics=images is None and is_stem,
    )


def result_keys(iou_type: str, first: Mapping[str, Any]) -> list[str]:
    """Return the keys to read from results.

    Shapes are read to be scored, or because the boxes follow from them.
    """
    box = first.get("bbox")
    has_box = box is not None and (not isinstance(box, list | tuple) or len(box) > 0)
    giving_boxes = [] if has_box else [key for kind in KEYS_BY_SHAPE.values() for key in kind.keys]
    extras = [key for key in ("category_name", *giving_boxes) if key in first]
    has_rotation = isinstance(attributes := first.get("attributes"), Mapping) and (
        isinstance(attributes.get("rotation", 0), int | float)
    )
    extras += [ROTATION] * has_rotation
    return list(dict.fromkeys([*_KEYS, *keys_of(iou_type).keys, *extras, *track_keys(first)]))


def read_results(path: PathLike, iou_type: str) -> Document:
    """Parse a file of results, with the scanner if it can."""
    with opened(path) as file:
        if document := scan_document(path, file, functools.partial(result_keys, iou_type)):
            return document
        file.seek(0)
        first, *more = values = parse(path, file.read())
    if more and all(isinstance(value, list) for value in values):
        return results_of(path, [record for value in values for record in value], iou_type)
    is_record = isinstance(first, dict) and "image_id" in first and "annotations" not in first
    return results_of(path, values if more or is_record else first, iou_type)


def results_of(path: PathLike, content: Any, iou_type: str, *, with_areas: bool = False) -> Document:
    """Parse results that are already dicts."""
    header = dict(content) if isinstance(content, Mapping) and "annotations" in content else None
    records = content if header is None else header.pop("annotations")
    is_list = isinstance(records, list | tuple)
    first = dict(records[0]) if is_list and records and isinstance(records[0], Mapping) else {}
    if not is_list or (first and first.keys().isdisjoint(_KEYS)):
        held = f"the keys {list(first or records)[:5]}" if first or isinstance(records, Mapping) else "none"
        raise UnknownFormatError(
            f"{path}: COCO results are a list of records with image_id, category_id, bbox and score, or a "
            f"dataset with such `annotations`, but this has {held}"
        )
    with errors_naming(path):
        keys = result_keys(iou_type, first) + ["area"] * (with_areas and "area" in first)
        return Document(
            annotations_of(records, keys, RECORD if header is None else ANNOTATION), first, header
        )


def to_detections(records: Annotations, iou_type: str) -> Detections:
    """Return the records as detections, under their own ids."""
    if records.record_name == ANNOTATION and "score" not in records:
        raise InputError(
            "no annotation has a score, so this looks like ground truth; the detections come second"
        )
    if "category_id" not in records and records.is_complete("category_name"):
        names = records.columns["category_name"]
        as_text = names._replace(values=text_array(list(map(str, names.values.tolist()))))
        records = replace(records, columns={**records.columns, "category_id": as_text})
    image_ids, class_ids, scores = (
        records.required(key).values for key in ("image_id", "category_id", "score")
    )
    stated = records.lists("bbox", 4)
    boxes, areas = _extents(records, stated)
    shape = keys_of(iou_type).of_results(records, stated)
    return Detections.make_unchecked(
        boxes=boxes,
        scores=scores,
        class_ids=class_ids,
        image_ids=image_ids,
        fields=track_fields_of(records),
        areas=records.required("area").values if "area" in records else areas,
        **({} if shape is None else {shape.field: shape}),
    )


def _extents(records: Annotations, boxes: Array) -> Extents:
    """Return the results' boxes and areas.

    As in pycocotools, the first record decides whether areas are those of boxes or of another shape.
    """
    if records.is_complete("bbox") or records.has("bbox")[0]:
        if not is_rotated(records):
            records.required("bbox")
            return Extents(boxes, None)
        return Extents(upright(records, boxes), boxes[:, 2] * boxes[:, 3])
    for kind in KEYS_BY_SHAPE.values():
        if any(records.has(key)[0] for key in kind.keys):
            return kind.measure_results(records, boxes)
    raise InputError(f"{records.name(0)} has no bbox, segmentation, keypoints or poly")


def _named_in_records(records: Annotations, known: Classes) -> Classes | None:
    """Return the classes that `category_name` spells out, unless none of those names is among the `known`."""
    if "category_name" not in records or "category_id" not in records or not known.named:
        return None
    all_ids, names = (records.columns[key].values for key in ("category_id", "category_name"))
    named = np.flatnonzero(records.has("category_name"))
    ids = all_ids[named]
    distinct, firsts, rows = np.unique(ids, return_index=True, return_inverse=True)
    if (positions(all_ids, distinct) == ABSENT).any():
        return None
    own_names = list(map(str, names[firsts].tolist()))
    only_repeat_ids = not is_text(ids) and own_names == list(map(str, distinct.tolist()))
    if only_repeat_ids or set(map(normalise_name, own_names)).isdisjoint(map(normalise_name, known.names)):
        return None
    if (clash := names != names[firsts][rows]).any():
        row = int(clash.argmax())
        raise InputError(
            f"{records.name(named[row])}: the class {ids[row]} is called {str(names[row])!r} here, but "
            f"{own_names[rows[row]]!r} in {records.name(named[firsts[rows[row]]])}"
        )
    return Classes(distinct, names=own_names).replace_unchecked(declared=False)
