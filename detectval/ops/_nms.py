"""Non-maximum suppression: greedy, by DIoU, and soft.

A few hundred boxes take a path of their own, since calling a kernel costs as much as their whole work.

One kernel therefore checks, ranks and suppresses. It does not sort: each pass over the boxes drops what
the last kept one overlaps, and finds the best of the rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, require_choice, require_finite
from detectval._jit import helper, kernel
from detectval.errors import InputError
from detectval.ops._boxes import as_corners, as_float_boxes, as_floats
from detectval.ops._checks import as_cap, as_fraction, as_positive
from detectval.ops._geometry import Box, box_in_column, box_in_row, iou, is_regular
from detectval.ops._suppression import best_first, decay, merit_of, suppress

_NO_CLASSES = np.empty(0, np.int64)
_SMALL_CLASS_ID = 2048  # ids below it index a table directly, which is quicker than numbering them

FEW_BOXES = 512  # the passes are quadratic; from about here, sorting and strips repay their cost
_LANES = 16  # padding to whole vectors spares every pass a slow tail
_IRREGULAR = -1
_GONE = np.int32(-(2**31))
_CLASS = 4  # the row below the corners


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    iou_threshold: float = 0.5,
    class_ids: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> Array:
    """Return the indices of the boxes that greedy non-maximum suppression keeps, best first.

    Parameters
    ----------
    boxes : array of shape (N, 4)
        The boxes.
    scores : array of shape (N,)
        Their scores. Of equal scores, the lower index goes first.
    iou_threshold : float
        A box is dropped if its IoU with a kept box is above this.
    class_ids : array of shape (N,), optional
        If given, only boxes of one class suppress each other.
    max_detections : int, optional
        The most boxes to keep.
    box_format : {"xyxy", "xywh", "cxcywh"}
        What the four numbers of a box are.

    Examples
    --------
    >>> from detectval import ops
    >>> boxes = [[0, 0, 10, 10], [0, 0, 10, 9], [20, 20, 30, 30]]
    >>> ops.nms(boxes, [0.8, 0.9, 0.7]).tolist()
    [1, 2]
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
    """Run Soft-NMS, in which each kept box lowers the scores of those that it overlaps.

    Parameters
    ----------
    boxes : array of shape (N, 4)
        The boxes.
    scores : array of shape (N,)
        Their scores. Of equal scores, the lower index goes first.
    method : {"gaussian", "linear"}
        "gaussian" multiplies a score by exp(-IoU^2 / sigma), and "linear" by 1 - IoU.
    iou_threshold : float
        "linear" lowers a score only where the IoU is above this.
    sigma : float
        The width of "gaussian".
    score_threshold : float
        A box is kept if its score ends above this.
    class_ids : array of shape (N,), optional
        If given, only boxes of one class suppress each other.
    max_detections : int, optional
        The most boxes to keep.
    box_format : {"xyxy", "xywh", "cxcywh"}
        What the four numbers of a box are.

    Returns
    -------
    indices, scores : arrays
        The kept boxes, best first, and their lowered scores.

    Examples
    --------
    >>> from detectval import ops
    >>> kept, scores = ops.soft_nms([[0, 0, 4, 4], [0, 0, 4, 3]], [1.0, 0.8], method="linear")
    >>> kept.tolist(), scores.tolist()
    ([0, 1], [1.0, 0.2])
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


def suppress_few(boxes: Array, scores: Array, classes: Array, threshold: float) -> Array | None:
    """Return the kept rows, or None if a box or score needs a closer look.

    `classes` is empty if there are none.
    """
    padded = len(boxes) + -len(boxes) % _LANES
    rows = np.empty(2 * padded, np.int32)
    kept = _select(boxes, scores, classes, threshold, np.empty((5, padded), boxes.dtype), rows)
    return None if kept == _IRREGULAR else rows[:kept]


@helper
def _best_row(merits: Array, best: Any, scores: Array) -> int:
    """Return the row of the highest score among those of the best merit. Float64 scores may share a merit."""
    none = np.int32(len(merits))
    first, last = none, np.int32(0)
    for row in range(len(merits)):  # with no early exit, so that it vectorises
        first = min(first, np.int32(row) if merits[row] == best else none)
        last = max(last, np.int32(row) if merits[row] == best else np.int32(0))
    chosen = int(first)
    for row in range(first + 1, last + 1):
        if merits[row] == best and scores[row] > scores[chosen]:
            chosen = row
    return chosen


@helper
def _drop_overlaps(box: Box, class_index: Any, columns: Array, threshold: Any, merits: Array) -> Any:
    """Drop the boxes that overlap this one, and return the best merit that remains.

    A maximum of integers vectorises, unlike one of floats.
    """
    best = _GONE
    for row in range(len(merits)):
        merit = merits[row]
        if (iou(box, box_in_column(columns, row)) > threshold) & (columns[_CLASS, row] == class_index):
            merit = _GONE
        merits[row] = merit
        best = max(best, merit)
    return best


@kernel
def _select(
    boxes: Array, scores: Array, classes: Array, threshold: float, columns: Array, rows: Array
) -> int:
    kept, merits = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    merits[len(boxes) :] = _GONE
    columns[:, len(boxes) :] = 0
    best, regular = _GONE, True
    for row in range(len(boxes)):
        columns[0, row], columns[1, row], columns[2, row], columns[3, row] = box = box_in_row(boxes, row)
        columns[_CLASS, row] = classes[row] if len(classes) else 0
        merits[row] = merit_of(scores[row])
        best = max(best, merits[row])
        regular &= is_regular(box) & (abs(scores[row]) < np.inf)
    if not regular:
        return _IRREGULAR
    count = 0
    while best != _GONE:
        kept[count] = row = _best_row(merits, best, scores)
        count += 1
        merits[row] = _GONE
        best = _drop_overlaps(
            box_in_row(boxes, row), columns[_CLASS, row], columns, boxes.dtype.type(threshold), merits
        )
    return count
