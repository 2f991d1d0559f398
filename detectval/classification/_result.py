"""The classification report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from detectval._arrays import Array
from detectval._tabular import Label, Report
from detectval.classification._counts import ClassMetrics
from detectval.classification._curves import Curve, OperatingPoint

_LARGEST_MATRIX_WRITTEN = 1000


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationResult(Report):
    """`baseline` is the result of always predicting `majority_class`.

    `confusion` has a row for each true class and a column for each predicted one, in the order of
    `classes`. `curves` holds each scored class against the rest, thinned for plotting. `sweep` and
    `best_thresholds` are about the `positive` class. `top_k_errors` splits the samples three ways.
    """

    classes: tuple[Label, ...]
    positive: Label | None
    majority_class: Label
    confusion: Array
    per_class: dict[Label, ClassMetrics]
    lowest_recall: tuple[Label, ...]
    confused_pairs: tuple[dict[str, Any], ...]
    top_k_errors: dict[str, float]
    curves: dict[Label, Curve]
    sweep: tuple[OperatingPoint, ...]
    best_thresholds: dict[str, OperatingPoint]

    def to_dict(self) -> dict[str, Any]:
        return self._document(
            task="classification",
            classes=self.classes,
            positive=self.positive,
            majority_class=self.majority_class,
            confusion=self.confusion if len(self.classes) <= _LARGEST_MATRIX_WRITTEN else None,
            per_class=self.per_class,
            lowest_recall=self.lowest_recall,
            confused_pairs=self.confused_pairs,
            top_k_errors=self.top_k_errors,
            curve=None if self.positive is None else self.curves.get(self.positive),
            sweep=self.sweep,
            best_thresholds=self.best_thresholds,
        )
