"""What became of every detection and every object, by their rows in the inputs."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis._lane import lane_of, scattered
from detectval.analysis._mistakes.confusion import CellMembers, cell_members, class_names, ranked_mix_ups
from detectval.analysis._mistakes.errors import MISSED, NO_ERROR, sort_alarms
from detectval.analysis._neighbours import NONE, Pairs
from detectval.data.internal import ABSENT
from detectval.detection import Evaluation

# An outcome's code is its place here.
OUTCOMES = ("hit", "false_alarm", "miss", "ignored")
_HIT, _FALSE_ALARM, MISS, _IGNORED = range(len(OUTCOMES))


class JudgedDetections(NamedTuple):
    """One that the protocol drops, such as one beyond the cap, is ignored."""

    images: Array  # a row of `Inspection.images`, or -1 if its image or class was not scored
    labels: Array  # a place in `Inspection.class_names`, or -1 likewise
    outcomes: Array  # a place in OUTCOMES
    errors: Array  # a place in ERROR_TYPES
    objects: Array  # the row of the one that it matched or, for a false alarm, is about; or -1
    similarities: Array  # to that object, or NaN


class JudgedObjects(NamedTuple):
    """Where there is no such detection, its row is -1 and its score -inf."""

    images: Array
    labels: Array
    counted: Array  # False for crowds and the like, which are never missed
    hit_by: Array
    found_at: Array  # the score of its hit
    nearly_found_by: Array  # the best-scored error of class or localisation on it
    nearly_found_at: Array


class Inspection:
    """Made once for an IoU threshold. Nothing in it depends on a score threshold, but what takes one."""

    def __init__(self, result: Evaluation, iou_threshold: float | None = None) -> None:
        self._lane = lane = lane_of(result, iou_threshold)
        self._alarms = sort_alarms(lane)
        self.evaluation, self.iou_threshold = result, lane.iou_threshold
        self.images, self.class_names = lane.table.scope.images, class_names(result)

    @cached_property
    def detections(self) -> JudgedDetections:
        lane, alarms, scope = self._lane, self._alarms, self._lane.table.scope
        partners = lane.table.partners(lane.threshold)

        def by_row(values: Array, otherwise: float) -> Array:
            return scattered(values, lane.rows, len(scope.detections), otherwise)

        outcomes = np.select([lane.hit, lane.false_alarm], [_HIT, _FALSE_ALARM], _IGNORED).astype(np.int8)
        return JudgedDetections(
            images=scope.detection_images,
            labels=self._labels(scope.detection_images, scope.detection_classes),
            outcomes=by_row(outcomes, _IGNORED),
            errors=by_row(alarms.types, NO_ERROR),
            objects=by_row(np.where(lane.false_alarm, alarms.objects, partners.objects), NONE),
            similarities=by_row(
                np.where(lane.false_alarm, alarms.similarities, partners.similarities), np.nan
            ),
        )

    @cached_property
    def objects(self) -> JudgedObjects:
        lane, rows = self._lane, np.append(self._lane.rows, NONE)
        return JudgedObjects(
            images=lane.object_images,
            labels=self._labels(lane.object_images, lane.table.scope.object_classes),
            counted=lane.counted,
            hit_by=rows[lane.hit_by],
            found_at=lane.found_at,
            nearly_found_by=rows[self._alarms.nearly_found_by],
            nearly_found_at=lane.scores_of(self._alarms.nearly_found_by),
        )

    def missed_at(self, score_threshold: float) -> Array:
        """By object."""
        return self._lane.missed_at(score_threshold)

    def object_errors(self, score_threshold: float) -> Array:
        """By object. A miss is no error of its own where an error of class or localisation explains it."""
        unexplained = self.missed_at(score_threshold) & (self.objects.nearly_found_at < score_threshold)
        return np.where(unexplained, MISSED, NO_ERROR).astype(np.int8)

    def confusions(self, score_threshold: float) -> CellMembers:
        """What `confusion_matrix` counts at that score, one by one."""
        return cell_members(self._lane, self._mix_ups, score_threshold)

    @cached_property
    def _mix_ups(self) -> Pairs:
        return ranked_mix_ups(self._lane)

    def _labels(self, images: Array, classes: Array) -> Array:
        return np.where(images == ABSENT, NONE, 0 if self._lane.table.rules.class_agnostic else classes)
