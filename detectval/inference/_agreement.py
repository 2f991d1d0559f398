"""Whether two back ends find the same boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.data import Detections
from detectval.ops import box_iou

# Wide enough for rounding and float16; different int8 arithmetic falls outside.
_SAME_IOU = 0.95
_SAME_SCORE = 0.01
_AGREEING_SHARE = 0.99


@dataclass(frozen=True)
class Agreement:
    """Of the boxes on both sides, how many have a twin: same class, IoU 0.95 or more, score within 0.01."""

    reference: str
    boxes: int
    matched: int

    @property
    def share(self) -> float:
        return self.matched / self.boxes if self.boxes else math.nan

    @property
    def agrees(self) -> bool | None:
        """Return whether nearly all boxes are the same, or None if neither side found anything."""
        return self.share >= _AGREEING_SHARE if self.boxes else None

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {"reference": self.reference, "agrees": self.agrees, "share": self.share, "boxes": self.boxes}
        )


def agreement(
    reference: str, theirs: Sequence[Detections], ours: Sequence[Detections], score_threshold: float
) -> Agreement:
    boxes = matched = 0
    for first, second in zip(theirs, ours, strict=True):
        pairs = _same_boxes(first, second)
        is_matched = np.concatenate([pairs.any(axis=1), pairs.any(axis=0)])
        # A box that barely passed the threshold may have a twin that barely failed it.
        clear = np.concatenate([first.scores, second.scores]) > score_threshold + _SAME_SCORE
        boxes, matched = boxes + int((is_matched | clear).sum()), matched + int(is_matched.sum())
    return Agreement(reference, boxes, matched)


def _corners(found: Detections) -> Array:
    """Return corners that are in order.

    An end2end head can give a box inside out, which is no fault of the back end.
    """
    corners = found.xyxy
    return np.hstack([corners[:, :2], np.maximum(corners[:, :2], corners[:, 2:])])


def _same_boxes(first: Detections, second: Detections) -> Array:
    # Boxes that clipping has flattened overlap nothing, not even themselves.
    coincide = np.isclose(first.boxes[:, None], second.boxes, atol=0.5).all(axis=2)
    return (
        (coincide | (box_iou(_corners(first), _corners(second)) >= _SAME_IOU))
        & (first.class_ids[:, None] == second.class_ids)
        & (np.abs(first.scores[:, None] - second.scores) <= _SAME_SCORE)
    )
