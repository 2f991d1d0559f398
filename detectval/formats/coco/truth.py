"""COCO ground truth: its annotations, images and categories."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._decisions import settle
from detectval._files import PathLike
from detectval._shapes import IOU_TYPES
from detectval.data import Classes, GroundTruth, Images
from detectval.data._ids import Id, as_ids, positions
from detectval.data._lists import in_order, starts_with_background
from detectval.data._origin import Origin
from detectval.data._rows import to_xywh
from detectval.errors import InputError, suppress_warnings, warn
from detectval.formats._format import UnknownFormatError
from detectval.formats._json import errors_naming, opened, parse
from detectval.formats.coco.records import (
    ANNOTATION,
    Annotations,
    Document,
    annotations_of,
    require_dicts,
    track_fields_of,
    track_keys,
    with_optional_keys,
)
from detectval.formats.coco.scanning import scan_document
from detectval.formats.coco.shapes import ROTATION_KEYS, iou_types_in, is_rotated, keys_of

_KEYS = ("image_id", "category_id", "bbox", "area", "iscrowd", "id", "ignore")
_SECTIONS = ("images", "annotations", "categories")

_CLASS_FIELDS = ("supercategory", "frequency", "keypoints", "skeleton")


def _keys(iou_types: Iterable[str]) -> list[str]:
    shapes = [key for iou_type in iou_types for key in keys_of(iou_type).keys]
    return list(dict.fromkeys([*_KEYS, *shapes]))


def read_dataset(path: PathLike, *iou_types: str) -> Document:
    """Parse a file of ground truth, with the scanner if it can."""
    with opened(path) as file:
        document = scan_document(
            path, file, lambda first: dict.fromkeys([*_keys(iou_types), *ROTATION_KEYS, *track_keys(first)])
        )
        if document and document.header is not None and document.header.keys() >= {"images", "categories"}:
            return document
        file.seek(0)
        dataset, *more = parse(path, file.read())
    return dataset_of(path, [dataset, *more] if more else dataset, *iou_types)


def dataset_of(path: PathLike, dataset: object, *iou_types: str) -> Document:
    """Parse ground truth that is already a dict."""
    first = dataset[0] if isinstance(dataset, list | tuple) and dataset else dataset
    if isinstance(first, Mapping) and first.keys() >= {"image_id", "score"}:
        raise InputError(
            f"{path}: COCO ground truth is one object with images, annotations and categories, but this is "
            "a list of results; the ground truth comes first"
        )
    if not isinstance(dataset, Mapping) or dataset.keys().isdisjoint(_SECTIONS):
        raise UnknownFormatError(f"{path}: is not COCO ground truth, with images, annotations and categories")
    if lacking := [section for section in _SECTIONS if section not in dataset]:
        raise InputError(f"{path}: has no `{lacking[0]}`, which COCO ground truth needs")
    records = dataset["annotations"]
    with errors_naming(path):
        if not isinstance(records, list | tuple):
            raise InputError(f"`annotations` must be a list, not {records!r:.60}")
        annotations = annotations_of(records, _keys(iou_types), ANNOTATION)
    first = records[0] if records else {}
    optional = [key for key in (*ROTATION_KEYS, *track_keys(first)) if key not in annotations]
    return Document(with_optional_keys(annotations, records, optional), first, dict(dataset))


def shapes_in_dataset(path: PathLike, dataset: object = None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the IoU types for which every annotation has a shape, and words for what else they hold."""
    kinds = {"segm": "segmentation", "keypoints": "keypoints"}
    try:
        with suppress_warnings():
            records, first, _ = (
                read_dataset(path, *kinds) if dataset is None else dataset_of(path, dataset, *kinds)
            )
    except InputError:
        return (), ("malformed masks or keypoints",)
    held = {name: records.is_complete(key) for name, key in kinds.items() if key in records and records.count}
    shapes = [name for name, is_whole in held.items() if is_whole] + ["obb"] * is_rotated(records)
    partial = [IOU_TYPES[name].noun for name, is_whole in held.items() if not is_whole]
    return tuple(shapes), (*partial, *["attributes"] * bool(first.get("attributes")))


def to_truth(path: PathLike, document: Document, iou_type: str, box_format: str | None) -> GroundTruth:
    """Return a parsed data set as ground truth."""
    box_format = settle("truth-box-format", user=box_format, file="xywh", default="xywh")
    records, header = document.annotations.located(path), document.header or {}
    with errors_naming(path):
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
            fields=track_fields_of(records),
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
    """Return the stated boxes as xywh, and the stated areas.

    NaN for what is not stated, and for an area that was worked out from numbers that are not xywh.
    """
    boxes, areas = records.lists("bbox", 4), records.numbers("area")
    if box_format == "xywh":
        return boxes, areas
    areas = np.where(areas == boxes[:, 2] * boxes[:, 3], np.nan, areas)
    return np.where(np.isnan(boxes), np.nan, to_xywh(np.nan_to_num(boxes), box_format)), areas


def repeated_ids(records: Annotations) -> Array:
    """Return the annotation ids that occur more than once."""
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
    """Return the classes without objects that are a background, or others' supercategory as in Roboflow's."""
    parents = [name if isinstance(name, str) else None for name in classes.fields.get("supercategory", ())]
    rows = [
        row
        for row, name in enumerate(classes.names if set(parents) & set(classes.names) else ())
        if name in parents[:row] + parents[row + 1 :]
    ]
    if starts_with_background(classes):
        rows = list({*rows, *positions(in_order(classes).ids[:1], classes.ids).tolist()})
    if not rows:
        return ()
    ids = classes.ids[rows]
    return tuple(ids[positions(ids, np.unique(labelled)) < 0].tolist())


def _keypoint_count(classes: Classes) -> int:
    lengths = {
        len(names) for names in classes.fields.get("keypoints", ()) if isinstance(names, list) and names
    }
    return lengths.pop() if len(lengths) == 1 else 0


def to_images(records: object) -> Images:
    """Return the `images` of a data set. Other keys, such as LVIS's lists of categories, become `fields`."""
    fields = _fields(records, "images")
    ids, names = fields.pop("id"), fields.pop("file_name", None)
    if names is None and "coco_url" in fields:
        # LVIS names an image only so. It draws on two of COCO's folders, so the folder is part of the name.
        names = [url and "/".join(str(url).split("/")[-2:]) for url in fields["coco_url"]]
    sizes = [_side_lengths(fields.get(side, [0] * len(ids)), side) for side in ("width", "height")]
    return Images(
        as_ids(ids, "images"),
        file_names=["" if name is None else name for name in names] if names else None,
        sizes=np.column_stack(sizes),
        fields=fields,
    )


def is_lvis(images: Images) -> bool:
    """Return whether the images are LVIS's, under whose rules an object's `ignore` has an effect."""
    return "not_exhaustive_category_ids" in images.fields


def to_classes(records: object) -> Classes:
    """Return the `categories` of a data set."""
    fields = _fields(records, "categories")
    ids, names = fields["id"], fields.get("name", [None] * len(fields["id"]))
    if odd := [row for row, name in enumerate(names) if isinstance(name, list | dict)]:
        raise InputError(f"categories[{odd[0]}]: name must be text, not {names[odd[0]]!r:.60}")
    # A category that is listed twice alike is still one category.
    pairs = zip(as_ids(ids, "categories").tolist(), names, strict=True)
    rows = {pair: row for row, pair in enumerate(pairs)}
    shown = [str(class_id if name is None else name) for class_id, name in rows]
    return Classes(
        [class_id for class_id, _ in rows],
        names=shown if any(name is not None for name in names) else None,
        fields={key: [fields[key][row] for row in rows.values()] for key in _CLASS_FIELDS if key in fields},
    )


def _fields(records: object, section: str) -> dict[str, list[Any]]:
    """Return every key's values, with None for a record that lacks it. Fail unless all have an id."""
    if not isinstance(records, list | tuple):
        raise InputError(f"`{section}` must be a list, not {records!r:.60}")
    require_dicts(records, section + "[{}]")
    fields = _uniform_fields(records) or {
        key: [record.get(key) for record in records]
        for key in dict.fromkeys(chain(["id"], chain.from_iterable(records)))
    }
    if None in fields["id"]:
        raise InputError(f"{section}[{fields['id'].index(None)}] has no id")
    return fields


def _uniform_fields(records: Sequence[Any]) -> dict[str, list[Any]] | None:
    """Return every key's values quickly, if all records have the same keys."""
    if len(set(map(len, records))) == 1:
        with suppress(KeyError):
            return {key: list(map(itemgetter(key), records)) for key in dict.fromkeys(["id", *records[0]])}
    return None


def _side_lengths(values: list[Any], side: str) -> Array:
    try:
        sides = np.fromiter([value or 0 for value in values], np.float64, len(values))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"images: {side} must be a number: {error}") from error
    return np.where(np.isfinite(sides) & (sides > 0), sides, 0)  # tools write -1 or NaN for unknown
