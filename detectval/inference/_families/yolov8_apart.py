"""YOLOv8 and its successors without their last concatenation, so that int8 has a step for each output."""

from __future__ import annotations

import numpy as np

from detectval.inference._families._family import Family, corners_of, in_pixels
from detectval.inference._families._yolo import are_normalised
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick_classes


def _boxes_and_scores(sample: SampleOutput) -> tuple[str, str] | None:
    first = sample.first
    if len(first) != 2 or len(sample.named_with(axes=2)) != 2:
        return None
    scores, boxes = sorted(first, key=lambda name: (len(first[name]) == BOX, first[name].sum()))
    rows, cells = first[boxes].shape
    is_fitting = rows == BOX and cells == first[scores].shape[1] and cells in sample.strides_by_cells
    return (boxes, scores) if is_fitting and are_probabilities(first[scores]) else None


class Yolov8Apart(Family):
    name, gives = "yolov8-apart", "boxes (batch, 4, cells) and scores (batch, classes, cells)"
    stride = 32

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (names := _boxes_and_scores(sample)) is None:
            raise self.mismatch_error(sample)
        self._boxes, self._scores = names
        self.class_count = len(sample.first[self._scores])
        boxes = sample.first[self._boxes].T
        self._is_normalised = are_normalised(boxes)
        # Of boxes all over the input, most are narrower than their centre is far from the left edge.
        self._are_corners = bool((boxes[:, 2:] >= boxes[:, :2]).all())

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return _boxes_and_scores(sample) is not None

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        picked = pick_classes(outputs[self._scores].T, wanted)
        boxes = outputs[self._boxes].T[picked.rows].astype(np.float32)
        boxes = boxes if self._are_corners else corners_of(boxes)
        return picked.with_boxes(in_pixels(boxes, size) if self._is_normalised else boxes)
