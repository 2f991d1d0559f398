"""What the YOLO heads share that score every cell in one table: its way round, its unit and its task."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.inference._families._family import Family, corners_of, in_pixels
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_fractions, are_probabilities
from detectval.inference._tasks import Task, read_task
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, Picked

ANCHORS_PER_CELL = 3
COCO_CLASSES = 80
_LARGEST_SIZE = 4  # as a fraction: an anchor may grow to four times its size
# YOLOX gives offsets in cells and logarithms of sizes; a 12 would be a box of a million pixels.
_LARGEST_OFFSET, _LARGEST_LOGARITHM = 32, 12


def has_boxes_last(sample: SampleOutput, table: Array) -> bool:
    counts = {cells * each for cells in sample.strides_by_cells for each in (1, ANCHORS_PER_CELL)}
    first, last = table.shape
    if first in counts and last in counts and sample.name_count:
        return first == BOX + sample.name_count
    return first not in counts and (last in counts or BOX < first < last)


def rows_of(sample: SampleOutput) -> Array | None:
    """Return the table, with a row for each box."""
    if sample.table is None:
        return None
    table = sample.first[sample.table]
    return table.T if has_boxes_last(sample, table) else table


def are_undecoded(rows: Array) -> bool:
    centres, sizes = rows[:, :2], rows[:, 2:BOX]
    could_be_fractions = sizes.min() > 0 and are_fractions(sizes)
    return bool(
        centres.max() <= _LARGEST_OFFSET and sizes.max() <= _LARGEST_LOGARITHM and not could_be_fractions
    )


def are_normalised(rows: Array) -> bool:
    return are_fractions(rows[:, :2]) and bool(np.abs(rows[:, 2:BOX]).max() <= _LARGEST_SIZE)


class YoloTable(Family):
    stride = 32
    scores_start: ClassVar[int]  # the column at which the scores of the classes start
    may_be_normalised: ClassVar[bool] = True
    ignores_class_score = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        rows = rows_of(sample)
        if sample.table is None or rows is None or rows.shape[1] <= self.scores_start:
            raise self.mismatch_error(sample)
        self.output = sample.table
        self.has_boxes_last = has_boxes_last(sample, sample.first[sample.table])
        self.is_normalised = self.may_be_normalised and are_normalised(rows)
        self.task = self._task_of(sample, rows)
        self.scores_end = rows.shape[1] - self.task.width
        self.class_count = self.scores_end - self.scores_start
        if self.class_count < 1:
            raise InputError(f"has too few numbers for each box for the task {self.task.name!r}")

    @classmethod
    def _task_of(cls, sample: SampleOutput, rows: Array) -> Task:
        # Beside an objectness, a class may score high on every box, as an angle would.
        unlikely = ("obb",) if cls.scores_start > BOX else ()
        return read_task(sample, rows[:, cls.scores_start :], sample.name_count, unlikely)

    @classmethod
    def holds_scores(cls, sample: SampleOutput, rows: Array) -> bool:
        """Return whether there are probabilities between each box and the numbers of its shape."""
        if rows.shape[1] <= cls.scores_start or not len(rows):
            return False
        end = rows.shape[1] - cls._task_of(sample, rows).width
        return end > cls.scores_start and are_probabilities(rows[:, BOX:end])

    @abstractmethod
    def scan(self, rows: Array, size: tuple[int, int], wanted: Filter) -> Candidates:
        """Return the boxes that pass.

        `rows` holds only boxes and scores, and may be a view that lies the other way round in memory.
        """

    def rows(self, outputs: Tensors) -> Array:
        return outputs[self.output].T if self.has_boxes_last else outputs[self.output]

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        rows = self.rows(outputs)
        found = self.scan(rows[:, : self.scores_end], size, wanted)
        return self._completed(found, rows[found.rows, self.scores_end :], outputs, size)

    def decode_picked(
        self, picked: Picked, values: Array, outputs: Tensors, size: tuple[int, int]
    ) -> Candidates:
        """Decode rows that were filtered on the device. `values` has the other numbers of each."""
        found = picked.with_boxes(corners_of(self.centred(values[:, :BOX], picked.rows, size)))
        return self._completed(found, values[:, BOX:], outputs, size)

    def centred(self, boxes: Array, rows: Array, size: tuple[int, int]) -> Array:
        """Return centres and sizes, from the first four numbers of these rows."""
        return boxes

    def _completed(
        self, found: Candidates, values: Array, outputs: Tensors, size: tuple[int, int]
    ) -> Candidates:
        if self.is_normalised:
            found = replace(found, boxes=in_pixels(found.boxes, size))
        if not self.task.width:
            return found
        unit = np.array(size if self.is_normalised else (1, 1), np.float32)
        return self.task.attach(found, values, outputs, size, unit)
