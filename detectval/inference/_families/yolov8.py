"""YOLOv8, v9, 11 and 12, and v10 and 26 when they are exported for NMS: a box and its class scores a cell."""

from __future__ import annotations

from detectval._arrays import Array
from detectval.inference._families._yolo import (
    COCO_CLASSES,
    YoloTable,
    are_normalised,
    has_boxes_last,
    rows_of,
)
from detectval.inference._sample import BOX, SampleOutput
from detectval.yolo import Candidates
from detectval.yolo._heads import read_yolov8
from detectval.yolo._scan import Filter


class Yolov8(YoloTable):
    name, gives = "yolov8", "(batch, 4 + classes, boxes), or its transpose"
    also_covers = ("yolov8-grids",)
    scores_start = BOX

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        rows = rows_of(sample)
        if sample.table is None or rows is None or not cls.holds_scores(sample, rows):
            return False
        if has_boxes_last(sample, sample.first[sample.table]):
            return True
        # Transposed, it differs from a head with objectness only in how many classes it has room for.
        classes = rows.shape[1] - BOX - cls._task_of(sample, rows).width
        if len(rows) in sample.strides_by_cells:
            return classes in ((sample.name_count,) if sample.name_count else (1, COCO_CLASSES))
        return classes == sample.name_count and not are_normalised(rows)

    def scan(self, rows: Array, size: tuple[int, int], wanted: Filter) -> Candidates:
        return read_yolov8(rows.T, wanted)
