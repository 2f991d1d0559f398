"""The evaluation under examination, and the means to try a fix on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval.data import Detections, GroundTruth
from detectval.data.internal import ABSENT, positions
from detectval.detection._evaluation import Evaluation
from detectval.detection._protocols.rules import Rules
from detectval.detection._scoping import Scope, scope_of

Rescore: TypeAlias = Callable[[Scope, Rules], Evaluation]

_IDS_SHOWN = 5


class Case:
    def __init__(self, result: Evaluation, rescore: Rescore) -> None:
        self.result, self._rescore = result, rescore
        self.table = result._table
        self.scope, self.rules = self.table.scope, self.table.rules
        self.truth, self.detections = result.truth, result.detections
        self.ap = result.metrics["AP"]

    def ap_with(
        self,
        *,
        truth: GroundTruth | None = None,
        detections: Detections | None = None,
        images: Array | None = None,
        **rules: Any,
    ) -> float:
        """The AP with these parts replaced, and all else as it was."""
        subsets = self.result._subsets
        scope = scope_of(
            self.truth if truth is None else truth,
            self.detections if detections is None else detections,
            subsets.get("images") if images is None else images,
            subsets.get("classes"),
        )
        return self._rescore(scope, replace(self.rules, **rules)).metrics["AP"]

    @property
    def box_flags(self) -> str | None:
        """What to type for the detections' boxes to be read as {}, if any flag does that."""
        if _layout(self.detections) == "stated":
            return None
        if _layout(self.truth) == "given":  # perhaps by --box-format, so the truth must be held as it is
            return f"--box-format {{}} --truth-box-format {self.truth._read_as}"
        return "--box-format {}"

    @property
    def truth_box_flags(self) -> str | None:
        return "--truth-box-format {}" if _layout(self.truth) in ("given", "assumed") else None

    def would_be(self, ap: float) -> str:
        return f"AP would be {ap:.3f}, not {self.ap:.3f}"

    def of_undeclared_class(self, table: GroundTruth | Detections) -> Array:
        """The rows whose class the ground truth does not list."""
        located = self.scope.object_classes if table is self.truth else self.scope.detection_classes
        if not self.truth.classes.declared or located.min(initial=0) != ABSENT:
            return np.empty(0, np.intp)
        return np.flatnonzero(positions(table.class_ids, self.truth.classes.ids) == ABSENT)


def _layout(table: GroundTruth | Detections) -> str | None:
    return table._origin.layout if table._origin else None


def some_of(ids: Array) -> str:
    distinct = np.unique(ids).tolist()
    return ", ".join(map(repr, distinct[:_IDS_SHOWN])) + (", ..." if len(distinct) > _IDS_SHOWN else "")


def first_of_each(*columns: Array) -> Array:
    """A mask of the rows that do not repeat an earlier one."""
    is_first = np.zeros(len(columns[0]), bool)
    is_first[np.unique(np.column_stack(columns), axis=0, return_index=True)[1]] = True
    return is_first
