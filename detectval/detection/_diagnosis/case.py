"""The evaluation under examination, and the means to try a fix on it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._decisions import StopCode
from detectval._text import listing
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT, positions
from detectval.detection._evaluation import Evaluation, score
from detectval.detection._scope import Scope, padding_rows, scope_of
from detectval.errors import Notice

LEAST_AP_GAIN = 0.01
_LEAST_AP_RATIO = 1.1


class Fault(NamedTuple):
    """A finding that makes the number wrong. A `Notice` is one that does not."""

    code: StopCode
    message: str


Finding: TypeAlias = Fault | Notice | None


class Case:
    """An evaluation under examination."""

    def __init__(self, result: Evaluation, given: Scope, threads: int | None) -> None:
        self.result, self.given, self._threads = result, given, threads
        self.table = result._table
        self.scope, self.rules = self.table.scope, self.table.rules
        self.truth, self.detections = result.truth, result.detections
        self.ap = result.metrics["AP"]
        self.compares_boxes = self.table.measure is not None and self.table.measure.is_fused
        self.loosest = int(np.argmin(self.rules.iou_thresholds))
        self.loose_class_ap = result._summary.class_ap_at[:, self.loosest]

    def rescored(
        self,
        *,
        truth: GroundTruth | None = None,
        detections: Detections | None = None,
        images: Array | None = None,
        **rule_changes: Any,
    ) -> Evaluation:
        """Score again with these parts replaced."""
        subsets = self.result._subsets
        scope = scope_of(
            self.truth if truth is None else truth,
            self.detections if detections is None else detections,
            subsets.get("images") if images is None else images,
            subsets.get("classes"),
        )
        return score(scope, replace(self.rules, **rule_changes), self._threads)

    def ap_with(self, **changes: Any) -> float:
        return self.rescored(**changes).metrics["AP"]

    def is_clear_gain(self, ap: float) -> bool:
        return ap >= max(self.ap + LEAST_AP_GAIN, self.ap * _LEAST_AP_RATIO)

    def would_be(self, ap: float) -> str:
        return f"AP would be {ap:.3f}, not {self.ap:.3f}"

    def of_undeclared_class(self, table: GroundTruth | Detections) -> Array:
        """Return the rows whose class the ground truth does not list, but for padding."""
        located = self.scope.object_classes if table is self.truth else self.scope.detection_classes
        if not self.truth.classes.declared or located.min(initial=0) != ABSENT:
            return np.empty(0, np.intp)
        rows = np.flatnonzero(positions(table.class_ids, self.truth.classes.ids) == ABSENT)
        return np.setdiff1d(rows, padding_rows(table), assume_unique=True)


def some_of(ids: Array) -> str:
    return listing(np.unique(ids).tolist(), repr)
