"""Stops for labels and scores that would be misread, and warnings for results that mislead."""

from __future__ import annotations

import math
from itertools import compress

import numpy as np

from detectval._arrays import Array
from detectval._decisions import stop
from detectval._tabular import (
    Label,
    Metrics,
    check_scores,
    check_spelling,
    encode,
    first_label_set,
    ratio,
    spelling_twins,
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
_NO_LABEL = ("NA", "N/A", "n/a", "nan", "NaN", "?")
_FEWEST_FOR_EVIDENCE = 20  # samples; fewer fall into any pattern by chance


def rare_classes(support: Array) -> Array:
    """Return classes under 10% of the samples and under half of an even share.

    Of more than ten classes some must be under 10%, so there a class of twice the even share must exist too.
    """
    shares = support / support.sum()
    even = 1 / np.count_nonzero(support)
    is_skewed = even >= _RARE_SHARE or shares.max() >= 2 * even
    rare = np.flatnonzero((shares > 0) & (shares < min(_RARE_SHARE, even / 2)) & is_skewed)
    return rare[np.argsort(shares[rare], kind="stable")]


def check(samples: Samples, counts: LabelCounts, metrics: Metrics, baseline: Metrics) -> None:
    check_labels(samples, counts)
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
    if samples.predicted is not None:
        _check_defined(samples, counts, metrics)


def _names(classes: list[Label], codes: Array) -> str:
    return listing([repr(classes[code]) for code in codes])


def check_labels(samples: Samples, counts: LabelCounts) -> None:
    """Stop if a label stands for several, for none, or for another that is written differently."""
    if label_set := first_label_set(samples.classes):
        stop(
            "several-labels",
            f"{label_set!r} seems to list several labels, but would be scored as one class. Give each sample "
            "one label, since multi-label targets are not supported",
        )
    if samples.predicted is None or samples.are_classes_given:
        return
    true, predicted = (
        set(compress(samples.classes, column)) for column in (counts.support, counts.predicted)
    )
    if len(true) > 1 and true.isdisjoint(predicted):
        _check_disjoint(samples, counts)
    else:
        _check_twins(samples.classes, true, predicted)
    if blanks := [name for name in _NO_LABEL if name in true - predicted]:
        stop(
            "missing-labels",
            f"the true label {blanks[0]!r} seems to mark a missing one, and is never predicted. Remove those "
            "samples, or list it among classes (--classes)",
        )
    elif blanks := [name for name in (*_NO_LABEL, "None") if name in samples.classes]:
        warn("missing-as-class", f"{blanks[0]!r} is scored as a class; does it mark a missing label?")


def _check_disjoint(samples: Samples, counts: LabelCounts) -> None:
    """Stop if the two sides have different words for the classes. A weak model, too, may get none right."""
    true, predicted = np.flatnonzero(counts.support), np.flatnonzero(counts.predicted)
    message = (
        f"no predicted label ({_names(samples.classes, predicted)}) is a true one "
        f"({_names(samples.classes, true)})"
    )
    are_numbers = [
        {str(samples.classes[code]).lstrip("-").isdecimal() for code in side} for side in (true, predicted)
    ]
    if are_numbers[0].isdisjoint(are_numbers[1]) or spelling_twins(samples.classes) or _is_renaming(samples):
        stop("labels-differ", f"{message}; write both the same way")
    else:
        warn("no-common-labels", f"{message}; are both written the same way?")


def _is_renaming(samples: Samples) -> bool:
    """Return whether renaming the predicted labels would remove half the mistakes of the baseline."""
    assert samples.predicted is not None
    _, (truth,) = encode(samples.truth)
    _, (predicted,) = encode(samples.predicted)
    size = int(truth.max()) + 1
    if len(truth) < max(_FEWEST_FOR_EVIDENCE, 5 * size) or predicted.max() >= size:
        return False
    votes = np.bincount(predicted * size + truth, minlength=size * size).reshape(size, size)
    return bool(2 * votes.max(axis=1).sum() > len(truth) + votes.sum(axis=0).max())


def _check_twins(classes: list[Label], true: set[Label], predicted: set[Label]) -> None:
    """Stop on `Cat` beside `cat`, unless both sides tell them apart, or the classes are letters."""
    has_letter_cases = any(len(str(name)) == 1 for name, _ in spelling_twins(true))
    for one, other in spelling_twins(classes):
        if not {one, other} <= true & predicted and not (has_letter_cases and len(str(one)) == 1):
            stop(
                "labels-differ",
                f"{one!r} and {other!r} would be scored as two classes; write them the same way, or list "
                "both among classes (--classes)",
            )
            return
    check_spelling(classes, "classes")


def check_logits(samples: Samples) -> None:
    """Warn if the columns of scores look like logits.

    Adding a constant to a row of logits changes no prediction, but it changes every curve.
    """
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
    """Stop if the scores are plainly not the positive class's, and warn if they only disagree with labels."""
    if samples.matrix is not None or samples.positive is None or samples.predicted is None:
        return
    scores, is_flagged = samples.scores_of(samples.positive), samples.predicted == samples.positive
    if not (agreement := area_under_roc(trace(is_flagged, scores, None))) < _AGREEMENT:
        return
    message = (
        f"samples predicted as {samples.classes[samples.positive]!r} do not have the highest scores. Scores "
        "must be for that class, not for whichever was predicted; name another with positive (--positive)"
    )
    is_of_the_winner = are_probabilities(scores) and scores.min() >= 0.5
    has_evidence = len(scores) >= _FEWEST_FOR_EVIDENCE and 5 <= is_flagged.sum() <= len(scores) - 5
    if has_evidence and (agreement == 0 or is_of_the_winner):
        stop("scores-of-another-class", message)
    else:
        warn("scores-disagree-with-labels", message)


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
