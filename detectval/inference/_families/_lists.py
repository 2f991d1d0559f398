"""Outputs that list finished detections: one of boxes, one of scores, one of classes, and perhaps a count."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.inference._families.end2end import class_numbers
from detectval.inference._probe import BOX, Probe, are_whole
from detectval.inference._runtimes import Tensors
from detectval.yolo.internal import Filter, Picked, pick


class OutputLists(NamedTuple):
    """The names of the outputs."""

    boxes: str
    scores: str
    classes: str
    length: str | None  # the count

    def read(self, outputs: Tensors, wanted: Filter) -> tuple[Picked, Array]:
        """The rows that pass, and their boxes. What lies past the count is left over from other images."""
        end = None if self.length is None else int(np.ravel(outputs[self.length])[0])
        picked = pick(outputs[self.scores][:end], class_numbers(outputs[self.classes][:end]), wanted)
        return picked, outputs[self.boxes][picked.rows].astype(np.float32)


def find_lists(probe: Probe) -> OutputLists | None:
    """By their shapes, since exporters name and order them as they like."""
    first, names = probe.first, list(probe.first)
    boxes = next((name for name in probe.named_with(axes=2) if first[name].shape[1] == BOX), None)
    if boxes is None:
        return None
    columns = [name for name in names if first[name].shape == (len(first[boxes]),)]
    if len(columns) != 2:
        return None

    def likeness_to_classes(name: str) -> tuple[bool, ...]:
        is_named = "class" in name.lower() or "label" in name.lower()
        # TensorFlow 1 gives boxes, classes, scores; TensorFlow 2 gives scores, boxes, count, classes.
        is_placed = name == columns[0 if names[0] == boxes else 1]
        return is_named, probe.outputs[name].dtype.kind in "iu", are_whole(first[name]), is_placed

    scores, classes = sorted(columns, key=likeness_to_classes)
    count = next((name for name in names if name not in columns and first[name].size == 1), None)
    return OutputLists(boxes, scores, classes, count)
