"""YOLOv3, v5 and v7 as their repositories export them: a decoded box, objectness and classes an anchor."""

from __future__ import annotations

from detectval._arrays import Array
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


class Yolov5(YoloTable):
    name, gives = "yolov5", "(batch, boxes, 5 + classes), or its transpose"
    also_covers = "yolov5-grids"
    first_class = BOX + 1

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
        classes = rows.shape[1] - cls.first_class - cls._task_of(sample, rows).width
        if not has_anchors and classes + 1 == (sample.name_count or COCO_CLASSES):
            return False  # what would be its objectness is a class
        if has_boxes_last(sample, sample.first[sample.table]):
            return classes == sample.name_count or (has_anchors and not sample.name_count)
        return has_anchors or len(rows) in sample.strides_by_cells or not are_normalised(rows)

    @classmethod
    def open_question(cls, sample: SampleOutput) -> str | None:
        rows = rows_of(sample)
        if rows is None or len(rows) not in sample.strides_by_cells:
            return None
        otherwise = "--task obb" if sample.name_count else "--head yolov8"
        return (
            "is ambiguous: it gives decoded boxes with objectness, one a cell, as YOLOv6 and decoded YOLOX "
            f"exports both do. Give --head yolov5, and for YOLOX --preprocessing yolox as well; "
            f"if it has no objectness, give {otherwise}"
        )

    def scan(self, rows: Array, size: tuple[int, int], wanted: Filter) -> Candidates:
        return read_rows(rows, wanted)
