"""YOLOs with NMS inside that list their boxes, scores and classes apart, as TensorRT's EfficientNMS does."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._family import Family
from detectval.inference._families.end2end import class_numbers
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_fractions, are_whole
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, Picked, pick

_COUNT = "num_dets"  # an SSD's is num_detections


class OutputLists(NamedTuple):
    """The names of the outputs."""

    boxes: str
    scores: str
    classes: str
    length: str | None  # the count

    def read(self, outputs: Tensors, wanted: Filter) -> tuple[Picked, Array]:
        """Return the rows that pass, and their boxes.

        What lies past the count is left over from other images.
        """
        end = None if self.length is None else int(np.ravel(outputs[self.length])[0])
        picked = pick(outputs[self.scores][:end], class_numbers(outputs[self.classes][:end]), wanted)
        return picked, outputs[self.boxes][picked.rows].astype(np.float32)


def find_lists(sample: SampleOutput) -> OutputLists | None:
    """Find the lists by their shapes, since exporters name and order them as they like."""
    first, names = sample.first, list(sample.first)
    boxes = next((name for name in sample.named_with(axes=2) if first[name].shape[1] == BOX), None)
    if boxes is None:
        return None
    columns = [name for name in names if first[name].shape == (len(first[boxes]),)]
    if len(columns) != 2:
        return None

    def likeness_to_classes(name: str) -> tuple[bool, ...]:
        is_named = "class" in name.lower() or "label" in name.lower()
        # TensorFlow 1 gives boxes, classes, scores; TensorFlow 2 gives scores, boxes, count, classes.
        is_placed = name == columns[0 if names[0] == boxes else 1]
        return is_named, sample.outputs[name].dtype.kind in "iu", are_whole(first[name]), is_placed

    scores, classes = sorted(columns, key=likeness_to_classes)
    count = next((name for name in names if name not in columns and first[name].size == 1), None)
    return OutputLists(boxes, scores, classes, count)


class EndToEndLists(Family):
    name = "end2end-lists"
    gives = "a count, corners in pixels (batch, N, 4), scores (batch, N) and classes (batch, N)"
    stride = 32
    needs_nms = False
    is_preprocessing_a_guess = True

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (lists := find_lists(sample)) is None:
            raise self.mismatch_error(sample)
        self._lists = lists

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if (lists := find_lists(sample)) is None or lists.length is None:
            return False
        boxes = sample.first[lists.boxes]
        return not are_fractions(boxes / 2) if boxes.any() else lists.length == _COUNT

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        picked, boxes = self._lists.read(outputs, wanted)
        return picked.with_boxes(boxes, needs_nms=False)
