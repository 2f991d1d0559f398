"""The headline numbers of each protocol."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel, thread_count
from detectval.detection._curves.average_precision import (
    ALWAYS_FALSE,
    FALSE_ALARM,
    HIT,
    IGNORED,
    unweighted_ap,
)
from detectval.detection._curves.pr_curve import at_peak_f1
from detectval.detection._curves.sampled import (
    CurveSamples,
    recall_by_cap,
    sample_curves,
    threads_worth_starting,
)
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols import PROTOCOLS, metrics_of
from detectval.detection._protocols.rules import Metric, Rules

_TERMS_AT_ONCE = 1 << 24  # 128 MB, over all threads
_CLASSES_AT_ONCE = 128  # their terms fit in cache


class Summary(NamedTuple):
    """The arrays are NaN where no object counts."""

    metrics: dict[str, float]
    class_ap: Array  # over all sizes
    class_ap_at: Array  # [class, threshold]
    recall: Array  # [class, area, threshold, cap]


def summarise(table: MatchTable, threads: int | None = None) -> Summary:
    """A metric is one mean, with the class varying fastest; any other misses pycocotools' last bits."""
    rules, wanted = table.rules, metrics_of(table.rules)
    shape = len(table.classes), len(rules.iou_thresholds)
    summary = Summary(
        dict.fromkeys(wanted, math.nan),
        np.full(shape[0], np.nan),
        np.full(shape, np.nan),
        recall_by_cap(table),
    )

    def summarise_area(area: int) -> None:
        labels = np.flatnonzero(table.object_counts[:, area])
        terms = _ap_terms(table, area, labels)
        for name, metric in wanted.items():
            if metric.area == area:
                cells = summary.recall[labels, area, :, metric.cap].T if metric.is_recall else terms
                summary.metrics[name] = _mean(metric, rules, cells, table.classes_in(metric)[labels])
        if area == 0:
            _average_by_class(terms, labels, summary)

    affordable = _TERMS_AT_ONCE // max(math.prod(shape) * len(rules.recall_points), 1)
    threads = min(thread_count(threads_worth_starting(table, threads)), max(affordable, 1))
    run_parallel(summarise_area, range(len(rules.area_ranges)), threads)
    if PROTOCOLS[rules.protocol].reports_peak_f1:
        summary.metrics.update(at_peak_f1(table))
    return summary


def _ap_terms(table: MatchTable, area: int, labels: Array) -> Array:
    """[threshold, term, label]: AP is the mean of the terms, which are COCO's recall points or one AP."""
    rules = table.rules
    if rules.interpolation != "coco":
        return _class_ap(table, area)[labels].T[:, None]
    shape = len(rules.iou_thresholds), len(rules.recall_points)
    samples = CurveSamples(
        np.empty((*shape, len(labels))), np.empty((*shape, 0)), np.full(len(table.classes), -1)
    )
    samples.columns[labels] = np.arange(len(labels))
    sample_curves(table, area, rules.max_detections[-1], samples)
    return samples.precision


def _mean(metric: Metric, rules: Rules, cells: Array, is_chosen: Array) -> float:
    """Of cells whose first axis is the threshold, and whose last is the class."""
    if metric.iou_threshold is not None:
        threshold = rules.threshold_index(metric.iou_threshold)
        cells = cells[:0] if threshold is None else cells[threshold]
    cells = cells if is_chosen.all() else cells.compress(is_chosen, axis=-1)
    return float(cells.ravel().mean()) if cells.size else math.nan


def _average_by_class(terms: Array, labels: Array, summary: Summary) -> None:
    for first in range(0, len(labels), _CLASSES_AT_ONCE):
        chosen = slice(first, first + _CLASSES_AT_ONCE)
        by_class = np.ascontiguousarray(terms[:, :, chosen].transpose(2, 0, 1))
        summary.class_ap[labels[chosen]] = by_class.reshape(len(by_class), -1).mean(axis=1)
        summary.class_ap_at[labels[chosen]] = by_class.mean(axis=2)


def _class_ap(table: MatchTable, area: int) -> Array:
    """AP as [class, threshold]."""
    special = np.flatnonzero(np.any([page["matched"] | page["ignored"] for page in table.pages], axis=0))
    slots = np.full(len(table.rows), ALWAYS_FALSE, np.int32)
    slots[special] = np.arange(len(special))
    outcomes = outcome_codes(table, area, special)
    return unweighted_ap(table.starts, slots, outcomes, table.object_counts[:, area], table.rules)


def outcome_codes(table: MatchTable, area: int, entries: Array | slice) -> Array:
    """HIT, FALSE_ALARM or IGNORED, as [entry, threshold]."""
    gathered = replace(table, pages=tuple(page[entries] for page in table.pages))  # once, for all thresholds
    lanes = (gathered.outcomes(threshold, area) for threshold in range(len(table.rules.iou_thresholds)))
    return np.column_stack([np.select(lane, [HIT, FALSE_ALARM], IGNORED).astype(np.int8) for lane in lanes])
