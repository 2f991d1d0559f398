"""Poses: K points after the scores, each as x and y, and perhaps a confidence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._shapes import Keypoints
from detectval.errors import InputError
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, probability_columns
from detectval.inference._tasks._task import Task, on_image
from detectval.yolo import Candidates, Letterbox
from detectval.yolo._candidates import PendingShapes, with_shapes

_WITH_CONFIDENCE, _WITHOUT = 3, 2


@dataclass(frozen=True, eq=False)
class PendingKeypoints(PendingShapes):
    points: Array  # (candidates, K, 2 or 3), on the network's input

    def finish(self, kept: Array, boxes: Array, frame: Letterbox | None) -> dict[str, Any]:
        points = np.ones((len(kept), self.points.shape[1], _WITH_CONFIDENCE))
        points[:, :, : self.points.shape[2]] = self.points[kept]
        return {Keypoints.field: on_image(Keypoints.of(points), frame)}


class Posing(Task):
    name, iou_type = "pose", "keypoints"

    def __init__(self, points: int, numbers: int) -> None:
        self._shape, self.width = (points, numbers), points * numbers

    @classmethod
    def shown_by(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task | None:
        """Return the task if the output has keypoints, whose coordinates cannot pass for scores."""
        if not len(is_probability := probability_columns(values)):
            return None
        first = int(is_probability.argmin())
        for numbers in (_WITH_CONFIDENCE, _WITHOUT):
            points = (len(is_probability) - first) // numbers
            pattern = [False, False, True][:numbers] * points
            if points > 1 and is_probability[first:].tolist() == pattern:
                return cls(points, numbers)
        return None

    @classmethod
    def stated_for(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task:
        match sample.metadata.get("kpt_shape"):
            case [int(points), int(numbers)] if numbers in (_WITH_CONFIDENCE, _WITHOUT):
                return cls(points, numbers)
        if shown := cls.shown_by(sample, values, class_count):
            return shown
        width = values.shape[1] - (1 if class_count is None else class_count)
        for numbers in (_WITH_CONFIDENCE, _WITHOUT):
            if width > 0 and width % numbers == 0:
                return cls(width // numbers, numbers)
        raise InputError("does not show where its scores end and its keypoints begin; give --model-names")

    def attach(
        self, found: Candidates, values: Array, outputs: Tensors, size: tuple[int, int], unit: Array
    ) -> Candidates:
        points = values.reshape(len(values), *self._shape).astype(np.float32)
        points[:, :, :_WITHOUT] *= unit
        return with_shapes(found, PendingKeypoints(points))
