"""DETR: for each query, logits whose last stands for no object, and a centre and a size in 0..1."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._family import Family, corners_of, in_pixels, softmax
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick_classes

_MOSTLY = 0.9  # rf-detr's boxes pass through no sigmoid, so those of idle queries may lie outside


def find_queries(sample: SampleOutput) -> tuple[str, str] | None:
    """Return the names of the logits and of the boxes. Hidden states may follow them."""
    first = {name: sample.first[name] for name in sample.named_with(axes=2)}
    shares = {
        name: np.mean((table >= 0) & (table <= 1))
        for name, table in first.items()
        if table.shape[1] == BOX and table.any()
    }
    boxes = max(shares, key=shares.__getitem__, default=None)
    if boxes is None or shares[boxes] < _MOSTLY:
        return None
    logits = next((name for name in first if name != boxes and len(first[name]) == len(first[boxes])), None)
    return None if logits is None else (logits, boxes)


def logits_of(sample: SampleOutput) -> Array | None:
    """Return the logits of the queries. Probabilities in their place are `boxes-scores`."""
    names = find_queries(sample)
    return None if names is None or are_probabilities(sample.first[names[0]]) else sample.first[names[0]]


class Detr(Family):
    name, gives = "detr", "logits (batch, queries, classes + 1) and boxes (batch, queries, 4) in 0..1"
    preset = "detr"
    alternatives = tuple({"preset": name} for name in ("rf-detr", "deformable-detr", "rt-detr", "detr"))
    needs_nms = False
    may_skip_classes = True

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (names := find_queries(sample)) is None:
            raise self.mismatch_error(sample)
        self._logits, self._boxes = names
        self._classes = self.choose_classes(sample, self.scores(sample.first[self._logits]).shape[1])

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return find_queries(sample) is not None

    @classmethod
    def is_usual_for(cls, sample: SampleOutput) -> bool:
        """Return whether there are queries, and most of them find no object."""
        logits = logits_of(sample)
        return logits is not None and bool(np.median(softmax(logits)[:, -1]) > 0.5)

    def scores(self, logits: Array) -> Array:
        return softmax(logits)[:, :-1]

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        picked = pick_classes(self.scores(outputs[self._logits])[:, self._classes], wanted)
        boxes = corners_of(outputs[self._boxes].astype(np.float32))
        return picked.among(in_pixels(boxes, size), needs_nms=False)
