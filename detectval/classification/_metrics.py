"""The arithmetic of classification: counts of labels, curves over thresholds, and metrics of scores."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated
from detectval._tabular import Fields, Metrics, ratio
from detectval.classification._samples import Samples

AVERAGES = ("macro", "micro", "weighted")

_ROUNDING = 1e-12  # sums of weights may miss a target that they meet on paper

_POINTS_KEPT = 500  # of each curve: enough for a plot


@dataclass(frozen=True)
class ClassMetrics(Fields, Tabulated):
    """One class against the rest. Counts are sums of weights if samples have any; AUCs need scores."""

    support: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    f1: float
    fbeta: float
    roc_auc: float = math.nan
    pr_auc: float = math.nan


class LabelCounts(NamedTuple):
    """Per class: samples rightly predicted, truly in it, and predicted to be in it."""

    hits: Array
    support: Array
    predicted: Array

    @classmethod
    def of(cls, samples: Samples) -> LabelCounts:
        if samples.predicted is None:  # there is no threshold to make labels of the scores
            undefined = np.full(len(samples.classes), np.nan)
            return cls(undefined, samples.tally(samples.truth), undefined)
        hits = samples.tally(samples.truth, np.flatnonzero(samples.truth == samples.predicted))
        return cls(hits, samples.tally(samples.truth), samples.tally(samples.predicted))

    def of_majority(self) -> LabelCounts:
        """Return the counts of always predicting the largest class."""
        chosen = np.arange(len(self.support)) == self.support.argmax()
        return LabelCounts(self.support * chosen, self.support, self.support.sum() * chosen)

    def pooled(self) -> LabelCounts:
        return LabelCounts(*(column.sum(keepdims=True) for column in self))

    def rates(self, beta: float) -> dict[str, Array]:
        return {
            "precision": ratio(self.hits, self.predicted),
            "recall": ratio(self.hits, self.support),
            "f1": f_score(*self, beta=1.0),
            "fbeta": f_score(*self, beta=beta),
        }

    def outcomes(self) -> dict[str, Array]:
        false_alarms = self.predicted - self.hits
        return {
            "support": self.support,
            "tp": self.hits,
            "fp": false_alarms,
            "fn": self.support - self.hits,
            "tn": np.maximum(_of_the_others(self.support) - false_alarms, 0),
        }


def f_score(hits: Any, support: Any, predicted: Any, *, beta: float) -> Any:
    return ratio((1 + beta**2) * hits, beta**2 * support + predicted)


def mean_of_defined(values: Array, weights: Array | None = None) -> float:
    defined = ~np.isnan(values)
    weights = defined if weights is None else weights * defined
    return float(ratio(np.where(defined, values, 0.0) @ weights, weights.sum()))


def _of_the_others(sums: Array) -> Array:
    return sums.sum() - sums


def matthews(counts: LabelCounts) -> float:
    hits, support, predicted = (column.astype(np.float64) for column in counts)
    spread = math.sqrt(support @ _of_the_others(support)) * math.sqrt(predicted @ _of_the_others(predicted))
    return float(np.clip(ratio(hits.sum() * support.sum() - support @ predicted, spread), -1, 1))


def label_metrics(counts: LabelCounts, positive: int | None, beta: float) -> Metrics:
    rates, pooled = counts.rates(beta), counts.pooled().rates(beta)
    metrics = {
        "accuracy": float(pooled["recall"][0]),
        "balanced_accuracy": mean_of_defined(rates["recall"]),
        "mcc": matthews(counts),
    }
    if positive is not None:
        outcomes = counts.outcomes()
        metrics |= {name: float(values[positive]) for name, values in rates.items()}
        metrics["specificity"] = float(ratio(outcomes["tn"], _of_the_others(counts.support))[positive])
    for name, values in rates.items():
        metrics[f"{name}_macro"] = mean_of_defined(values)
        metrics[f"{name}_micro"] = float(pooled[name][0])
        metrics[f"{name}_weighted"] = mean_of_defined(values, counts.support)
    return metrics


def confusion(samples: Samples) -> Array:
    size = len(samples.classes)
    if samples.predicted is None:
        return np.full((size, size), np.nan)
    cells = samples.truth * size + samples.predicted
    return np.bincount(cells, samples.weights, size * size).reshape(size, size)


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
    """Return the area under the ROC curve of unweighted samples, in half the time that the curve takes."""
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
    """Return precision and recall among the `count` best scores. A tie across the cut counts pro rata."""
    flagged = curve.tp + curve.fp
    hits = np.interp(count, flagged, curve.tp)
    return float(ratio(hits, min(count, flagged[-1]))), float(ratio(hits, curve.tp[-1]))


def best_point(
    curve: Curve, beta: float, *, precision: float | None = None, recall: float | None = None
) -> OperatingPoint:
    """Return the point of best F-beta, or the best one that meets a target; all NaN if there is none."""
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
    """Return about `points` of the curve, spread evenly along recall and along the false positive rate."""
    if len(curve.thresholds) <= points:
        return curve
    steps = np.linspace(0, 1, points // 2)
    along = [np.searchsorted(counts, steps * counts[-1]) for counts in (curve.tp, curve.fp)]
    kept = np.unique(np.concatenate([[0, 1, len(curve.tp) - 1], *along]))
    return replace(curve, thresholds=curve.thresholds[kept], tp=curve.tp[kept], fp=curve.fp[kept])


@dataclass
class ScoreMetrics:
    metrics: Metrics = field(default_factory=dict)
    baseline: Metrics = field(default_factory=dict)
    areas: dict[int, Metrics] = field(default_factory=dict)  # by class
    curves: dict[int, Curve] = field(default_factory=dict)  # by class, thinned
    positive_curve: Curve | None = None  # in full
    ranks: Array | None = None


def curve_of(samples: Samples, code: int) -> Curve:
    return trace(samples.truth == code, samples.scores_of(code), samples.weights)


def true_ranks(samples: Samples) -> Array:
    """Return where each sample's true class stands among its scores, from 1.

    On a tie the later class leads.
    """
    matrix, truth = samples.matrix, samples.truth[:, None]
    assert matrix is not None
    own = np.take_along_axis(matrix, truth, axis=1)
    ahead = (matrix > own) | ((matrix == own) & (np.arange(matrix.shape[1]) > truth))
    return np.count_nonzero(ahead, axis=1) + 1


def share(mask: Array, weights: Array | None) -> float:
    return float(mask.mean() if weights is None else ratio(weights @ mask, weights.sum()))


def one_vs_one(samples: Samples) -> dict[str, float]:
    """Return Hand and Till's AUC over all pairs of classes, in one pass for each class."""
    support = samples.tally(samples.truth)
    present = np.flatnonzero(support)
    weights = np.ones(len(samples.truth)) if samples.weights is None else samples.weights
    wins = np.empty((len(present), len(present)))
    for row, code in enumerate(present.tolist()):
        scores, own = samples.scores_of(code), samples.truth == code
        curve = trace(np.ones(own.sum(), bool), scores[own], weights[own])
        rising = curve.thresholds[::-1]
        level = np.searchsorted(rising, scores)
        at_or_above = curve.tp[::-1][level]
        above = curve.tp[::-1][level + (rising[level] == scores)]
        wins[row] = np.bincount(samples.truth, weights * (at_or_above + above) / 2, len(support))[present]
    support = support[present]
    pairs = ~np.eye(len(present), dtype=bool)
    areas = (wins / np.outer(support, support))[pairs]
    return {
        "macro": mean_of_defined(areas),
        "weighted": mean_of_defined(areas, np.add.outer(support, support)[pairs]),
    }


def area_means(areas: dict[int, Metrics], support: Array) -> Metrics:
    means = {}
    for name, label in (("roc_auc", "roc_auc_ovr"), ("pr_auc", "pr_auc")):
        values = np.array([area[name] for area in areas.values()])
        means[f"{label}_macro"] = mean_of_defined(values)
        means[f"{label}_weighted"] = mean_of_defined(values, support)
    return means


def score(samples: Samples, support: Array, top_k: tuple[int, ...], top_n: tuple[int, ...]) -> ScoreMetrics:
    """Return the metrics of the scores, beside those of giving every sample the classes' shares as its
    scores.
    """
    scored = ScoreMetrics()
    if samples.scores is None:
        return scored
    shares = ratio(support, support.sum())
    chance = {}
    by_class = samples.matrix is not None and len(samples.classes) > 2
    for code in range(len(samples.classes)) if by_class else [samples.positive or 0]:
        curve = curve_of(samples, code)
        scored.areas[code] = {"roc_auc": area_under_roc(curve), "pr_auc": average_precision(curve)}
        scored.curves[code] = thinned(curve, _POINTS_KEPT)
        blind = Curve(np.array([np.inf, 0]), curve.tp[[0, -1]], curve.fp[[0, -1]])
        chance[code] = {"roc_auc": area_under_roc(blind), "pr_auc": average_precision(blind)}
        if code == samples.positive:
            scored.positive_curve = curve
            scored.metrics |= scored.areas[code] | _top_n_metrics(curve, top_n)
            scored.baseline |= chance[code] | _top_n_metrics(blind, top_n)
    if by_class:
        scored.metrics |= area_means(scored.areas, support)
        scored.baseline |= area_means(chance, support)
        for average, area in one_vs_one(samples).items():
            scored.metrics[f"roc_auc_ovo_{average}"] = area
            scored.baseline[f"roc_auc_ovo_{average}"] = scored.baseline["roc_auc_ovr_macro"]
        scored.ranks = true_ranks(samples)
        for k in top_k:
            scored.metrics[f"top{k}_accuracy"] = share(scored.ranks <= k, samples.weights)
            scored.baseline[f"top{k}_accuracy"] = float(np.sort(shares)[-k:].sum())
        for metrics in (scored.metrics, scored.baseline):
            metrics.setdefault("roc_auc", metrics["roc_auc_ovr_macro"])
            metrics.setdefault("pr_auc", metrics["pr_auc_macro"])
    return scored


def _top_n_metrics(curve: Curve, top_n: tuple[int, ...]) -> Metrics:
    metrics: Metrics = {}
    for count in top_n:
        metrics[f"precision@{count}"], metrics[f"recall@{count}"] = in_top(curve, count)
    return metrics
