"""RT-DETR, D-FINE, rf-detr and Deformable DETR: DETRs that score each class by a sigmoid.

They are exported as logits and boxes, as Ultralytics' one table, or as finished detections.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from detectval._arrays import Array
from detectval.inference._families._family import Family, corners_of, in_pixels, sigmoid
from detectval.inference._families._yolo import ANCHORS_PER_CELL, has_boxes_last
from detectval.inference._families.detr import Detr, logits_of
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_fractions, are_probabilities
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick_classes

_MOST_QUERIES = 1000


class RtDetr(Detr):
    name = preset = "rt-detr"
    gives = "logits and boxes in 0..1, (batch, queries, 4 + classes or 6), or labels, boxes and scores"
    needs_labels = True

    @classmethod
    def is_usual_for(cls, sample: SampleOutput) -> bool:
        return logits_of(sample) is not None

    def scores(self, logits: Array) -> Array:
        return sigmoid(logits)


class RtDetrTable(Family):
    name = preset = "rt-detr"
    gives = RtDetr.gives
    needs_nms = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if sample.table is None or (width := sample.first[sample.table].shape[1]) <= BOX:
            raise self.mismatch_error(sample)
        self._table, self.class_count = sample.table, width - BOX
        self.is_preprocessing_a_guess = not sample.is_said_to_be_rt_detr

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if sample.table is None or (rows := sample.first[sample.table]).shape[1] <= BOX:
            return False
        if sample.is_said_to_be_rt_detr:
            return True
        if not (are_fractions(rows[:, :BOX]) and are_probabilities(rows)):
            return False
        is_dense = not {len(rows), len(rows) / ANCHORS_PER_CELL}.isdisjoint(sample.strides_by_cells)
        has_queries = len(rows) <= _MOST_QUERIES and not is_dense and not has_boxes_last(sample, rows)
        return has_queries and sample.task in (None, "detect")

    def defaults(self, purpose: str) -> Mapping[str, Any]:
        """Return the options that follow from the outputs.

        Ultralytics takes the best class of a query, where the others take the best pairs of both.
        """
        return {"multi_label": False}

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        rows = outputs[self._table]
        boxes = in_pixels(corners_of(rows[:, :BOX].astype("float32")), size)
        return pick_classes(rows[:, BOX:], wanted).among(boxes, needs_nms=False)
