"""The results that are parts of a page, for a notebook to show on their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from detectval.report._page import Block, Table
from detectval.report._pictures.photos import Photos
from detectval.report._sections import mistakes
from detectval.report._sections.analysis import calibration_blocks, slices_table
from detectval.report._sections.evaluation import COUNT_HEADERS, condition, count_cells
from detectval.report._sections.thresholds import thresholds_table

_OVERLAP = "overlap"  # a part does not know whether it was matched by IoU or OKS


def _counts(point: Any) -> Table:
    rows = [
        [name, *count_cells(each)] for name, each in point.per_class.items() if each.tp + each.fp + each.fn
    ]
    title = f"Counts {condition(point, _OVERLAP)}"
    return Table(title, ["class", *COUNT_HEADERS], rows, total=["all", *count_cells(point)])


PARTS: dict[str, Callable[[Any], Sequence[Block]]] = {
    "OperatingPoint": lambda part: [_counts(part)],
    "OperatingPoints": lambda part: [thresholds_table(part, _OVERLAP)],
    "ErrorBreakdown": lambda part: mistakes.error_blocks(part, _OVERLAP),
    "ConfusionMatrix": lambda part: mistakes.confusion_blocks(part, _OVERLAP),
    "Calibration": lambda part: calibration_blocks(part, _OVERLAP),
    "Slices": lambda part: [slices_table(part, _OVERLAP)],
    "WorstImages": lambda part: [mistakes.worst_images_gallery(part, _OVERLAP, Photos(()))],
    "MissingLabels": lambda part: [mistakes.missing_labels_gallery(part, Photos(()))],
    "Timing": lambda part: [Table("Timing", ["metric", "value"], list(part.metrics.items()))],
}
