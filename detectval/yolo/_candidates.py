"""One image's boxes before NMS, and the way from them to detections."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detectval._arrays import Array, require_choice
from detectval._jit import helper, kernel
from detectval.data import Detections
from detectval.data._ids import Id, as_ids
from detectval.errors import InputError
from detectval.ops._checks import as_cap, as_fraction, as_positive
from detectval.ops._geometry import box_in_row, iou, larger, smaller
from detectval.ops._nms import as_class_indices
from detectval.ops._suppression import decay, suppress
from detectval.yolo._preprocess import Letterbox

NMS_METHODS = ("greedy", "soft-linear", "soft-gaussian", "diou")
_UNMOVED = np.array([0, 0, 1, 1, np.inf, np.inf])  # offset, scale and where to clip, as (x, y) pairs
_FEW = 256  # up to this many candidates, holding each against every kept box is quickest
_PLAIN_TYPES = (np.dtype(np.float32), np.dtype(np.float32), np.dtype(np.int64))


class PendingShapes(ABC):
    """What it takes to give each candidate its mask, pose or oriented box, once it is known to be kept."""

    has_own_nms = False

    @abstractmethod
    def finish(self, kept: Array, boxes: Array, frame: Letterbox | None) -> dict[str, Any]:
        """Return more columns for the detections, whose xywh `boxes` are on the image already."""

    def suppress(self, class_ids: Array, iou_threshold: float, cap: int) -> Array:
        """Return which of the first candidates, as many as there are `class_ids`, to keep."""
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
        """Return the detections that `postprocess` gives with these options.

        `score_threshold` may only rise.
        """
        require_choice(nms, "nms", NMS_METHODS)
        iou_threshold, sigma = as_fraction(iou_threshold, "iou_threshold"), as_positive(sigma, "sigma")
        floor, count = self._above(score_threshold)
        cap = as_cap(max_detections, "max_detections", count)
        placement = _placement(letterbox, clip)
        if count <= _FEW and nms == "greedy" and self._are_plain():
            # Most frames have few boxes, and then the calls round the work cost more than the work.
            overlap = np.float32(iou_threshold if self.needs_nms else np.inf)
            kept, scores, xywh = np.empty(cap, np.int64), np.empty(cap), np.empty((cap, 4))
            found = (self.boxes[:count], self.scores, self.class_ids)
            cap = _select_few(*found, overlap, bool(class_agnostic), placement, kept, scores, xywh)
            kept, scores, xywh = kept[:cap], scores[:cap], xywh[:cap]
        else:
            kept, scores = self._suppressed(count, cap, nms, iou_threshold, sigma, floor, class_agnostic)
            _map_back(self.boxes, kept, placement, xywh := np.empty((len(kept), 4)))
        columns = {"boxes": xywh}
        if self._shapes:
            columns |= self._shapes.finish(kept, xywh, letterbox)
        return Detections.make_unchecked(
            **columns, scores=scores, class_ids=self.class_ids[kept], image_ids=_repeated(image_id, len(kept))
        )

    def _are_plain(self) -> bool:
        """Return whether the candidates are as the heads give them.

        A decoder may name its classes, and a shape may have its own NMS.
        """
        types = (self.boxes.dtype, self.scores.dtype, self.class_ids.dtype)
        is_packed = self.scores.flags.c_contiguous and self.class_ids.flags.c_contiguous
        return types == _PLAIN_TYPES and is_packed and not (self._shapes and self._shapes.has_own_nms)

    def _suppressed(
        self, count: int, cap: int, nms: str, overlap: float, sigma: float, floor: float, is_agnostic: bool
    ) -> tuple[Array, Array]:
        """Return which of the first `count` candidates are kept, and with what scores."""
        boxes, order = self.boxes[:count], np.arange(count, dtype=np.int64)
        classes = as_class_indices(None if is_agnostic else self.class_ids[:count], count)
        if not self.needs_nms:
            kept = order[:cap]
        elif self._shapes and self._shapes.has_own_nms:
            require_choice(nms, "the NMS of oriented boxes", NMS_METHODS[:1])
            kept = self._shapes.suppress(
                np.zeros(count, np.int64) if is_agnostic else classes[0], overlap, cap
            )
        elif nms.startswith("soft"):
            sigma = sigma if nms == "soft-gaussian" else 0.0
            return decay(boxes, self.scores[:count], order, *classes, overlap, sigma, floor, cap)
        else:
            kept = suppress(boxes, order, *classes, overlap, nms == "diou", cap)
        return kept, self.scores[kept].astype(np.float64)

    def _above(self, score_threshold: float | None) -> tuple[float, int]:
        """Return the threshold in force, and how many candidates pass it."""
        if score_threshold is None:
            return self.score_threshold, len(self)
        floor = as_fraction(score_threshold, "score_threshold")
        if floor < self.score_threshold:
            raise InputError(
                f"score_threshold is {floor}, but only boxes above {self.score_threshold} were decoded"
            )
        return floor, int(np.count_nonzero(self.scores > np.float32(floor)))


def select_merged(candidates: Candidates, groups: Sequence[Sequence[int]], **options: Any) -> Detections:
    """Select with each group of classes taken for its first, so that an object keeps one box of them."""
    if not groups or not len(candidates):
        return candidates.select(**options)
    class_ids, is_merged = candidates.class_ids.copy(), np.zeros(len(candidates), bool)
    for group in groups:
        is_member = np.isin(candidates.class_ids, group)
        class_ids[is_member], is_merged = group[0], is_merged | is_member
    if candidates.needs_nms:
        return replace(candidates, class_ids=class_ids).select(**options)
    # A head without NMS needs it now, but only for those classes. So any other box gets a class to itself.
    apart = np.where(is_merged, class_ids, -1 - np.arange(len(class_ids)))
    options["class_agnostic"] = False
    found = replace(candidates, class_ids=apart, needs_nms=True).select(**options)
    ids = found.class_ids
    return found.replace_unchecked(class_ids=np.where(ids < 0, class_ids[np.maximum(-1 - ids, 0)], ids))


def with_shapes(candidates: Candidates, shapes: PendingShapes) -> Candidates:
    return replace(candidates, _shapes=shapes)


def without_shapes(candidates: Candidates) -> Candidates:
    """Return the candidates without the shapes that have no say in which boxes are kept."""
    return (
        candidates
        if candidates._shapes and candidates._shapes.has_own_nms
        else replace(candidates, _shapes=None)
    )


def _repeated(image_id: Id, count: int) -> Array:
    if type(image_id) is int and image_id.bit_length() < 64:
        (ids := np.empty(count, np.int64)).fill(image_id)
        return ids
    if len(ids := as_ids(image_id, "image_id")) != 1:
        raise InputError(f"image_id must be one id, not {image_id!r}")
    return ids.repeat(count)


def _placement(frame: Letterbox | None, clip: bool) -> Array:
    if frame is None:
        if clip:
            raise InputError("clip needs a letterbox, which knows the size of the image")
        return _UNMOVED
    return np.array([*frame.offset, *frame.scale, *(frame.image_size if clip else _UNMOVED[4:])], np.float64)


@kernel
def _map_back(boxes: Array, kept: Array, placement: Array, xywh: Array) -> None:
    """Write `Letterbox.to_image` of the kept boxes, as xywh."""
    for axis in range(2):
        offset, scale, limit = placement[axis], placement[axis + 2], placement[axis + 4]
        for row in range(len(kept)):
            box = boxes[kept[row]]
            low, high = (box[axis] - offset) / scale, (box[axis + 2] - offset) / scale
            if limit < np.inf:
                low, high = smaller(larger(low, 0.0), limit), smaller(larger(high, 0.0), limit)
            xywh[row, axis], xywh[row, axis + 2] = low, high - low


@helper
def _is_suppressed(
    boxes: Array, class_ids: Array, row: int, kept: Array, overlap: Any, is_agnostic: bool
) -> bool:
    for better in kept:
        is_rival = is_agnostic or class_ids[better] == class_ids[row]
        if is_rival and iou(box_in_row(boxes, better), box_in_row(boxes, row)) > overlap:
            return True
    return False


@kernel
def _select_few(
    boxes: Array,
    scores: Array,
    class_ids: Array,
    overlap: Any,
    is_agnostic: bool,
    placement: Array,
    kept: Array,
    kept_scores: Array,
    xywh: Array,
) -> int:
    """Run greedy NMS and map back to the image in one call. Return how many boxes are kept."""
    count = 0
    for row in range(len(boxes)):
        if count < len(kept) and not _is_suppressed(
            boxes, class_ids, row, kept[:count], overlap, is_agnostic
        ):
            kept[count], kept_scores[count] = row, scores[row]
            count += 1
    _map_back(boxes, kept[:count], placement, xywh)
    return count
