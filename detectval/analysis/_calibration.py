"""Whether a score of 0.8 means 80%."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._matching import Matching, matching_of, score_threshold_of
from detectval.detection import Evaluation
from detectval.errors import InputError
from detectval.ops._checks import as_count

_MAX_BINS = 1000


@dataclass(frozen=True, eq=False)
class Reliability:
    """Scores against one target. A bin holds its lower edge; an empty one has NaN means."""

    edges: Array
    counts: Array
    mean_scores: Array
    mean_targets: Array
    ece: float  # the gap between the two means, averaged over detections
    ece_above_threshold: float  # the same without the low-scored clutter, which flatters it

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"Reliability(ECE {self.ece:.3f}, {len(self.counts)} bins)"


@dataclass(frozen=True, eq=False)
class Calibration(Tabulated):
    """Scores against being a `hit`, and against YOLO's target, Pr(Object) x `iou`."""

    iou_threshold: float
    score_threshold: float
    hit: Reliability
    iou: Reliability

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        against_iou = f"{self.iou.ece:.3f} against Pr(Object) x IoU"
        return f"Calibration(ECE {self.hit.ece:.3f} against being a hit, {against_iou})"


def calibration(
    result: Evaluation,
    *,
    bins: int = 10,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
) -> Calibration:
    """Return reliability curves and the expected calibration error (ECE), over bins of equal width.

    YOLO's target is a detection's best IoU with an object of its class whose centre it holds, or else 0.
    """
    matching = matching_of(result, iou_threshold)
    if not has_probabilities(matching):
        raise InputError(
            f"calibration needs scores from 0 to 1, and these run from {matching.scores.min():g} "
            f"to {matching.scores.max():g}"
        )
    bins, cut = as_count(bins, "bins", 1, _MAX_BINS), score_threshold_of(result, score_threshold)
    counted = np.flatnonzero(matching.hit | matching.false_alarm)
    scores, edges = matching.scores[counted], np.arange(bins + 1) / bins
    against_iou = _reliability(scores, matching.neighbours.centred.similarities[counted], edges, cut)
    against_hit = _reliability(scores, matching.hit[counted], edges, cut)
    return Calibration(matching.iou_threshold, cut, against_hit, against_iou)


def has_probabilities(matching: Matching) -> bool:
    return bool(((matching.scores >= 0) & (matching.scores <= 1)).all())


def _reliability(scores: Array, targets: Array, edges: Array, cut: float) -> Reliability:
    places, gaps, kept = np.searchsorted(edges[1:-1], scores, side="right"), scores - targets, scores >= cut
    counts = np.bincount(places, minlength=len(edges) - 1)
    mean_scores, mean_targets = (
        np.bincount(places, values, len(counts)) / np.where(counts, counts, np.nan)
        for values in (scores, targets)
    )
    return Reliability(
        edges, counts, mean_scores, mean_targets, _ece(places, gaps), _ece(places[kept], gaps[kept])
    )


def _ece(places: Array, gaps: Array) -> float:
    return float(np.abs(np.bincount(places, gaps)).sum() / len(gaps)) if len(gaps) else math.nan
