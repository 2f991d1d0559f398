"""How alike a detection and an object are, by the shape and the rules of an evaluation."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.detection._protocols.rules import Rules
from detectval.detection._scoping import Scope


class Cells(NamedTuple):
    detection_rows: Array
    detection_starts: Array
    detection_ends: Array
    object_rows: Array
    object_starts: Array
    object_ends: Array


class PairSimilarity:
    def __init__(self, scope: Scope, rules: Rules, row_ids: tuple[Array, Array] | None = None) -> None:
        self._scope, self._rules = scope, rules
        self.by_shape = similarity_for(scope, rules, row_ids)
        self.also_ignored = self.by_shape.also_ignored if self.by_shape else None

    def __call__(
        self, detection_rows: Array, object_rows: Array, *, plain: bool = False, floor: float = 0.0
    ) -> Array:
        if self.by_shape:
            places = np.arange(len(object_rows))
            return self.by_shape(Cells(detection_rows, places, places + 1, object_rows, places, places + 1))
        scope, rules = self._scope, self._rules
        grown = np.array([0, 0, 1, 1]) * rules.inclusive_pixels
        found, objects = (
            scope.detections.boxes[detection_rows] + grown,
            scope.truth.boxes[object_rows] + grown,
        )
        ends = np.minimum(found[:, :2] + found[:, 2:], objects[:, :2] + objects[:, 2:])
        shared = np.maximum(ends - np.maximum(found[:, :2], objects[:, :2]), 0).prod(axis=1)
        area = found[:, 2] * found[:, 3]
        is_region = scope.truth.crowd[object_rows] & (rules.crowds == "region" and not plain)
        union = np.where(is_region, area, area + objects[:, 2] * objects[:, 3] - shared)
        return shared / np.where(shared > 0, union, 1)

    def reach(self) -> tuple[Array, Array]:
        grown = np.array([-1e9, -1e9, 2e9, 2e9] if self.by_shape else [0, 0, 1, 1])
        return self._scope.detections.boxes + grown, self._scope.truth.boxes + grown


def similarity_for(scope: Scope, rules: Rules, row_ids: tuple[Array, Array] | None = None) -> Any:
    """What the matcher compares by, if not boxes."""
    if rules.iou_type == "segm":
        from detectval.detection._masks import MaskIoU

        return MaskIoU(scope, row_ids)
    if rules.iou_type == "keypoints":
        from detectval.detection._keypoints import KeypointSimilarity

        return KeypointSimilarity(scope, rules.keypoint_sigmas)
    return None
