"""AP when detections carry whole-number weights, for many sets of weights at once.

Under every protocol, AP is a sum over hits: the best precision from that hit onwards, times the credit
that the protocol gives for the recall it adds. So one backward walk serves them all. The sets of weights
are the last axis of every array, which makes each inner loop plain SIMD.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.detection.internal import Rules

FALSE_ALARM, HIT, IGNORED = range(3)
ALWAYS_FALSE = -1

_POINTS_REACHED, _POINTS_PASSED, _AREA = range(3)
_VOC07_STEPS, _ULTRALYTICS_STEPS = 10.0, 100.0


class Walk(NamedTuple):
    """Detections in order of class and then of falling score."""

    starts: Array  # by class
    weight_rows: Array
    slots: Array  # a row of `outcomes`, or ALWAYS_FALSE, as most detections are
    outcomes: Array  # [slot, IoU threshold]


class Credit(NamedTuple):
    """How a protocol pays for recall."""

    kind: int
    steps: float  # between the recall points
    has_tail: bool = False  # whether a line runs from the last point to (1, 0)


class _Sums(NamedTuple):
    """Weights up to the detection at hand. All but `passed` are by IoU threshold."""

    passed: Array
    hits: Array
    ignored: Array
    envelope: Array


def credit_of(rules: Rules) -> Credit:
    return {
        "coco": Credit(_POINTS_REACHED, len(rules.recall_points) - 1.0),
        "voc07": Credit(_POINTS_REACHED, _VOC07_STEPS),
        "voc12": Credit(_AREA, 1.0),
        "ultralytics": Credit(_POINTS_PASSED, _ULTRALYTICS_STEPS),
        "ultralytics-8.3": Credit(_POINTS_PASSED, _ULTRALYTICS_STEPS, has_tail=True),
    }[rules.interpolation]


def weighted_ap(walk: Walk, weights: Array, objects: Array, credit: Credit) -> Array:
    """AP as [class, threshold, set], from uint8 weights [row, set] and counts of objects [class, set]."""
    shape = (walk.outcomes.shape[1], weights.shape[1])
    hits, ignored = np.zeros((2, *shape), np.int32)
    sums = _Sums(np.zeros(shape[1], np.int32), hits, ignored, np.zeros(shape))
    earned = np.zeros((len(objects), *shape))
    _walk_classes(walk, weights, np.where(objects, objects, 1.0), credit, sums, earned)
    full_credit = credit.steps + (credit.kind == _POINTS_REACHED)
    earned /= np.where(objects, full_credit, np.nan)[:, None]
    return earned


def plain_ap(labels: Array, hit: Array, objects: Array, rules: Rules) -> Array:
    """Each class's AP from detections that are in order, and are hits or false alarms."""
    starts = np.searchsorted(labels, np.arange(len(objects) + 1))
    slots = np.where(hit, 0, ALWAYS_FALSE).astype(np.int32)
    walk = Walk(starts, np.zeros_like(slots), slots, np.array([[HIT]], np.int8))
    return weighted_ap(walk, np.ones((1, 1), np.uint8), objects[:, None], credit_of(rules)).ravel()


@helper
def _add(totals: Array, weights: Array) -> None:
    for column in range(len(totals)):
        totals[column] += weights[column]


@helper
def _subtract(totals: Array, weights: Array) -> None:
    for column in range(len(totals)):
        totals[column] -= weights[column]


@helper
def _credit_up_to(recall: float, credit: Credit) -> float:
    """In recall points. The nearest is rebuilt as `linspace` makes it, so exact ties fall the same way."""
    nearest = np.rint(recall * credit.steps)
    point = nearest * (1 / credit.steps)
    reached = nearest + (1.0 if point <= recall else 0.0)
    passed = nearest + (0.5 if point < recall else -0.5)  # trapezoids count the first point by half
    points = reached if credit.kind == _POINTS_REACHED else passed
    return recall if (credit.kind == _AREA) | (recall == 0) else points


@helper
def _pay_for_hit(
    weights: Array, objects: Array, credit: Credit, sums: _Sums, threshold: int, earned: Array
) -> None:
    """A rise in the envelope lifts the curve all the way back to recall 0."""
    hits, ignored, envelope = sums.hits[threshold], sums.ignored[threshold], sums.envelope[threshold]
    for column in range(len(hits)):
        precision = hits[column] / max(np.float64(np.int32(sums.passed[column] - ignored[column])), 1.0)
        rise = max(precision - envelope[column], 0.0) if weights[column] else 0.0
        earned[column] += rise * _credit_up_to(hits[column] / objects[column], credit)
        envelope[column] += rise


@helper
def _pay_for_tail(objects: Array, credit: Credit, sums: _Sums, threshold: int, earned: Array) -> None:
    for column in range(len(objects)):
        hits = sums.hits[threshold, column]
        if 0 < hits < objects[column]:
            precision = hits / (sums.passed[column] - sums.ignored[threshold, column])
            recall = hits / objects[column]
            points_left = credit.steps - np.ceil(_credit_up_to(recall, credit))
            earned[column] += precision / (1 - recall) * points_left * (points_left + 1) / (2 * credit.steps)


@helper
def _sum_class(walk: Walk, label: int, weights: Array, sums: _Sums) -> None:
    for step in range(walk.starts[label], walk.starts[label + 1]):
        own, slot = weights[walk.weight_rows[step]], walk.slots[step]
        _add(sums.passed, own)
        if slot != ALWAYS_FALSE:
            for threshold, outcome in enumerate(walk.outcomes[slot]):
                if outcome != FALSE_ALARM:
                    _add(sums.hits[threshold] if outcome == HIT else sums.ignored[threshold], own)


@helper
def _walk_back(
    walk: Walk, label: int, weights: Array, objects: Array, credit: Credit, sums: _Sums, earned: Array
) -> None:
    """This undoes `_sum_class`, and so leaves the sums at zero."""
    for step in range(walk.starts[label + 1] - 1, walk.starts[label] - 1, -1):
        own, slot = weights[walk.weight_rows[step]], walk.slots[step]
        if slot != ALWAYS_FALSE:
            for threshold, outcome in enumerate(walk.outcomes[slot]):
                if outcome == HIT:
                    _pay_for_hit(own, objects, credit, sums, threshold, earned[threshold])
                    _subtract(sums.hits[threshold], own)
                elif outcome == IGNORED:
                    _subtract(sums.ignored[threshold], own)
        _subtract(sums.passed, own)


@kernel
def _walk_classes(
    walk: Walk, weights: Array, objects: Array, credit: Credit, sums: _Sums, earned: Array
) -> None:
    for label in range(len(objects)):
        _sum_class(walk, label, weights, sums)
        for threshold in range(len(sums.hits)):
            for column in range(weights.shape[1]):
                sums.envelope[threshold, column] = 0
            if credit.has_tail:
                _pay_for_tail(objects[label], credit, sums, threshold, earned[label, threshold])
        _walk_back(walk, label, weights, objects[label], credit, sums, earned[label])
