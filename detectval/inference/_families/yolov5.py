"""YOLOv3, v5 and v7 as their repositories export them: a decoded box, objectness and classes an anchor."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval.inference._families._yolo import (
    ANCHORS_PER_CELL,
    COCO_CLASSES,
    YoloTable,
    are_normalised,
    are_undecoded,
    has_boxes_last,
    rows_of,
)
from detectval.inference._sample import BOX, SampleOutput
from detectval.yolo import Candidates
from detectval.yolo._heads import read_rows
from detectval.yolo._scan import Filter

_QUANTISATION_SLACK = -0.1
_NEAR_THE_CORNER = 0.25
_UNTRAINED = (0.3, 0.7)


def _has_no_objectness(rows: Array) -> bool:
    return bool(rows[:, BOX].min() > 0.99)


def is_untrained(class_scores: Array) -> bool:
    """Return whether there is one class, whose score is near 0.5 everywhere, and record that.

    YOLOv7 does not train a lone class, and scores such a model by its objectness alone.
    """
    low, high = _UNTRAINED
    if class_scores.shape[1] != 1 or not low < class_scores.min() <= class_scores.max() < high:
        return False
    decide("score", "objectness", "evidence", "the score of the one class is untrained, so it is left out")
    return True


class Yolov5(YoloTable):
    name, gives = "yolov5", "(batch, boxes, 5 + classes), or its transpose"
    also_covers = ("yolov5-grids",)
    scores_start = BOX + 1

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        rows = self.rows(sample.first)
        self.ignores_class_score = is_untrained(rows[:, self.scores_start : self.scores_end])
        # One box a cell is YOLOv6, whose objectness is always 1, or else most often a decoded YOLOX.
        if len(rows) in sample.strides_by_cells and not _has_no_objectness(rows):
            self.needs_labels = True
            self.alternatives = ({"head": "yolov5", "preprocessing": "yolox"}, {"head": "yolov8"})

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        rows = rows_of(sample)
        if sample.table is None or rows is None:
            return False
        has_anchors = len(rows) / ANCHORS_PER_CELL in sample.strides_by_cells
        is_of_yolov8 = sample.task in ("pose", "obb") and not has_anchors
        if is_of_yolov8 or not cls.holds_scores(sample, rows):
            return False
        if are_undecoded(rows) and (not has_anchors or rows[:, 2:BOX].min() < _QUANTISATION_SLACK):
            return False
        if are_normalised(rows) and rows[:, :2].max() < _NEAR_THE_CORNER:
            return False  # centres lie all over the input, so these are scores, which NanoDet gives first
        classes = rows.shape[1] - cls.scores_start - cls._task_of(sample, rows).width
        if not (has_anchors or _has_no_objectness(rows)) and classes + 1 == (
            sample.name_count or COCO_CLASSES
        ):
            return False  # what would be its objectness is a class
        if has_boxes_last(sample, sample.first[sample.table]):
            return classes == sample.name_count or (has_anchors and not sample.name_count)
        is_yolov6 = len(rows) in sample.strides_by_cells and _has_no_objectness(rows)
        return has_anchors or is_yolov6 or not are_normalised(rows)

    def scan(self, rows: Array, size: tuple[int, int], wanted: Filter) -> Candidates:
        if self.ignores_class_score:
            rows = np.hstack([rows[:, : self.scores_start], np.ones_like(rows[:, :1])])
        return read_rows(rows, wanted)
