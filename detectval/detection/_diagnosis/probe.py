"""The most confident detections beside the objects of their images: a quick test of a hypothesis."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval._shapes import Boxes
from detectval.data.internal import ABSENT, positions
from detectval.detection._ordering import concat_ranges, group
from detectval.detection._scoping import Scope, without

_MOST_DETECTIONS = 200
_MOST_PAIRS = 5_000
_FEWEST_DETECTIONS = 20
_HIT_IOU = 0.5
_NEARLY_PERFECT_FIT = 0.75
_VOTES_PER_CLASS = 2
CHANCE_DEVIATIONS = 3
CONSISTENT_SHARE = 0.75  # of the well-placed boxes, that a wrong numbering puts right once it is undone


class PairProbe:
    """Row i of `pair_detections` and `pair_objects` is a detection and an object that share an image."""

    def __init__(self, scope: Scope) -> None:
        truth, detections = scope.truth, scope.detections
        objects, starts = group(without(truth.crowd, scope.object_images), len(scope.images))
        # Not the scope's own positions: those leave out detections of unknown classes.
        best = _most_confident(
            detections.scores, min(_MOST_DETECTIONS, max(len(objects), _FEWEST_DETECTIONS))
        )
        images = positions(detections.image_ids[best], scope.images.ids)
        best, images = best[images != ABSENT], images[images != ABSENT]
        counts = np.diff(starts)[images]
        affordable = max(int(np.searchsorted(np.cumsum(counts), _MOST_PAIRS)), _FEWEST_DETECTIONS)
        best, images, counts = best[:affordable], images[:affordable], counts[:affordable]

        self.pair_detections = np.repeat(np.arange(len(best)), counts)
        places = concat_ranges(starts[images], counts)
        nearby, self.pair_objects = np.unique(objects[places], return_inverse=True)
        self.detections, self.detection_sizes = detections[best], scope.images.sizes[images]
        self.objects, self.object_sizes = truth[nearby], scope.images.sizes[scope.object_images[nearby]]

    def overlaps(self, detection_boxes: Array, object_boxes: Array) -> Array:
        """Each pair's IoU, or 0 where that is no hit."""
        iou = Boxes(detection_boxes).iou(Boxes(object_boxes), self.pair_detections, self.pair_objects)
        return np.where(iou >= _HIT_IOU, iou, 0)

    def agreeing(self, class_ids: Array) -> Array:
        """Whether each pair is of one class, if the detections had these ids."""
        known, labels = np.unique(self.objects.class_ids, return_inverse=True)
        return positions(class_ids, known)[self.pair_detections] == labels[self.pair_objects]

    def fit(self, overlaps: Array) -> float:
        """The objects that are hit, each weighted by its best IoU."""
        hits = np.flatnonzero(overlaps)
        best = np.zeros(len(self.objects))
        np.maximum.at(best, self.pair_objects[hits], overlaps[hits])
        return float(best.sum())

    def beats(self, fit: float, as_given: float) -> bool:
        """Whether a fit is better than chance would make it."""
        few_but_clear = as_given == 0 and fit >= _NEARLY_PERFECT_FIT * max(len(self.detections), 2)
        return few_but_clear or fit - as_given >= CHANCE_DEVIATIONS * math.sqrt(as_given + 1)

    def majority(self, overlaps: Array) -> tuple[Array, Array]:
        """Detected classes, and for each the class that it mostly lies on, where no two share one."""
        hits = np.flatnonzero(overlaps)
        found_ids, found = np.unique(
            self.detections.class_ids[self.pair_detections[hits]], return_inverse=True
        )
        true_ids, true = np.unique(self.objects.class_ids[self.pair_objects[hits]], return_inverse=True)
        if not len(hits) or len(hits) < _VOTES_PER_CLASS * len(found_ids):
            return found_ids[:0], true_ids[:0]
        votes = np.zeros((len(found_ids), len(true_ids)))
        np.add.at(votes, (found, true), overlaps[hits])
        winners = votes.argmax(axis=1)
        mutual = votes.argmax(axis=0)[winners] == np.arange(len(found_ids))
        return found_ids[mutual], true_ids[winners[mutual]]


def _most_confident(scores: Array, count: int) -> Array:
    rows = np.argpartition(scores, -count)[-count:] if len(scores) > count else np.arange(len(scores))
    return rows[np.argsort(-scores[rows], kind="stable")]
