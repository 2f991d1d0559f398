"""pycocotools' COCOeval on the native matcher. Whatever that cannot take is left to the inherited code."""

from __future__ import annotations

import copy
import time
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from pycocotools.cocoeval import COCOeval as PlainCOCOeval

from detectval.compat._accumulation import accumulate, table_of
from detectval.compat._deferred import Deferred, inherits
from detectval.compat._per_image import MATCHED_TO_ID_ZERO, PerImage
from detectval.compat._records import Unusual
from detectval.compat._translate import problem_of
from detectval.detection.internal import match

_DEFERRED = ("_gts", "_dts", "ious", "evalImgs")
# If one of these is replaced, it must be called, and so the inherited loop runs.
_STEPS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")


class _Matches:
    """What `evaluate` found. Later changes to the annotations or the parameters do not reach it."""

    def __init__(self, coco_truth: Any, coco_results: Any, params: Any) -> None:
        self.inputs = {"cocoGt": coco_truth, "cocoDt": coco_results}
        self.params = _snapshot(params)
        self._problem = problem_of(coco_truth, coco_results, params)
        scope, rules = self._problem.scope, self._problem.rules
        self.table = match(scope, rules, row_ids=(self._problem.object_ids, self._problem.detection_ids))
        self.table.warn_of_shapes()

    @cached_property
    def per_image(self) -> PerImage:
        return PerImage(self._problem, self.table, self.params)


class COCOeval(PlainCOCOeval):  # type: ignore[misc]
    """An evaluation, with the methods and attributes of `pycocotools.cocoeval.COCOeval`."""

    _matches: _Matches | None = None

    _gts = Deferred("_group_annotations")
    _dts = Deferred("_group_annotations")
    ious = Deferred("_list_ious")
    evalImgs = Deferred("_list_eval_images")

    def evaluate(self) -> None:
        start, params = time.perf_counter(), self.params
        self._matches = None
        with suppress(Unusual):
            self._matches = self._match()
        if self._matches is None:
            PlainCOCOeval.evaluate(self)
            return
        for name in _DEFERRED:
            self.__dict__.pop(name, None)
        self.eval: dict[str, Any] = {}
        self._paramsEval = _snapshot(params)
        print(f"Running per image evaluation...\nEvaluate annotation type *{params.iouType}*")
        print(f"DONE (t={time.perf_counter() - start:0.2f}s).")

    def _match(self) -> _Matches:
        params = self.params
        if params.useSegm is not None or not (inherits(self, *_STEPS) and inherits(PlainCOCOeval, *_STEPS)):
            raise Unusual
        params.imgIds = list(np.unique(params.imgIds))
        if params.useCats:
            params.catIds = list(np.unique(params.catIds))
        params.maxDets = sorted(params.maxDets)
        return _Matches(self.cocoGt, self.cocoDt, params)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
        """As inherited, except that a match with the annotation of id 0 counts."""
        keys = [(imgId, label) for label in ([catId] if self.params.useCats else self.params.catIds)]
        zeros = [each for key in keys for each in (*self._gts[key], *self._dts[key]) if each["id"] == 0]
        try:
            for each in zeros:
                each["id"] = MATCHED_TO_ID_ZERO
            record = PlainCOCOeval.evaluateImg(self, imgId, catId, aRng, maxDet)
        finally:
            for each in zeros:
                each["id"] = 0
        for key in ("dtIds", "gtIds") if zeros else ():
            record[key] = [0 if id_ == MATCHED_TO_ID_ZERO else id_ for id_ in record[key]]
        return record

    def accumulate(self, p: Any = None) -> None:
        start, params = time.perf_counter(), self.params if p is None else p
        arrays = None
        with suppress(Unusual):
            arrays = self._accumulate(params)
        if arrays is None:
            PlainCOCOeval.accumulate(self, p)
            return
        self.eval = {"params": params, "counts": None, "date": time.strftime("%Y-%m-%d %H:%M:%S")} | arrays
        print(f"Accumulating evaluation results...\nDONE (t={time.perf_counter() - start:0.2f}s).")

    def _accumulate(self, params: Any) -> dict[str, Any]:
        if not self._paramsEval or _layout(params) != _layout(self._paramsEval):
            raise Unusual
        params.catIds = params.catIds if params.useCats == 1 else [-1]
        matches = self._matches
        if matches and "evalImgs" not in vars(self) and _layout(params) == _layout(matches.params):
            return accumulate(matches.table, params)
        return accumulate(table_of(self.evalImgs, params), params)

    def _group_annotations(self) -> None:
        if self._matches is not None:
            prepared = SimpleNamespace(**self._matches.inputs, params=self._matches.params)
            PlainCOCOeval._prepare(prepared)
            self.__dict__.setdefault("_gts", prepared._gts)
            self.__dict__.setdefault("_dts", prepared._dts)

    def _list_ious(self) -> None:
        if self._matches is not None:
            self.__dict__.setdefault("ious", self._matches.per_image.ious())

    def _list_eval_images(self) -> None:
        if self._matches is not None:
            self.__dict__.setdefault("evalImgs", self._matches.per_image.eval_images())


def _snapshot(params: Any) -> Any:
    """A deep copy that does not go through thousands of ids, which are immutable, one by one."""
    return copy.deepcopy(params, {id(params.imgIds): list(params.imgIds)})


def _layout(params: Any) -> list[Any]:
    """What decides where each result stands in `evalImgs` and in `eval`."""
    return [
        params.useCats,
        list(params.catIds) if params.useCats else None,
        list(map(tuple, params.areaRng)),
        list(params.imgIds),
        list(params.maxDets),
        len(params.iouThrs),
    ]
