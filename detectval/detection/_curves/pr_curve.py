"""PR curves: raw, as users get them, and as Ultralytics reads its precision and recall off them."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.detection._matching.table import MatchTable

_ULTRALYTICS_SCORES = np.linspace(0, 1, 1000)
_ULTRALYTICS_SMOOTHING = 101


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


def at_peak_f1(table: MatchTable) -> dict[str, float]:
    """The class means of precision and recall at the score where the smoothed mean F1 peaks."""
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
