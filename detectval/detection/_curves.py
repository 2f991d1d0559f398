"""Raw PR curves, and the ways in which VOC and Ultralytics turn them into numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.detection._table import MatchTable

_VOC07_RECALLS = np.linspace(0, 1, 11)
_ULTRALYTICS_RECALLS = np.linspace(0, 1, 101)
_ULTRALYTICS_SCORES = np.linspace(0, 1, 1000)
_ULTRALYTICS_SMOOTHING = 101


@dataclass(frozen=True, eq=False)
class PRCurve:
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


def _envelope(precision: Array) -> Array:
    return np.maximum.accumulate(precision[::-1])[::-1]


def _eleven_points(precision: Array, recall: Array) -> float:
    return float(np.append(_envelope(precision), 0)[np.searchsorted(recall, _VOC07_RECALLS)].mean())


def _area_under_envelope(precision: Array, recall: Array) -> float:
    return float((np.diff(recall, prepend=0) * _envelope(precision)).sum())


def _trapezoids_to_full_recall(precision: Array, recall: Array) -> float:
    """The last point is joined to (1, 0) by a line, which credits recall that was never reached."""
    envelope = _envelope(np.concatenate([[1], precision, [0]]))
    heights = np.interp(_ULTRALYTICS_RECALLS, np.concatenate([[0], recall, [1]]), envelope)
    return float(((heights[1:] + heights[:-1]) / 2 * np.diff(_ULTRALYTICS_RECALLS)).sum())


def _trapezoids_to_last_recall(precision: Array, recall: Array) -> float:
    return _trapezoids_to_full_recall(np.append(precision, 0), np.append(recall, recall[-1]))


_INTEGRATORS: dict[str, Callable[[Array, Array], float]] = {
    "voc07": _eleven_points,
    "voc12": _area_under_envelope,
    "ultralytics": _trapezoids_to_last_recall,
    "ultralytics-8.3": _trapezoids_to_full_recall,
}


def integrate(interpolation: str, precision: Array, recall: Array) -> float:
    """The AP of one raw curve, by any rule but COCO's."""
    return _INTEGRATORS[interpolation](precision, recall) if len(recall) else 0.0


def integrate_all(table: MatchTable) -> Array:
    """AP, indexed [class, area, threshold]; 0 where no object counts."""
    averages = np.zeros((*table.object_counts.shape, len(table.rules.iou_thresholds)))
    for label, area in np.argwhere(table.object_counts).tolist():
        for threshold in range(averages.shape[-1]):
            curve = raw_curve(table, label, threshold, area)
            averages[label, area, threshold] = integrate(
                table.rules.interpolation, curve.precision, curve.recall
            )
    return averages


def ultralytics_precision_recall(table: MatchTable) -> dict[str, float]:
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
