"""The analyses in a terminal."""

from __future__ import annotations

import math
from decimal import ROUND_FLOOR, Decimal
from typing import TYPE_CHECKING, Any

from detectval.report._text import cell, table

if TYPE_CHECKING:
    from detectval import analysis
    from detectval.analysis.internal import Choice, Image

_ROWS_SHOWN = 10
_SMALL_MATRIX = 10
_THRESHOLD_PLACES = Decimal("0.00001")
ERROR_MEANINGS = {
    "class": "on an object, under another class",
    "localisation": "the right class, placed too loosely",
    "both": "another class, and placed too loosely",
    "duplicate": "on an object that has a hit already",
    "background": "where nothing is labelled",
    "missed": "an object that nothing came near",
}


def analysis_text(result: analysis.Analysis) -> str:
    sections: list[tuple[Any, Any]] = [
        (_thresholds, result.best_f),
        (_thresholds, result.for_precision),
        (_thresholds, result.for_recall),
        (_errors, result.errors),
        (_confusion, result.confusion),
        (_calibration, result.calibration),
        (_slices, result.slices),
        (_worst_images, result.worst_images),
        (_missing_labels, result.missing_labels),
    ]
    return "\n\n".join(layout(part) for layout, part in sections if part is not None)


def _at(part: Any) -> str:
    return f"at score >= {part.score_threshold:g} and IoU >= {part.iou_threshold:.2f}"


def _thresholds(points: analysis.OperatingPoints) -> str:
    def row(name: str, choice: Choice) -> list[object]:
        if math.isnan(choice.score_threshold):
            return [name, *[None] * 7]
        # Rounded to nearest, it could shut out the very detection that it was taken from.
        threshold = Decimal(repr(choice.score_threshold))
        shown = threshold.quantize(_THRESHOLD_PLACES, ROUND_FLOOR) if abs(threshold) <= 1 else threshold
        return [name, shown, choice.tp, choice.fp, choice.fn, choice.precision, choice.recall, choice.f_beta]

    rows = [row(name, choice) for name, choice in points.per_class.items() if choice.tp + choice.fn]
    rows.append(row("all, with one threshold", points.overall))
    headers = ["class", "score >=", "TP", "FP", "FN", "P", "R", f"F{points.goal.beta:g}"]
    note = "; a dash where none reaches it" if any(each[1] is None for each in rows) else ""
    return (
        f"Thresholds for {points.goal} at IoU >= {points.iou_threshold:.2f}{note}\n\n{table(headers, rows)}"
    )


def _errors(errors: analysis.ErrorBreakdown) -> str:
    rows: list[list[object]] = [
        [name, ERROR_MEANINGS[name], errors.counts[name], cost] for name, cost in errors.costs.items()
    ]
    rows += [["all false alarms", "", "", errors.false_alarm_cost], ["all misses", "", "", errors.miss_cost]]
    title = f"Errors at any score, and what fixing each would add to AP {cell(errors.ap)}"
    body = table(["type", "meaning", "count", "cost"], rows, text_columns=2)
    return f"{title} at IoU {errors.iou_threshold:.2f}\n\n{body}"


def _confusion(confusion: analysis.ConfusionMatrix) -> str:
    if len(confusion.names) <= _SMALL_MATRIX:
        names = [*confusion.names, "(background)"]
        rows = [[name, *counts] for name, counts in zip(names, confusion.matrix.tolist(), strict=True)]
        return f"Confusion matrix {_at(confusion)}\n\n{table(['truth / detected', *names], rows)}"
    if not (pairs := confusion.most_confused):
        return f"No class is taken for another {_at(confusion)}."
    body = table(["truth", "detected as", "objects"], pairs[:_ROWS_SHOWN], text_columns=2)
    return f"Most confused classes {_at(confusion)}\n\n{body}"


def _calibration(calibration: analysis.Calibration) -> str:
    hit = calibration.hit
    targets = {"share of hits": hit} | ({"Pr(Object) x IoU": calibration.iou} if calibration.iou else {})
    rows: list[list[object]] = [
        [
            f"{hit.edges[index]:g} to {hit.edges[index + 1]:g}",
            hit.counts[index],
            hit.mean_scores[index],
            *(each.mean_targets[index] for each in targets.values()),
        ]
        for index in hit.counts.nonzero()[0]
    ]
    rows.append(["ECE", "", "", *(each.ece for each in targets.values())])
    above = f"ECE from {calibration.score_threshold:g} up"
    rows.append([above, "", "", *(each.ece_above_threshold for each in targets.values())])
    body = table(["scores", "detections", "mean score", *targets], rows)
    return f"Calibration, with hits at IoU >= {calibration.iou_threshold:.2f}\n\n{body}"


def _slices(slices: analysis.Slices) -> str:
    rows = [
        [
            name,
            each.images,
            each.objects,
            each.metrics["AP"],
            each.baseline_ap,
            each.counts.precision,
            each.counts.recall,
            each.counts.f1,
        ]
        for name, each in slices.per_slice.items()
    ]
    body = table(["slice", "images", "objects", "AP", "baseline", "P", "R", "F1"], rows)
    note = "The baseline is the AP of the slice's classes on all images."
    return f"Slices, with P, R and F1 {_at(slices)}\n\n{body}\n\n{note}"


def _name(image: Image) -> str:
    return image.file_name or str(image.id)


def _worst_images(worst: analysis.WorstImages) -> str:
    if not worst.total:
        return f"No image has a false alarm or a miss {_at(worst)}."
    rows = [
        [_name(each.image), len(each.hits), len(each.false_alarms), len(each.misses)] for each in worst.images
    ]
    body = table(["image", "TP", "FP", "FN"], rows)
    return f"Worst of the {worst.total:,} images with mistakes {_at(worst)}\n\n{body}"


def _missing_labels(missing: analysis.MissingLabels) -> str:
    what = f"false alarms at score >= {missing.score_threshold:g} where nothing is labelled"
    if not missing.total:
        return f"No sign of missing labels: there are no {what}."
    rows = [
        [_name(image), box.name, box.score, *(f"{number:.0f}" for number in box.xywh)]
        for image, box in missing.suspects[:_ROWS_SHOWN]
    ]
    body = table(["image", "class", "score", "x", "y", "width", "height"], rows, text_columns=2)
    return f"Likely missing labels: {len(rows)} of the {missing.total:,} {what}\n\n{body}"
