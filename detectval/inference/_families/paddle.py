"""PaddleDetection's exports that decode inside (PicoDet, PP-YOLOE, RT-DETR), and others of their layout.

With NMS they give rows of a class, a score and two corners, and each image's count. Without, they give
corners, and the scores of the classes in a second output.
"""

from __future__ import annotations

import numpy as np

from detectval.inference._families._family import Family
from detectval.inference._families.end2end import class_numbers
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities, are_whole
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick, pick_classes

_CLASS, _SCORE, _CORNERS, _COLUMNS = 0, 1, slice(2, 6), 6


def _rows_and_counts(sample: SampleOutput) -> tuple[str, str] | None:
    outputs = sample.outputs
    names = sorted(outputs, key=lambda name: -outputs[name].ndim)
    if (
        len(names) != 2
        or outputs[names[0]].shape[1:] != (_COLUMNS,)
        or outputs[names[1]].shape != (sample.batch_size,)
    ):
        return None
    return (names[0], names[1]) if are_whole(outputs[names[0]][:, _CLASS]) else None


def _boxes_and_scores(sample: SampleOutput) -> tuple[str, str] | None:
    first = sample.first
    if len(first) != 2 or len(sample.named_with(axes=2)) != 2:
        return None
    scores, boxes = sorted(first, key=lambda name: (first[name].shape[1] == BOX, first[name].max(initial=0)))
    is_fitting = first[boxes].shape[1] == BOX and len(first[boxes]) in first[scores].shape
    return (boxes, scores) if is_fitting and are_probabilities(first[scores]) else None


class Paddle(Family):
    name, gives = "paddle", "(boxes, 6) and counts, or corners (batch, N, 4) and scores (batch, classes, N)"
    preset = "picodet"
    stride = 32

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if names := _rows_and_counts(sample):
            self.needs_nms = self.needs_batch_axis = False
        elif names := _boxes_and_scores(sample):
            shape = sample.first[names[1]].shape
            self._has_boxes_last = shape[0] != len(sample.first[names[0]])
            self.class_count = shape[0 if self._has_boxes_last else 1]
        else:
            raise self.mismatch_error(sample)
        self._boxes, self._other = names

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return bool(_rows_and_counts(sample) or _boxes_and_scores(sample))

    @classmethod
    def open_question(cls, sample: SampleOutput) -> str | None:
        return (
            "gives decoded boxes as PaddleDetection's exports do, but does not say how its images are "
            "prepared; give --preset picodet, or --head paddle with --resize, --mean and --std"
        )

    def of_image(self, outputs: Tensors, slot: int) -> Tensors:
        if self.needs_nms:
            return super().of_image(outputs, slot)
        start, end = np.cumsum([0, *outputs[self._other]]).astype(np.int64)[slot : slot + 2]
        rows = outputs[self._boxes][start:end]
        return {self._boxes: rows[rows[:, _CLASS] >= 0]}  # an image with no box has one row of class -1

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        boxes = outputs[self._boxes]
        if self.needs_nms:
            scores = outputs[self._other]
            return pick_classes(scores.T if self._has_boxes_last else scores, wanted).among(boxes)
        picked = pick(boxes[:, _SCORE], class_numbers(boxes[:, _CLASS]), wanted)
        return picked.among(boxes[:, _CORNERS], needs_nms=False)
