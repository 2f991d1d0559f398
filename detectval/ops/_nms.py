"""Non-maximum suppression: greedy, by DIoU, and soft."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, require_choice, require_finite
from detectval.errors import InputError
from detectval.ops._boxes import as_corners, as_float_boxes, as_floats
from detectval.ops._checks import as_cap, as_fraction, as_positive
from detectval.ops._few import FEW_BOXES, suppress_few
from detectval.ops._ranking import best_first
from detectval.ops._suppression import decay, suppress

_NO_CLASSES = np.empty(0, np.int64)
_SMALL_CLASS_ID = 2048  # ids below it index a table directly, which is quicker than numbering them


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    iou_threshold: float = 0.5,
    class_ids: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> Array:
    """Return the indices of the boxes that greedy NMS keeps, best first; ties go to the lower index.

    A box is dropped if its IoU with a kept box is above the threshold. With `class_ids`, only boxes
    of one class suppress each other.
    """
    return _greedy(boxes, scores, iou_threshold, class_ids, max_detections, box_format, by_diou=False)


def diou_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    iou_threshold: float = 0.5,
    class_ids: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> Array:
    """Run `nms` with DIoU in place of IoU, which spares overlapping boxes whose centres lie apart."""
    return _greedy(boxes, scores, iou_threshold, class_ids, max_detections, box_format, by_diou=True)


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    method: str = "gaussian",
    iou_threshold: float = 0.5,
    sigma: float = 0.5,
    score_threshold: float = 0.001,
    class_ids: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> tuple[Array, Array]:
    """Return the indices and lowered scores of the boxes that end above `score_threshold`, best first.

    Each kept box multiplies the scores of the rest: "gaussian" by exp(-IoU^2 / sigma), and "linear"
    by 1 - IoU where IoU is above `iou_threshold`.
    """
    require_choice(method, "method", ("linear", "gaussian"))
    corners = as_corners(boxes, "boxes", box_format)
    scores = as_scores(scores, len(corners))
    sigma = as_positive(sigma, "sigma")
    return decay(
        corners,
        scores,
        best_first(scores),
        *as_class_indices(class_ids, len(corners)),
        as_fraction(iou_threshold, "iou_threshold"),
        sigma if method == "gaussian" else 0.0,
        as_fraction(score_threshold, "score_threshold"),
        as_cap(max_detections, "max_detections", len(corners)),
    )


def _greedy(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    class_ids: ArrayLike | None,
    max_detections: int | None,
    box_format: str,
    by_diou: bool,
) -> Array:
    boxes = as_float_boxes(boxes, "boxes")
    count = len(boxes)
    scores = as_scores(scores, count)
    classes, class_count = as_class_indices(class_ids, count)
    threshold, cap = (
        as_fraction(iou_threshold, "iou_threshold"),
        as_cap(max_detections, "max_detections", count),
    )
    if count <= FEW_BOXES and box_format == "xyxy" and not by_diou:
        kept = suppress_few(boxes, scores, classes, threshold)
        if kept is not None:
            return kept[:cap].astype(np.int64)
    corners = as_corners(boxes, "boxes", box_format)
    return suppress(corners, best_first(scores), classes, class_count, threshold, by_diou, cap)


def _one_per_box(column: Array, name: str, count: int) -> Array:
    if column.shape == (count,):
        return column
    if column.shape != (count, 1) and (column.shape, count) != ((), 1):
        raise InputError(f"{name} must have one entry for each of {count} boxes, not shape {column.shape}")
    return column.reshape(count)


def as_scores(values: ArrayLike, count: int) -> Array:
    return _one_per_box(as_floats(values, "scores"), "scores", count)


def as_class_indices(class_ids: ArrayLike | None, count: int) -> tuple[Array, int]:
    """Return ids of any kind as int64 from 0 up, and a bound on those."""
    if class_ids is None:
        return _NO_CLASSES, 1
    ids = _one_per_box(as_array(class_ids, "class_ids"), "class_ids", count)
    if ids.dtype.kind in "iu":
        indices = np.ascontiguousarray(ids, np.int64)
        highest = int(indices.view(np.uint64).max(initial=0))  # a negative id reads as a huge one
        if highest < _SMALL_CLASS_ID:
            return indices, highest + 1
    elif ids.dtype.kind == "f":
        require_finite(ids, "class_ids")
    distinct, indices = np.unique(ids.astype(str) if ids.dtype.kind == "O" else ids, return_inverse=True)
    return indices.astype(np.int64), max(len(distinct), 1)
