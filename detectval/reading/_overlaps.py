"""A sample of overlaps between detections and objects, on which a reading of the input is quickly tested."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._shapes import Boxes
from detectval.data import GroundTruth
from detectval.data._ids import ABSENT, positions

_MOST_DETECTIONS = 200
_FEWEST_DETECTIONS = 20
_MOST_PAIRS = 5_000
_SCORES_SAMPLED = 100  # for each that is wanted
_HIT_IOU = 0.5
_NEARLY_PERFECT_FIT = 0.75
_VOTES_PER_CLASS = 2
CHANCE_DEVIATIONS = 3
CONSISTENT_SHARE = 0.75  # of the well-placed boxes, that the right numbering of classes explains


class OverlapSample:
    """The most confident detections, each paired with every object on its image.

    `rows` are the sampled detections, best first. Pair i is `rows[pair_detections[i]]` with the object
    `pair_objects[i]` of `objects`. Methods take values for the sampled rows only.
    """

    def __init__(self, truth: GroundTruth, image_ids: Array, scores: Array) -> None:
        # No more detections can be right than there are objects.
        rows = _highest(scores, min(_MOST_DETECTIONS, max(len(truth), _FEWEST_DETECTIONS)))
        images = positions(image_ids[rows], truth.images.ids)
        rows, images = rows[images != ABSENT], images[images != ABSENT]
        object_images = positions(truth.image_ids, truth.images.ids)
        nearby = np.flatnonzero((positions(object_images, np.unique(images)) != ABSENT) & ~truth.crowd)
        nearby = nearby[np.argsort(object_images[nearby], kind="stable")]
        firsts, ends = (np.searchsorted(object_images[nearby], images, side) for side in ("left", "right"))
        count = max(int(np.searchsorted(np.cumsum(ends - firsts), _MOST_PAIRS)), _FEWEST_DETECTIONS)
        counts = (ends - firsts)[:count]

        self.rows, self.detection_sizes = rows[:count], truth.images.sizes[images[:count]]
        self.pair_detections = np.repeat(np.arange(len(counts)), counts)
        places = concat_ranges(firsts[:count], counts)
        objects, self.pair_objects = np.unique(nearby[places], return_inverse=True)
        self.objects, self.object_sizes = truth[objects], truth.images.sizes[object_images[objects]]

    def overlaps(self, boxes: Array, object_boxes: Array | None = None) -> Array:
        """Return each pair's IoU, or 0 where that is no hit."""
        objects = Boxes(self.objects.boxes if object_boxes is None else object_boxes)
        iou = Boxes(boxes).iou(objects, self.pair_detections, self.pair_objects)
        return np.where(iou >= _HIT_IOU, iou, 0)

    def fit(self, overlaps: Array, class_ids: Array | None = None) -> float:
        """Count the objects that are hit, each weighted by its best IoU. Given classes must agree."""
        if class_ids is not None:
            known, labels = np.unique(self.objects.class_ids, return_inverse=True)
            agree = positions(class_ids, known)[self.pair_detections] == labels[self.pair_objects]
            overlaps = overlaps * agree
        best = np.zeros(len(self.objects))
        np.maximum.at(best, self.pair_objects, overlaps)
        return float(best.sum())

    def beats(self, fit: float, other: float) -> bool:
        """Return whether a fit is better than another by more than chance would make it."""
        few_but_clear = other == 0 and fit >= _NEARLY_PERFECT_FIT * max(len(self.rows), 2)
        return few_but_clear or fit - other >= CHANCE_DEVIATIONS * math.sqrt(other + 1)

    def beats_guessing(self, fit: float, overlaps: Array, classes: int) -> bool:
        """Return whether a relabelling that was voted on these very boxes fits better than a random one."""
        located = self.fit(overlaps)
        return classes == 1 or fit > located / classes + CHANCE_DEVIATIONS * math.sqrt(located) / 2

    def winner(self, fits: Mapping[str, float], usual: str | None) -> str | None:
        """Return the answer that beats the usual one or, if there is none, all others."""
        best, *others = sorted(fits, key=fits.__getitem__, reverse=True)
        rivals = [usual] if usual is not None and usual in fits and usual != best else others
        return best if all(self.beats(fits[best], fits[rival]) for rival in rivals) else None

    def majority(self, overlaps: Array, class_ids: Array) -> tuple[Array, Array]:
        """Return detected classes, and for each the class that it mostly lies on, where no two share one."""
        hits = np.flatnonzero(overlaps)
        found_ids, found = np.unique(class_ids[self.pair_detections[hits]], return_inverse=True)
        true_ids, true = np.unique(self.objects.class_ids[self.pair_objects[hits]], return_inverse=True)
        if not len(hits) or len(hits) < _VOTES_PER_CLASS * len(found_ids):
            return found_ids[:0], true_ids[:0]
        votes = np.zeros((len(found_ids), len(true_ids)))
        np.add.at(votes, (found, true), overlaps[hits])
        winners = votes.argmax(axis=1)
        mutual = votes.argmax(axis=0)[winners] == np.arange(len(found_ids))
        return found_ids[mutual], true_ids[winners[mutual]]


def _highest(scores: Array, count: int) -> Array:
    """Return the rows of the highest scores, best first. A sample shows a floor that they all reach."""
    sample = np.sort(scores[:: len(scores) // (count * _SCORES_SAMPLED) + 1])
    rows = np.flatnonzero(scores >= sample[-count:].min(initial=np.inf))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
