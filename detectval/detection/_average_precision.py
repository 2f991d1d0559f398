"""Every protocol's rule for AP, for detections that carry whole-number weights, many sets at once.

Under each rule, AP is a sum over hits: the best precision from that hit onwards, times the recall points
that the hit adds. So one backward pass serves them all. The sets of weights, which are a bootstrap's
resamples or a single set of ones, are the last axis of every array, which makes each inner loop plain SIMD.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.detection._protocols.rules import Rules

FALSE_ALARM, HIT, IGNORED = range(3)
ALWAYS_FALSE = -1

# A mean over recall points, trapezoids between them, or the exact area.
_POINTS_REACHED, _POINTS_PASSED, _AREA = range(3)


class ApRule(NamedTuple):
    counting: int
    steps: float  # between the recall points
    has_tail: bool = False  # whether a line runs from the curve's end to (1, 0), crediting recall not reached


_AP_RULES = {
    "coco": ApRule(_POINTS_REACHED, 100.0),
    "voc07": ApRule(_POINTS_REACHED, 10.0),
    "voc12": ApRule(_AREA, 1.0),
    "ultralytics": ApRule(_POINTS_PASSED, 100.0),
    "ultralytics-8.3": ApRule(_POINTS_PASSED, 100.0, has_tail=True),
    # These two have scorers of their own. The area stands in where the cost of errors is worked out.
    "kitti": ApRule(_AREA, 1.0),
    "crowdhuman": ApRule(_AREA, 1.0),
}


class RankedOutcomes(NamedTuple):
    """Detections in order of class and then of falling score."""

    starts: Array  # by class
    weight_rows: Array
    slots: Array  # a row of `outcomes`, or ALWAYS_FALSE, as most detections are
    outcomes: Array  # [slot, IoU threshold]


class _Sums(NamedTuple):
    """Weights up to the detection at hand. All but `passed` are by IoU threshold."""

    passed: Array
    hits: Array
    ignored: Array
    envelope: Array


def weighted_ap(ranked: RankedOutcomes, weights: Array, objects: Array, rules: Rules) -> Array:
    """Return AP as [class, threshold, set], from uint8 weights [row, set] and object counts [class, set]."""
    rule, shape = _AP_RULES[rules.interpolation], (ranked.outcomes.shape[1], weights.shape[1])
    hits, ignored = np.zeros((2, *shape), np.int32)
    sums = _Sums(np.zeros(shape[1], np.int32), hits, ignored, np.zeros(shape))
    points_sum = np.zeros((len(objects), *shape))
    _integrate_classes(ranked, weights, np.where(objects, objects, 1.0), rule, sums, points_sum)
    all_points = rule.steps + (rule.counting == _POINTS_REACHED)
    points_sum /= np.where(objects, all_points, np.nan)[:, None]
    return points_sum


def unweighted_ap(starts: Array, slots: Array, outcomes: Array, objects: Array, rules: Rules) -> Array:
    """Return AP as [class, threshold] when each detection counts once."""
    ranked = RankedOutcomes(starts, np.zeros_like(slots), slots, outcomes)
    return weighted_ap(ranked, np.ones((1, 1), np.uint8), objects[:, None].copy(), rules)[:, :, 0]


def plain_ap(labels: Array, hit: Array, objects: Array, rules: Rules) -> Array:
    """Return each class's AP from detections that are in order, and are hits or false alarms."""
    starts = np.searchsorted(labels, np.arange(len(objects) + 1))
    slots = np.where(hit, 0, ALWAYS_FALSE).astype(np.int32)
    return unweighted_ap(starts, slots, np.array([[HIT]], np.int8), objects, rules).ravel()


@helper
def _add(totals: Array, weights: Array) -> None:
    for column in range(len(totals)):
        totals[column] += weights[column]


@helper
def _subtract(totals: Array, weights: Array) -> None:
    for column in range(len(totals)):
        totals[column] -= weights[column]


@helper
def _points_up_to(recall: float, rule: ApRule) -> float:
    """Return a recall in recall points. The nearest is rebuilt as `linspace` makes it, for exact ties."""
    nearest = np.rint(recall * rule.steps)
    point = nearest * (1 / rule.steps)
    reached = nearest + (1.0 if point <= recall else 0.0)
    passed = nearest + (0.5 if point < recall else -0.5)  # trapezoids count the first point by half
    points = reached if rule.counting == _POINTS_REACHED else passed
    return recall if (rule.counting == _AREA) | (recall == 0) else points


@helper
def _raise_envelope(
    weights: Array, objects: Array, rule: ApRule, sums: _Sums, threshold: int, points_sum: Array
) -> None:
    """Raise the envelope, which lifts the curve all the way back to recall 0."""
    hits, ignored, envelope = sums.hits[threshold], sums.ignored[threshold], sums.envelope[threshold]
    for column in range(len(hits)):
        precision = hits[column] / max(np.float64(np.int32(sums.passed[column] - ignored[column])), 1.0)
        rise = max(precision - envelope[column], 0.0) if weights[column] else 0.0
        points_sum[column] += rise * _points_up_to(hits[column] / objects[column], rule)
        envelope[column] += rise


@helper
def _add_tail(objects: Array, rule: ApRule, sums: _Sums, threshold: int, points_sum: Array) -> None:
    for column in range(len(objects)):
        hits = sums.hits[threshold, column]
        if 0 < hits < objects[column]:
            precision = hits / (sums.passed[column] - sums.ignored[threshold, column])
            recall = hits / objects[column]
            points_left = rule.steps - np.ceil(_points_up_to(recall, rule))
            points_sum[column] += (
                precision / (1 - recall) * points_left * (points_left + 1) / (2 * rule.steps)
            )


@helper
def _sum_class(ranked: RankedOutcomes, label: int, weights: Array, sums: _Sums) -> None:
    for step in range(ranked.starts[label], ranked.starts[label + 1]):
        own, slot = weights[ranked.weight_rows[step]], ranked.slots[step]
        _add(sums.passed, own)
        if slot != ALWAYS_FALSE:
            for threshold, outcome in enumerate(ranked.outcomes[slot]):
                if outcome != FALSE_ALARM:
                    _add(sums.hits[threshold] if outcome == HIT else sums.ignored[threshold], own)


@helper
def _integrate_backwards(
    ranked: RankedOutcomes,
    label: int,
    weights: Array,
    objects: Array,
    rule: ApRule,
    sums: _Sums,
    points_sum: Array,
) -> None:
    """Sum the curve from its end. This undoes `_sum_class`, and so leaves the sums at zero."""
    for step in range(ranked.starts[label + 1] - 1, ranked.starts[label] - 1, -1):
        own, slot = weights[ranked.weight_rows[step]], ranked.slots[step]
        if slot != ALWAYS_FALSE:
            for threshold, outcome in enumerate(ranked.outcomes[slot]):
                if outcome == HIT:
                    _raise_envelope(own, objects, rule, sums, threshold, points_sum[threshold])
                    _subtract(sums.hits[threshold], own)
                elif outcome == IGNORED:
                    _subtract(sums.ignored[threshold], own)
        _subtract(sums.passed, own)


@kernel
def _integrate_classes(
    ranked: RankedOutcomes, weights: Array, objects: Array, rule: ApRule, sums: _Sums, points_sum: Array
) -> None:
    for label in range(len(objects)):
        _sum_class(ranked, label, weights, sums)
        for threshold in range(len(sums.hits)):
            for column in range(weights.shape[1]):
                sums.envelope[threshold, column] = 0
            if rule.has_tail:
                _add_tail(objects[label], rule, sums, threshold, points_sum[label, threshold])
        _integrate_backwards(ranked, label, weights, objects[label], rule, sums, points_sum[label])
