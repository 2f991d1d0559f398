"""pycocotools' COCO, without a dict for each annotation until one is wanted."""

from __future__ import annotations

import copy
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pycocotools.coco import COCO as PlainCOCO

from detectval._files import PathLike
from detectval.compat._deferred import Deferred, inherits
from detectval.compat._records import Unusual
from detectval.compat._unparsed import (
    ANNOTATION_ATTRIBUTES,
    ResultsFile,
    TruthFile,
    UnparsedFile,
    load_results,
)
from detectval.io.internal import collector_paused


class COCO(PlainCOCO):  # type: ignore[misc]
    """Ground truth or results, with the methods and attributes of `pycocotools.coco.COCO`."""

    _unparsed: UnparsedFile | None = None

    dataset: Any = Deferred("_parse_annotations")
    anns = Deferred("_parse_annotations")
    imgToAnns = Deferred("_parse_annotations")
    catToImgs = Deferred("_parse_annotations")

    def __init__(self, annotation_file: PathLike | None = None) -> None:
        PlainCOCO.__init__(self)
        if annotation_file is None:
            return
        print("loading annotations into memory...")
        start = time.perf_counter()
        content = Path(annotation_file).read_bytes()
        try:
            if not inherits(self, "createIndex"):
                raise Unusual
            file = TruthFile(content)
        except Unusual:
            file = None
        with collector_paused():
            dataset = json.loads(content) if file is None else file.header
        if not isinstance(dataset, dict):
            raise AssertionError(f"annotation file format {type(dataset)} not supported")
        print(f"Done (t={time.perf_counter() - start:0.2f}s)")
        self._index(dataset, file)

    def _index(self, dataset: dict[str, Any], file: UnparsedFile | None) -> None:
        self.dataset = dataset
        self.createIndex()
        if file is not None:
            self._unparsed = file
            for name in ANNOTATION_ATTRIBUTES:
                del self.__dict__[name]

    def _parse_annotations(self) -> None:
        if (file := self._unparsed) is not None:
            for name, value in file.attributes().items():
                self.__dict__.setdefault(name, value)
            self._unparsed = None

    def __copy__(self) -> COCO:
        self._parse_annotations()  # a shallow copy shares the dicts, so they must exist
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        return PlainCOCO.getCatIds(SimpleNamespace(dataset=_header(self)), catNms, supNms, catIds)

    def loadRes(self, resFile: Any) -> COCO:
        """Results from a file, a list of dicts or an (N, 7) array."""
        # torchvision calls this on the class, with a `self` that may be pycocotools' own.
        header, image_ids, results = _header(self), self.getImgIds(), COCO()
        if isinstance(resFile, str | os.PathLike):
            start, content = time.perf_counter(), Path(resFile).read_bytes()
            if file := _results_file(resFile, content, header, image_ids):
                print(f"Loading and preparing results...\nDONE (t={time.perf_counter() - start:0.2f}s)")
                results._index(file.header, file)
                return results
            with collector_paused():
                resFile = json.loads(content)
        with collector_paused():
            loaded = load_results(header, image_ids, resFile, self.loadNumpyAnnotations)
        results.__dict__.update(vars(loaded))
        return results


def untouched_file(coco: Any) -> UnparsedFile | None:
    """The file that `coco` was read from, as long as nobody can have changed its annotations."""
    return getattr(coco, "_unparsed", None) if vars(coco).keys().isdisjoint(ANNOTATION_ATTRIBUTES) else None


def _header(coco: Any) -> dict[str, Any]:
    """`dataset`, perhaps without its annotations."""
    file = untouched_file(coco)
    return coco.dataset if file is None else file.header


def _results_file(
    path: PathLike, content: bytes, truth: dict[str, Any], image_ids: list[Any]
) -> ResultsFile | None:
    if "categories" not in truth:
        return None
    header = {
        "info": copy.deepcopy(truth.get("info", {})),
        "images": list(truth["images"]),
        "categories": copy.deepcopy(truth["categories"]),
    }
    try:
        return ResultsFile(path, content, header, image_ids)
    except Unusual:
        return None
