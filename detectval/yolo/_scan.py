"""What all heads share: reading raw floats, and collecting the scores that pass.

Heads that are too small to need a kernel of their own pick their candidates from plain arrays.

A head is read in two steps. A scan notes each score above the threshold as one sortable key, whose
index is box * classes + class. The keys are sorted and capped, and only then are their boxes decoded.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, as_numbers, require_finite
from detectval._jit import helper
from detectval.errors import InputError
from detectval.ops._checks import as_cap
from detectval.ops._geometry import HALF
from detectval.ops._suppression import INDEX_BITS, index_of, pack, score_of
from detectval.yolo._candidates import Candidates
from detectval.yolo._preprocess import HALF_BIAS_GAP, HALF_SHIFT

NOT_A_NUMBER = -1  # what a scan returns in place of a count
_HIGHEST_SCORE = 1.1  # a quantised sigmoid can overshoot 1 a little
_USUAL_KEYS = 1 << 15  # room for the first try; an image with more is scanned again

_HALF_SIGN, _HALF_INFINITY = 0x8000, 0x7C00
_HALF_TO_SINGLE = np.float32(2.0**HALF_BIAS_GAP)
_SINGLE_INFINITY = 0x7F800000
_SINGLE, _SINGLE_BITS = np.dtype(np.float32), np.dtype(np.uint32)


class Filter(NamedTuple):
    """Which scores become candidates."""

    score_threshold: float
    multi_label: bool
    max_candidates: int | None


def as_bits(output: Array) -> Array:
    """Return float16 as uint16, which kernels read with `number_at`.

    Any other type as the bits of float32.
    """
    if output.dtype == _SINGLE and output.flags.c_contiguous:
        return output.view(_SINGLE_BITS)
    if output.dtype == np.float16:
        return np.ascontiguousarray(output).view(np.uint16)
    return as_numbers(output, "output", np.float32).view(np.uint32)


def collect(
    scan: Callable[[Array], int], fill: Callable[..., bool], box_count: int, class_count: int, wanted: Filter
) -> Candidates:
    """Run `scan(keys)`, which counts keys, and on the best `fill(keys, *columns)`, which checks boxes."""
    if box_count * class_count >> INDEX_BITS:
        raise InputError(f"the output has over 2^{INDEX_BITS} scores for one image")
    keys = np.empty(max(2 * box_count, _USUAL_KEYS), np.int64)  # a key and a note for every box
    count = scan(keys)
    if count > len(keys):
        keys = np.empty(count, np.int64)
        scan(keys)
    if count == NOT_A_NUMBER:
        raise InputError("the output holds a score that is NaN or infinite; float16 may have overflowed")
    keys[:count].sort()
    count = as_cap(wanted.max_candidates, "max_candidates", count)
    boxes, scores = np.empty((count, 4), np.float32), np.empty(count, np.float32)
    class_ids, rows = np.empty(count, np.int64), np.empty(count, np.int64)
    if not fill(keys[:count], boxes, scores, class_ids, rows):
        raise InputError(
            "the output decodes to a box that is NaN or infinite; check that the head is the right one"
        )
    if count and scores.item(0) > _HIGHEST_SCORE:
        raise InputError(
            f"the output holds a score of {scores[0]:.4g}, where this head has probabilities; it may hold "
            "logits, mask coefficients or keypoints, or belong to another head"
        )
    return Candidates(boxes, scores, class_ids, wanted.score_threshold, True, rows)


@helper
def number_at(bits: Array, position: Any) -> Any:
    """Return one float32 from a flat array that `as_bits` made."""
    word = bits[position]
    if isinstance(word, np.uint32):  # decided when compiling
        return np.uint32(word).view(np.float32)
    magnitude = np.int64(word) & ~_HALF_SIGN
    widened = magnitude << HALF_SHIFT | (_SINGLE_INFINITY if magnitude >= _HALF_INFINITY else 0)
    value = np.uint32(widened).view(np.float32) * _HALF_TO_SINGLE
    return -value if word & _HALF_SIGN else value


@helper
def note(keys: Array, count: int, score: Any, index: int) -> int:
    """Add a key if there is room, and count it either way."""
    if count < len(keys):
        keys[count] = pack(score, index)
    return count + 1


@helper
def unpack(keys: Array, rank: int, class_count: int, scores: Array, class_ids: Array, rows: Array) -> int:
    """Store a key's score, its class and which box it is about, and return the last."""
    rows[rank], class_ids[rank] = divmod(index_of(keys[rank]), class_count)
    scores[rank] = score_of(keys[rank])
    return rows[rank]


@helper
def store_centred(corners: Array, x: Any, y: Any, width: Any, height: Any) -> bool:
    """Store a box given by its centre, and return whether the box is finite."""
    corners[0], corners[1] = x - width * HALF, y - height * HALF
    corners[2], corners[3] = x + width * HALF, y + height * HALF
    is_finite = True
    for side in range(4):
        is_finite &= abs(corners[side]) < np.inf
    return bool(is_finite)


class Picked(NamedTuple):
    """The scores that pass, best first. Only the boxes of these rows need decoding."""

    rows: Array
    scores: Array
    class_ids: Array
    score_threshold: float

    def with_boxes(self, boxes: Array, *, needs_nms: bool = True) -> Candidates:
        """Return candidates from the corners of each of `rows`."""
        boxes = np.ascontiguousarray(boxes, np.float32)
        require_finite(boxes, "the decoded boxes")
        return Candidates(boxes, self.scores, self.class_ids, self.score_threshold, needs_nms, self.rows)

    def among(self, boxes: Array, *, needs_nms: bool = True) -> Candidates:
        """Return candidates from the corners of all of the network's boxes."""
        return self.with_boxes(boxes[self.rows], needs_nms=needs_nms)


def pick(scores: Array, class_ids: Array, wanted: Filter) -> Picked:
    """Pick the boxes that pass, from a score and a class for each box."""
    scores = scores.astype(np.float32, copy=False)
    require_finite(scores, "the scores")
    rows = np.flatnonzero(scores > np.float32(wanted.score_threshold))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    rows = rows[: as_cap(wanted.max_candidates, "max_candidates", len(rows))]
    return Picked(rows, scores[rows], class_ids[rows], wanted.score_threshold)


def pick_classes(scores: Array, wanted: Filter) -> Picked:
    """Pick the boxes and classes that pass, from scores of (boxes, classes)."""
    if wanted.multi_label:
        # NaN is let through, to be refused by name.
        places = np.flatnonzero(~(scores <= np.float32(wanted.score_threshold)))
        rows, classes = np.divmod(places, scores.shape[1])
    else:
        rows, classes = np.arange(len(scores)), scores.argmax(axis=1)
    picked = pick(scores[rows, classes], classes.astype(np.int64), wanted)
    return picked._replace(rows=rows[picked.rows])
