"""Candidates from plain arrays, for the heads that are too small to need a kernel of their own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array, require_finite
from detectval.ops.internal import as_cap
from detectval.yolo._candidates import Candidates
from detectval.yolo._scan import Filter


class Picked(NamedTuple):
    """The scores that pass, best first. Only the boxes of these rows need decoding."""

    rows: Array
    scores: Array
    class_ids: Array
    score_threshold: float

    def with_boxes(self, boxes: Array, *, needs_nms: bool = True) -> Candidates:
        """From the corners of each of `rows`."""
        boxes = np.ascontiguousarray(boxes, np.float32)
        require_finite(boxes, "the decoded boxes")
        return Candidates(boxes, self.scores, self.class_ids, self.score_threshold, needs_nms, self.rows)

    def among(self, boxes: Array, *, needs_nms: bool = True) -> Candidates:
        """From the corners of all of the network's boxes."""
        return self.with_boxes(boxes[self.rows], needs_nms=needs_nms)


def pick(scores: Array, class_ids: Array, wanted: Filter) -> Picked:
    """From a score and a class for each box."""
    scores = scores.astype(np.float32, copy=False)
    require_finite(scores, "the scores")
    rows = np.flatnonzero(scores > np.float32(wanted.score_threshold))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    rows = rows[: as_cap(wanted.max_candidates, "max_candidates", len(rows))]
    return Picked(rows, scores[rows], class_ids[rows], wanted.score_threshold)


def pick_classes(scores: Array, wanted: Filter) -> Picked:
    """From scores of (boxes, classes)."""
    if wanted.multi_label:
        # NaN is let through, to be refused by name.
        places = np.flatnonzero(~(scores <= np.float32(wanted.score_threshold)))
        rows, classes = np.divmod(places, scores.shape[1])
    else:
        rows, classes = np.arange(len(scores)), scores.argmax(axis=1)
    picked = pick(scores[rows, classes], classes.astype(np.int64), wanted)
    return picked._replace(rows=rows[picked.rows])
