"""pycocotools' COCO, without a dict for each annotation, or an index of them, until one is wanted."""

from __future__ import annotations

import copy
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pycocotools.coco import COCO as PlainCOCO

from detectval._files import PathLike, protect
from detectval._jit import collector_paused
from detectval.compat._deferred import Deferred, inherits
from detectval.compat._records import Unusual
from detectval.compat._sources import (
    ANNOTATION_ATTRIBUTES,
    SOURCES,
    CocoSource,
    ResultsFile,
    ResultsList,
    TruthFile,
    load_results,
)
from detectval.errors import InputError

_PICKLE_VERSION = 2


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
        with suppress(Unusual):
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
        """Only builtins, so that a pickle outlasts any change to this package."""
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
        """The ids of the categories that pass all the given filters."""
        return PlainCOCO.getCatIds(SimpleNamespace(dataset=header_of(self)), catNms, supNms, catIds)

    def loadRes(self, resFile: Any) -> COCO:
        """Results from a file, a list of dicts or an (N, 7) array."""
        # torchvision calls this on the class, with a `self` that may be pycocotools' own.
        start, header, results = time.perf_counter(), header_of(self), COCO()
        is_file = isinstance(resFile, str | os.PathLike)
        content: Any = _content(resFile) if is_file else resFile
        if "categories" in header and (is_file or type(content) is list):
            images = self.imgs.keys() if inherits(self, "getImgIds") else set(self.getImgIds())
            with suppress(Unusual), collector_paused():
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
    """What `coco` was loaded from, as long as nobody can have changed its index."""
    return getattr(coco, "_unparsed", None) if vars(coco).keys().isdisjoint(ANNOTATION_ATTRIBUTES) else None


def header_of(coco: Any) -> dict[str, Any]:
    """`dataset`, perhaps without its annotations."""
    source = untouched_source(coco)
    return coco.dataset if source is None else source.header


def _content(path: PathLike) -> bytes:
    protect(path)
    return Path(path).read_bytes()


def _copied(header: dict[str, Any]) -> dict[str, Any]:
    """What results take over from the truth."""
    info, categories = copy.deepcopy(header.get("info", {})), header["categories"]
    are_flat = {type(value) for each in categories for value in each.values()} <= {int, str}
    categories = list(map(dict, categories)) if are_flat else copy.deepcopy(categories)  # once for each batch
    return {"info": info, "images": list(header["images"]), "categories": categories}
