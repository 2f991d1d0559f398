"""Decoded boxes in one output and the scores of their classes in another, either way round, before NMS."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._boxes import formats_for, to_corners, unit_of
from detectval.inference._families._family import Family, in_pixels
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick_classes


class Output(NamedTuple):
    name: str
    has_boxes_last: bool

    def rows(self, outputs: Tensors) -> Array:
        """Return the output with a row for each box. YOLOv4's boxes have an axis of 1 in between."""
        table = outputs[self.name]
        table = table[:, 0] if table.ndim == 3 else table
        return table.T if self.has_boxes_last else table


def _find_outputs(sample: SampleOutput) -> tuple[Output, Output] | None:
    """Return the outputs of the boxes and of the scores."""
    first = sample.first
    if len(first) != 2 or not all(part.ndim == 2 or part.shape[1:] == (1, BOX) for part in first.values()):
        return None
    # With four classes both have the same shape, and most scores are near 0.
    names = sorted(first, key=lambda name: -first[name].sum())
    for boxes in (Output(name, is_last) for name in names for is_last in (False, True)):
        (other,) = set(names) - {boxes.name}
        for scores in (Output(other, boxes.has_boxes_last), Output(other, not boxes.has_boxes_last)):
            if boxes.rows(first).shape == (len(scores.rows(first)), BOX) and are_probabilities(first[other]):
                return boxes, scores
    return None


class BoxesAndScores(Family):
    name, gives = "boxes-scores", "boxes (batch, N, 4) and scores (batch, N, classes), or their transposes"
    stride = 32
    needs_labels = True
    may_skip_classes = True

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (outputs := _find_outputs(sample)) is None:
            raise self.mismatch_error(sample)
        self._boxes, self._scores = outputs
        boxes, scores = (each.rows(sample.first) for each in outputs)
        self.layouts = formats_for(boxes)
        self.choose_layout(sample, self.layouts)
        # The scores of a softmax sum to 1, and then the first is the background's.
        is_softmax = scores.shape[1] > 1 and np.allclose(scores.sum(axis=1), 1, atol=0.02)
        self._classes = self.choose_classes(sample, scores.shape[1], usual_first=int(is_softmax))
        if self.needs_labels and unit_of(boxes, sample.input_size) != (1, 1):
            self.usual = {"resize": "stretch"}

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return _find_outputs(sample) is not None

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        picked = pick_classes(self._scores.rows(outputs)[:, self._classes], wanted)
        boxes = to_corners(self._boxes.rows(outputs)[picked.rows].astype(np.float32), self.layout or "")
        return picked.with_boxes(in_pixels(boxes, unit_of(boxes, size)))


class Yolov8Apart(BoxesAndScores):
    """YOLOv8 and its successors without their last concatenation, so that int8 has a step for each output."""

    name = "yolov8-apart"
    needs_labels = False

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        outputs = _find_outputs(sample)
        if outputs is None or not all(each.has_boxes_last for each in outputs):
            return False
        return len(outputs[0].rows(sample.first)) in sample.strides_by_cells


class PaddleScores(BoxesAndScores):
    """PaddleDetection's exports without NMS: a row for each box, but a row of scores for each class."""

    name, preset = "paddle", "picodet"

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return [each.has_boxes_last for each in _find_outputs(sample) or ()] == [False, True]
