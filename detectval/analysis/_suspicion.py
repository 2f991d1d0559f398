"""How strongly one model's detections speak against the labels.

Where the model and a label disagree, one of them is wrong. Three small logistic regressions learn, from this
evaluation, how often it is the model: how often a detection is real, an object is seen, and an edge is in
place, by score, size and class. The rarer the model's own mistake, the more suspect the label.

Evidence is added up as log odds. scripts/benchmark_audit.py measures the weights' worth on spoiled labels.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis._errors import BACKGROUND_IOU
from detectval.analysis._matching import NONE, Matching, Pairs, overlapping_pairs, scatter

SAME_OBJECT = 0.5  # two boxes with this IoU are on one object
_RELATED = 0.2  # a detection with less IoU says nothing about a label
_WELL_PLACED = 0.75
_FAINT = 0.02  # a score that hardly supports a label

# The log odds of each kind of fault, before the evidence.
_MISSING, _WRONG_CLASS, _MISPLACED, _SPURIOUS = -4.0, -3.0, -3.0, -5.0
# How far an edge is off, as a share of the box's side: a model's usual error, and that of a misplaced label.
_USUAL_SLIP, _LABEL_SLIP = 0.05, 0.2
_SLIP_TAIL = 1.5  # the exponent of their log-logistic distributions
_EDGE_WEIGHT = 0.75  # below 1, since a box's four edges do not err independently

_NEWTON_STEPS = 8
_PRIOR_WEIGHT = 4.0  # how hard slopes and classes are held to their defaults, which matters for small sets


class Candidates(NamedTuple):
    """Suspects of one kind: entries of the match table and rows of the truth. Either may be NONE."""

    entries: Array
    objects: Array
    log_odds: Array

    @property
    def suspicions(self) -> Array:
        return _probability(self.log_odds)


class Evidence:
    """The disagreements between the labels and a model's detections from `least_score` up."""

    def __init__(self, matching: Matching, least_score: float = -np.inf) -> None:
        self._matching, scope = matching, matching.table.scope
        self._entries = np.flatnonzero(
            (matching.hit | matching.false_alarm) & (matching.scores >= least_score)
        )
        self._pairs = overlapping_pairs(matching.table, self._entries)
        self._same_class = matching.labels[self._pairs.entries] == matching.object_labels[self._pairs.objects]
        self._scores = _as_probabilities(matching.scores)
        self._boxes, self._object_boxes = scope.detections.boxes[matching.rows], scope.truth.boxes
        image_areas = np.append(scope.images.sizes.prod(axis=1), 0)  # the last is for objects out of scope
        self._sizes = _log_sizes(self._boxes, image_areas[matching.images])
        self._object_sizes = _log_sizes(self._object_boxes, image_areas[matching.object_images])
        self._partners = self._pair_off()

    def missing(self) -> Candidates:
        """Return the false alarms that are far from every label, or beside one and likelier real than not."""
        entries = self._entries[self._matching.false_alarm[self._entries] & self._is_spare[self._entries]]
        overlaps = self._by_entry(self._pairs.similarities)[entries]
        is_beside = (overlaps < SAME_OBJECT) & (self._real[0][entries] > 0)
        entries = entries[(overlaps <= BACKGROUND_IOU) | is_beside]
        return Candidates(entries, np.full(len(entries), NONE), _MISSING + self._real[0][entries])

    def wrong_class(self) -> Candidates:
        """Return the labels on which lies a detection of another class that has no label of its own."""
        entries, objects, overlaps = self._pairs
        is_rival = ~self._same_class & (overlaps >= SAME_OBJECT) & self._is_spare[entries]
        entries, objects, overlaps = (
            each[is_rival & self._matching.counted[objects]] for each in self._pairs
        )
        support = self._support[objects]
        against_label = np.where(support > 0, -np.log1p(support / _FAINT), self._unseen_surprise[objects])
        # Half of the rival's log odds, since a model that confuses two classes is often sure of itself.
        for_rival = self._real[1][entries] / 2 + 8 * (overlaps - 0.8)
        return Candidates(entries, objects, _WRONG_CLASS + against_label + for_rival)

    def misplaced(self) -> Candidates:
        """Return the labels whose edges are further from their detection's than the model's usually are."""
        entries, objects, overlaps = self._partners
        boxes = self._boxes[entries]
        slips = np.abs(_edges(boxes) - _edges(self._object_boxes[objects]))
        slips = (slips / np.tile(boxes[:, 2:], 2).clip(1e-9)).clip(0.01, 10)
        features = [(_log_odds(self._scores[entries]), -0.3), (self._sizes[entries], -0.3)]
        sloppy = _fit(features, (slips > _USUAL_SLIP).mean(axis=1), self._matching.labels[entries])
        of_label = _log_logistic_density(_SLIP_TAIL * np.log(slips / _LABEL_SLIP))
        of_model = _log_logistic_density(_SLIP_TAIL * np.log(slips / _USUAL_SLIP) - sloppy[:, None])
        # The detection may be no object at all, and a weaker one that fits better speaks for the label.
        doubt = np.logaddexp(0, -self._real[0][entries])
        doubt += 3 * (self._by_object(self._pairs.similarities * self._same_class)[objects] - overlaps)
        log_odds = _MISPLACED + _EDGE_WEIGHT * (of_label - of_model).sum(axis=1) - doubt
        is_off = (overlaps < _WELL_PLACED) & self._matching.counted[objects]
        return Candidates(entries[is_off], objects[is_off], log_odds[is_off])

    def spurious(self) -> Candidates:
        """Return the labels on which the model sees nothing of their class."""
        objects = np.flatnonzero(self._matching.counted & ~self._is_seen & (self._support == 0))
        return Candidates(np.full(len(objects), NONE), objects, _SPURIOUS + self._unseen_surprise[objects])

    def _pair_off(self) -> Pairs:
        """Give each object one detection of its class, however loosely it fits, by score times IoU."""
        entries, objects, overlaps = self._pairs
        related = np.flatnonzero(self._same_class & (overlaps >= _RELATED))
        related = related[np.argsort(-(self._scores[entries] * overlaps)[related], kind="stable")]
        chosen, taken_entries, taken_objects = [], set(), set()
        for pair, entry, row in np.column_stack([related, entries[related], objects[related]]).tolist():
            if entry not in taken_entries and row not in taken_objects:
                chosen.append(pair)
                taken_entries.add(entry)
                taken_objects.add(row)
        return Pairs(entries[chosen], objects[chosen], overlaps[chosen])

    @cached_property
    def _is_spare(self) -> Array:
        """Return a mask of the entries that are no object's partner."""
        return ~np.isin(np.arange(len(self._scores)), self._partners.entries)

    @cached_property
    def _is_seen(self) -> Array:
        """Return a mask of the objects that have a partner."""
        return np.isin(np.arange(len(self._object_boxes)), self._partners.objects)

    @cached_property
    def _support(self) -> Array:
        """Return, for each object, the best score of a detection of its class that roughly fits it."""
        fits = self._same_class & (self._pairs.similarities >= 2 * _RELATED)
        return self._by_object(self._scores[self._pairs.entries] * fits)

    @cached_property
    def _real(self) -> tuple[Array, Array]:
        """Return each entry's log odds of being an object of its own, and those if other classes are ignored.

        A detection that lies on some other label, or inside one of its class, seldom is.
        """
        (entries, objects, overlaps), partners, count = self._pairs, self._partners, len(self._scores)
        is_other = objects != scatter(partners.objects, partners.entries, count, NONE)[entries]
        is_found = scatter(partners.similarities >= SAME_OBJECT, partners.entries, count, False)
        is_alike = is_other & self._same_class
        inside = np.zeros(len(entries))
        inside[is_alike] = _nesting(self._boxes[entries[is_alike]], self._object_boxes[objects[is_alike]])
        on_any, on_alike = self._by_entry(overlaps * is_other), self._by_entry(overlaps * is_alike)
        features = [
            (_log_odds(self._scores), 1),
            (self._sizes, 0),
            (on_any, -4),
            (self._by_entry(inside), -1),
        ]
        rows = self._entries
        fitted = _fit(
            [(each[rows], slope) for each, slope in features], is_found[rows], self._matching.labels[rows]
        )
        log_odds = scatter(fitted, rows, count, 0)
        return log_odds, log_odds + 3 * (on_any - on_alike)

    @cached_property
    def _unseen_surprise(self) -> Array:
        """Return, for each object, minus the log of the chance that the model overlooks such a one."""
        rows = np.flatnonzero(self._matching.counted)
        seen = _fit([(self._object_sizes[rows], 1)], self._is_seen[rows], self._matching.object_labels[rows])
        return scatter(np.logaddexp(0, seen), rows, len(self._object_boxes), 0)

    def _by_entry(self, values: Array) -> Array:
        """Return the greatest of the pairs' values for each entry, or 0."""
        return _greatest(values, self._pairs.entries, len(self._scores))

    def _by_object(self, values: Array) -> Array:
        return _greatest(values, self._pairs.objects, len(self._object_boxes))


def _fit(features: list[tuple[Array, float]], outcomes: Array, classes: Array) -> Array:
    """Return the log odds of each outcome by logistic regression. Each feature comes with its default slope.

    A class shifts the odds by what its other members show, so that a wrong label cannot excuse itself.
    """
    if not len(outcomes):
        return np.zeros(0)
    inputs = np.array([np.ones(len(outcomes)), *(each - each.mean() for each, _ in features)])
    defaults = np.array([0.0, *(slope for _, slope in features)])
    weights, pull = defaults.copy(), np.diag([0.1] + [_PRIOR_WEIGHT] * len(features))
    for _ in range(_NEWTON_STEPS):
        chances = _probability(weights @ inputs)
        errors, variances = outcomes - chances, chances * (1 - chances)
        step = np.linalg.solve(
            inputs * variances @ inputs.T + pull, inputs @ errors - pull @ (weights - defaults)
        )
        weights += step / max(np.abs(step).max(), 1)
    class_errors, class_variances = (
        np.bincount(classes, each)[classes] - each for each in (errors, variances)
    )
    # The limit keeps a class that is labelled badly throughout from passing as hard for the model.
    return weights @ inputs + (class_errors / (class_variances + _PRIOR_WEIGHT)).clip(-1, 1)


def _as_probabilities(scores: Array) -> Array:
    """Return the scores short of 0 and 1. Those on another scale are replaced by their ranks."""
    if scores.min(initial=0) < 0 or scores.max(initial=0) > 1:
        scores = np.searchsorted(np.sort(scores), scores) / len(scores)
    return scores.clip(0.001, 0.99)


def _log_sizes(boxes: Array, image_areas: Array) -> Array:
    """Return the log of each box's side, relative to its image's if that is known."""
    areas = boxes[:, 2:].clip(0).prod(axis=1) / np.where(image_areas > 0, image_areas, 1)
    return np.log(areas.clip(1e-6)) / 2


def _nesting(boxes: Array, others: Array) -> Array:
    """Return the share of the smaller box of each pair that lies inside the other."""
    one, other = _edges(boxes), _edges(others)
    sides = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
    smaller = np.minimum(boxes[:, 2:].prod(axis=1), others[:, 2:].prod(axis=1))
    return sides.clip(0).prod(axis=1) / smaller.clip(1e-9)


def _edges(boxes: Array) -> Array:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _greatest(values: Array, places: Array, length: int) -> Array:
    greatest = np.zeros(length)
    np.maximum.at(greatest, places, values)
    return greatest


def _log_odds(chances: Array) -> Array:
    return np.log(chances / (1 - chances))


def _probability(log_odds: Array) -> Array:
    return (1 + np.tanh(log_odds / 2)) / 2


def _log_logistic_density(values: Array) -> Array:
    return -np.logaddexp(0, values) - np.logaddexp(0, -values)
