"""YOLOv10 and 26 without NMS, and exports with NMS inside: rows of two corners, a score and a class."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.inference._families._family import Family, corners_of, in_pixels
from detectval.inference._families._yolo import ANCHORS_PER_CELL, are_normalised
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities, are_whole
from detectval.inference._tasks import read_task
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick

SCORE, CLASS, COLUMNS = BOX, BOX + 1, BOX + 2


def has_finished_rows(sample: SampleOutput) -> bool:
    """Return whether the table has a score and then a class number after each box."""
    if sample.table is None or (rows := sample.first[sample.table]).shape[1] < COLUMNS:
        return False
    scores, classes = rows[:, SCORE], rows[:, CLASS]
    if not are_probabilities(scores) or not are_whole(classes):
        return False
    if sample.metadata.get("end2end") is True or sample.has_nms_inside or not len(rows):
        return True
    # With one class, YOLOv5 and YOLOX have six columns too, and the last may well round to 1 throughout.
    counts = {cells * each for cells in sample.strides_by_cells for each in (1, ANCHORS_PER_CELL)}
    is_best_first = bool((np.diff(scores) <= 0).all() and scores[0] > scores[-1])
    if rows.shape[1] == COLUMNS:
        return is_best_first or len(rows) not in counts
    is_dense = not counts.isdisjoint(rows.shape) or len(rows) < rows.shape[1]
    return not is_dense and read_task(sample, rows[:, COLUMNS:], 0).width == rows.shape[1] - COLUMNS


def class_numbers(column: Array) -> Array:
    if not are_whole(column):
        raise InputError("gives fractions where this head has class numbers; check --head")
    return column.astype(np.int64)


class EndToEnd(Family):
    name, gives = "end2end", "(batch, boxes, 6), with the numbers of a shape after those six"
    stride = 32
    needs_nms = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if sample.table is None or (rows := sample.first[sample.table]).shape[1] < COLUMNS:
            raise self.mismatch_error(sample)
        self.output, self.task = sample.table, read_task(sample, rows[:, COLUMNS:], 0)
        if rows.shape[1] != COLUMNS + self.task.width:
            raise self.mismatch_error(sample)

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return has_finished_rows(sample)

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        rows = outputs[self.output].astype(np.float32, copy=False)
        picked = pick(rows[:, SCORE], class_numbers(rows[:, CLASS]), wanted)
        rows = rows[picked.rows]
        boxes = corners_of(rows[:, :BOX]) if self.task.has_centred_boxes else rows[:, :BOX]
        # With NMS inside, the made-up image may have had no box to show the unit by.
        unit = size if are_normalised(np.hstack([boxes[:, 2:], boxes[:, :2]])) else (1, 1)
        found = picked.with_boxes(in_pixels(boxes, unit), needs_nms=False)
        return self.task.attach(found, rows[:, COLUMNS:], outputs, size, np.array(unit, np.float32))
