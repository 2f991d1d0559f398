"""One image's boxes before NMS, and the way from them to detections."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detectval._arrays import Array, require_choice
from detectval._jit import kernel
from detectval.data import Detections
from detectval.data.internal import Id, as_ids
from detectval.errors import InputError
from detectval.ops.internal import (
    as_cap,
    as_class_indices,
    as_fraction,
    as_positive,
    decay,
    larger,
    smaller,
    suppress,
)
from detectval.yolo._letterbox import Letterbox

NMS_METHODS = ("greedy", "soft-linear", "soft-gaussian", "diou")
_UNMOVED = np.array([0, 0, 1, 1, np.inf, np.inf])  # offset, scale and size, as (x, y) pairs


class PendingShapes(ABC):
    """What it takes to give each candidate its mask, pose or oriented box, once it is known to be kept."""

    has_own_nms = False

    @abstractmethod
    def finish(self, kept: Array, boxes: Array, frame: Letterbox | None) -> dict[str, Any]:
        """More columns for the detections, whose xywh `boxes` are on the image already."""

    def suppress(self, class_ids: Array, iou_threshold: float, cap: int) -> Array:
        """Which of the first candidates, as many as there are `class_ids`, to keep."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Candidates:
    """What `decode` found in one image, best first: float32 xyxy boxes on the network's input.

    `needs_nms` is False for a head that removes its own duplicates. `rows` says which of the network's boxes
    each came from.
    """

    boxes: Array
    scores: Array
    class_ids: Array
    score_threshold: float
    needs_nms: bool = True
    rows: Array | None = None
    _shapes: PendingShapes | None = None

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes.shape != (count, 4) or self.class_ids.shape != (count,):
            raise InputError(f"candidates need a box and a class for each of {count} scores")
        for column in (self.boxes, self.scores, self.class_ids):
            column.setflags(write=False)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Candidates({len(self):,} boxes above {self.score_threshold:g})"

    def select(
        self,
        *,
        score_threshold: float | None = None,
        iou_threshold: float = 0.7,
        nms: str = "greedy",
        sigma: float = 0.5,
        class_agnostic: bool = False,
        max_detections: int | None = 300,
        letterbox: Letterbox | None = None,
        clip: bool = False,
        image_id: Id = 0,
    ) -> Detections:
        """The detections that `postprocess` gives with these options. `score_threshold` may only rise."""
        require_choice(nms, "nms", NMS_METHODS)
        iou_threshold, sigma = as_fraction(iou_threshold, "iou_threshold"), as_positive(sigma, "sigma")
        floor, count = self._above(score_threshold)
        cap = as_cap(max_detections, "max_detections", count)
        boxes, order = self.boxes[:count], np.arange(count, dtype=np.int64)
        classes = as_class_indices(None if class_agnostic else self.class_ids[:count], count)
        if self.needs_nms and self._shapes and self._shapes.has_own_nms:
            require_choice(nms, "the NMS of oriented boxes", NMS_METHODS[:1])
            labels = np.zeros(count, np.int64) if class_agnostic else self.class_ids[:count]
            kept = self._shapes.suppress(labels, iou_threshold, cap)
            scores = self.scores[kept].astype(np.float64)
        elif self.needs_nms and nms.startswith("soft"):
            sigma = sigma if nms == "soft-gaussian" else 0.0
            kept, scores = decay(
                boxes, self.scores[:count], order, *classes, iou_threshold, sigma, floor, cap
            )
        else:
            kept = (
                suppress(boxes, order, *classes, iou_threshold, nms == "diou", cap)
                if self.needs_nms
                else order[:cap]
            )
            scores = self.scores[kept].astype(np.float64)
        columns = {"boxes": _on_image(boxes, kept, letterbox, clip)}
        if self._shapes:
            columns |= self._shapes.finish(kept, columns["boxes"], letterbox)
        return Detections._trusted(
            **columns, scores=scores, class_ids=self.class_ids[kept], image_ids=_repeated(image_id, len(kept))
        )

    def _above(self, score_threshold: float | None) -> tuple[float, int]:
        """The threshold in force, and how many candidates pass it."""
        if score_threshold is None:
            return self.score_threshold, len(self)
        floor = as_fraction(score_threshold, "score_threshold")
        if floor < self.score_threshold:
            raise InputError(
                f"score_threshold is {floor}, but only boxes above {self.score_threshold} were decoded"
            )
        return floor, int(np.count_nonzero(self.scores > np.float32(floor)))


def with_shapes(candidates: Candidates, shapes: PendingShapes) -> Candidates:
    return replace(candidates, _shapes=shapes)


def without_shapes(candidates: Candidates) -> Candidates:
    """Without those that have no say in which boxes are kept."""
    return (
        candidates
        if candidates._shapes and candidates._shapes.has_own_nms
        else replace(candidates, _shapes=None)
    )


def _repeated(image_id: Id, count: int) -> Array:
    is_plain = type(image_id) is int and image_id.bit_length() < 64
    ids = np.array([image_id], np.int64) if is_plain else as_ids(image_id, "image_id")
    if len(ids) != 1:
        raise InputError(f"image_id must be one id, not {image_id!r}")
    return ids.repeat(count)


def _on_image(boxes: Array, kept: Array, frame: Letterbox | None, clip: bool) -> Array:
    if frame is None and clip:
        raise InputError("clip needs a letterbox, which knows the size of the image")
    placement = (
        _UNMOVED if frame is None else np.array([*frame.offset, *frame.scale, *frame.image_size], np.float64)
    )
    xywh = np.empty((len(kept), 4))
    _map_back(boxes, kept, placement, bool(clip), xywh)
    return xywh


@kernel
def _map_back(boxes: Array, kept: Array, placement: Array, clip: bool, xywh: Array) -> None:
    """`Letterbox.to_image` of the kept boxes, as xywh."""
    for axis in range(2):
        offset, scale, limit = placement[axis], placement[axis + 2], placement[axis + 4]
        for row in range(len(kept)):
            box = boxes[kept[row]]
            low, high = (box[axis] - offset) / scale, (box[axis + 2] - offset) / scale
            if clip:
                low, high = smaller(larger(low, 0.0), limit), smaller(larger(high, 0.0), limit)
            xywh[row, axis], xywh[row, axis + 2] = low, high - low
