"""A protocol's metrics when each image counts a whole number of times, without matching again.

Matching never looks across images, so this equals scoring a data set with that many copies of each image,
copies next to one another. A slice is weights of 0 and 1; a bootstrap resample is random ones.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel
from detectval.analysis._weighted_ap import (
    ALWAYS_FALSE,
    FALSE_ALARM,
    HIT,
    IGNORED,
    Walk,
    credit_of,
    weighted_ap,
)
from detectval.detection.internal import MatchTable, Metric, metrics_of

SETS_PER_PASS = 128  # long enough for SIMD to pay, short enough that COCO's weights stay in the L2 cache


class Reweighted(NamedTuple):
    """One value for each set of weights; NaN where it leaves no objects."""

    metrics: dict[str, Array]
    class_ap: Array  # [class, set]


class _Tally(NamedTuple):
    """Amounts that belong to images, in order of class."""

    starts: Array
    images: Array
    amounts: Array


class Reweighter:
    """Prepared once for a table, then called with weights [image, set] of at most `most_copies`."""

    def __init__(self, table: MatchTable, most_copies: int = 1) -> None:
        rules = table.rules
        self._table, self._credit, self._most_copies = table, credit_of(rules), most_copies
        self._metrics = metrics_of(rules)
        self._labels = np.repeat(np.arange(len(table.classes)), np.diff(table.starts))
        self._images = table.scope.detection_images[table.rows]
        self._matched = np.flatnonzero(np.any([page["matched"] != 0 for page in table.pages], axis=0))
        self._ties = self._number_ties()
        self._tied_images = np.unique(self._images[self._ties > 0])

        areas = range(len(rules.area_ranges))
        outcomes = [outcome_codes(table, area, self._matched) for area in areas]
        self._walks = [self._walk(area, outcomes[area]) for area in areas]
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
        objects = [_totals(tally, weights) for tally in self._objects]
        ap = [
            weighted_ap(walk, weights, counts, self._credit)
            for walk, counts in zip(self._walks, objects, strict=True)
        ]
        metrics = {}
        for name, metric in self._metrics.items():
            counts, thresholds = objects[metric.area], self._thresholds(metric)
            if thresholds is None:
                by_class = np.full(counts.shape, np.nan)
            elif metric.is_recall:
                by_class = _totals(self._hits[name], weights) / np.where(counts, counts, np.nan)
            else:
                by_class = ap[metric.area][:, thresholds].mean(axis=1)
            metrics[name] = mean_of_defined(by_class)
        return Reweighted(metrics, ap[0].mean(axis=1))

    def _thresholds(self, metric: Metric) -> slice | None:
        if metric.iou_threshold is None:
            return slice(None)
        index = self._table.rules.threshold_index(metric.iou_threshold)
        return None if index is None else slice(index, index + 1)

    def _number_ties(self) -> Array:
        """Runs of one image, class and score that hold a match get a number from 1 up; other entries 0.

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

    def _walk(self, area: int, outcomes: Array) -> Walk:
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
        return Walk(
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
        """Each detection within the metric's cap, with the share of thresholds at which it is a hit."""
        share = (outcomes[:, self._thresholds(metric) or slice(None)] == HIT).mean(axis=1)
        ranks = self._table.pages[0]["rank"][self._matched]
        kept = (share > 0) & (ranks < self._table.rules.max_detections[metric.cap])
        entries = self._matched[kept]
        return _Tally(self._starts(self._labels[entries]), self._images[entries], share[kept])


def outcome_codes(table: MatchTable, area: int, entries: Array | slice) -> Array:
    """HIT, FALSE_ALARM or IGNORED, as [entry, threshold]."""
    gathered = replace(table, pages=tuple(page[entries] for page in table.pages))  # once, for all thresholds
    lanes = (gathered.outcomes(threshold, area) for threshold in range(len(table.rules.iou_thresholds)))
    return np.column_stack([np.select(lane, [HIT, FALSE_ALARM], IGNORED).astype(np.int8) for lane in lanes])


def mean_of_defined(values: Array) -> Array:
    """The mean over the first axis, leaving out NaN; NaN, with no warning, where nothing is left."""
    defined = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(defined, defined, np.nan)


def _totals(tally: _Tally, weights: Array) -> Array:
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
