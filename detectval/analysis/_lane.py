"""One IoU threshold of the match table, over all sizes: what every analysis starts from."""

from __future__ import annotations

import math
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from detectval._arrays import Array
from detectval.analysis._neighbours import NONE, Neighbours, neighbours_of
from detectval.detection import Evaluation
from detectval.detection.internal import (
    MatchTable,
    checked_score,
    checked_thresholds,
    match_table,
    match_table_at,
)
from detectval.errors import InputError


class Lane:
    """Detections are the table's entries, by class and then falling score. Objects are rows of the truth."""

    def __init__(self, table: MatchTable, threshold: int) -> None:
        self.table, self.threshold = table, threshold
        self.iou_threshold = table.rules.iou_thresholds[threshold]
        self.passing_similarity = table.rules.passing_similarity(threshold)
        self.rows, self.scores = table.rows.copy(), table.scores.copy()
        self.labels, self.images = table.labels, table.images
        self.hit, self.false_alarm = table.outcomes(threshold)

        self.object_images = table.scope.object_images
        self.object_labels = self._by_object(table.object_classes, NONE)
        self.counted = self._by_object(table.object_counted[0], False)

    def _by_object(self, values: Array, otherwise: int) -> Array:
        """`otherwise` is for the objects that took no part, such as those of another class."""
        return scattered(values, self.table.object_rows, len(self.object_images), otherwise)

    @cached_property
    def hit_by(self) -> Array:
        """By object: the entry that hits it, or NONE."""
        hits = np.flatnonzero(self.hit)
        return scattered(hits, self.table.partners(self.threshold).objects[hits], len(self.counted), NONE)

    @cached_property
    def found_at(self) -> Array:
        """By object: the score of its hit, or -inf."""
        return self.scores_of(self.hit_by)

    @cached_property
    def neighbours(self) -> Neighbours:
        judged = np.flatnonzero(self.hit | self.false_alarm)
        return neighbours_of(self.table, judged, self.passing_similarity)

    def has_own_label(self, entries: Array, objects: Array) -> Array:
        """Whether each object's box is labelled with the entry's class too, as a class hierarchy makes it."""
        own, boxes = self.neighbours.own_class.objects[entries], self.table.scope.truth.boxes
        is_near = self.neighbours.own_class.similarities[entries] >= self.passing_similarity
        return (own != NONE) & (boxes[own] == boxes[objects]).all(axis=1) & is_near

    def scores_of(self, entries: Array) -> Array:
        """With -inf for NONE."""
        return np.append(self.scores, -math.inf)[entries]

    def missed_at(self, score_threshold: float) -> Array:
        return self.counted & (self.found_at < score_threshold)

    def counts_by_image(self, score_threshold: float) -> Array:
        """TP, FP and FN, one row for each image."""
        kept = self.scores >= score_threshold
        images = (
            self.images[self.hit & kept],
            self.images[self.false_alarm & kept],
            self.object_images[self.missed_at(score_threshold)],
        )
        return np.column_stack([np.bincount(each, minlength=len(self.table.scope.images)) for each in images])


# The analyses of one evaluation share their work, for as long as it lives.
_latest: WeakKeyDictionary[Evaluation, Lane] = WeakKeyDictionary()


def lane_of(result: Evaluation, iou_threshold: float | None) -> Lane:
    rules = match_table(result).rules
    iou, *more = checked_thresholds(rules.usual_iou if iou_threshold is None else iou_threshold)
    if more:
        raise InputError(f"an analysis takes one IoU threshold, not {iou_threshold!r}")
    lane = _latest.get(result)
    if lane is None or lane.table.rules.threshold_index(iou) != lane.threshold:
        lane = _latest[result] = Lane(*match_table_at(result, iou))
    return lane


def scattered(values: Array, places: Array, length: int, otherwise: float) -> Array:
    whole = np.full(length, otherwise, values.dtype)
    whole[places] = values
    return whole


def cut_of(result: Evaluation, score_threshold: float | None) -> float:
    return result.score_threshold if score_threshold is None else checked_score(score_threshold)
