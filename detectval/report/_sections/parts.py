"""The results that have no page of their own, for a notebook to show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from detectval._document import plain
from detectval.report._page import Block, Table
from detectval.report._pictures.photos import Photos
from detectval.report._sections import mistakes
from detectval.report._sections.analysis import calibration_blocks, slices_table
from detectval.report._sections.evaluation import COUNT_HEADERS, condition, count_cells
from detectval.report._sections.thresholds import thresholds_table

_OVERLAP = "overlap"  # a part does not know whether it was matched by IoU or OKS


def blocks_of(part: Any) -> Sequence[Block]:
    package = type(part).__module__.split(".")[1]
    return _PARTS.get(f"{package}.{type(part).__name__}", _as_it_is)(part)


def _as_it_is(part: Any) -> list[Block]:
    """Its lists as columns, as of a curve, or else its values as one row."""
    fields = plain(part)
    if columns := {name: value for name, value in fields.items() if isinstance(value, list)}:
        return [Table(repr(part), list(columns), list(zip(*columns.values(), strict=True)), text_columns=0)]
    return [Table(type(part).__name__, list(fields), [list(fields.values())], text_columns=0)]


def _by_class(values: Mapping[str, Any]) -> list[Block]:
    records = {name: plain(each) for name, each in values.items()}
    headers = [key for key in next(iter(records.values()), ()) if key != "name"]
    rows = [[name, *map(record.get, headers)] for name, record in records.items()]
    return [Table("Every class", ["class", *headers], rows)]


def _counts(point: Any) -> list[Block]:
    rows = [
        [name, *count_cells(each)] for name, each in point.per_class.items() if each.tp + each.fp + each.fn
    ]
    title = f"Counts {condition(point, _OVERLAP)}"
    return [Table(title, ["class", *COUNT_HEADERS], rows, total=["all", *count_cells(point)])]


def _predictions(predictions: Any) -> list[Block]:
    found = predictions.detections
    columns = found.image_ids.astype(str), found.class_ids.astype(str), found.scores, *found.boxes.T
    headers = ["image", "class", "score", "x", "y", "width", "height"]
    return [Table(repr(predictions), headers, list(zip(*columns, strict=True)), text_columns=2)]


_PARTS: dict[str, Callable[[Any], Sequence[Block]]] = {
    "detection.ByClass": _by_class,
    "detection.OperatingPoint": _counts,
    "analysis.OperatingPoints": lambda part: [thresholds_table(part, _OVERLAP)],
    "analysis.ErrorBreakdown": lambda part: mistakes.error_blocks(part, _OVERLAP),
    "analysis.ConfusionMatrix": lambda part: mistakes.confusion_blocks(part, _OVERLAP),
    "analysis.Calibration": lambda part: calibration_blocks(part, _OVERLAP),
    "analysis.Slices": lambda part: [slices_table(part, _OVERLAP)],
    "analysis.WorstImages": lambda part: [mistakes.worst_images_gallery(part, _OVERLAP, Photos(()))],
    "analysis.MissingLabels": lambda part: [mistakes.missing_labels_gallery(part, Photos(()))],
    "inference.Predictions": _predictions,
    "timing.Timing": lambda part: [Table("Timing", ["metric", "value"], list(part.metrics.items()))],
}
