"""Labels, scores and weights as checked arrays, with each class as its position in `classes`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._tabular import (
    Label,
    as_finite,
    as_labels,
    as_values,
    encode,
    first_label_set,
    optional_labels,
    require_not_negative,
    require_same_length,
)
from detectval._text import listing
from detectval.errors import InputError

MAX_CLASSES = 10_000  # the confusion matrix is dense
_FRACTION = re.compile(r"[-+]?(\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?|\d+[eE]-\d+)")
_PLAINLY_POSITIVE = ("1", "true", "t", "yes", "y", "positive", "pos")


@dataclass(frozen=True)
class Samples:
    classes: list[Label]
    truth: Array
    predicted: Array | None
    scores: Array | None  # of the positive class, or a column for each class
    weights: Array | None
    positive: int | None
    are_classes_given: bool

    @property
    def matrix(self) -> Array | None:
        return self.scores if self.scores is not None and self.scores.ndim == 2 else None

    def scores_of(self, code: int) -> Array:
        assert self.scores is not None
        return self.scores if self.matrix is None else np.ascontiguousarray(self.matrix[:, code])

    def tally(self, codes: Array, rows: Array | slice = slice(None)) -> Array:
        """Return the weight of `rows` in each class of `codes`."""
        weights = None if self.weights is None else self.weights[rows]
        return np.bincount(codes[rows], weights, len(self.classes))

    def take(self, rows: Array) -> Samples:
        def part(column: Array | None) -> Array | None:
            return None if column is None else column[rows]

        return replace(
            self,
            truth=self.truth[rows],
            predicted=part(self.predicted),
            scores=part(self.scores),
            weights=part(self.weights),
        )


def prepare(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    positive: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> Samples:
    if y_pred is None and scores is None:
        raise InputError("there is nothing to score: give predicted labels, scores or both")
    truth, predicted = as_labels(y_true, "y_true"), optional_labels(y_pred, "y_pred")
    headings = list(getattr(scores, "columns", ()))  # of a data frame
    scores = None if scores is None else _as_scores(scores)
    weights = None if sample_weight is None else _as_weights(sample_weight)
    require_same_length(y_true=truth, y_pred=predicted, scores=scores, sample_weight=weights)

    seen, codes = encode(truth) if predicted is None else encode(truth, predicted)
    _refuse_continuous(seen, codes)
    if classes is None and len(headings) > 1 and set(map(str, seen)) <= set(map(str, headings)):
        spelt = {str(name): name for name in seen}
        classes = [spelt.get(str(heading), heading) for heading in headings]
    names = _implied(seen, scores, positive) if classes is None else as_labels(classes, "classes").tolist()
    if len(names) > MAX_CLASSES:
        raise InputError(f"there are {len(names):,} classes and the limit is {MAX_CLASSES:,}; are these ids?")
    if names != seen:
        codes = _recode(codes, seen, names)
    chosen = _default_positive(names) if positive is None else _position_of(positive, names)
    _check_fit(scores, names, chosen)
    predicted = None if predicted is None else codes[1]
    return Samples(names, codes[0], predicted, scores, weights, chosen, classes is not None)


def _as_scores(values: ArrayLike) -> Array:
    scores = as_finite(values, "scores")
    return scores if scores.ndim == 2 and scores.shape[1] > 1 else as_values(scores, "scores")


def _as_weights(values: ArrayLike) -> Array:
    weights = as_values(values, "sample_weight")
    require_not_negative(weights, "sample_weight")
    if not weights.any():
        raise InputError("every sample weight is 0")
    return weights


def _refuse_continuous(seen: list[Label], codes: list[Array]) -> None:
    """Fail on predictions such as 0.83 that are no class of the truth, and so were meant as scores."""
    fractions = [code for code, name in enumerate(seen) if _FRACTION.fullmatch(str(name))]
    unknown = np.setdiff1d(fractions, codes[0]) if fractions else np.empty(0, int)
    if len(unknown):
        raise InputError(
            f"the predicted label {seen[unknown[0]]} is no class and looks like a score: pass such values "
            "as scores (--score), or score continuous targets as a regression"
        )


def _implied(seen: list[Label], scores: Array | None, positive: Label | None) -> list[Label]:
    if scores is not None and scores.ndim == 2:
        indices: list[Label] = list(range(scores.shape[1]))
        return indices if set(seen) <= set(indices) else seen
    if seen in ([0], [1]):
        return [0, 1]
    if len(seen) == 1 and positive is not None and str(positive) != str(seen[0]):
        return [*seen, positive]
    if len(seen) == 1 and (positive is not None or str(seen[0]).lower() in _PLAINLY_POSITIVE):
        return [f"not {seen[0]}", *seen]
    return seen


def _recode(codes: list[Array], seen: list[Label], names: list[Label]) -> list[Array]:
    position = {str(name): code for code, name in enumerate(names)}
    if len(position) < len(names):
        raise InputError(f"the classes must differ from each other: {listing(names)}")
    table = np.array([position.get(str(name), -1) for name in seen])
    recoded = [table[column] for column in codes]
    for name, before, after in zip(("y_true", "y_pred"), codes, recoded, strict=False):
        if (unknown := after < 0).any():
            row = unknown.argmax()
            raise InputError(
                f"{name}[{row}] is {seen[before[row]]!r}, not one of the classes {listing(names)}"
            )
    return recoded


def _default_positive(names: list[Label]) -> int | None:
    if len(names) != 2:
        return None
    return names.index(_plainly_positive(names) or max(names))


def _plainly_positive(names: list[Label]) -> Label | None:
    """Return the class that is called 1, yes or the like. Beside 2, the class 1 does not count."""
    if any(str(name).isdecimal() and int(name) > 1 for name in names):
        return None
    return next((name for name in names if str(name).lower() in _PLAINLY_POSITIVE), None)


def doubt_about_positive(samples: Samples) -> str:
    """Return what to tell a user who has not named the positive class, if the labels leave it open."""
    if samples.positive is None or _plainly_positive(samples.classes) is not None:
        return ""
    name = samples.classes[samples.positive]
    return (
        f"The positive class is taken to be {name!r}, the last in order; name it with positive (--positive)."
    )


def _position_of(positive: Label, names: list[Label]) -> int:
    spellings = list(map(str, names))
    wanted = str(as_labels([positive], "positive")[0])
    for spelling in (wanted, {"true": "1", "false": "0"}.get(wanted.lower()), wanted.removesuffix(".0")):
        if spelling in spellings:
            return spellings.index(spelling)
    raise InputError(f"the positive class {positive!r} is not one of the classes {listing(names)}")


def _check_fit(scores: Array | None, names: list[Label], positive: int | None) -> None:
    if scores is None:
        return
    fits = scores.shape[1] == len(names) if scores.ndim == 2 else positive is not None
    if not fits and (several := first_label_set(names)):
        raise InputError(
            f"{several!r} seems to list several labels, or to be a one-hot row; give each sample one label, "
            "since multi-label targets are not supported"
        )
    if scores.ndim == 2:
        if not fits:
            raise InputError(
                f"there are {scores.shape[1]} columns of scores and {len(names)} classes ({listing(names)}); "
                "name the class of each column with classes (--classes)"
            )
        return
    if positive is None:
        raise InputError(
            f"one score per sample needs two classes, not {len(names)} ({listing(names)}); give a column "
            "of scores for each class, or name the class that the scores are for with positive (--positive)"
        )


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)
