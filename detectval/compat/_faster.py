"""faster-coco-eval's evaluator on the native matcher. Its own code does whatever that cannot do exactly."""

from __future__ import annotations

import copy
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from faster_coco_eval import COCOeval_faster as PlainEvaluation

from detectval.compat._records import Deferred, Unsupported, exclude_non_finite
from detectval.compat._translate import accumulate, problem_of
from detectval.detection._matching.match import match

_DEFERRED = ("ious", "gt_dataset", "dt_dataset")
_STEPS = ("_prepare", "computeIoU", "computeOks")
_FIRST_HIT_IN_PYCOCOTOOLS = 1 / (1 + np.spacing(1))  # faster-coco-eval adds nothing to the divisor


class _Eval(dict[str, Any]):
    """What only faster-coco-eval works out, such as `matched`, comes from running it when first asked for."""

    def __init__(self, arrays: dict[str, Any], unevaluated: Any) -> None:
        super().__init__(arrays)
        self._unevaluated = unevaluated

    @cached_property
    def inherited(self) -> Any:
        PlainEvaluation.evaluate(self._unevaluated)
        self.update(self._unevaluated.eval | self)
        return self._unevaluated

    def __missing__(self, key: str) -> Any:
        return self.inherited.eval[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else self.inherited.eval.get(key, default)


class COCOeval_faster(PlainEvaluation):  # type: ignore[misc]
    eval: dict[str, Any]
    ious = Deferred("_take_from_inherited")
    gt_dataset = Deferred("_take_from_inherited")
    dt_dataset = Deferred("_take_from_inherited")

    def evaluate(self) -> None:
        start, params, arrays = time.perf_counter(), self.params, None
        if isinstance(self.eval, _Eval):  # this is not the first call, and its leavings are out of date
            for name in _DEFERRED:
                self.__dict__.setdefault(name, getattr(self.eval._unevaluated, name))
        if self._is_plain():
            params.imgIds, params.catIds = list(np.unique(params.imgIds)), list(np.unique(params.catIds))
            params.maxDets = sorted(params.maxDets)
            with suppress(Unsupported):
                arrays = self._arrays()
        if arrays is None:
            PlainEvaluation.evaluate(self)
            return
        self._paramsEval, unevaluated = copy.deepcopy(params), copy.copy(self)
        unevaluated.params, unevaluated.print_function = copy.deepcopy(params), str
        self.eval = _Eval(
            {"params": self._paramsEval, "date": time.strftime("%Y-%m-%d %H:%M:%S")} | arrays, unevaluated
        )
        for name in _DEFERRED:
            del self.__dict__[name]
        self.print_function(f"Evaluate annotation type *{params.iouType}*")
        self.print_function("COCOeval_opt.evaluate() finished...")
        self.print_function(f"DONE (t={time.perf_counter() - start:0.2f}s).")

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """Return the inherited IoUs, except that a box with NaN in it matches nothing."""
        use_classes = bool(self.params.useCats)
        classes = [catId] if use_classes else self.params.catIds
        objects, found = (
            side.get_instances([imgId], classes, use_classes)[0][0]
            for side in (self.gt_dataset, self.dt_dataset)
        )
        return exclude_non_finite(
            PlainEvaluation.computeIoU(self, imgId, catId), objects, found, self.params.iouType
        )

    def _is_plain(self) -> bool:
        """Return whether it is asked for nothing that pycocotools lacks."""
        steps = (
            getattr(getattr(self, name), "__func__", None) is getattr(COCOeval_faster, name)
            for name in _STEPS
        )
        has_extras = self.separate_eval or self.extra_calc or self.lvis_style or not self.use_area
        compares_masks = self.params.iouType == "segm"
        return (
            all(steps)
            and not has_extras
            and self.params.useCats == 1
            and self.params.compute_rle == compares_masks
        )

    def _arrays(self) -> dict[str, Any]:
        for coco in (self.cocoGt, self.cocoDt):
            if 0 in coco.anns or len(coco.anns) != sum(map(len, coco.imgToAnns.values())):
                raise Unsupported  # it has rules of its own for the id 0 and for repeated ids
        problem = problem_of(self.cocoGt, self.cocoDt, self.params)
        table = match(problem.scope, problem.rules, row_ids=(problem.object_ids, problem.detection_ids))
        arrays = accumulate(table, self.params)
        arrays["precision"][arrays["precision"] == _FIRST_HIT_IN_PYCOCOTOOLS] = 1
        return arrays

    def _take_from_inherited(self) -> None:
        if isinstance(self.eval, _Eval):
            for name in _DEFERRED:
                self.__dict__.setdefault(name, getattr(self.eval.inherited, name))
