"""Which score threshold to deploy."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._confusion import class_names
from detectval.analysis._matching import Matching, matching_of
from detectval.detection import Counts, Evaluation
from detectval.detection._scope import ByClass
from detectval.errors import InputError

_CURVE_POINTS = 201
_THRESHOLD_PLACES = range(5, 13)


@dataclass(frozen=True)
class Choice(Counts):
    """A threshold and the counts at it. If none meets the goal, it is NaN and nothing is kept."""

    score_threshold: float
    f_beta: float
    _next_score: float = field(default=-math.inf, repr=False, compare=False)  # the best that is not kept

    @property
    def rounded_threshold(self) -> float:
        """Return the threshold to show to people. It is short, and keeps the very same detections."""
        return rounded_down(self.score_threshold, self._next_score)

    def to_dict(self) -> dict[str, Any]:
        return plain({"score_threshold": self.score_threshold, **super().to_dict(), "f_beta": self.f_beta})


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """All classes pooled, at evenly spaced score thresholds. Precision is NaN above the top score."""

    scores: Array
    precision: Array
    recall: Array
    f1: Array

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))

    def __repr__(self) -> str:
        return f"ThresholdCurve({len(self.scores)} points)"


class Goal(NamedTuple):
    """What to choose a threshold for: the best F-beta, unless there is a target."""

    beta: float = 1.0
    target_precision: float | None = None
    target_recall: float | None = None

    def __str__(self) -> str:
        if self.target_precision is not None:
            return f"precision >= {self.target_precision:g}"
        return f"best F{self.beta:g}" if self.target_recall is None else f"recall >= {self.target_recall:g}"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


@dataclass(frozen=True, eq=False)
class OperatingPoints(Tabulated):
    """The best threshold for each class, and `overall` for the pooled counts of all classes."""

    goal: Goal
    iou_threshold: float
    overall: Choice
    per_class: Mapping[str, Choice]
    curve: ThresholdCurve

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        best = self.overall
        return (
            f"OperatingPoints({self.goal} at score>={best.score_threshold:g}: "
            f"precision={best.precision:.3f}, recall={best.recall:.3f})"
        )


class ScoredHits(NamedTuple):
    """Hits and false alarms by falling score, and the number of objects that they could hit."""

    scores: Array
    hit: Array
    objects: int

    def at(self, score_threshold: float) -> Choice:
        kept = self.hit[self.scores >= score_threshold]
        tp = int(kept.sum())
        counts = Counts(tp, len(kept) - tp, self.objects - tp)
        return Choice(
            counts.tp, counts.fp, counts.fn, score_threshold, counts.f1, self.score_after(len(kept))
        )

    def score_after(self, kept: int) -> float:
        """Return the best score that is left out when so many detections are kept."""
        return float(self.scores[kept]) if kept < len(self.scores) else -math.inf


class ThresholdReadout(NamedTuple):
    """Each class's counts at each of some score thresholds."""

    names: tuple[str, ...]
    scores: Array
    objects: Array  # by class
    tp: Array  # [class, score]
    fp: Array


def operating_points(
    result: Evaluation,
    *,
    beta: float = 1.0,
    target_precision: float | None = None,
    target_recall: float | None = None,
    iou_threshold: float | None = None,
) -> OperatingPoints:
    """Return the score threshold with the best F-beta, overall and for each class, from the raw counts.

    With `target_precision` it is the threshold with most recall among those that reach it, and with
    `target_recall` the one with most precision. Of equally good thresholds, the highest wins.
    """
    goal = checked_goal(beta, target_precision, target_recall)
    matching = matching_of(result, iou_threshold)
    counted = np.flatnonzero(matching.hit | matching.false_alarm)
    scores, hit, objects = matching.scores[counted], matching.hit[counted], matching.table.object_counts[:, 0]
    spans = pairwise(np.searchsorted(counted, matching.table.starts).tolist())
    per_class = [
        choose_threshold(ScoredHits(scores[start:end], hit[start:end], count), goal)
        for (start, end), count in zip(spans, objects.tolist(), strict=True)
    ]
    overall = pooled(matching)
    return OperatingPoints(
        goal,
        matching.iou_threshold,
        choose_threshold(overall, goal),
        ByClass(result.classes, per_class),
        _curve(*overall),
    )


def pooled(matching: Matching) -> ScoredHits:
    counted = np.flatnonzero(matching.hit | matching.false_alarm)
    counted = counted[np.argsort(-matching.scores[counted])]
    return ScoredHits(matching.scores[counted], matching.hit[counted], int(matching.counted.sum()))


def threshold_readout(
    result: Evaluation, scores: Array | None = None, iou_threshold: float | None = None
) -> ThresholdReadout:
    """Return each class's counts at rising `scores`, by default the hundredths from 0 to 1."""
    matching, cuts = (
        matching_of(result, iou_threshold),
        np.arange(101) / 100 if scores is None else np.asarray(scores),
    )
    shape = len(result.classes), len(cuts) + 1
    cells = matching.labels * np.int64(shape[1]) + np.searchsorted(cuts, matching.scores, side="right")

    def from_each_cut_up(chosen: Array) -> Array:
        between_cuts = np.bincount(cells[chosen], minlength=math.prod(shape)).reshape(shape)
        return between_cuts[:, :0:-1].cumsum(axis=1)[:, ::-1]

    tp, fp = from_each_cut_up(matching.hit), from_each_cut_up(matching.false_alarm)
    return ThresholdReadout(class_names(result), cuts, matching.table.object_counts[:, 0], tp, fp)


def checked_goal(beta: float, target_precision: float | None, target_recall: float | None) -> Goal:
    if not isinstance(beta, Real) or not 0 < beta * abs(beta) < math.inf:
        raise InputError(f"beta must be a finite number above 0, not {beta!r}")
    if target_precision is not None and target_recall is not None:
        raise InputError("give a target precision or a target recall, not both")
    for name, target in (("precision", target_precision), ("recall", target_recall)):
        if target is not None and not (isinstance(target, Real) and 0 < float(target) <= 1):
            raise InputError(f"a target {name} is a fraction above 0 and up to 1, not {target!r}")
    return Goal(float(beta), target_precision, target_recall)


def choose_threshold(found: ScoredHits, goal: Goal) -> Choice:
    scores, hit, objects = found
    ends = np.flatnonzero(np.diff(scores, append=-math.inf))  # no threshold can split equal scores
    hits, kept = np.cumsum(hit)[ends], ends + 1
    precision, recall = hits / kept, hits / max(objects, 1)
    f_beta = (1 + goal.beta**2) * hits / (goal.beta**2 * objects + kept)
    merit = f_beta
    if goal.target_precision is not None:
        merit = recall * (precision >= goal.target_precision)
    elif goal.target_recall is not None:
        merit = precision * (recall >= goal.target_recall)
    if not merit.any():
        return Choice(0, 0, objects, math.nan, 0.0 if objects else math.nan)
    best = merit.argmax()
    tp, count, score = int(hits[best]), int(kept[best]), float(scores[ends[best]])
    return Choice(tp, count - tp, objects - tp, score, float(f_beta[best]), found.score_after(count))


def rounded_down(score: float, next_score: float) -> float:
    """Return the score in few decimals, still above `next_score`. Rounding up would lose a detection."""
    for places in _THRESHOLD_PLACES if abs(score) < 1e9 else ():
        rounded = float(Decimal(repr(score)).quantize(Decimal(10) ** -places, ROUND_FLOOR))
        if rounded > next_score:
            return rounded
    return score


def _curve(scores: Array, hit: Array, objects: int) -> ThresholdCurve:
    cuts = np.linspace(scores.min(initial=0), scores.max(initial=1), _CURVE_POINTS)
    kept = np.searchsorted(-scores, -cuts, side="right")
    hits = np.concatenate([[0], np.cumsum(hit)])[kept]
    with np.errstate(invalid="ignore"):
        return ThresholdCurve(cuts, hits / kept, hits / objects, 2 * hits / (kept + objects))
