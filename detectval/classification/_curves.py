"""One class against the rest at every threshold: the counts under ROC, PR and the threshold sweep."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated
from detectval._tabular import Fields, ratio
from detectval.classification._counts import f_score

_ROUNDING = 1e-12  # sums of weights may miss a target that they meet on paper


@dataclass(frozen=True)
class OperatingPoint(Fields, Tabulated):
    """What follows from flagging the samples that score `threshold` or more."""

    threshold: float
    precision: float
    recall: float
    fbeta: float
    tp: float
    fp: float
    fn: float
    tn: float


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Tabulated):
    """Hits and false alarms at falling thresholds. The first is infinite and flags nothing.

    The ROC curve is `recall` over `false_positive_rate`, and the PR curve `precision` over `recall`.
    """

    thresholds: Array
    tp: Array
    fp: Array

    @property
    def precision(self) -> Array:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Array:
        return ratio(self.tp, self.tp[-1])

    @property
    def false_positive_rate(self) -> Array:
        return ratio(self.fp, self.fp[-1])

    def at(self, threshold: float, *, beta: float = 1.0) -> OperatingPoint:
        index = len(self.thresholds) - 1 - np.searchsorted(self.thresholds[::-1], threshold)
        tp, fp = self.tp[index].item(), self.fp[index].item()
        positives, negatives = self.tp[-1].item(), self.fp[-1].item()
        rates = ratio(tp, tp + fp), ratio(tp, positives), f_score(tp, positives, tp + fp, beta=beta)
        precision, recall, fbeta = map(float, rates)
        return OperatingPoint(
            float(threshold), precision, recall, fbeta, tp, fp, positives - tp, negatives - fp
        )

    def to_dict(self) -> dict[str, Array]:
        names = ("thresholds", "precision", "recall", "false_positive_rate")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return (
            f"Curve({len(self.thresholds)} thresholds, positives={self.tp[-1]:g}, negatives={self.fp[-1]:g})"
        )


def trace(is_positive: Array, scores: Array, weights: Array | None) -> Curve:
    if weights is None:
        # Sorting values is several times quicker than sorting indices, and a stable sort merges two runs.
        sides = [np.sort(scores.compress(side)) for side in (is_positive, ~is_positive)]
        scores = np.concatenate(sides)
        order = np.argsort(scores, kind="stable")[::-1]
        is_positive = order < len(sides[0])
        hits, false_alarms = is_positive, ~is_positive
    else:
        order = np.argsort(-scores)
        order = order[weights[order] > 0]
        hits, false_alarms = (weights * is_positive)[order], (weights * ~is_positive)[order]
    falling = scores[order]
    is_last = np.ones(len(falling), bool)  # of a run of equal scores
    np.not_equal(falling[:-1], falling[1:], out=is_last[:-1])
    tp, fp = (np.append(0, np.cumsum(counts)[is_last]) for counts in (hits, false_alarms))
    return Curve(np.append(np.inf, falling[is_last]), tp, fp)


def area_under_roc(curve: Curve) -> float:
    twice_the_area = (np.diff(curve.fp) * (curve.tp[1:] + curve.tp[:-1])).sum()
    return float(ratio(twice_the_area, 2 * curve.tp[-1] * curve.fp[-1]))


def share_of_pairs_in_order(is_positive: Array, scores: Array) -> float:
    """The area under the ROC curve of unweighted samples, in half the time that the curve takes."""
    positives, negatives = scores.compress(is_positive), scores.compress(~is_positive)
    positives.sort()
    negatives.sort()
    starts = np.flatnonzero(
        positives != np.append(-np.inf, positives)[:-1]
    )  # equal scores are looked up once
    distinct, copies = positives[starts], np.diff(starts, append=len(positives))
    below = np.searchsorted(negatives, distinct)
    tied = np.append(negatives, np.inf)[below] == distinct
    ties = np.searchsorted(negatives, distinct[tied], side="right") - below[tied]
    return float(ratio(2 * (below @ copies) + ties @ copies[tied], 2 * len(positives) * len(negatives)))


def average_precision(curve: Curve) -> float:
    tp, fp = curve.tp[1:], curve.fp[1:]
    return float(ratio((np.diff(curve.tp) * ratio(tp, tp + fp)).sum(), curve.tp[-1]))


def in_top(curve: Curve, count: int) -> tuple[float, float]:
    """Precision and recall among the `count` best scores. A tie across the cut counts pro rata."""
    flagged = curve.tp + curve.fp
    hits = np.interp(count, flagged, curve.tp)
    return float(ratio(hits, min(count, flagged[-1]))), float(ratio(hits, curve.tp[-1]))


def best_point(
    curve: Curve, beta: float, *, precision: float | None = None, recall: float | None = None
) -> OperatingPoint:
    """The point of best F-beta, or the best one that meets a target; all NaN if there is none."""
    allowed = curve.tp > 0
    if precision is not None:
        merit, allowed = curve.recall, allowed & (curve.precision >= precision - _ROUNDING)
    elif recall is not None:
        merit, allowed = curve.precision, allowed & (curve.recall >= recall - _ROUNDING)
    else:
        merit = f_score(curve.tp, curve.tp[-1], curve.tp + curve.fp, beta=beta)
    if not allowed.any():
        return OperatingPoint(*[math.nan] * 8)
    return curve.at(curve.thresholds[np.where(allowed, merit, -1).argmax()], beta=beta)


def thinned(curve: Curve, points: int) -> Curve:
    """About `points` of the curve, spread evenly along recall and along the false positive rate."""
    if len(curve.thresholds) <= points:
        return curve
    steps = np.linspace(0, 1, points // 2)
    along = [np.searchsorted(counts, steps * counts[-1]) for counts in (curve.tp, curve.fp)]
    kept = np.unique(np.concatenate([[0, 1, len(curve.tp) - 1], *along]))
    return replace(curve, thresholds=curve.thresholds[kept], tp=curve.tp[kept], fp=curve.fp[kept])
