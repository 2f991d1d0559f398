"""Metrics of scores: areas under curves, their means over classes, the top k and the top N."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from detectval._arrays import Array
from detectval._tabular import Metrics, ratio
from detectval.classification._counts import mean_of_defined
from detectval.classification._curves import Curve, area_under_roc, average_precision, in_top, thinned, trace
from detectval.classification._samples import Samples

_POINTS_KEPT = 500  # of each curve: enough for a plot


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
    """Where each sample's true class stands among its scores, from 1. On a tie the later class leads."""
    matrix, truth = samples.matrix, samples.truth[:, None]
    assert matrix is not None
    own = np.take_along_axis(matrix, truth, axis=1)
    ahead = (matrix > own) | ((matrix == own) & (np.arange(matrix.shape[1]) > truth))
    return np.count_nonzero(ahead, axis=1) + 1


def share(mask: Array, weights: Array | None) -> float:
    return float(mask.mean() if weights is None else ratio(weights @ mask, weights.sum()))


def one_vs_one(samples: Samples) -> dict[str, float]:
    """Hand and Till's AUC over all pairs of classes, with one pass per class instead of one per pair."""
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
    """The metrics of the scores, beside those of giving every sample the classes' shares as its scores."""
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
