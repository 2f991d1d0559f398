"""Hits, false alarms and misses at a score threshold, from the raw counts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.detection._matching.table import MatchTable
from detectval.detection._scoping import ByClass


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Counts(Tabulated):
    """Hits (tp), false alarms (fp) and misses (fn), with the precision, recall and F1 that they give."""

    tp: int
    fp: int
    fn: int

    @property
    def precision(self) -> float:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    def to_dict(self) -> dict[str, Any]:
        return plain({name: getattr(self, name) for name in ("tp", "fp", "fn", "precision", "recall", "f1")})


@dataclass(frozen=True)
class OperatingPoint(Counts):
    """Counts over all classes, and per class, of the detections that score at least `score_threshold`.

    If that threshold is undefined, all of them are NaN.
    """

    score_threshold: float
    iou_threshold: float
    per_class: Mapping[str, Counts]

    def to_dict(self) -> dict[str, Any]:
        thresholds = {"score_threshold": self.score_threshold, "iou_threshold": self.iou_threshold}
        return plain({**thresholds, **super().to_dict(), "per_class": self.per_class})

    def __repr__(self) -> str:
        return (
            f"OperatingPoint(score>={self.score_threshold:g}, IoU>={self.iou_threshold:g}: "
            f"tp={self.tp}, fp={self.fp}, fn={self.fn}, "
            f"precision={self.precision:.3f}, recall={self.recall:.3f}, f1={self.f1:.3f})"
        )


def operating_point(table: MatchTable, score_threshold: float, threshold: int, area: int) -> OperatingPoint:
    # Greedy matching goes by falling score, so cutting the table equals matching the cut detections.
    kept = np.flatnonzero(table.scores >= score_threshold)
    hit, false_alarm = table.outcomes(threshold, area, kept)

    def per_class(chosen: Array) -> Array:
        return np.diff(np.searchsorted(kept[chosen], table.starts))

    hits = per_class(hit)
    counts = np.column_stack([hits, per_class(false_alarm), table.object_counts[:, area] - hits])
    if math.isnan(score_threshold):
        counts = np.full(counts.shape, math.nan)
    tp, fp, fn = counts.sum(axis=0).tolist()
    by_class = ByClass(table.classes, [Counts(*row) for row in counts.tolist()])
    return OperatingPoint(tp, fp, fn, score_threshold, table.rules.iou_thresholds[threshold], by_class)
