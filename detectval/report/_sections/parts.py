"""The results that have no page of their own, for a notebook to show."""

from __future__ import annotations

from collections.abc import Sequence
from functools import singledispatch

from detectval._document import plain
from detectval.analysis import (
    Calibration,
    ConfusionMatrix,
    ErrorBreakdown,
    MissingLabels,
    OperatingPoints,
    Slices,
    WorstImages,
)
from detectval.detection import OperatingPoint
from detectval.detection._scope import ByClass
from detectval.inference import Predictions
from detectval.report._page import Block, Table
from detectval.report._pictures.picture import Photos
from detectval.report._sections.analysis import (
    calibration_blocks,
    confusion_blocks,
    error_blocks,
    missing_labels_gallery,
    slices_table,
    thresholds_table,
    worst_images_gallery,
)
from detectval.report._sections.evaluation import COUNT_HEADERS, condition, count_cells
from detectval.timing import Timing

_OVERLAP = "overlap"  # a part does not know whether it was matched by IoU or OKS


@singledispatch
def blocks_of(part: object) -> Sequence[Block]:
    """Describe a part of a result. By default its lists become columns, or else its values one row."""
    fields = plain(part)
    if columns := {name: value for name, value in fields.items() if isinstance(value, list)}:
        return [Table(repr(part), list(columns), list(zip(*columns.values(), strict=True)), text_columns=0)]
    return [Table(type(part).__name__, list(fields), [list(fields.values())], text_columns=0)]


@blocks_of.register(ByClass)
def _by_class(values: ByClass[object]) -> list[Block]:
    records = {name: plain(each) for name, each in values.items()}
    headers = [key for key in next(iter(records.values()), ()) if key != "name"]
    rows = [[name, *map(record.get, headers)] for name, record in records.items()]
    return [Table("Every class", ["class", *headers], rows)]


@blocks_of.register(OperatingPoint)
def _counts(point: OperatingPoint) -> list[Block]:
    rows = [
        [name, *count_cells(each)] for name, each in point.per_class.items() if each.tp + each.fp + each.fn
    ]
    title = f"Counts {condition(point, _OVERLAP)}"
    return [Table(title, ["class", *COUNT_HEADERS], rows, total=["all", *count_cells(point)])]


@blocks_of.register(Predictions)
def _predictions(predictions: Predictions) -> list[Block]:
    found = predictions.detections
    columns = found.image_ids.astype(str), found.class_ids.astype(str), found.scores, *found.boxes.T
    headers = ["image", "class", "score", "x", "y", "width", "height"]
    return [Table(repr(predictions), headers, list(zip(*columns, strict=True)), text_columns=2)]


blocks_of.register(OperatingPoints, lambda part: [thresholds_table(part, _OVERLAP)])
blocks_of.register(ErrorBreakdown, lambda part: error_blocks(part, _OVERLAP))
blocks_of.register(ConfusionMatrix, lambda part: confusion_blocks(part, _OVERLAP))
blocks_of.register(Calibration, lambda part: calibration_blocks(part, _OVERLAP))
blocks_of.register(Slices, lambda part: [slices_table(part, _OVERLAP)])
blocks_of.register(WorstImages, lambda part: [worst_images_gallery(part, _OVERLAP, Photos(()))])
blocks_of.register(MissingLabels, lambda part: [missing_labels_gallery(part, Photos(()))])
blocks_of.register(Timing, lambda part: [Table("Timing", ["metric", "value"], list(part.metrics.items()))])
