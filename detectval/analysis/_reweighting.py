"""A protocol's metrics when each image counts a whole number of times, without matching again.

Matching never looks across images, so this equals scoring a data set with that many copies of each image,
copies next to one another. A slice is weights of 0 and 1; a bootstrap resample is random ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel
from detectval.detection._average_precision import ALWAYS_FALSE, HIT, IGNORED, RankedOutcomes, weighted_ap
from detectval.detection._matching.table import MatchTable
from detectval.detection._metrics import outcome_codes
from detectval.detection._protocols import PROTOCOLS, metrics_of
from detectval.detection._protocols.rules import Metric

SETS_PER_PASS = 128  # long enough for SIMD to pay, short enough that COCO's weights stay in the L2 cache
_CLASSES_AT_ONCE = 256  # so that memory does not grow with classes times sets times thresholds


class Reweighted(NamedTuple):
    """The metrics under each set of weights, with NaN where a set leaves no objects."""

    metrics: dict[str, Array]
    class_ap: Array  # [class, set]


class _Tally(NamedTuple):
    """Amounts that belong to images, in order of class."""

    starts: Array
    images: Array
    amounts: Array


def reweighter_of(table: MatchTable, most_copies: int = 1) -> Callable[[Array], Reweighted]:
    """Return what scores the table under weights [image, set], none of which is above `most_copies`."""
    if (scorer := PROTOCOLS[table.rules.protocol].scorer) is None:
        return Reweighter(table, most_copies)
    score = scorer(table)

    def reweigh(weights: Array) -> Reweighted:
        figures = score(np.ascontiguousarray(weights, np.uint8))
        return Reweighted(figures.metrics, figures.class_ap.mean(axis=1))

    return reweigh


class Reweighter:
    """Scores a match table whose metrics are plain means over its classes."""

    def __init__(self, table: MatchTable, most_copies: int = 1) -> None:
        rules = table.rules
        self._table, self._most_copies, self._metrics = table, most_copies, metrics_of(rules)
        self._averaged = {name: table.classes_in(metric) for name, metric in self._metrics.items()}
        self._labels, self._images = table.labels, table.images
        self._matched = np.flatnonzero(np.any([page["matched"] != 0 for page in table.pages], axis=0))
        self._ties = self._number_ties()
        self._tied_images = np.unique(self._images[self._ties > 0])

        areas = range(len(rules.area_ranges))
        outcomes = [outcome_codes(table, area, self._matched) for area in areas]
        self._ranked = [self._rank(area, outcomes[area]) for area in areas]
        self._objects = [self._object_tally(area) for area in areas]
        self._hits = {
            name: self._hit_tally(metric, outcomes[metric.area])
            for name, metric in self._metrics.items()
            if metric.is_recall
        }

    def __call__(self, weights: Array) -> Reweighted:
        weights = np.ascontiguousarray(weights, np.uint8)
        copies = weights[self._tied_images, None] > np.arange(self._most_copies, dtype=np.uint8)[:, None]
        weights = np.concatenate([weights, copies.reshape(-1, weights.shape[1])])
        sums, terms = np.zeros((2, len(self._metrics), weights.shape[1]))
        class_ap = np.empty((len(self._table.classes), weights.shape[1]))
        for first in range(0, len(class_ap), _CLASSES_AT_ONCE):
            labels = slice(first, first + _CLASSES_AT_ONCE)
            by_class, class_ap[labels] = self._score(labels, weights)
            sums += np.nansum(by_class, axis=1)
            terms += (~np.isnan(by_class)).sum(axis=1)
        means = sums / np.where(terms, terms, np.nan)
        return Reweighted(dict(zip(self._metrics, means, strict=True)), class_ap)

    def _score(self, labels: slice, weights: Array) -> tuple[Array, Array]:
        """Return, for some classes, every metric as [metric, class, set], and AP as [class, set]."""
        bounds = slice(labels.start, labels.stop + 1)
        objects = [_totals(tally, bounds, weights) for tally in self._objects]
        ap = [
            weighted_ap(ranked._replace(starts=ranked.starts[bounds]), weights, counts, self._table.rules)
            for ranked, counts in zip(self._ranked, objects, strict=True)
        ]
        by_class = np.full((len(self._metrics), *objects[0].shape), np.nan)
        for values, (name, metric) in zip(by_class, self._metrics.items(), strict=True):
            counts, thresholds = objects[metric.area], self._thresholds(metric)
            if thresholds is None:
                continue
            if metric.is_recall:
                values[:] = _totals(self._hits[name], bounds, weights) / np.where(counts, counts, np.nan)
            else:
                values[:] = ap[metric.area][:, thresholds].mean(axis=1)
            values[~self._averaged[name][labels]] = np.nan
        return by_class, ap[0].mean(axis=1)

    def _thresholds(self, metric: Metric) -> slice | None:
        if metric.iou_threshold is None:
            return slice(None)
        index = self._table.rules.threshold_index(metric.iou_threshold)
        return None if index is None else slice(index, index + 1)

    def _number_ties(self) -> Array:
        """Number the runs of one image, class and score that hold a match from 1; other entries get 0.

        Two copies of a tied hit and false alarm read hit, alarm, hit, alarm. Weights alone would make that
        hit, hit, alarm, alarm, so these runs are written out once for each copy.
        """
        opens_run = np.ones(len(self._labels), bool)
        columns = self._labels, self._images, self._table.scores
        opens_run[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
        runs = np.cumsum(opens_run)
        lengths = np.bincount(runs)
        matters = (lengths > 1) & (np.bincount(runs[self._matched], minlength=len(lengths)) > 0)
        return runs * (matters[runs] & (self._most_copies > 1))

    def _rank(self, area: int, outcomes: Array) -> RankedOutcomes:
        slots = np.full(len(self._labels), ALWAYS_FALSE, np.int32)
        slots[self._matched] = np.arange(len(self._matched))
        counts = self._table.outcomes(0, area).false_alarm
        counts[self._matched] = (outcomes != IGNORED).any(axis=1)

        entries, tied = (np.flatnonzero(counts & chosen) for chosen in (self._ties == 0, self._ties > 0))
        tied, copy = np.tile(tied, self._most_copies), np.repeat(np.arange(self._most_copies), len(tied))
        tied_rows = np.searchsorted(self._tied_images, self._images[tied]) * self._most_copies + copy
        rows = np.concatenate([self._images[entries], len(self._table.scope.images) + tied_rows])
        # A run's entries all take the place of its first, where a stable sort leaves them copy by copy.
        run_starts = np.searchsorted(np.maximum.accumulate(self._ties), self._ties[tied])
        order = np.argsort(np.concatenate([entries, run_starts]), kind="stable")
        entries = np.concatenate([entries, tied])[order]
        return RankedOutcomes(
            self._starts(self._labels[entries]), rows[order].astype(np.int32), slots[entries], outcomes
        )

    def _starts(self, labels: Array) -> Array:
        return np.searchsorted(labels, np.arange(len(self._table.classes) + 1))

    def _object_tally(self, area: int) -> _Tally:
        table = self._table
        counted = np.flatnonzero(table.object_counted[area])
        counted = counted[np.argsort(table.object_classes[counted], kind="stable")]
        images = table.scope.object_images[table.object_rows[counted]]
        return _Tally(self._starts(table.object_classes[counted]), images, np.ones(len(counted)))

    def _hit_tally(self, metric: Metric, outcomes: Array) -> _Tally:
        """Return each detection within the metric's cap, with the share of thresholds at which it hits."""
        share = (outcomes[:, self._thresholds(metric) or slice(None)] == HIT).mean(axis=1)
        ranks = self._table.ranks[self._matched]
        kept = (share > 0) & (ranks < self._table.rules.max_detections[metric.cap])
        entries = self._matched[kept]
        return _Tally(self._starts(self._labels[entries]), self._images[entries], share[kept])


def mean_of_defined(values: Array) -> Array:
    """Return the mean over the first axis without NaN, or NaN where nothing is left."""
    defined = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(defined, defined, np.nan)


def _totals(tally: _Tally, bounds: slice, weights: Array) -> Array:
    tally = tally._replace(starts=tally.starts[bounds])
    totals = np.zeros((len(tally.starts) - 1, weights.shape[1]))
    _sum_by_class(tally, weights, totals)
    return totals


@kernel
def _sum_by_class(tally: _Tally, weights: Array, totals: Array) -> None:
    for label in range(len(totals)):
        for item in range(tally.starts[label], tally.starts[label + 1]):
            total, own, amount = totals[label], weights[tally.images[item]], tally.amounts[item]
            for column in range(len(total)):
                total[column] += amount * own[column]
