"""RT-DETR, D-FINE, rf-detr and Deformable DETR: DETRs that score each class by a sigmoid.

They are exported as logits and boxes, as Ultralytics' one table, or as finished lists in the pixels of a size
that the network is told by a second input.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from detectval._arrays import Array
from detectval.inference._families._family import Family, corners_of, in_pixels, sigmoid
from detectval.inference._families._yolo import ANCHORS_PER_CELL, has_boxes_last
from detectval.inference._families.detr import find_queries
from detectval.inference._families.end2end import CLASS, COLUMNS, SCORE, class_numbers, has_finished_rows
from detectval.inference._families.end2end_lists import find_lists
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_fractions, are_probabilities
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick, pick_classes

_MOST_QUERIES = 1000


def _says_so(sample: SampleOutput) -> bool:
    """Return whether the metadata names RT-DETR.

    A YOLO that was trained on a data set of that name does not count.
    """
    model = str(sample.metadata.get("description")).partition(" trained on ")[0]
    return bool(re.search(r"rt-?detr", f"{sample.metadata.get('head')} {model}", re.IGNORECASE))


def _is_one_table(sample: SampleOutput) -> bool:
    if sample.table is None or (rows := sample.first[sample.table]).shape[1] <= BOX:
        return False
    if _says_so(sample):
        return True
    boxes = rows[:, :BOX]
    if not (are_fractions(boxes) and are_probabilities(boxes)) or sample.task not in (None, "detect"):
        return False
    if has_finished_rows(sample):
        # The same table may hold corners, but then no box ends before it starts.
        is_yolo = sample.metadata.get("end2end") is True or sample.has_nms_inside
        return rows.shape[1] == COLUMNS and not is_yolo and bool((boxes[:, 2:] < boxes[:, :2]).any())
    is_dense = len(rows) in sample.strides_by_cells or len(rows) / ANCHORS_PER_CELL in sample.strides_by_cells
    has_queries = len(rows) <= _MOST_QUERIES and not is_dense and not has_boxes_last(sample, rows)
    return has_queries and are_probabilities(rows[:, BOX:])


class RtDetr(Family):
    name = "rt-detr"
    gives = "logits and boxes in 0..1, (batch, queries, 4 + classes or 6), or labels, boxes and scores"
    preset = "rt-detr"
    needs_nms = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        self._lists, self._queries, self._table = find_lists(sample), None, ""
        if self._lists:
            return
        if queries := find_queries(sample):
            self._queries, self.class_count = queries, sample.first[queries[0]].shape[1]
        elif sample.table is not None and (width := sample.first[sample.table].shape[1]) > BOX:
            self._table, self.is_preprocessing_a_guess = sample.table, not _says_so(sample)
            self.class_count = None if width == COLUMNS and has_finished_rows(sample) else width - BOX
        else:
            raise self.mismatch_error(sample)

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if find_lists(sample):
            return sample.takes_size
        return find_queries(sample) is not None or _is_one_table(sample)

    def defaults(self, purpose: str) -> Mapping[str, Any]:
        """Return the options that follow from the outputs.

        Ultralytics takes the best class of a query, where the others take the best pairs of both.
        """
        return {"multi_label": False} if self._table else {}

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        boxes: Array
        if self._lists:
            picked, boxes = self._lists.read(outputs, wanted)
            return picked.with_boxes(boxes, needs_nms=False)
        if self._queries:
            logits, boxes = (outputs[name] for name in self._queries)
            picked = pick_classes(sigmoid(logits), wanted)
        elif self.class_count is None:
            boxes = outputs[self._table]
            picked = pick(boxes[:, SCORE], class_numbers(boxes[:, CLASS]), wanted)
        else:
            boxes = outputs[self._table]
            picked = pick_classes(boxes[:, BOX:], wanted)
        return picked.among(in_pixels(corners_of(boxes[:, :BOX].astype("float32")), size), needs_nms=False)
