"""The NMS kernels, on input that is valid already, and the order of scores: best first, ties by index.

A float32 score and its index pack into one int64 key. NumPy sorts those with SIMD, several times
faster than a stable argsort.

Boxes are first grouped by class and, within a class, into vertical strips by their left edge. The
boxes that a kept one can affect then lie side by side in memory, and one vectorised loop visits them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, require_finite
from detectval._jit import helper, kernel
from detectval.ops._geometry import Real, box_in_column, box_in_row, diou, iou, larger, smaller

INDEX_BITS = 32
_INDEX_MASK = (1 << INDEX_BITS) - 1
_MAGNITUDE_MASK = (1 << 31) - 1

_BOXES_PER_STRIP = 16  # thinner strips would save less than one vector instruction
ROUNDING_MARGIN = 0.999  # a computed IoU may exceed the true one by a few units in the last place


def best_first(scores: Array) -> Array:
    """Return sorted keys, to be read with `index_of`, for finite float32 or float64 scores."""
    if scores.dtype.char != "f":
        require_finite(scores, "scores")
        order = np.argsort(-scores)  # SIMD too, but it shuffles ties
        ranked = scores[order]
        return np.argsort(-scores, kind="stable") if (ranked[1:] == ranked[:-1]).any() else order
    keys = np.empty(len(scores), np.int64)
    if _pack_all(scores, keys):
        require_finite(scores, "scores")
    keys.sort()
    return keys


@helper
def merit_of(score: Any) -> Any:
    """Return an int32 that orders as the score does in float32."""
    bits = np.float32(score).view(np.int32)
    return np.int32(-(bits & _MAGNITUDE_MASK) if bits < 0 else bits)


@helper
def pack(score: Any, index: int) -> Any:
    """Return an int64 that is lower for a higher float32 score and, among equal scores, for a lower index."""
    return -np.int64(merit_of(score)) << INDEX_BITS | index


@helper
def index_of(key: int) -> int:
    """Return the index in a key. A bare index is its own key."""
    return key & _INDEX_MASK


@helper
def score_of(key: int) -> Any:
    """Return the score in a key, which must be positive."""
    return np.int32(-(key >> INDEX_BITS)).view(np.float32)


@kernel
def _pack_all(scores: Array, keys: Array) -> int:
    """Pack each score with its index, and return how many scores are not finite."""
    unusable = 0
    for index in range(len(scores)):
        keys[index] = pack(scores[index], index)
        unusable += not abs(scores[index]) < np.inf
    return unusable


class Strips(NamedTuple):
    """Where the strips of every class lie on the x axis."""

    per_class: int
    origin: float
    per_pixel: float
    widest_box: float


def suppress(
    boxes: Array, order: Array, classes: Array, class_count: int, threshold: float, by_diou: bool, cap: int
) -> Array:
    """Return the rows that greedy NMS keeps.

    `classes` are int64 below `class_count`, and unread if that is 1.
    """
    kept = np.empty(cap, np.int64)
    count = _greedy(
        boxes,
        order,
        classes,
        class_count,
        boxes.dtype.type(threshold),
        by_diou,
        *room_for_strips(boxes, class_count),
        kept,
    )
    return kept[:count]


def decay(
    boxes: Array,
    scores: Array,
    order: Array,
    classes: Array,
    class_count: int,
    threshold: float,
    sigma: float,
    floor: float,
    cap: int,
) -> tuple[Array, Array]:
    """Return the rows that Soft-NMS keeps, and their float64 scores. The decay is linear if `sigma` is 0."""
    kept, kept_scores = np.empty(cap, np.int64), np.empty(cap)
    rule = _Decay(boxes.dtype.type(0 if sigma else threshold), sigma, float(scores.dtype.type(floor)))
    heap = _Heap(np.empty(len(boxes)), np.empty(len(boxes), np.int64))
    columns, slots, starts = room_for_strips(boxes, class_count)
    count = _soft(
        boxes, scores.astype(np.float64), order, classes, class_count, rule,
        columns, slots, starts, np.empty(len(boxes)), heap, kept, kept_scores,
    )  # fmt: skip
    return kept[:count], kept_scores[:count]


def room_for_strips(boxes: Array, class_count: int) -> tuple[Array, Array, Array]:
    """Allocate the regrouped boxes with a flag each, each box's slot there, and each strip's start."""
    count = len(boxes)
    strips = max(count // _BOXES_PER_STRIP, class_count)
    return np.empty((5, count), boxes.dtype), np.empty(count, np.int64), np.zeros(strips + 2, np.int64)


@helper
def _lay_strips(boxes: Array, class_count: int) -> Strips:
    lowest, highest, widest = np.inf, -np.inf, 0.0
    for row in range(len(boxes)):
        left = np.float64(boxes[row, 0])
        lowest, highest = smaller(lowest, left), larger(highest, left)
        widest = larger(widest, boxes[row, 2] - left)
    per_class = max(len(boxes) // _BOXES_PER_STRIP // class_count, 1)
    return Strips(per_class, lowest, per_class / (highest - lowest) if highest > lowest else 0.0, widest)


@helper
def strip_at(strips: Strips, class_index: int, x: Real) -> int:
    within_class = smaller(larger((x - strips.origin) * strips.per_pixel, 0.0), strips.per_class - 1.0)
    return class_index * strips.per_class + int(within_class)


@helper
def class_of(classes: Array, class_count: int, row: int) -> int:
    return classes[row] if class_count > 1 else 0


@helper
def regroup(
    boxes: Array, classes: Array, class_count: int, columns: Array, slots: Array, starts: Array
) -> Strips:
    """Group the boxes by strip, with a counting sort. Strip s ends up in columns starts[s]:starts[s + 1]."""
    strips = _lay_strips(boxes, class_count)
    for row in range(len(boxes)):
        slots[row] = strip_at(strips, class_of(classes, class_count, row), boxes[row, 0])
        starts[slots[row] + 2] += 1
    for strip in range(2, len(starts)):
        starts[strip] += starts[strip - 1]
    for row in range(len(boxes)):
        strip = slots[row]
        slots[row] = slot = starts[strip + 1]
        starts[strip + 1] += 1
        columns[0, slot], columns[1, slot], columns[2, slot], columns[3, slot] = box_in_row(boxes, row)
    return strips


@helper
def _within_reach(strips: Strips, starts: Array, class_index: int, box: Any, threshold: Real) -> Any:
    """Return the slots of all boxes of the class whose IoU with `box` can exceed the threshold t.

    IoU is at most that of the two x intervals. So a left edge d further right needs d < (1 - t) * width,
    and one d further left needs d < (1 - t) * its own width, which is below width / t.
    """
    least = threshold * ROUNDING_MARGIN
    left = np.float64(box[0])
    width = larger(box[2] - left, 0.0)
    other_width = smaller(width / least, strips.widest_box)
    first = strip_at(strips, class_index, left - (1 - least) * other_width)
    last = strip_at(strips, class_index, left + (1 - least) * width)
    # Unsigned, or the check for negative indices would keep loops over them from vectorising.
    return range(np.uint64(starts[first]), np.uint64(starts[last + 1]))


@kernel
def _greedy(
    boxes: Array,
    order: Array,
    classes: Array,
    class_count: int,
    threshold: Real,
    by_diou: bool,
    columns: Array,
    slots: Array,
    starts: Array,
    kept: Array,
) -> int:
    strips = regroup(boxes, classes, class_count, columns, slots, starts)
    worst_overlap = columns[4]  # of each box with any that was kept
    worst_overlap[:] = 0
    count = 0
    for rank in range(len(order)):
        if count == len(kept):
            break
        row = index_of(order[rank])
        if worst_overlap[slots[row]] > threshold:
            continue
        kept[count] = row
        count += 1
        box = box_in_row(boxes, row)
        nearby = _within_reach(strips, starts, class_of(classes, class_count, row), box, threshold)
        if by_diou:  # never above IoU, so the same reach holds
            for slot in nearby:
                worst_overlap[slot] = larger(diou(box, box_in_column(columns, slot)), worst_overlap[slot])
        else:
            for slot in nearby:
                worst_overlap[slot] = larger(iou(box, box_in_column(columns, slot)), worst_overlap[slot])
    return count


class _Decay(NamedTuple):
    threshold: Real  # only overlaps above it lower a score
    sigma: float
    floor: float  # only scores above it are kept


class _Heap(NamedTuple):
    """Rows under the score that they had when last looked at, the best on top."""

    scores: Array
    rows: Array


@helper
def _beats(score: float, row: int, other_score: float, other_row: int) -> bool:
    return score > other_score or (score == other_score and row < other_row)


@helper
def _replace_top(heap: _Heap, size: int, score: float, row: int) -> None:
    scores, rows = heap
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and _beats(scores[child + 1], rows[child + 1], scores[child], rows[child]):
            child += 1
        if _beats(score, row, scores[child], rows[child]):
            break
        scores[hole], rows[hole] = scores[child], rows[child]
        hole = child
    scores[hole], rows[hole] = score, row


@helper
def _lower_scores(box: Any, columns: Array, nearby: Any, rule: _Decay, current: Array) -> None:
    overlaps = columns[4]
    for slot in nearby:
        overlaps[slot] = iou(box, box_in_column(columns, slot))
    for slot in nearby:  # apart from the loop above, which exp would keep from vectorising
        if overlaps[slot] > rule.threshold and current[slot] > rule.floor:
            overlap = np.float64(overlaps[slot])
            current[slot] *= np.exp(-overlap * overlap / rule.sigma) if rule.sigma else 1 - overlap


@kernel
def _soft(
    boxes: Array,
    scores: Array,
    order: Array,
    classes: Array,
    class_count: int,
    rule: _Decay,
    columns: Array,
    slots: Array,
    starts: Array,
    current: Array,
    heap: _Heap,
    kept: Array,
    kept_scores: Array,
) -> int:
    """Run Soft-NMS.

    Scores only fall, so a row whose score is up to date when it reaches the top is the best of all.
    """
    strips = regroup(boxes, classes, class_count, columns, slots, starts)
    for rank in range(len(order)):  # a sorted array is a heap
        row = index_of(order[rank])
        heap.scores[rank], heap.rows[rank], current[slots[row]] = scores[row], row, scores[row]
    count, size = 0, len(order)
    while size and count < len(kept) and heap.scores[0] > rule.floor:
        row = heap.rows[0]
        score = current[slots[row]]
        if score < heap.scores[0]:
            _replace_top(heap, size, score, row)
            continue
        kept[count], kept_scores[count] = row, score
        count, size = count + 1, size - 1
        _replace_top(heap, size, heap.scores[size], heap.rows[size])
        current[slots[row]] = 0  # out of play
        box = box_in_row(boxes, row)
        nearby = _within_reach(strips, starts, class_of(classes, class_count, row), box, rule.threshold)
        _lower_scores(box, columns, nearby, rule, current)
    return count
