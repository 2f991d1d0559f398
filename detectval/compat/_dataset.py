"""pycocotools' COCO, which makes a dict for each annotation, and an index of them, only when asked."""

from __future__ import annotations

import copy
import io
import json
import os
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from pycocotools.coco import COCO as PlainCOCO

from detectval._arrays import Array
from detectval._decisions import accepting
from detectval._files import PathLike, protect
from detectval._jit import collector_paused
from detectval._shapes import Masks
from detectval.compat._records import (
    Columns,
    Deferred,
    Dicts,
    Unsupported,
    detection_columns,
    detection_keys,
    errors_as_unsupported,
    inherits,
    object_columns,
    object_keys,
)
from detectval.data._rows import columns_of
from detectval.errors import InputError, warn
from detectval.formats.coco.records import Document, annotations_of
from detectval.formats.coco.results import result_keys, to_detections
from detectval.formats.coco.scanning import scan_document
from detectval.formats.coco.truth import repeated_ids

ANNOTATION_ATTRIBUTES = ("dataset", "anns", "imgToAnns", "catToImgs")

_PICKLE_VERSION = 2


def has_box(result: dict[str, Any]) -> bool:
    box = result.get("bbox", [])
    if not isinstance(box, list | tuple):
        raise Unsupported
    return box != []


def complete_boxes(results: Dicts) -> None:
    """Add area, id and iscrowd to boxes. Outlines are slow and seldom used, so `add_outlines` waits."""
    for number, result in enumerate(results, 1):
        box = result["bbox"]
        result["area"], result["id"], result["iscrowd"] = box[2] * box[3], number, 0


def add_outlines(results: Dicts) -> None:
    for result in results:
        if "segmentation" not in result:
            left, top, width, height = result["bbox"][:4]
            right, bottom = left + width, top + height
            result["segmentation"] = [[left, top, left, bottom, right, bottom, right, top]]


def complete_shapes(results: Dicts) -> None:
    """Add what pycocotools' loadRes adds to results that have no boxes."""
    if "segmentation" in results[0]:
        _complete_masks(results)
    elif "keypoints" in results[0]:
        _complete_poses(results)
    else:
        raise Unsupported


def _complete_masks(results: Dicts) -> None:
    given = list(map(itemgetter("segmentation"), results))
    if not all(type(mask) is dict and type(mask.get("counts")) in (str, bytes) for mask in given):
        raise Unsupported
    with errors_as_unsupported():
        masks = Masks.of(given).drawn()
    rows = zip(results, masks.areas().astype(np.uint32), masks.bounds(), strict=True)
    for number, (result, area, box) in enumerate(rows, 1):
        result["area"] = area
        result.setdefault("bbox", box)
        result["id"], result["iscrowd"] = number, 0


def _complete_poses(results: Dicts) -> None:
    try:
        poses = np.array(list(map(itemgetter("keypoints"), results))).reshape(len(results), -1, 3)
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises the last
        raise Unsupported from error
    if poses.dtype.kind not in "if" or not poses.size:
        raise Unsupported
    left, top = poses[:, :, 0].min(axis=1), poses[:, :, 1].min(axis=1)
    width, height = poses[:, :, 0].max(axis=1) - left, poses[:, :, 1].max(axis=1) - top
    rows = zip(results, width * height, left, top, width, height, strict=True)
    for number, (result, area, *box) in enumerate(rows, 1):
        result["area"], result["id"], result["bbox"] = area, number, box


class CocoSource:
    """What a COCO object was loaded from. It gives columns, and builds dicts only on request.

    `header` is the part of `dataset` that exists as real objects from the start: all but annotations.

    A file's `content` is its bytes and not its path, since callers often delete it as soon as it is loaded.
    """

    kind: ClassVar[str]  # names it in pickles
    holds_truth: ClassVar[bool] = False

    def __init__(self, content: Any, header: dict[str, Any]) -> None:
        self.content, self.header = content, header

    def columns(self, iou_type: str, image_ids: Sequence[Any]) -> Columns:
        """Return the columns of at least the annotations on these images."""
        raise NotImplementedError

    def attributes(self) -> dict[str, Any]:
        """Return what pycocotools would have built. Threads that race for it all get the same objects."""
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
        """Return only these images' rows if they are few, so that a batch does not pay for the whole file."""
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
            with errors_as_unsupported():
                self._columns[iou_type] = self._read_columns(iou_type)
        return self._columns[iou_type]

    def _read_columns(self, iou_type: str) -> Columns:
        raise NotImplementedError

    def _scan(self, keys: Any) -> Document:
        if (document := scan_document("the file", io.BytesIO(self.content), keys)) is None:
            raise Unsupported
        return document


class TruthFile(_File):
    kind, holds_truth = "truth file", True

    @classmethod
    def read(cls, content: bytes) -> TruthFile:
        file = cls(content, {})
        records, _, header = file._scan(lambda _: object_keys("bbox"))
        if header is None or not header.keys() >= {"images", "categories"}:
            raise Unsupported
        with errors_as_unsupported():
            file.header, file._columns["bbox"] = header, object_columns(records, "bbox")
        if len(repeats := repeated_ids(records)):
            message = (
                f"Annotation ids are repeated, such as {repeats[0]}. As in pycocotools, the last annotation "
                "with an id is scored in place of the others; number them anew."
            )
            warn("repeated-annotation-ids", message)
            raise Unsupported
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
            raise Unsupported
        return file

    def _read_columns(self, iou_type: str) -> Columns:
        records, first, header = self._scan(lambda first: result_keys(iou_type, first))
        if (
            header is not None
            or "caption" in first
            or first.keys().isdisjoint(("bbox", "segmentation", "keypoints"))
        ):
            raise Unsupported
        with accepting("boxes-as-masks"):  # as pycocotools does
            found = to_detections(records, iou_type)
        return columns_of(found) | {"ids": np.arange(1, records.count + 1)}

    def _indexed(self) -> Any:
        results = json.loads(self.content)
        coco = load_results(self.header, list(map(itemgetter("image_id"), results)), results)
        coco.dataset |= self.header
        return coco


class ResultsList(CocoSource):
    """The caller's own dicts, which are read anew each time, as they may have been changed."""

    kind = "results list"

    def __init__(self, content: Dicts, header: dict[str, Any]) -> None:
        super().__init__(content, header)
        self._members = list(content)  # as an index does, this outlasts changes to the list

    @staticmethod
    def read(results: list[Any], header: dict[str, Any], known_images: Any) -> ResultsList:
        if not results or type(results[0]) is not dict or "caption" in results[0]:
            raise Unsupported
        if not set(map(itemgetter("image_id"), results)) <= known_images:
            raise Unsupported
        if has_box(results[0]):
            complete_boxes(results)
            return BoxesList(results, header)
        complete_shapes(results)
        return ResultsList(results, header)

    def columns(self, iou_type: str, image_ids: Sequence[Any]) -> Columns:
        with errors_as_unsupported():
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
    """Call pycocotools' loadRes with only what it needs of the truth."""
    truth = SimpleNamespace(dataset=header, getImgIds=lambda: image_ids, loadNumpyAnnotations=from_array)
    return PlainCOCO.loadRes(truth, results)


class COCO(PlainCOCO):  # type: ignore[misc]
    """Ground truth or results, with the methods and attributes of `pycocotools.coco.COCO`."""

    __module__ = "detectval.compat"
    _unparsed: CocoSource | None = None

    dataset: Any = Deferred("_index_annotations")
    anns = Deferred("_index_annotations")
    imgToAnns = Deferred("_index_annotations")
    catToImgs = Deferred("_index_annotations")
    imgs = Deferred("_index_header")
    cats = Deferred("_index_header")

    def __init__(self, annotation_file: PathLike | None = None) -> None:
        PlainCOCO.__init__(self)
        if annotation_file is None:
            return
        print("loading annotations into memory...")
        start, content, file = time.perf_counter(), _content(annotation_file), None
        with suppress(Unsupported):
            file = TruthFile.read(content) if inherits(self, "createIndex") else None
        with collector_paused():
            dataset = json.loads(content) if file is None else file.header
        if not isinstance(dataset, dict):
            raise AssertionError(f"annotation file format {type(dataset)} not supported")
        print(f"Done (t={time.perf_counter() - start:0.2f}s)")
        self.dataset = dataset
        self.createIndex()
        if file is not None:
            self._defer_to(file, ANNOTATION_ATTRIBUTES)

    def _defer_to(self, source: CocoSource, names: tuple[str, ...]) -> None:
        self._unparsed = source
        for name in names:
            del self.__dict__[name]

    def _index_header(self) -> None:
        if (source := self._unparsed) is not None:
            for name, section in (("imgs", "images"), ("cats", "categories")):
                if name not in vars(self):
                    self.__dict__.setdefault(name, {each["id"]: each for each in source.header[section]})

    def _index_annotations(self) -> None:
        if (source := self._unparsed) is not None:
            self._index_header()
            for name, value in source.attributes().items():
                self.__dict__.setdefault(name, value)
            self._unparsed = None

    def __copy__(self) -> COCO:
        self._index_annotations()  # a shallow copy shares the dicts, so they must exist
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Return the state as builtins only, so that a pickle outlasts any change to this package."""
        attributes = dict(vars(self))
        source = attributes.pop("_unparsed", None)
        loaded = source and {"kind": source.kind, "content": source.content, "header": source.header}
        return {"version": _PICKLE_VERSION, "attributes": attributes, "source": loaded}

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_ours = state.keys() == {"version", "attributes", "source"}  # pycocotools pickles bare attributes
        if is_ours and state["version"] > _PICKLE_VERSION:
            raise InputError(
                "this COCO object was pickled by a later release of detectval; upgrade to open it"
            )
        self.__dict__.update(state["attributes"] if is_ours else state)
        if is_ours and (loaded := state["source"]):
            self._unparsed = SOURCES[loaded["kind"]](loaded["content"], loaded["header"])

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        """Return the ids of the categories that pass all the given filters."""
        return PlainCOCO.getCatIds(SimpleNamespace(dataset=header_of(self)), catNms, supNms, catIds)

    def loadRes(self, resFile: Any) -> COCO:
        """Return results from a file, a list of dicts or an (N, 7) array."""
        # torchvision calls this on the class, with a `self` that may be pycocotools' own.
        start, header, results = time.perf_counter(), header_of(self), COCO()
        is_file = isinstance(resFile, str | os.PathLike)
        content: Any = _content(resFile) if is_file else resFile
        if "categories" in header and (is_file or type(content) is list):
            images = self.imgs.keys() if inherits(self, "getImgIds") else set(self.getImgIds())
            with suppress(Unsupported), collector_paused():
                source = (ResultsFile if is_file else ResultsList).read(content, _copied(header), images)
                print(f"Loading and preparing results...\nDONE (t={time.perf_counter() - start:0.2f}s)")
                print("creating index...\nindex created!")
                results._defer_to(source, (*ANNOTATION_ATTRIBUTES, "imgs", "cats"))
                return results
        with collector_paused():
            content = json.loads(content) if is_file else content
            loaded = load_results(header, self.getImgIds(), content, self.loadNumpyAnnotations)
        results.__dict__.update(vars(loaded))
        return results


def untouched_source(coco: Any) -> CocoSource | None:
    """Return what `coco` was loaded from, as long as nobody can have changed its index."""
    return getattr(coco, "_unparsed", None) if vars(coco).keys().isdisjoint(ANNOTATION_ATTRIBUTES) else None


def header_of(coco: Any) -> dict[str, Any]:
    """Return `dataset`, perhaps without its annotations."""
    source = untouched_source(coco)
    return coco.dataset if source is None else source.header


def _content(path: PathLike) -> bytes:
    protect(path)
    return Path(path).read_bytes()


def _copied(header: dict[str, Any]) -> dict[str, Any]:
    """Return what results take over from the truth."""
    info, categories = copy.deepcopy(header.get("info", {})), header["categories"]
    are_flat = {type(value) for each in categories for value in each.values()} <= {int, str}
    categories = list(map(dict, categories)) if are_flat else copy.deepcopy(categories)  # once for each batch
    return {"info": info, "images": list(header["images"]), "categories": categories}
