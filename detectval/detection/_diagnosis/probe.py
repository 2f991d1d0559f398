"""The most confident detections beside the objects of their images: a quick test of a hypothesis."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.data.internal import ABSENT, positions
from detectval.detection._matching.ordering import group
from detectval.detection._scoping import Scope

_MOST_DETECTIONS = 200
_MOST_PAIRS = 5_000
_FEWEST_DETECTIONS = 20
_HIT_IOU = 0.5


class Probe:
    """Row i of `pair_detections` and `pair_objects` is a detection and an object that share an image."""

    def __init__(self, scope: Scope) -> None:
        truth, detections = scope.truth, scope.detections
        objects, starts = group(
            np.where(truth.crowd, np.int32(ABSENT), scope.object_images), len(scope.images)
        )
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
        places = np.arange(counts.sum()) + np.repeat(starts[images] - (np.cumsum(counts) - counts), counts)
        nearby, self.pair_objects = np.unique(objects[places], return_inverse=True)
        self.detections, self.detection_sizes = detections[best], scope.images.sizes[images]
        self.objects, self.object_sizes = truth[nearby], scope.images.sizes[scope.object_images[nearby]]

    def overlaps(self, detection_boxes: Array, object_boxes: Array) -> Array:
        """Each pair's IoU, or 0 where that is no hit."""
        first, second = detection_boxes.T[:, self.pair_detections], object_boxes.T[:, self.pair_objects]
        ends = np.minimum(first[:2] + first[2:], second[:2] + second[2:])
        across, down = np.maximum(ends - np.maximum(first[:2], second[:2]), 0)
        shared = across * down
        with np.errstate(all="ignore"):
            iou = shared / (first[2] * first[3] + second[2] * second[3] - shared)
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


def _most_confident(scores: Array, count: int) -> Array:
    rows = np.argpartition(scores, -count)[-count:] if len(scores) > count else np.arange(len(scores))
    return rows[np.argsort(-scores[rows], kind="stable")]
