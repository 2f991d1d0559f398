"""What `evaluate` returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import document, plain
from detectval.data import Classes, Detections, GroundTruth
from detectval.data.internal import Id
from detectval.detection._accumulate import sample_curves
from detectval.detection._curves import PRCurve, raw_curve
from detectval.detection._operating_point import OperatingPoint, operating_point
from detectval.detection._rules import checked_thresholds
from detectval.detection._scope import ByClass
from detectval.detection._summary import Metric, Summary, mean_of
from detectval.detection._table import MatchTable
from detectval.errors import InputError, Notice

_UNDEFINED_CELL = -1  # pycocotools' mark, kept in the arrays that mirror its own


@dataclass(frozen=True)
class ClassResult:
    """One class, over all sizes and at the largest cap. With no objects, its AP and AR are NaN."""

    id: Id
    name: str
    objects: int
    detections: int
    ap: float
    ap50: float
    ap75: float
    ar: float

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of one set of detections. Whatever `metrics` does not need is computed on first use."""

    metrics: dict[str, float]
    warnings: tuple[Notice, ...]
    score_threshold: float
    _table: MatchTable
    _summary: Summary
    # Matches the same input again under other rules: `match` with the scope and the similarity bound.
    _rematch: Callable[..., MatchTable]
    _subsets: Mapping[str, Any] = field(default_factory=dict)

    @property
    def truth(self) -> GroundTruth:
        return self._table.scope.truth

    @property
    def detections(self) -> Detections:
        return self._table.scope.detections

    @property
    def classes(self) -> Classes:
        """The classes that were scored, in the order of the arrays' class axis."""
        return self._table.classes

    @property
    def settings(self) -> dict[str, Any]:
        return plain(
            {**self._table.rules.to_dict(), "score_threshold": self.score_threshold, **self._subsets}
        )

    @cached_property
    def per_class(self) -> Mapping[str, ClassResult]:
        """By class name; a class id works as a key too."""
        return ByClass(self.classes, [self._class_result(label) for label in range(len(self.classes))])

    def _class_result(self, label: int) -> ClassResult:
        table = self._table
        objects = int(table.object_counts[label, 0])
        labels = np.array([label] if objects else [], np.intp)
        wanted = (Metric(), Metric(iou_threshold=0.5), Metric(iou_threshold=0.75), Metric(is_recall=True))
        return ClassResult(
            self.classes.ids[label].item(),
            self.classes.names[label],
            objects,
            int(table.starts[label + 1] - table.starts[label]),
            *(mean_of(metric, self._summary, table.rules, labels) for metric in wanted),
        )

    def operating_point(
        self, score_threshold: float | None = None, *, iou_threshold: float | None = None, area: str = "all"
    ) -> OperatingPoint:
        """TP, FP, FN, precision, recall and F1 of the detections that score at least `score_threshold`."""
        score = self.score_threshold if score_threshold is None else checked_score(score_threshold)
        table, threshold = self._table_at(iou_threshold)
        return operating_point(table, score, threshold, table.rules.area_index(area))

    def pr_curve(
        self, name: Id, *, iou_threshold: float | None = None, area: str = "all", interpolated: bool = False
    ) -> PRCurve:
        """A class's curve: one point per distinct score, or COCO's 101 points if `interpolated`."""
        label = self._labels[name]
        table, threshold = self._table_at(iou_threshold)
        precision, recall, scores = raw_curve(table, label, threshold, table.rules.area_index(area))
        if interpolated:
            points = np.array(table.rules.recall_points)
            reached = np.searchsorted(recall, points)
            has_objects = table.object_counts[label, table.rules.area_index(area)]
            envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
            precision = envelope[reached] if has_objects else np.full(len(points), math.nan)
            columns = precision, points, np.append(scores, math.nan)[reached]
        else:
            ends_tie = np.diff(scores, append=-math.inf) != 0  # no threshold can split equal scores
            columns = precision[ends_tie], recall[ends_tie], scores[ends_tie]
        return PRCurve(self.classes.names[label], table.rules.iou_thresholds[threshold], *columns)

    @cached_property
    def _labels(self) -> ByClass[int]:
        return ByClass(self.classes, range(len(self.classes)))

    def _table_at(self, iou_threshold: float | None) -> tuple[MatchTable, int]:
        """A table that has this threshold, matching anew if need be, and the threshold's index in it."""
        rules = self._table.rules
        thresholds = checked_thresholds(rules.usual_iou if iou_threshold is None else iou_threshold)
        if (index := rules.threshold_index(thresholds[0])) is not None:
            return self._table, index
        return self._rematch(replace(rules, iou_thresholds=thresholds)), 0

    @property
    def precision(self) -> Array:
        """pycocotools' array: [threshold, recall point, class, area range, cap], -1 where undefined."""
        return self._sampled[0]

    @property
    def scores(self) -> Array:
        """The score at each cell of `precision`."""
        return self._sampled[1]

    @cached_property
    def recall(self) -> Array:
        """pycocotools' array: [threshold, class, area range, cap], -1 where undefined."""
        return np.nan_to_num(self._summary.recall, nan=_UNDEFINED_CELL).transpose(2, 0, 1, 3).copy()

    @cached_property
    def _sampled(self) -> Array:
        table, rules = self._table, self._table.rules
        shape = (len(rules.iou_thresholds), len(rules.recall_points), *table.object_counts.shape)
        arrays = np.empty((2, *shape, len(rules.max_detections)))
        for index, cap in enumerate(rules.max_detections):
            for target, source in zip(arrays, sample_curves(table, cap, with_scores=True), strict=True):
                source[table.object_counts == 0] = _UNDEFINED_CELL
                target[..., index] = source.transpose(2, 3, 0, 1)
        return arrays

    def to_dict(self) -> dict[str, Any]:
        table = self._table
        sizes = {
            "images": len(table.scope.images),
            "classes": len(self.classes),
            "objects": int(table.object_counts[:, 0].sum()),
            "detections": len(self.detections),
        }
        return document(
            metrics=self.metrics,
            counts=sizes,
            per_class=self.per_class,
            operating_point=self.operating_point(),
            settings=self.settings,
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value:.3f}" for name, value in list(self.metrics.items())[:3])
        return f"Evaluation({self._table.rules.protocol}: {shown}; {len(self.classes):,} classes)"


def checked_score(value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"a score threshold must be a finite number, not {value!r}")
    return float(value)
