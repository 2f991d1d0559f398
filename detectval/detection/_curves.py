"""PR curves, and the hits, false alarms and misses at one score threshold."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.detection._matching.table import MatchTable
from detectval.detection._scope import ByClass

_ULTRALYTICS_SCORES = np.linspace(0, 1, 1000)
_ULTRALYTICS_SMOOTHING = 101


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


@dataclass(frozen=True, eq=False)
class PRCurve(Tabulated):
    """Precision and recall of the detections that score at least `scores[i]`, from the top score down."""

    name: str
    iou_threshold: float
    precision: Array
    recall: Array
    scores: Array

    @property
    def f1(self) -> Array:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / np.where(total == 0, 1, total)

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))

    def __repr__(self) -> str:
        return f"PRCurve({self.name!r} at IoU {self.iou_threshold:.2f}, {len(self.scores):,} points)"


class RawCurve(NamedTuple):
    """One point for each detection that counts."""

    precision: Array
    recall: Array
    scores: Array


def raw_curve(table: MatchTable, label: int, threshold: int, area: int = 0) -> RawCurve:
    span = table.span(label)
    hit, false_alarm = table.outcomes(threshold, area, span)
    counted = hit | false_alarm
    hits = np.cumsum(hit[counted])
    objects = table.object_counts[label, area] or math.nan
    return RawCurve(hits / np.arange(1, len(hits) + 1), hits / objects, table.scores[span][counted])


def pr_curve(table: MatchTable, label: int, threshold: int, area: int, interpolated: bool) -> PRCurve:
    precision, recall, scores = raw_curve(table, label, threshold, area)
    if interpolated:
        points = np.array(table.rules.recall_points)
        reached = np.searchsorted(recall, points)
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        precision = envelope[reached] if table.object_counts[label, area] else np.full(len(points), math.nan)
        columns = precision, points, np.append(scores, math.nan)[reached]
    else:
        ends_tie = np.diff(scores, append=-math.inf) != 0  # no threshold can split equal scores
        columns = precision[ends_tie], recall[ends_tie], scores[ends_tie]
    return PRCurve(table.classes.names[label], table.rules.iou_thresholds[threshold], *columns)


@dataclass(frozen=True, eq=False)
class MissRateCurve(Tabulated):
    """Miss rate and false alarms per image (FPPI) of the detections that score at least `scores[i]`."""

    name: str
    iou_threshold: float
    fppi: Array
    miss_rate: Array
    scores: Array

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))

    def __repr__(self) -> str:
        return f"MissRateCurve({self.name!r} at IoU {self.iou_threshold:.2f}, {len(self.scores):,} points)"


def miss_rate_curve(table: MatchTable, threshold: int, label: int) -> MissRateCurve:
    precision, recall, scores = raw_curve(table, label, threshold)
    fppi = np.rint((1 - precision) * np.arange(1, len(scores) + 1)) / len(table.scope.images)
    ends_tie = np.diff(scores, append=-math.inf) != 0
    columns = (column[ends_tie] for column in (fppi, 1 - recall, scores))
    return MissRateCurve(table.classes.names[label], table.rules.iou_thresholds[threshold], *columns)


def at_peak_f1(table: MatchTable) -> dict[str, float]:
    """Return the class means of precision and recall at the score where the smoothed mean F1 peaks."""
    labels = np.flatnonzero(table.object_counts[:, 0]).tolist()
    if not labels:
        return {"precision": math.nan, "recall": math.nan}
    precision, recall = np.zeros((2, len(labels), len(_ULTRALYTICS_SCORES)))
    for index, label in enumerate(labels):
        curve = raw_curve(table, label, table.rules.threshold_index(0.5) or 0)
        if len(curve.scores):
            precision[index] = np.interp(-_ULTRALYTICS_SCORES, -curve.scores, curve.precision, left=1)
            recall[index] = np.interp(-_ULTRALYTICS_SCORES, -curve.scores, curve.recall, left=0)
    total = precision + recall
    mean_f1 = (2 * precision * recall / np.where(total == 0, 1, total)).mean(axis=0)
    window = np.full(_ULTRALYTICS_SMOOTHING, 1 / _ULTRALYTICS_SMOOTHING)
    peak = np.convolve(np.pad(mean_f1, len(window) // 2, mode="edge"), window, mode="valid").argmax()
    return {"precision": float(precision[:, peak].mean()), "recall": float(recall[:, peak].mean())}
