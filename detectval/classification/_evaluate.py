"""`evaluate` and its result: the whole report on a classifier, with its worst mistakes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike, require_choice
from detectval._decisions import Accept, decide, settle
from detectval._tabular import (
    WORST_SHOWN,
    Group,
    Label,
    Metrics,
    Report,
    as_counts,
    check_groups,
    ids_at,
    largest,
    lead_with,
    optional_labels,
    records_reading,
    require_between,
    require_same_length,
    split,
)
from detectval._text import listing
from detectval.classification._checks import check, rare_classes
from detectval.classification._metrics import (
    ClassMetrics,
    Curve,
    LabelCounts,
    OperatingPoint,
    ScoreMetrics,
    best_point,
    confusion,
    label_metrics,
    score,
)
from detectval.classification._samples import Samples, are_probabilities, doubt_about_positive, prepare
from detectval.errors import InputError, warn

_LARGEST_MATRIX_WRITTEN = 1000

_TOP_K_FIRST = (r"top\d+_accuracy", "precision_macro", "recall_macro", "f1_macro")
# Patterns of the metrics to lead with. Without a positive class, the braces stand for the macro mean.
SCENARIOS = {
    "balanced": ("accuracy", "roc_auc{ovr}"),
    "imbalanced": ("pr_auc{mean}", "f1{mean}", "recall{mean}"),
    "screening": ("recall{mean}", r"precision@\d+"),
    "risk": ("recall{mean}", r"precision@\d+"),
    "action-recognition": _TOP_K_FIRST,
    "image-classification": _TOP_K_FIRST,
}
_THRESHOLD = 0.5
_TOP_K = 5
_TOP_N = (10, 100, 1000)
_SWEEP = np.arange(1, 10) / 10
MAX_BETA = 1e6


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationResult(Report):
    """The report on a classifier.

    `baseline` is the result of always predicting `majority_class`.

    `confusion` has a row for each true class and a column for each predicted one, in the order of `classes`.
    `curves` holds each scored class against the rest, thinned for plotting. `sweep` and `best_thresholds` are
    about the `positive` class. `top_k_errors` splits the samples three ways.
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


class _Summary(NamedTuple):
    counts: LabelCounts
    scored: ScoreMetrics
    metrics: Metrics
    baseline: Metrics


@records_reading
def evaluate(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    threshold: float | None = None,
    beta: float = 1.0,
    top_k: int | Iterable[int] | None = None,
    top_n: int | Iterable[int] | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    scenario: str | None = None,
    accept: Accept = (),
) -> ClassificationResult:
    """Score a classifier beside the majority-class baseline, by group, with its worst mistakes.

    Parameters
    ----------
    y_true : array of shape (N,)
        The true labels, as whole numbers or text.
    y_pred : array of shape (N,), optional
        The predicted labels. By default the best score wins, or the positive class from `threshold` up.
    scores : array of shape (N,) or (N, classes), optional
        The scores of the positive class, or a column for each class.
    classes : list, optional
        The classes, in the order of the columns. By default 0, 1, 2, ... if the labels fit, else sorted.
    positive : int or str, optional
        The class to find. Of two classes it is 1, true or yes by default, or else the last in order.
    sample_weight : array of shape (N,), optional
        How many samples each one counts for.
    groups, ids : arrays of shape (N,), optional
        Each sample's subgroup, and its name in the list of mistakes.
    threshold : float, optional
        The lowest score that predicts the positive class. For scores from 0 to 1 the default is 0.5.
    beta : float, default 1
        How many times recall outweighs precision in F-beta.
    top_k, top_n : int or list of int, optional
        The cut-offs of top-k accuracy, and of precision and recall among the N best scores.
    target_precision, target_recall : float, optional
        Find the best threshold that reaches this value.
    scenario : {"balanced", "imbalanced", "screening", "risk", "action-recognition", "image-classification"}
        Which metrics come first. By default it depends on whether a class is rare.
    accept : str or list of str, optional
        Codes of stops to go on despite.

    Examples
    --------
    >>> import detectval as dv
    >>> result = dv.classification.evaluate([0, 1, 1, 0], scores=[0.1, 0.8, 0.4, 0.3])
    >>> result.metrics["accuracy"], result.metrics["roc_auc"]
    (0.75, 1.0)
    """
    require_between(beta, "beta", 0, MAX_BETA)
    require_between(threshold, "threshold")
    require_between(target_precision, "target_precision", 0, 1)
    require_between(target_recall, "target_recall", 0, 1)
    samples = prepare(y_true, y_pred, scores, classes=classes, positive=positive, sample_weight=sample_weight)
    groups, ids = optional_labels(groups, "groups"), optional_labels(ids, "ids")
    require_same_length(y_true=samples.truth, groups=groups, ids=ids)
    _require_fitting_scores(
        samples, top_k, top_n=top_n, target_precision=target_precision, target_recall=target_recall
    )
    names = samples.classes
    if positive is not None and samples.positive is not None:
        decide("positive", names[samples.positive], "user")
    elif samples.positive is not None:
        decide("positive", names[samples.positive], "default", doubt_about_positive(samples))
    samples, threshold = _with_predictions(samples, threshold)
    ks = as_counts(([1, _TOP_K] if len(names) > _TOP_K else [1, 2]) if top_k is None else top_k, "top_k")
    ns = tuple(n for n in _TOP_N if n < len(samples.truth)) if top_n is None else as_counts(top_n, "top_n")

    def summarise(part: Samples) -> _Summary:
        counts = LabelCounts.of(part)
        scored = score(part, counts.support, ks, ns)
        metrics = label_metrics(counts, part.positive, beta) | scored.metrics
        baseline = label_metrics(counts.of_majority(), part.positive, beta) | scored.baseline
        return _Summary(counts, scored, metrics, baseline)

    counts, scored, metrics, baseline = summarise(samples)
    check(samples, counts, metrics, baseline)
    by_evidence = "imbalanced" if len(rare_classes(counts.support)) else None
    leading = settle("scenario", user=scenario or None, evidence=lambda: by_evidence, default="balanced")
    headline, metrics = lead_with(_patterns(leading, samples, scored), metrics)
    by_group = {}
    for name, rows in split(groups).items():
        part = summarise(samples.take(rows))
        by_group[name] = Group(len(rows), part.metrics, part.baseline)
    check_groups(by_group, headline, metrics)
    best = _best_thresholds(scored.positive_curve, beta, target_precision, target_recall)
    matrix, per_class = confusion(samples), _per_class(names, counts, scored, beta)
    missed = [name for name, own in per_class.items() if own.recall < 1]
    has_split = scored.ranks is not None and ks[-1] > 1
    return ClassificationResult(
        count=len(samples.truth),
        metrics=metrics,
        headline=headline,
        baseline=baseline,
        groups=by_group,
        worst=worst_samples(samples, matrix, scored.ranks, ids),
        settings={
            "scenario": leading,
            "threshold": threshold,
            "beta": beta,
            "top_k": ks if scored.ranks is not None else (),
            "top_n": ns if scored.positive_curve else (),
            "target_precision": target_precision,
            "target_recall": target_recall,
            "weighted": samples.weights is not None,
        },
        warnings=(),
        classes=tuple(names),
        positive=None if samples.positive is None else names[samples.positive],
        majority_class=names[counts.support.argmax()],
        confusion=matrix,
        per_class=per_class,
        lowest_recall=tuple(sorted(missed, key=lambda name: per_class[name].recall)[:WORST_SHOWN]),
        confused_pairs=confused_pairs(matrix, names),
        top_k_errors=split_top_k(np.asarray(scored.ranks), ks[-1], samples.weights) if has_split else {},
        curves={names[code]: curve for code, curve in scored.curves.items()},
        sweep=_sweep(scored.positive_curve, beta),
        best_thresholds=best,
    )


def _require_fitting_scores(samples: Samples, top_k: object, **about_one_class: object) -> None:
    if top_k is not None and (samples.matrix is None or len(samples.classes) <= 2):
        raise InputError("top_k needs more than two classes, with a column of scores for each")
    for name, value in about_one_class.items():
        if value is not None and (samples.scores is None or samples.positive is None):
            raise InputError(f"{name} needs scores, and either two classes or a named positive class")


def _with_predictions(samples: Samples, threshold: float | None) -> tuple[Samples, float | None]:
    """Return the samples with a predicted class each, and the threshold if one made them."""
    if samples.predicted is not None:
        if threshold is not None:
            raise InputError("a threshold makes labels from scores, so it cannot go with predicted labels")
        return samples, None
    if samples.matrix is not None and threshold is None:
        return replace(samples, predicted=samples.matrix.argmax(axis=1)), None
    if samples.positive is None or len(samples.classes) != 2:
        raise InputError(
            f"a threshold decides between two classes, but there are {len(samples.classes)} "
            f"({listing(samples.classes, repr)}); correct the labels, or give predicted ones"
        )
    scores = samples.scores_of(samples.positive)
    if threshold is None and not are_probabilities(scores):
        warn(
            "scores-not-probabilities",
            f"the scores run from {scores.min():.4g} to {scores.max():.4g}, so there is no default "
            "threshold, and metrics of predicted labels are undefined; set threshold (--threshold)",
        )
        return samples, None
    threshold = settle("threshold", user=threshold, default=_THRESHOLD)
    predicted = np.where(scores >= threshold, samples.positive, 1 - samples.positive)
    return replace(samples, predicted=predicted), threshold


def _patterns(scenario: str, samples: Samples, scored: ScoreMetrics) -> list[str]:
    require_choice(scenario, "scenario", SCENARIOS)
    mean, ovr = ("_macro", "_ovr_macro") if samples.positive is None else ("", "")
    patterns = [pattern.format(mean=mean, ovr=ovr) for pattern in SCENARIOS[scenario]]
    # Where the scores for a scenario's metric are lacking, its nearest kin from labels stands in.
    if SCENARIOS[scenario] == _TOP_K_FIRST and scored.ranks is None:
        patterns[0] = "accuracy"
    elif scenario == "balanced" and not any(name.startswith(patterns[1]) for name in scored.metrics):
        patterns[1] = "f1_macro"
    elif scenario in ("screening", "risk") and not any("@" in name for name in scored.metrics):
        patterns[1] = f"precision{mean}"
    return patterns


def _per_class(
    names: list[Label], counts: LabelCounts, scored: ScoreMetrics, beta: float
) -> dict[Label, ClassMetrics]:
    columns: dict[str, Array] = counts.outcomes() | counts.rates(beta)
    return {
        name: ClassMetrics(
            **{key: values[code].item() for key, values in columns.items()}, **scored.areas.get(code, {})
        )
        for code, name in enumerate(names)
    }


def _sweep(curve: Curve | None, beta: float) -> tuple[OperatingPoint, ...]:
    if curve is None:
        return ()
    scores = curve.thresholds[1:]
    steps = _SWEEP if are_probabilities(scores) else np.unique(np.quantile(scores, _SWEEP, method="nearest"))
    return tuple(curve.at(threshold, beta=beta) for threshold in steps)


def _best_thresholds(
    curve: Curve | None, beta: float, precision: float | None, recall: float | None
) -> dict[str, OperatingPoint]:
    if curve is None:
        return {}
    points = {"fbeta": best_point(curve, beta)}
    for name, target in (("precision", precision), ("recall", recall)):
        if target is not None:
            points[name] = best_point(curve, beta, **{name: target})
            if math.isnan(points[name].threshold):
                warn("target-not-reached", f"no threshold reaches a {name} of {target:g}")
    return points


def confused_pairs(matrix: Array, classes: list[Label]) -> tuple[dict[str, Any], ...]:
    rows, columns = np.nonzero(matrix > 0)
    rows, columns = rows[rows != columns], columns[rows != columns]
    kept = largest(matrix[rows, columns], WORST_SHOWN)
    return tuple(
        {
            "truth": classes[row],
            "predicted": classes[column],
            "count": matrix[row, column].item(),
            "share_of_truth": float(matrix[row, column] / matrix[row].sum()),
        }
        for row, column in zip(rows[kept], columns[kept], strict=True)
    )


def split_top_k(ranks: Array, k: int, weights: Array | None) -> dict[str, float]:
    outcome = (ranks > 1).astype(np.int64) + (ranks > k)
    names = ("right_at_top_1", "right_within_top_k", "wrong_at_top_k")
    return {"k": k, **dict(zip(names, np.bincount(outcome, weights, len(names)).tolist(), strict=True))}


def worst_samples(
    samples: Samples, matrix: Array, ranks: Array | None, ids: Array | None
) -> tuple[dict[str, Any], ...]:
    """Return the most confident mistakes; without scores, those of the most confused pairs."""
    if samples.predicted is None:
        return ()
    wrong = np.flatnonzero(samples.truth != samples.predicted)
    if samples.weights is not None:
        wrong = wrong[samples.weights[wrong] > 0]
    truth, predicted = samples.truth[wrong], samples.predicted[wrong]
    details = {}
    if samples.matrix is not None:
        details = {"score": samples.matrix[wrong, predicted], "true_score": samples.matrix[wrong, truth]}
        severity = details["score"] - details["true_score"]
    elif samples.scores is not None:
        details = {"score": samples.scores[wrong]}
        middle = 0.5 if are_probabilities(samples.scores) else np.median(samples.scores)
        severity = np.where(truth == samples.positive, -1, 1) * (details["score"] - middle)
    else:
        severity = matrix[truth, predicted]
    if ranks is not None:
        details["true_rank"] = ranks[wrong]
    kept = largest(severity, WORST_SHOWN)
    return tuple(
        {
            "id": name,
            "truth": samples.classes[truth[index]],
            "predicted": samples.classes[predicted[index]],
            **{key: values[index].item() for key, values in details.items()},
        }
        for name, index in zip(ids_at(ids, wrong[kept]), kept, strict=True)
    )
