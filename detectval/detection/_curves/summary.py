"""The headline numbers of each protocol."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.detection._curves.average_precision import (
    ALWAYS_FALSE,
    FALSE_ALARM,
    HIT,
    IGNORED,
    unweighted_ap,
)
from detectval.detection._curves.pr_curve import at_peak_f1
from detectval.detection._curves.sampled import recall_by_cap, sample_curves
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols import PROTOCOLS, metrics_of
from detectval.detection._protocols.rules import Metric, Rules


class Summary(NamedTuple):
    metrics: dict[str, float]
    # [class, area, threshold, term]: AP is the mean of the terms, which are COCO's recall points or one AP.
    ap_terms: Array
    recall: Array  # [class, area, threshold, cap]


def summarise(table: MatchTable, threads: int | None = None) -> Summary:
    rules = table.rules
    if rules.interpolation == "coco":  # its terms are kept apart, so that means have pycocotools' last bits
        ap_terms = sample_curves(table, rules.max_detections[-1], threads=threads).precision
    else:
        by_area = [_class_ap(table, area) for area in range(len(rules.area_ranges))]
        ap_terms = np.stack(by_area, axis=1)[..., None]
    summary = Summary({}, ap_terms, recall_by_cap(table))
    for name, metric in metrics_of(rules).items():
        labels = np.flatnonzero(table.classes_in(metric) & (table.object_counts[:, metric.area] > 0))
        summary.metrics[name] = mean_of(metric, summary, rules, labels)
    if PROTOCOLS[rules.protocol].reports_peak_f1:
        summary.metrics.update(at_peak_f1(table))
    return summary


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


def mean_of(metric: Metric, summary: Summary, rules: Rules, labels: Array) -> float:
    """A metric over these classes, each of which has objects in the metric's area range."""
    cells = (
        summary.recall[:, metric.area, :, metric.cap]
        if metric.is_recall
        else summary.ap_terms[:, metric.area]
    )
    if metric.iou_threshold is not None:
        threshold = rules.threshold_index(metric.iou_threshold)
        if threshold is None:
            return math.nan
        cells = cells[:, threshold]
    if not len(labels):
        return math.nan
    # One mean, with the class varying fastest: any other order differs from pycocotools in the last bits.
    return float(np.moveaxis(cells[labels], 0, -1).ravel().mean())
