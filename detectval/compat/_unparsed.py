"""Files kept as bytes and columns, which become dicts only if someone asks for those."""

from __future__ import annotations

import io
import json
from contextlib import redirect_stdout
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
from pycocotools.coco import COCO as PlainCOCO

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.compat._records import Columns, Unusual, object_shapes
from detectval.data import Detections
from detectval.data.internal import is_text
from detectval.errors import warn
from detectval.io.internal import Box, box_column, collector_paused, decode_with_shapes, first_record, scan

ANNOTATION_ATTRIBUTES = ("dataset", "anns", "imgToAnns", "catToImgs")
_UNDECODABLE = (ValueError, msgspec.DecodeError, RecursionError)


class UnparsedFile:
    """Holds the content and not the path, since callers often delete a file as soon as it is loaded.

    `header` is the part of `dataset` that exists as real objects from the start: images, categories, info.
    """

    def __init__(self, content: bytes, header: dict[str, Any]) -> None:
        self.content, self.header = content, header
        self._columns: dict[str, Columns] = {}

    @collector_paused()
    def columns(self, iou_type: str) -> Columns:
        if iou_type not in self._columns:
            self._columns[iou_type] = self._read_columns(iou_type)
        return self._columns[iou_type]

    def attributes(self) -> dict[str, Any]:
        """What pycocotools would have built. Threads that race for it all get the same objects."""
        with redirect_stdout(io.StringIO()):
            built = vars(self._index(json.loads(self.content)))
        return vars(self).setdefault("_attributes", {name: built[name] for name in ANNOTATION_ATTRIBUTES})

    def _read_columns(self, iou_type: str) -> Columns:
        raise NotImplementedError

    def _index(self, parsed: Any) -> Any:
        raise NotImplementedError


class _Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: int | str
    category_id: int | str
    bbox: Box
    area: float
    iscrowd: int | bool


class _Dataset(msgspec.Struct):
    images: list[dict[str, Any]]
    annotations: list[_Annotation]
    categories: list[dict[str, Any]]
    info: Any = msgspec.UNSET


class TruthFile(UnparsedFile):
    def __init__(self, content: bytes) -> None:
        try:
            dataset = msgspec.json.decode(content, type=_Dataset)
        except _UNDECODABLE as error:
            raise Unusual from error
        header = {name: getattr(dataset, name) for name in ("info", "images", "categories")}
        super().__init__(content, {name: part for name, part in header.items() if part is not msgspec.UNSET})
        records = dataset.annotations
        self._columns["bbox"] = {
            "ids": _ids(records, "id"),
            "image_ids": _ids(records, "image_id"),
            "class_ids": _ids(records, "category_id"),
            "boxes": box_column(records, "annotations[{}]"),
            "areas": np.fromiter(map(attrgetter("area"), records), np.float64, len(records)),
            "crowd": np.fromiter(map(attrgetter("iscrowd"), records), bool, len(records)),
        }
        ids = np.sort(self._columns["bbox"]["ids"])
        if len(repeats := ids[1:][ids[1:] == ids[:-1]]):
            message = (
                f"Annotation ids are repeated, such as {repeats[0]}. As in pycocotools, the last annotation "
                "with an id is scored in place of the others; number them anew."
            )
            warn("repeated-annotation-ids", message)
            raise Unusual

    def _read_columns(self, iou_type: str) -> Columns:
        return self._columns["bbox"] | object_shapes(self._field, iou_type)

    def _field(self, key: str) -> list[Any]:
        record = msgspec.defstruct("Record", [key], gc=False)
        dataset: Any = msgspec.defstruct("Dataset", [("annotations", list[record])])  # type: ignore[valid-type]
        try:
            return list(map(attrgetter(key), msgspec.json.decode(self.content, type=dataset).annotations))
        except _UNDECODABLE as error:
            raise Unusual from error

    def _index(self, parsed: Any) -> Any:
        coco = SimpleNamespace(dataset=parsed | self.header)
        PlainCOCO.createIndex(coco)
        return coco


def _ids(records: list[_Annotation], key: str) -> Array:
    values = list(map(attrgetter(key), records))
    ids = np.array(values) if values else np.empty(0, np.int64)
    if ids.dtype.kind != "i" and set(map(type, values)) != {str}:
        raise Unusual
    return ids


class ResultsFile(UnparsedFile):
    def __init__(self, path: PathLike, content: bytes, header: dict[str, Any], image_ids: list[Any]) -> None:
        super().__init__(content, header)
        self._path, self._image_ids = path, image_ids
        first = first_record(io.BytesIO(content))
        if "caption" in first:
            raise Unusual
        if first.get("bbox"):
            columns = self.columns("bbox")
        else:
            columns = self._columns["bbox"] = self.columns("segm" if "segmentation" in first else "keypoints")
        ids = columns["image_ids"]
        if not set(ids[np.flatnonzero(ids[1:] != ids[:-1])].tolist() + ids[-1:].tolist()) <= set(image_ids):
            raise Unusual
        if is_text(columns["class_ids"]) and not all(isinstance(c["id"], str) for c in header["categories"]):
            raise Unusual  # numbers among the text have become text too

    def _read_columns(self, iou_type: str) -> Columns:
        if iou_type == "bbox":
            found = scan(lambda: io.BytesIO(self.content))
        else:
            found = decode_with_shapes(self._path, self.content, iou_type)
        if not found:
            raise Unusual
        columns = {name: getattr(found, name) for name in Detections._ROW_FIELDS}
        columns["ids"] = np.arange(1, len(found) + 1)
        return {name: column for name, column in columns.items() if column is not None}

    def _index(self, parsed: Any) -> Any:
        coco = load_results(self.header, self._image_ids, parsed)
        coco.dataset |= self.header
        return coco


def load_results(header: dict[str, Any], image_ids: list[Any], results: Any, from_array: Any = None) -> Any:
    """pycocotools' loadRes, given only what it needs of the truth."""
    truth = SimpleNamespace(dataset=header, getImgIds=lambda: image_ids, loadNumpyAnnotations=from_array)
    return PlainCOCO.loadRes(truth, results)
