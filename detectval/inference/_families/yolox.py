"""YOLOX: an undecoded box, objectness and classes for each cell at strides 8, 16 and 32."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._grids import cells_of
from detectval.inference._families._yolo import YoloTable, are_undecoded, rows_of
from detectval.inference._sample import BOX, SampleOutput
from detectval.yolo import Candidates, check_shape
from detectval.yolo._heads import read_rows
from detectval.yolo._scan import Filter

_STRIDES = (8, 16, 32)


class Yolox(YoloTable):
    name, gives = "yolox", "(batch, cells, 5 + classes)"
    preprocessing = "yolox"
    scores_start = BOX + 1
    may_be_normalised = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        shape = sample.first[self.output].shape
        check_shape((1, *shape), self.name, input_size=sample.input_size, class_count=self.class_count)

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        rows = rows_of(sample)
        if (
            sample.table is None
            or rows is None
            or len(sample.first[sample.table]) not in sample.strides_by_cells
        ):
            return False
        return rows is sample.first[sample.table] and cls.holds_scores(sample, rows) and are_undecoded(rows)

    def scan(self, rows: Array, size: tuple[int, int], wanted: Filter) -> Candidates:
        return read_rows(rows, wanted, size)

    def centred(self, boxes: Array, rows: Array, size: tuple[int, int]) -> Array:
        cells = cells_of(size, _STRIDES)[rows]
        return np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
