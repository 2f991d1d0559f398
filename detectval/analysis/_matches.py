"""Who matched whom at one IoU threshold, and what lies near the detections that matched nothing."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.detection import Evaluation
from detectval.detection.internal import MatchTable, checked_score, checked_thresholds
from detectval.errors import InputError

NO_OBJECT = -1
# Which objects a detection is compared with.
SAME_CLASS, OTHER_CLASS, SAME_CLASS_CENTRE_INSIDE = range(3)


class Placed(NamedTuple):
    boxes: Array
    labels: Array
    images: Array


class Nearest(NamedTuple):
    ious: Array
    objects: Array  # NO_OBJECT where nothing overlaps


@dataclass(frozen=True, eq=False)
class Matches:
    """Detections are the table's entries, and objects are in the order of its `object_rows`."""

    table: MatchTable
    found: Placed
    scores: Array
    hit: Array
    false_alarm: Array
    objects: Placed
    counted: Array
    found_at: Array  # by object: the score of its hit, or -inf

    @property
    def iou_threshold(self) -> float:
        return self.table.rules.iou_thresholds[0]

    @property
    def has_boxes(self) -> bool:
        return self.table.rules.iou_type == "bbox"

    def require_boxes(self, analysis: str) -> None:
        if not self.has_boxes:
            raise InputError(
                f"{analysis} compares boxes across classes, so it needs an evaluation of boxes, "
                f"not of {self.table.rules.iou_type}"
            )

    def missed_at(self, score_threshold: float) -> Array:
        return self.counted & (self.found_at < score_threshold)

    def nearest(
        self, entries: Array, relation: int, *, among: Array | None = None, claims_from: float = math.inf
    ) -> Nearest:
        """Each entry's best object by IoU. From an IoU of `claims_from`, later entries cannot have it."""
        found = Placed(*(column[entries] for column in self.found))
        starts = np.searchsorted(self.objects.images, np.arange(len(self.table.scope.images) + 1))
        free = (self.counted if among is None else among).copy()
        nearest = Nearest(np.zeros(len(entries)), np.full(len(entries), NO_OBJECT))
        extra_pixel = float(self.table.rules.inclusive_pixels)
        _find_nearest(found, self.objects, starts, relation, extra_pixel, claims_from, free, nearest)
        return nearest


# The analyses of one evaluation share their matching, for as long as it lives.
_latest: WeakKeyDictionary[Evaluation, Matches] = WeakKeyDictionary()


def require_evaluation(result: object) -> None:
    if not isinstance(result, Evaluation):
        raise InputError(f"an analysis takes what `evaluate` returns, not {type(result).__name__}")


def cut_of(result: Evaluation, score_threshold: float | None) -> float:
    return result.score_threshold if score_threshold is None else checked_score(score_threshold)


def checked_count(value: object, name: str, lowest: int, highest: float = math.inf) -> int:
    if not isinstance(value, int | np.integer) or not lowest <= value <= highest:
        upwards = "up" if highest == math.inf else f"to {highest:,}"
        raise InputError(f"{name} must be a whole number from {lowest} {upwards}, not {value!r}")
    return int(value)


def matches_of(result: Evaluation, iou_threshold: float | None) -> Matches:
    require_evaluation(result)
    rules = result._table.rules
    iou, *more = checked_thresholds(rules.usual_iou if iou_threshold is None else iou_threshold)
    if more:
        raise InputError(f"an analysis takes one IoU threshold, not {iou_threshold!r}")
    if (index := rules.threshold_index(iou)) is not None:
        iou = rules.iou_thresholds[index]
    matches = _latest.get(result)
    if matches is None or matches.iou_threshold != iou:
        one_lane = replace(rules, iou_thresholds=(iou,), area_ranges=rules.area_ranges[:1])
        matches = _latest[result] = _read(result._rematch(one_lane, with_partners=True))
    return matches


def _read(table: MatchTable) -> Matches:
    assert table.partners is not None
    scope, rows, scores = table.scope, table.rows.copy(), table.scores.copy()
    labels = np.repeat(np.arange(len(table.classes), dtype=np.int32), np.diff(table.starts))
    found = Placed(scope.detections.boxes.take(rows, axis=0), labels, scope.detection_images[rows])
    own = table.object_rows
    objects = Placed(scope.truth.boxes.take(own, axis=0), table.object_classes, scope.object_images[own])
    hit, false_alarm = table.outcomes(0)
    found_at = np.full(len(scope.truth), -math.inf)
    found_at[table.partners[rows[hit]]] = scores[hit]
    return Matches(table, found, scores, hit, false_alarm, objects, table.object_counted[0], found_at[own])


@helper
def _iou(box: Array, other: Array, extra_pixel: float) -> float:
    """The matcher's arithmetic, so that both agree on which side of a threshold a pair falls."""
    width, height = box[2] + extra_pixel, box[3] + extra_pixel
    other_width, other_height = other[2] + extra_pixel, other[3] + extra_pixel
    across = min(box[0] + width, other[0] + other_width) - max(box[0], other[0])
    down = min(box[1] + height, other[1] + other_height) - max(box[1], other[1])
    shared = across * down
    iou = shared / (width * height + other_width * other_height - shared)
    return iou if (across > 0) & (down > 0) else 0.0


@helper
def _holds_centre(box: Array, other: Array) -> bool:
    x, y = other[0] + other[2] / 2, other[1] + other[3] / 2
    return box[0] <= x <= box[0] + box[2] and box[1] <= y <= box[1] + box[3]


@kernel
def _find_nearest(
    found: Placed,
    objects: Placed,
    starts: Array,
    relation: int,
    extra_pixel: float,
    claims_from: float,
    free: Array,
    nearest: Nearest,
) -> None:
    for entry in range(len(found.labels)):
        box, image = found.boxes[entry], found.images[entry]
        for other in range(starts[image], starts[image + 1]):
            if not free[other] or (objects.labels[other] == found.labels[entry]) == (relation == OTHER_CLASS):
                continue
            iou = _iou(box, objects.boxes[other], extra_pixel)
            if iou > nearest.ious[entry] and (
                relation != SAME_CLASS_CENTRE_INSIDE or _holds_centre(box, objects.boxes[other])
            ):
                nearest.ious[entry], nearest.objects[entry] = iou, other
        if nearest.objects[entry] != NO_OBJECT and nearest.ious[entry] >= claims_from:
            free[nearest.objects[entry]] = False
