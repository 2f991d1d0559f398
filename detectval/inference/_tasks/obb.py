"""Oriented boxes: one angle after the scores, by which the box is turned about its centre."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel
from detectval._shapes import OrientedBoxes
from detectval.errors import InputError
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, probability_columns
from detectval.inference._tasks._task import Task, on_image
from detectval.ops._oriented import as_gaussians, probiou
from detectval.yolo import Candidates, Letterbox
from detectval.yolo._candidates import PendingShapes, with_shapes

_LARGEST_ANGLE = math.pi + 0.1
# Nearly every box is background, so no class scores this much on half of them.
_NO_USUAL_SCORE, _ABOVE_THE_SCORES = 0.05, 20


@dataclass(frozen=True, eq=False)
class PendingCorners(PendingShapes):
    shapes: OrientedBoxes  # on the network's input
    has_own_nms = True

    def suppress(self, class_ids: Array, iou_threshold: float, cap: int) -> Array:
        kept = np.empty(cap, np.int64)
        gaussians = as_gaussians(self.shapes.corners[: len(class_ids)])
        return kept[: _keep_unrivalled(gaussians, class_ids, iou_threshold, kept)]

    def finish(self, kept: Array, boxes: Array, frame: Letterbox | None) -> dict[str, Any]:
        shapes = on_image(self.shapes[kept], frame)
        return {"boxes": shapes.bounds(), OrientedBoxes.field: shapes}


class Orienting(Task):
    name, iou_type, nms_methods = "obb", "obb", ("greedy",)
    defaults: ClassVar[dict[str, Any]] = {"clip": False}
    has_centred_boxes = True
    width = 1

    @classmethod
    def shown_by(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task | None:
        if not values.shape[1] or np.abs(values[:, -1]).max(initial=0) > _LARGEST_ANGLE:
            return None
        if class_count is not None:
            return (
                cls()
                if values.shape[1] == class_count + 1 and (not class_count or _may_be_angles(values))
                else None
            )
        if values.shape[1] < 2 or not _may_be_angles(values):
            return None
        if probability_columns(values)[-1]:
            raise InputError(
                "is ambiguous: the last number of each box may be an angle or the score of a class. "
                "Give --task obb or --task detect"
            )
        return cls()

    def attach(
        self, found: Candidates, values: Array, outputs: Tensors, size: tuple[int, int], unit: Array
    ) -> Candidates:
        low, high = found.boxes[:, :2].astype(np.float64), found.boxes[:, 2:]
        turned = np.hstack([(low + high) / 2, np.abs(high - low), values])
        return with_shapes(found, PendingCorners(OrientedBoxes.of(turned)))


def _may_be_angles(values: Array) -> bool:
    *are_scores, is_last_a_score = probability_columns(values)
    *usual_scores, usual = np.median(values, axis=0)
    stands_out = usual > max(_NO_USUAL_SCORE, _ABOVE_THE_SCORES * max(usual_scores))
    return all(are_scores) and bool(stands_out or not is_last_a_score)


@kernel
def _keep_unrivalled(gaussians: Array, class_ids: Array, threshold: float, kept: Array) -> int:
    """Suppress oriented boxes.

    Ultralytics' rule: a box goes if a better one overlaps it by ProbIoU, even one that went itself.
    """
    count = 0
    for row in range(len(class_ids)):
        if count == len(kept):
            break
        is_kept = True
        for better in range(row):
            if (
                class_ids[better] == class_ids[row]
                and probiou(gaussians[better], gaussians[row]) >= threshold
            ):
                is_kept = False
                break
        if is_kept:
            kept[count] = row
            count += 1
    return count
