"""What a COCO object was loaded from. It gives columns, and is indexed only if someone asks for dicts."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cached_property
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from pycocotools.coco import COCO as PlainCOCO

from detectval._arrays import Array
from detectval.compat._completing import Results, add_outlines, complete_boxes, complete_shapes, has_box
from detectval.compat._records import (
    Columns,
    Unusual,
    detection_columns,
    detection_keys,
    faults_as_unusual,
    object_columns,
    object_keys,
)
from detectval.data.internal import columns_of
from detectval.errors import warn
from detectval.formats.internal import (
    Document,
    annotations_of,
    repeated_ids,
    result_keys,
    scan_document,
    to_detections,
)

ANNOTATION_ATTRIBUTES = ("dataset", "anns", "imgToAnns", "catToImgs")


class CocoSource:
    """`header` is the part of `dataset` that exists as real objects from the start: all but annotations.

    A file's `content` is its bytes and not its path, since callers often delete it as soon as it is loaded.
    """

    kind: ClassVar[str]  # names it in pickles
    holds_truth: ClassVar[bool] = False

    def __init__(self, content: Any, header: dict[str, Any]) -> None:
        self.content, self.header = content, header

    def columns(self, iou_type: str, image_ids: Sequence[Any]) -> Columns:
        """Those of at least the annotations on these images."""
        raise NotImplementedError

    def attributes(self) -> dict[str, Any]:
        """What pycocotools would have built. Threads that race for it all get the same objects."""
        with redirect_stdout(io.StringIO()):
            built = vars(self._indexed())
        return vars(self).setdefault("_attributes", {name: built[name] for name in ANNOTATION_ATTRIBUTES})

    def _indexed(self) -> Any:
        raise NotImplementedError


class _File(CocoSource):
    def __init__(self, content: bytes, header: dict[str, Any]) -> None:
        super().__init__(content, header)
        self._columns: dict[str, Columns] = {}

    def columns(self, iou_type: str, image_ids: Sequence[Any]) -> Columns:
        """Those who evaluate batch by batch should not pay for the whole file at every step."""
        columns, wanted = self._all_columns(iou_type), np.asarray(image_ids)
        if (
            2 * len(wanted) > len(self.header["images"])
            or wanted.dtype.kind != columns["image_ids"].dtype.kind
        ):
            return dict(columns)
        order, sorted_ids = self._by_image
        spans = zip(
            *(sorted_ids.searchsorted(wanted, side).tolist() for side in ("left", "right")), strict=True
        )
        rows = np.concatenate([order[start:end] for start, end in spans])
        return {name: column[rows] for name, column in columns.items()}

    @cached_property
    def _by_image(self) -> tuple[Array, Array]:
        ids = self._all_columns("bbox")["image_ids"]
        order = np.argsort(ids, kind="stable")
        return order, ids[order]

    def _all_columns(self, iou_type: str) -> Columns:
        if iou_type not in self._columns:
            with faults_as_unusual():
                self._columns[iou_type] = self._read_columns(iou_type)
        return self._columns[iou_type]

    def _read_columns(self, iou_type: str) -> Columns:
        raise NotImplementedError

    def _scan(self, keys: Any) -> Document:
        if (document := scan_document("the file", io.BytesIO(self.content), keys)) is None:
            raise Unusual
        return document


class TruthFile(_File):
    kind, holds_truth = "truth file", True

    @classmethod
    def read(cls, content: bytes) -> TruthFile:
        file = cls(content, {})
        records, _, header = file._scan(lambda _: object_keys("bbox"))
        if header is None or not header.keys() >= {"images", "categories"}:
            raise Unusual
        with faults_as_unusual():
            file.header, file._columns["bbox"] = header, object_columns(records, "bbox")
        if len(repeats := repeated_ids(records)):
            message = (
                f"Annotation ids are repeated, such as {repeats[0]}. As in pycocotools, the last annotation "
                "with an id is scored in place of the others; number them anew."
            )
            warn("repeated-annotation-ids", message)
            raise Unusual
        return file

    def _read_columns(self, iou_type: str) -> Columns:
        return object_columns(self._scan(lambda _: object_keys(iou_type)).annotations, iou_type)

    def _indexed(self) -> Any:
        return _with_index(json.loads(self.content) | self.header)


class ResultsFile(_File):
    kind = "results file"

    @classmethod
    def read(cls, content: bytes, header: dict[str, Any], known_images: Any) -> ResultsFile:
        file = cls(content, header)
        ids = file._all_columns("bbox")["image_ids"]
        if not set(ids[np.flatnonzero(ids[1:] != ids[:-1])].tolist() + ids[-1:].tolist()) <= known_images:
            raise Unusual
        return file

    def _read_columns(self, iou_type: str) -> Columns:
        records, first, header = self._scan(lambda first: result_keys(iou_type, first))
        if (
            header is not None
            or "caption" in first
            or first.keys().isdisjoint(("bbox", "segmentation", "keypoints"))
        ):
            raise Unusual
        return columns_of(to_detections(records, iou_type)) | {"ids": np.arange(1, records.count + 1)}

    def _indexed(self) -> Any:
        results = json.loads(self.content)
        coco = load_results(self.header, list(map(itemgetter("image_id"), results)), results)
        coco.dataset |= self.header
        return coco


class ResultsList(CocoSource):
    """The caller's own dicts, which are read anew each time, as they may have been changed."""

    kind = "results list"

    def __init__(self, content: Results, header: dict[str, Any]) -> None:
        super().__init__(content, header)
        self._members = list(content)  # as an index does, this outlasts changes to the list

    @staticmethod
    def read(results: list[Any], header: dict[str, Any], known_images: Any) -> ResultsList:
        if not results or type(results[0]) is not dict or "caption" in results[0]:
            raise Unusual
        if not set(map(itemgetter("image_id"), results)) <= known_images:
            raise Unusual
        if has_box(results[0]):
            complete_boxes(results)
            return BoxesList(results, header)
        complete_shapes(results)
        return ResultsList(results, header)

    def columns(self, iou_type: str, image_ids: Sequence[Any]) -> Columns:
        with faults_as_unusual():
            return detection_columns(annotations_of(self._members, detection_keys(iou_type), "{}"), iou_type)

    def _indexed(self) -> Any:
        coco = _with_index(self.header | {"annotations": self._members})
        coco.dataset["annotations"] = self.content
        return coco


class BoxesList(ResultsList):
    """Results that get the outline of their box as a segmentation, once that can be seen."""

    kind = "boxes list"

    def columns(self, iou_type: str, image_ids: Sequence[Any]) -> Columns:
        if "segmentation" in detection_keys(iou_type):
            add_outlines(self._members)
        return super().columns(iou_type, image_ids)

    def _indexed(self) -> Any:
        add_outlines(self._members)
        return super()._indexed()


SOURCES = {source.kind: source for source in (TruthFile, ResultsFile, ResultsList, BoxesList)}


def _with_index(dataset: dict[str, Any]) -> Any:
    coco = SimpleNamespace(dataset=dataset)
    PlainCOCO.createIndex(coco)
    return coco


def load_results(header: dict[str, Any], image_ids: list[Any], results: Any, from_array: Any = None) -> Any:
    """pycocotools' loadRes, given only what it needs of the truth."""
    truth = SimpleNamespace(dataset=header, getImgIds=lambda: image_ids, loadNumpyAnnotations=from_array)
    return PlainCOCO.loadRes(truth, results)
