"""The headline numbers of each protocol."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.detection._accumulate import recall_by_cap, sample_curves
from detectval.detection._curves import integrate_all, ultralytics_precision_recall
from detectval.detection._rules import Rules
from detectval.detection._table import MatchTable

_AREA_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}
_NAMED_THRESHOLDS = {"50": 0.5, "75": 0.75}


class Metric(NamedTuple):
    """Which cells a metric is the mean of."""

    is_recall: bool = False
    iou_threshold: float | None = None  # None for all
    area: int = 0
    cap: int = -1


class Summary(NamedTuple):
    metrics: dict[str, float]
    # [class, area, threshold, term]: AP is the mean of the terms, which are COCO's recall points or one AP.
    ap_terms: Array
    recall: Array  # [class, area, threshold, cap]


def metrics_of(rules: Rules) -> dict[str, Metric]:
    """The names of a protocol's AP and AR metrics, in order, and what each means."""
    sizes = {
        _AREA_SUFFIXES.get(area.name, f"_{area.name}"): index
        for index, area in enumerate(rules.area_ranges)
        if index
    }
    metrics = {"AP": Metric()}
    if not rules.protocol.startswith("voc"):
        metrics |= {f"AP{name}": Metric(iou_threshold=value) for name, value in _NAMED_THRESHOLDS.items()}
    metrics |= {f"AP{suffix}": Metric(area=area) for suffix, area in sizes.items()}
    if rules.protocol != "coco":
        return metrics
    if rules.iou_type == "keypoints":
        metrics["AR"] = Metric(is_recall=True)
        metrics |= {f"AR{name}": Metric(True, value) for name, value in _NAMED_THRESHOLDS.items()}
    else:
        metrics |= {f"AR{cap}": Metric(True, cap=index) for index, cap in enumerate(rules.max_detections)}
    return metrics | {f"AR{suffix}": Metric(True, area=area) for suffix, area in sizes.items()}


def summarise(table: MatchTable, threads: int | None = None) -> Summary:
    rules = table.rules
    if rules.interpolation == "coco":
        ap_terms = sample_curves(table, rules.max_detections[-1], threads=threads).precision
    else:
        ap_terms = integrate_all(table)[..., None]
    summary = Summary({}, ap_terms, recall_by_cap(table))
    for name, metric in metrics_of(rules).items():
        summary.metrics[name] = mean_of(
            metric, summary, rules, np.flatnonzero(table.object_counts[:, metric.area])
        )
    if rules.protocol.startswith("ultralytics"):
        summary.metrics.update(ultralytics_precision_recall(table))
    return summary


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
