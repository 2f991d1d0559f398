"""Detection results in a terminal."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from detectval.detection.internal import NO_CAP, Rules, metrics_of
from detectval.report._text import cell, table

if TYPE_CHECKING:
    from detectval.detection import Counts, Evaluation, ProtocolComparison


def evaluation_text(result: Evaluation) -> str:
    return "\n\n".join([headline_text(result), _per_class(result)])


def headline_text(result: Evaluation) -> str:
    """What was scored, and the protocol's metrics."""
    rules, meanings = result._table.rules, metrics_of(result._table.rules)
    rows = []
    for name, value in result.metrics.items():
        if metric := meanings.get(name):
            cap = rules.max_detections[metric.cap]
            iou = _thresholds(rules) if metric.iou_threshold is None else f"{metric.iou_threshold:.2f}"
            rows.append(
                [name, iou, rules.area_ranges[metric.area].name, "any" if cap == NO_CAP else cap, value]
            )
        else:
            rows.append([name, f"{rules.usual_iou:.2f}", "all", rules.max_detections[-1], value])
    metrics = table(["metric", similarity(result), "size", "max detections", "value"], rows, text_columns=3)
    return f"{rules.protocol} protocol, {rules.iou_type}: {_sizes(result)}\n\n{metrics}"


def similarity(result: Evaluation) -> str:
    return "OKS" if result._table.rules.iou_type == "keypoints" else "IoU"


def _sizes(result: Evaluation) -> str:
    images, objects = len(result._table.scope.images), int(result._table.object_counts[:, 0].sum())
    return f"{images:,} images, {objects:,} objects, {len(result.detections):,} detections"


def _thresholds(rules: Rules) -> str:
    low, high = min(rules.iou_thresholds), max(rules.iou_thresholds)
    return f"{low:.2f}" if low == high else f"{low:.2f}:{high:.2f}"


def _per_class(result: Evaluation) -> str:
    point, metrics = result.operating_point(), result.metrics
    named = [name for name in ("AP50", "AP75") if not math.isnan(metrics.get(name, math.nan))]
    shown = {name: each for name, each in result.per_class.items() if each.objects or each.detections}

    def counts(of: Counts) -> list[float]:
        return [of.tp, of.fp, of.fn, of.precision, of.recall, of.f1]

    rows = [
        [
            name,
            each.objects,
            each.ap,
            *(getattr(each, key.lower()) for key in named),
            *counts(point.per_class[name]),
        ]
        for name, each in shown.items()
    ]
    rows.append(["all", point.tp + point.fn, metrics["AP"], *(metrics[key] for key in named), *counts(point)])
    note = (
        f"TP to F1 are raw counts at score >= {point.score_threshold:g} and "
        f"{similarity(result)} >= {point.iou_threshold:.2f}."
    )
    if hidden := len(result.per_class) - len(shown):
        note += f" Not shown: {hidden:,} of the classes, with no objects or detections."
    return table(["class", "objects", "AP", *named, "TP", "FP", "FN", "P", "R", "F1"], rows) + "\n\n" + note


def protocols_text(comparison: ProtocolComparison) -> str:
    results, coco = comparison.results, comparison.results["coco"]
    columns = ("AP", "AP50", "precision", "recall")
    side_by_side = [
        [name, _thresholds(each._table.rules), *(each.metrics.get(key) for key in columns)]
        for name, each in results.items()
    ]
    gaps = comparison.gaps
    steps = [["coco AP", *(cell(coco.metrics["AP"], 4) for _ in gaps)]]
    for cause in next(iter(gaps.values())):
        steps.append([f"  {cause.replace('_', ' ')}", *(_signed(causes[cause]) for causes in gaps.values())])
    steps.append(["its AP", *(cell(results[name].metrics["AP"], 4) for name in gaps)])
    return "\n\n".join(
        [
            _sizes(coco),
            table(["protocol", "IoU", *columns], side_by_side, text_columns=2),
            table(["changing one rule at a time", *gaps], steps),
        ]
    )


def _signed(change: float) -> str:
    return cell(change) if math.isnan(change) else f"{round(change, 4) + 0.0:+.4f}"  # never -0.0000
