"""Ultralytics' NDJSON data set: a line about the set, then a line for each image with its YOLO rows."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from detectval._arrays import Array
from detectval._shapes import Ragged, RowName
from detectval.errors import InputError
from detectval.formats._builder import as_type, values_in
from detectval.formats._folders import chosen_split
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._images import file_images, folder_beside
from detectval.formats._names import names_in_yaml
from detectval.formats._raw_boxes import RawBoxes, must_be_pixels
from detectval.formats.yolo.layout import BOX_VALUES, LayoutHints, infer_layout
from detectval.formats.yolo.rows import boxes_in, check_numbers, with_shapes

_Row = Annotated[list[float], Meta(min_length=1 + BOX_VALUES)]
_Side = Annotated[float, Meta(ge=0, lt=2**31)]
_KINDS = {"detect": "boxes", "segment": "segments", "pose": "pose", "obb": "obb"}


class _Header(Struct):
    task: str = "detect"
    class_names: dict[str, str] | list[str] | None = None
    kpt_shape: tuple[Annotated[int, Meta(ge=1, lt=2**20)], Annotated[int, Meta(ge=2, le=3)]] | None = None
    path: str = ""


class _Image(Struct):
    file: str
    split: str = "val"
    width: _Side | None = None
    height: _Side | None = None
    annotations: dict[str, list[_Row]] | None = None


class UltralyticsNdjson(Format):
    title = "Ultralytics' NDJSON"

    def recognises(self, source: BoxSource) -> bool:
        keys = source.json_keys
        return "type" in keys and ("class_names" in keys or {"task", "file", "split"} <= keys)

    def has_splits(self, source: BoxSource) -> bool:
        return True

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        path = source.path
        header, records = _content(path)
        split = chosen_split(path, list(dict.fromkeys(image.split for _, image in records)), options.split)
        records = [(place, image) for place, image in records if image.split == split]
        sizes = [[image.width or 0, image.height or 0] for _, image in records]
        images = file_images(path, [image.file for _, image in records], sizes=sizes)
        usual = path.parent / header.path / "images" / split
        folder = options.images or (usual if usual.is_dir() else folder_beside(path, images))
        parts = [_rows(place, image, _KINDS[header.task]) for place, image in records]
        image_rows = np.repeat(np.arange(len(parts)), list(map(len, parts)))

        def place(row: int) -> str:
            return (
                f"{records[image_rows[row]][0]}, row {row - np.searchsorted(image_rows, image_rows[row]) + 1}"
            )

        labels, rows = _numbers(list(chain.from_iterable(parts)), place)
        count, values = header.kpt_shape or (0, 3)
        iou_type = {"segment": "segm", "pose": "keypoints", "obb": "obb"}.get(header.task, options.iou_type)
        layout = infer_layout(rows, image_rows, LayoutHints(False, None, iou_type, count, values), place)
        boxes = boxes_in(layout)
        if (large := must_be_pixels(boxes)).any():
            raise InputError(
                f"{place(int(large.argmax()))}: the box must be in fractions of the image's size"
            )
        raw = RawBoxes(
            path, boxes, labels, image_rows, images.replace_unchecked(folder=folder), place, "cxcywh"
        )
        classes = names_in_yaml(path, {"names": header.class_names})
        return with_shapes(replace(raw, normalised=True, numbering="index", classes=classes), layout)


FORMAT = UltralyticsNdjson()


def _content(path: Path) -> tuple[_Header, list[tuple[str, _Image]]]:
    values = as_type(path, values_in(path), list[dict[str, Any]])
    kinds = [value.get("type") for value in values]
    if kinds.count("dataset") != 1:
        raise InputError(
            f"{path}: must have one record of the type `dataset`, but has {kinds.count('dataset')}"
        )
    header = as_type(f"{path}: the record `dataset`", values[kinds.index("dataset")], _Header)
    if header.task not in _KINDS:
        raise InputError(f"{path}: is a data set for the task {header.task!r}, which has no boxes")
    places = ((f"{path}: record {at}", value) for at, value in enumerate(values) if kinds[at] != "dataset")
    return header, [(place, as_type(place, value, _Image)) for place, value in places]


def _rows(place: str, image: _Image, kind: str) -> list[list[float]]:
    """Return an image's rows for the set's task, or else its only rows, whose key has had other names."""
    lists = {key: rows for key, rows in (image.annotations or {}).items() if rows}
    if kind not in lists and len(lists) > 1:
        raise InputError(f"{place}: has {' and '.join(lists)}, but no `{kind}`, which the set's task needs")
    return lists.get(kind) or next(iter(lists.values()), [])


def _numbers(rows: list[list[float]], place: RowName) -> tuple[Array, Ragged]:
    """Return the classes, and what follows them."""
    numbers, lengths = (
        np.fromiter(chain.from_iterable(rows), np.float64),
        np.array(list(map(len, rows)), np.int64),
    )
    ends = lengths.cumsum()
    geometry = Ragged(numbers, ends - lengths + 1, ends)
    check_numbers(numbers[ends - lengths], geometry, place)
    return numbers[ends - lengths].astype(np.int64), geometry
