"""One metric at a time. Arguments mean what they mean to `evaluate`; undefined is NaN, with a warning."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array, ArrayLike, require_choice
from detectval._decisions import Accept, accepting
from detectval._tabular import (
    Label,
    as_counts,
    check_scores,
    checked,
    require_between,
    warn_undefined,
)
from detectval._text import listing
from detectval.classification._checks import check_labels, check_logits
from detectval.classification._evaluate import MAX_BETA
from detectval.classification._metrics import (
    AVERAGES,
    Curve,
    LabelCounts,
    OperatingPoint,
    area_under_roc,
    average_precision,
    best_point,
    confusion,
    curve_of,
    in_top,
    label_metrics,
    mean_of_defined,
    one_vs_one,
    share,
    share_of_pairs_in_order,
    true_ranks,
)
from detectval.classification._samples import Samples, doubt_about_positive, prepare
from detectval.errors import InputError, warn

_CAUSES = {
    "precision": "never predicted",
    "recall": "no true sample",
    "fbeta": "neither true nor predicted",
    "roc_auc": "it needs true samples both of the class and of others",
    "pr_auc": "no true sample",
}


def confusion_matrix(
    y_true: ArrayLike, y_pred: ArrayLike, *, classes: ArrayLike = None, sample_weight: ArrayLike = None
) -> Array:
    """Return counts with a row for each true class and a column for each predicted one.

    Classes are sorted, unless `classes` gives their order.
    """
    return confusion(prepare(y_true, y_pred, classes=classes, sample_weight=sample_weight))


def accuracy(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, accept: Accept = ()
) -> float:
    """Return the share of samples predicted rightly."""
    return _of_labels("accuracy", y_true, y_pred, sample_weight, accept)


def balanced_accuracy(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, accept: Accept = ()
) -> float:
    """Return the mean recall of the true classes."""
    return _of_labels("balanced_accuracy", y_true, y_pred, sample_weight, accept)


def mcc(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, accept: Accept = ()
) -> float:
    """Return Matthews' correlation coefficient, from -1 to 1."""
    value = _of_labels("mcc", y_true, y_pred, sample_weight, accept)
    return checked(value, "mcc", "all true labels, or all predicted ones, are the same")


def precision(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    average: str | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
    accept: Accept = (),
) -> float:
    """Return TP / (TP + FP) of the positive class, or its "macro", "micro" or "weighted" `average`."""
    return _rate("precision", y_true, y_pred, average, positive, sample_weight, accept)


def recall(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    average: str | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
    accept: Accept = (),
) -> float:
    """Return TP / (TP + FN) of the positive class, or its "macro", "micro" or "weighted" `average`."""
    return _rate("recall", y_true, y_pred, average, positive, sample_weight, accept)


def f1(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    average: str | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
    accept: Accept = (),
) -> float:
    """Return the harmonic mean of precision and recall."""
    return fbeta(
        y_true,
        y_pred,
        beta=1.0,
        average=average,
        positive=positive,
        sample_weight=sample_weight,
        accept=accept,
    )


def fbeta(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    average: str | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
    accept: Accept = (),
) -> float:
    """Return the F-score in which recall counts `beta` times as much as precision."""
    require_between(beta, "beta", 0, MAX_BETA)
    return _rate("fbeta", y_true, y_pred, average, positive, sample_weight, accept, beta)


def curve(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    classes: ArrayLike = None,
    sample_weight: ArrayLike = None,
) -> Curve:
    """Return the ROC curve, the PR curve and the threshold sweep of the positive class, at every distinct
    score.
    """
    samples = _with_scores(y_true, scores, positive, classes, sample_weight)
    check_logits(samples)
    traced = curve_of(samples, _positive(samples))
    if not traced.tp[-1] or not traced.fp[-1]:
        warn_undefined("the false positive rate" if traced.tp[-1] else "recall", _CAUSES["roc_auc"])
    return traced


def roc_auc(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    average: str = "macro",
    multi_class: str = "ovr",
    positive: Label | None = None,
    classes: ArrayLike = None,
    sample_weight: ArrayLike = None,
) -> float:
    """Return the area under the ROC curve of the positive class, or its mean one-vs-rest or one-vs-one."""
    require_choice(multi_class, "multi_class", ("ovr", "ovo"))
    require_choice(average, "average", ("macro", "weighted"))
    samples = _with_scores(y_true, scores, positive, classes, sample_weight)
    check_logits(samples)
    if multi_class == "ovo" and samples.positive is None:
        return checked(one_vs_one(samples)[average], "roc_auc", _CAUSES["roc_auc"])
    return _area("roc_auc", samples, average)


def pr_auc(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    average: str = "macro",
    positive: Label | None = None,
    classes: ArrayLike = None,
    sample_weight: ArrayLike = None,
) -> float:
    """Return average precision, without interpolation, of the positive class or as a mean."""
    require_choice(average, "average", ("macro", "weighted"))
    samples = _with_scores(y_true, scores, positive, classes, sample_weight)
    check_logits(samples)
    return _area("pr_auc", samples, average)


def top_k_accuracy(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    k: int = 5,
    classes: ArrayLike = None,
    sample_weight: ArrayLike = None,
) -> float:
    """Return the share of samples whose true class is among their `k` best scores."""
    samples = _with_scores(y_true, scores, None, classes, sample_weight)
    if samples.matrix is None:
        raise InputError("top-k accuracy needs a column of scores for each class")
    return share(true_ranks(samples) <= as_counts([k], "k")[0], samples.weights)


def precision_at_n(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    n: int,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
) -> float:
    """Return the share of positives among the `n` best scores."""
    traced = curve(y_true, scores, positive=positive, sample_weight=sample_weight)
    return in_top(traced, as_counts([n], "n")[0])[0]


def recall_at_n(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    n: int,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
) -> float:
    """Return the share of all positives that are among the `n` best scores."""
    traced = curve(y_true, scores, positive=positive, sample_weight=sample_weight)
    return in_top(traced, as_counts([n], "n")[0])[1]


def best_threshold(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    beta: float = 1.0,
    target_precision: float | None = None,
    target_recall: float | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike = None,
) -> OperatingPoint:
    """Return the threshold of best F-beta, of best recall at a target precision, or the other way round."""
    require_between(beta, "beta", 0, MAX_BETA)
    require_between(target_precision, "target_precision", 0, 1)
    require_between(target_recall, "target_recall", 0, 1)
    if target_precision is not None and target_recall is not None:
        raise InputError("give target_precision or target_recall, not both")
    traced = curve(y_true, scores, positive=positive, sample_weight=sample_weight)
    point = best_point(traced, beta, precision=target_precision, recall=target_recall)
    if math.isnan(point.threshold):
        warn("target-not-reached", "no threshold reaches the target")
    return point


def _counts(samples: Samples, accept: Accept) -> LabelCounts:
    counts = LabelCounts.of(samples)
    with accepting(accept):
        check_labels(samples, counts)
    return counts


def _of_labels(
    name: str, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike, accept: Accept
) -> float:
    return label_metrics(_counts(prepare(y_true, y_pred, sample_weight=sample_weight), accept), None, 1.0)[
        name
    ]


def _with_scores(
    y_true: ArrayLike, scores: ArrayLike, positive: Label | None, classes: ArrayLike, sample_weight: ArrayLike
) -> Samples:
    samples = prepare(y_true, None, scores, classes=classes, positive=positive, sample_weight=sample_weight)
    if positive is None and samples.matrix is None:
        _warn_of_assumed_positive(samples)
    check_scores(np.asarray(samples.scores))
    return samples


def _warn_of_assumed_positive(samples: Samples) -> None:
    """Warn of the choice, since a bare number has no `reading` that could record it."""
    if doubt := doubt_about_positive(samples):
        warn("positive-class-assumed", doubt)


def _positive(samples: Samples) -> int:
    if samples.positive is None:
        raise InputError(f"there are {len(samples.classes)} classes: name the positive one, or an average")
    return samples.positive


def _rate(
    name: str,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    average: str | None,
    positive: Label | None,
    sample_weight: ArrayLike,
    accept: Accept,
    beta: float = 1.0,
) -> float:
    samples = prepare(y_true, y_pred, positive=positive, sample_weight=sample_weight)
    counts = _counts(samples, accept)
    values = counts.rates(beta)[name]
    if average is None:
        code = _positive(samples)
        if positive is None:
            _warn_of_assumed_positive(samples)
        return checked(values[code], f"{name} of {samples.classes[code]!r}", _CAUSES[name])
    require_choice(average, "average", AVERAGES)
    if average == "micro":
        return float(counts.pooled().rates(beta)[name][0])
    return _mean(name, values, samples, average)


def _area(name: str, samples: Samples, average: str) -> float:
    def area(code: int) -> float:
        if name == "pr_auc":
            return average_precision(curve_of(samples, code))
        if samples.weights is None:
            return share_of_pairs_in_order(samples.truth == code, samples.scores_of(code))
        return area_under_roc(curve_of(samples, code))

    if samples.positive is not None:
        return checked(area(samples.positive), name, _CAUSES[name])
    return _mean(name, np.array([area(code) for code in range(len(samples.classes))]), samples, average)


def _mean(name: str, values: Array, samples: Samples, average: str) -> float:
    if lacking := [repr(samples.classes[code]) for code in np.flatnonzero(np.isnan(values))]:
        warn_undefined(f"{name} of {listing(lacking)}", f"{_CAUSES[name]}. The mean leaves such classes out")
    return mean_of_defined(values, samples.tally(samples.truth) if average == "weighted" else None)
