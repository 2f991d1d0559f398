"""Warnings for results that look better, or mean less, than they seem to."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from detectval._arrays import Array
from detectval._tabular import (
    Label,
    Metrics,
    check_scores,
    check_spelling,
    listing,
    ratio,
    warn_not_beaten,
    warn_undefined,
)
from detectval.classification._counts import Counts
from detectval.classification._curves import area_under_roc, trace
from detectval.classification._failures import are_probabilities
from detectval.classification._samples import Samples
from detectval.errors import Notice, warn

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


def check(samples: Samples, counts: Counts, metrics: Metrics, baseline: Metrics) -> Iterator[Notice]:
    yield from check_labels(samples.classes, counts)
    if samples.scores is not None:
        yield from check_scores(samples.scores) or check_logits(samples) or _check_agreement(samples)
    yield from _check_balance(samples.classes, counts, baseline)
    yield from _check_failing(samples.classes, counts, metrics)
    majority = samples.classes[counts.support.argmax()]
    if metrics["accuracy"] <= baseline["accuracy"] < 1:
        dummy = f"always predicting {majority!r}"
        yield warn_not_beaten("accuracy", metrics["accuracy"], baseline["accuracy"], dummy)
    elif metrics.get("roc_auc", math.nan) <= baseline.get("roc_auc", math.nan):
        yield warn_not_beaten("ROC AUC", metrics["roc_auc"], baseline["roc_auc"], "a constant score")
    yield from _check_defined(samples, counts, metrics)


def _names(classes: list[Label], codes: Array) -> str:
    return listing([repr(classes[code]) for code in codes])


def check_labels(classes: list[Label], counts: Counts) -> Iterator[Notice]:
    true, predicted = np.flatnonzero(counts.support), np.flatnonzero(counts.predicted)
    if len(true) > 1 and not counts.support[predicted].any():
        yield warn(
            "labels-differ",
            f"no predicted label ({_names(classes, predicted)}) is a true one ({_names(classes, true)}); "
            "write both the same way",
        )
    else:
        yield from check_spelling(classes, "classes")
    if blanks := [name for name in classes if name in _NO_LABEL]:
        yield warn("missing-as-class", f"{blanks[0]!r} is scored as a class; does it mark a missing label?")


def check_logits(samples: Samples) -> list[Notice]:
    """Adding a constant to a row of logits changes no prediction, but it changes every curve."""
    matrix = samples.matrix
    if matrix is None or are_probabilities(matrix):
        return []
    if matrix.max() <= 0 and np.allclose(np.exp(matrix).sum(axis=1), 1, atol=_LOG_SOFTMAX_ROUNDING):
        return []
    message = (
        f"the scores run from {matrix.min():.4g} to {matrix.max():.4g}, and AUCs and thresholds compare each "
        "column across samples as it stands; if these are logits, pass their softmax"
    )
    return [warn("scores-not-probabilities", message)]


def _check_agreement(samples: Samples) -> Iterator[Notice]:
    """Scores of the positive class put nearly all samples predicted positive above the others."""
    if samples.matrix is None and samples.positive is not None and samples.predicted is not None:
        scores = samples.scores_of(samples.positive)
        if area_under_roc(trace(samples.predicted == samples.positive, scores, None)) < _AGREEMENT:
            yield warn(
                "scores-disagree-with-labels",
                f"samples predicted as {samples.classes[samples.positive]!r} do not have the highest scores; "
                "scores must be for that class, not for the other one or for whichever was predicted",
            )


def _check_balance(classes: list[Label], counts: Counts, baseline: Metrics) -> Iterator[Notice]:
    if len(rare := rare_classes(counts.support)):
        shares = counts.support / counts.support.sum()
        named = listing([f"{classes[code]!r} ({100 * shares[code]:.2g}%)" for code in rare])
        yield warn(
            "class-imbalance",
            f"accuracy misleads, as it barely counts the rare classes: {named}. Always predicting the "
            f"largest class gets {baseline['accuracy']:.3f}; read recall, F1 and PR-AUC instead",
        )


def _check_failing(classes: list[Label], counts: Counts, metrics: Metrics) -> Iterator[Notice]:
    name = max(("accuracy", "recall_macro"), key=metrics.__getitem__)
    recall = ratio(counts.hits, counts.support)
    failing = np.flatnonzero((recall < _FAILING_RECALL) & (recall <= metrics[name] - _FAILING_GAP))
    if metrics[name] >= _GOOD_MEAN and len(failing):
        named = [
            f"{classes[code]!r} ({counts.hits[code]:g} of {counts.support[code]:g} found)"
            for code in failing[np.argsort(recall[failing], kind="stable")]
        ]
        yield warn("failing-class", f"{name} of {metrics[name]:.3f} hides low recall on {listing(named)}")


def _check_defined(samples: Samples, counts: Counts, metrics: Metrics) -> Iterator[Notice]:
    if len(unpredicted := np.flatnonzero(counts.predicted == 0)):
        yield warn_undefined(
            f"precision of {_names(samples.classes, unpredicted)}",
            "never predicted. Means leave such classes out, which flatters precision; F1 counts the misses",
        )
    if len(absent := np.flatnonzero(counts.support == 0)):
        name = "recall" if samples.scores is None else "recall, ROC AUC or PR-AUC"
        yield warn_undefined(
            f"{name} of {_names(samples.classes, absent)}", "no true sample. Means leave such classes out"
        )
    if math.isnan(metrics["mcc"]):
        lacking = [name for name in ("mcc", "specificity", "roc_auc") if math.isnan(metrics.get(name, 0))]
        side = "true" if np.count_nonzero(counts.support) == 1 else "predicted"
        yield warn_undefined(" or ".join(lacking), f"all {side} labels are the same")
