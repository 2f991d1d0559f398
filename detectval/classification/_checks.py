"""Warnings for results that look better, or mean less, than they seem to."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval._tabular import (
    Label,
    Metrics,
    check_scores,
    check_spelling,
    first_label_set,
    ratio,
    warn_not_beaten,
    warn_undefined,
)
from detectval._text import listing
from detectval.classification._metrics import LabelCounts, area_under_roc, trace
from detectval.classification._samples import Samples, are_probabilities
from detectval.errors import warn

_RARE_SHARE = 0.1
_GOOD_MEAN = 0.7
_FAILING_RECALL = 0.5
_FAILING_GAP = 0.3
_AGREEMENT = 0.9
_LOG_SOFTMAX_ROUNDING = 0.02  # enough for bfloat16
_NO_LABEL = ("NA", "N/A", "n/a", "nan", "NaN", "None", "?")


def rare_classes(support: Array) -> Array:
    """Classes under 10% of the samples and under half of an even share.

    Of more than ten classes some must be under 10%, so there a class of twice the even share must exist too.
    """
    shares = support / support.sum()
    even = 1 / np.count_nonzero(support)
    is_skewed = even >= _RARE_SHARE or shares.max() >= 2 * even
    rare = np.flatnonzero((shares > 0) & (shares < min(_RARE_SHARE, even / 2)) & is_skewed)
    return rare[np.argsort(shares[rare], kind="stable")]


def check(samples: Samples, counts: LabelCounts, metrics: Metrics, baseline: Metrics) -> None:
    check_labels(samples.classes, counts)
    if samples.scores is not None and check_scores(samples.scores):
        check_logits(samples)
        _check_agreement(samples)
    _check_balance(samples.classes, counts, baseline)
    _check_failing(samples.classes, counts, metrics)
    majority = samples.classes[counts.support.argmax()]
    if metrics["accuracy"] <= baseline["accuracy"] < 1:
        dummy = f"always predicting {majority!r}"
        warn_not_beaten("accuracy", metrics["accuracy"], baseline["accuracy"], dummy)
    elif metrics.get("roc_auc", math.nan) <= baseline.get("roc_auc", math.nan):
        warn_not_beaten("ROC AUC", metrics["roc_auc"], baseline["roc_auc"], "a constant score")
    _check_defined(samples, counts, metrics)


def _names(classes: list[Label], codes: Array) -> str:
    return listing([repr(classes[code]) for code in codes])


def check_labels(classes: list[Label], counts: LabelCounts) -> None:
    true, predicted = np.flatnonzero(counts.support), np.flatnonzero(counts.predicted)
    if len(true) > 1 and not counts.support[predicted].any():
        warn(
            "labels-differ",
            f"no predicted label ({_names(classes, predicted)}) is a true one ({_names(classes, true)}); "
            "write both the same way",
        )
    else:
        check_spelling(classes, "classes")
    if label_set := first_label_set(classes):
        warn(
            "several-labels",
            f"{label_set!r} seems to list several labels, but is scored as one class, which is right "
            "only with the same labels in the same order; multi-label targets are not supported",
        )
    if blanks := [name for name in classes if name in _NO_LABEL]:
        warn("missing-as-class", f"{blanks[0]!r} is scored as a class; does it mark a missing label?")


def check_logits(samples: Samples) -> None:
    """Adding a constant to a row of logits changes no prediction, but it changes every curve."""
    matrix = samples.matrix
    if matrix is None or are_probabilities(matrix):
        return
    if matrix.max() <= 0 and np.allclose(np.exp(matrix).sum(axis=1), 1, atol=_LOG_SOFTMAX_ROUNDING):
        return
    message = (
        f"the scores run from {matrix.min():.4g} to {matrix.max():.4g}, and AUCs and thresholds compare each "
        "column across samples as it stands; if these are logits, pass their softmax"
    )
    warn("scores-not-probabilities", message)


def _check_agreement(samples: Samples) -> None:
    """Scores of the positive class put nearly all samples predicted positive above the others."""
    if samples.matrix is None and samples.positive is not None and samples.predicted is not None:
        scores = samples.scores_of(samples.positive)
        if area_under_roc(trace(samples.predicted == samples.positive, scores, None)) < _AGREEMENT:
            warn(
                "scores-disagree-with-labels",
                f"samples predicted as {samples.classes[samples.positive]!r} do not have the highest scores; "
                "scores must be for that class, not for the other one or for whichever was predicted",
            )


def _check_balance(classes: list[Label], counts: LabelCounts, baseline: Metrics) -> None:
    if len(rare := rare_classes(counts.support)):
        shares = counts.support / counts.support.sum()
        named = listing([f"{classes[code]!r} ({100 * shares[code]:.2g}%)" for code in rare])
        warn(
            "class-imbalance",
            f"accuracy misleads, as it barely counts the rare classes: {named}. Always predicting the "
            f"largest class gets {baseline['accuracy']:.3f}; read recall, F1 and PR-AUC instead",
        )


def _check_failing(classes: list[Label], counts: LabelCounts, metrics: Metrics) -> None:
    name = max(("accuracy", "recall_macro"), key=metrics.__getitem__)
    recall = ratio(counts.hits, counts.support)
    failing = np.flatnonzero((recall < _FAILING_RECALL) & (recall <= metrics[name] - _FAILING_GAP))
    if metrics[name] >= _GOOD_MEAN and len(failing):
        named = [
            f"{classes[code]!r} ({counts.hits[code]:g} of {counts.support[code]:g} found)"
            for code in failing[np.argsort(recall[failing], kind="stable")]
        ]
        warn("failing-class", f"{name} of {metrics[name]:.3f} hides low recall on {listing(named)}")


def _check_defined(samples: Samples, counts: LabelCounts, metrics: Metrics) -> None:
    if len(unpredicted := np.flatnonzero(counts.predicted == 0)):
        warn_undefined(
            f"precision of {_names(samples.classes, unpredicted)}",
            "never predicted. Means leave such classes out, which flatters precision; F1 counts the misses",
        )
    if len(absent := np.flatnonzero(counts.support == 0)):
        name = "recall" if samples.scores is None else "recall, ROC AUC or PR-AUC"
        warn_undefined(
            f"{name} of {_names(samples.classes, absent)}", "no true sample. Means leave such classes out"
        )
    if math.isnan(metrics["mcc"]):
        lacking = [name for name in ("mcc", "specificity", "roc_auc") if math.isnan(metrics.get(name, 0))]
        side = "true" if np.count_nonzero(counts.support) == 1 else "predicted"
        warn_undefined(" or ".join(lacking), f"all {side} labels are the same")
