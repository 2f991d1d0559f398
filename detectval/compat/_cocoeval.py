"""pycocotools' COCOeval on the native matcher. Whatever that cannot take is left to the inherited code."""

from __future__ import annotations

import copy
import time
from collections import defaultdict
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
from detectval.compat._translate import Problem, problem_of
from detectval.detection.internal import MatchTable, match

_DEFERRED = ("_gts", "_dts", "ious", "evalImgs")
# If one of these is replaced, it must be called, and so the inherited loop runs.
_STEPS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")


class _Matches:
    """What there is to evaluate, and what comes of it. Later changes to the parameters do not reach it."""

    def __init__(self, coco_truth: Any, coco_results: Any, params: Any) -> None:
        self.inputs = {"cocoGt": coco_truth, "cocoDt": coco_results}
        self.params = _snapshot(params)
        self.settings = _settings(params)

    @cached_property
    def matched(self) -> tuple[Problem, MatchTable] | None:
        """None if the input is unusual."""
        try:
            problem = problem_of(self.inputs["cocoGt"], self.inputs["cocoDt"], self.params)
        except Unusual:
            return None
        table = match(problem.scope, problem.rules, row_ids=(problem.object_ids, problem.detection_ids))
        table.warn_of_shapes()
        return problem, table

    @cached_property
    def per_image(self) -> PerImage | None:
        return self.matched and PerImage(*self.matched, self.params)


class COCOeval(PlainCOCOeval):  # type: ignore[misc]
    """An evaluation, with the methods and attributes of `pycocotools.cocoeval.COCOeval`."""

    eval: dict[str, Any]
    _matches: _Matches | None = None

    _gts = Deferred("_group_annotations")
    _dts = Deferred("_group_annotations")
    ious = Deferred("_list_ious")
    evalImgs = Deferred("_list_eval_images")

    def evaluate(self) -> None:
        """Match the detections to the objects, for every image, class, area range and threshold."""
        start, params = time.perf_counter(), self.params
        if params.useSegm is None and inherits(self, *_STEPS):
            params.imgIds = list(np.unique(params.imgIds))
            if params.useCats:
                params.catIds = list(np.unique(params.catIds))
            params.maxDets = sorted(params.maxDets)
            self._prepare()
            if self._matches and self._matches.matched:
                for name in _DEFERRED:
                    self.__dict__.pop(name, None)
                self._paramsEval = _snapshot(params)
                print(f"Running per image evaluation...\nEvaluate annotation type *{params.iouType}*")
                print(f"DONE (t={time.perf_counter() - start:0.2f}s).")
                return
        PlainCOCOeval.evaluate(self)

    def _prepare(self) -> None:
        """DETR and its kin call the steps themselves. Those answer from one matching, made at the first."""
        self._matches = None
        if not inherits(PlainCOCOeval, *_STEPS):
            PlainCOCOeval._prepare(self)
            return
        self._matches = _Matches(self.cocoGt, self.cocoDt, self.params)
        for name in ("_gts", "_dts"):
            self.__dict__.pop(name, None)
        self.__dict__.setdefault("ious", {})
        self.evalImgs, self.eval = defaultdict(list), {}

    def _per_image(self) -> PerImage | None:
        """The matching, unless the annotations have been handed out, and so may have been changed."""
        attributes, matches = self.__dict__, self._matches
        if matches is None or "_gts" in attributes or "_dts" in attributes:
            return None
        return matches.per_image if self.params.useCats == matches.params.useCats else None

    def _is_as_matched(self) -> bool:
        return self._matches is not None and _settings(self.params) == self._matches.settings

    def _matrix(self, image_id: Any, class_id: Any, inherited: Any) -> Any:
        per_image = self._per_image()
        if per_image is not None and (inherited is PlainCOCOeval.computeOks) == (
            self.params.iouType == "keypoints"
        ):
            cell = per_image.cells.get((image_id, class_id if self.params.useCats else -1))
            if cell is None or not cell.has_pairs or self._is_as_matched():
                return per_image.matrix(cell)
        return inherited(self, image_id, class_id)

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """The IoU of each detection, in order of falling score, with each object."""
        return self._matrix(imgId, catId, PlainCOCOeval.computeIoU)

    def computeOks(self, imgId: Any, catId: Any) -> Any:
        """The OKS of each detection, in order of falling score, with each object."""
        return self._matrix(imgId, catId, PlainCOCOeval.computeOks)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
        """As inherited, except that a match with the annotation of id 0 counts."""
        if (per_image := self._per_image()) is not None:
            if (cell := per_image.cells.get((imgId, catId if self.params.useCats else -1))) is None:
                return None
            area = per_image.area_of(aRng, maxDet)
            if (
                area is not None
                and self._is_as_matched()
                and per_image.has_matrix(cell, self.ious[imgId, catId])
            ):
                return per_image.record(cell, area)
        return self._evaluate_as_inherited(imgId, catId, aRng, maxDet)

    def _evaluate_as_inherited(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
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
        """Gather the matches into the arrays of `eval`."""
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
        is_unread = matches and "evalImgs" not in vars(self) and _layout(params) == _layout(matches.params)
        if matches and is_unread and matches.matched:
            return accumulate(matches.matched[1], params)
        return accumulate(table_of(self.evalImgs, params), params)

    def _group_annotations(self) -> None:
        if self._matches is not None:
            prepared = SimpleNamespace(**self._matches.inputs, params=self._matches.params)
            PlainCOCOeval._prepare(prepared)
            self.__dict__.setdefault("_gts", prepared._gts)
            self.__dict__.setdefault("_dts", prepared._dts)

    def _list_ious(self) -> None:
        if self._matches and self._matches.per_image:
            self.__dict__.setdefault("ious", self._matches.per_image.ious())

    def _list_eval_images(self) -> None:
        if self._matches and self._matches.per_image:
            self.__dict__.setdefault("evalImgs", self._matches.per_image.eval_images())


def _snapshot(params: Any) -> Any:
    """A deep copy. It is taken for every batch, so what is known to be flat is copied in one go."""
    lists = (params.imgIds, params.catIds, params.maxDets, *params.areaRng)
    return copy.deepcopy(params, {id(flat): flat.copy() for flat in lists if type(flat) is list})


def _settings(params: Any) -> tuple[Any, ...]:
    """What the steps read of the parameters, in a form that is quick to compare."""
    sigmas = getattr(params, "kpt_oks_sigmas", None)
    return (
        params.iouType,
        params.maxDets[-1],
        np.asarray(params.iouThrs).tobytes(),
        None if sigmas is None else np.asarray(sigmas).tobytes(),
        None if params.useCats else list(params.catIds),
    )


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
