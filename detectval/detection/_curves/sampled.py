"""COCO's precision at fixed recall points, read from the match table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, run_parallel, trailing_zeros
from detectval.detection._matching.layout import tasks_over
from detectval.detection._matching.table import LANES_PER_PAGE, MatchTable, lane_pages

UNDEFINED_CELL = -1  # pycocotools' mark, kept in the arrays that mirror its own
_EPSILON = float(np.spacing(1))
_ONE = np.uint64(1)


class Sampled(NamedTuple):
    """Each is indexed [class, area, threshold, recall point], and means nothing where no object counts."""

    precision: Array
    scores: Array  # with no recall points unless asked for


class _Progress(NamedTuple):
    """By lane, along one class's detections."""

    counted: Array
    hits: Array
    points_reached: Array


def sample_curves(
    table: MatchTable, cap: int, *, with_scores: bool = False, threads: int | None = None
) -> Sampled:
    rules, points = table.rules, np.array(table.rules.recall_points, np.float64)
    shape = (len(table.classes), len(rules.area_ranges), len(rules.iou_thresholds))
    precision = np.empty((shape[0], shape[1] * shape[2], len(points)))
    scores = np.zeros((*precision.shape[:2], len(points) if with_scores else 0))
    objects = np.repeat(table.object_counts, shape[2], axis=1)

    def run(task: tuple[int, int]) -> None:
        own, starts = slice(*task), table.starts[task[0] : task[1] + 1]
        for page, (entries, (lane_areas, _)) in enumerate(zip(table.pages, lane_pages(rules), strict=True)):
            progress = _Progress(*np.empty((len(_Progress._fields), len(lane_areas)), np.int64))
            first_lane = page * LANES_PER_PAGE
            _sample(
                entries, starts, cap, points, first_lane, objects[own], progress, precision[own], scores[own]
            )

    run_parallel(run, tasks_over(table.starts + np.arange(len(table.starts)) * len(points)), threads)
    return Sampled(precision.reshape(*shape, len(points)), scores.reshape(*shape, scores.shape[-1]))


def precision_and_scores(table: MatchTable) -> Array:
    """pycocotools' two arrays, each indexed [threshold, recall point, class, area range, cap]."""
    rules = table.rules
    shape = (len(rules.iou_thresholds), len(rules.recall_points), *table.object_counts.shape)
    arrays = np.empty((2, *shape, len(rules.max_detections)))
    for index, cap in enumerate(rules.max_detections):
        for target, source in zip(arrays, sample_curves(table, cap, with_scores=True), strict=True):
            source[table.object_counts == 0] = UNDEFINED_CELL
            target[..., index] = source.transpose(2, 3, 0, 1)
    return arrays


def recall_by_cap(table: MatchTable) -> Array:
    """Recall, indexed [class, area, threshold, cap]; NaN where no object counts."""
    rules = table.rules
    areas, thresholds, caps = len(rules.area_ranges), len(rules.iou_thresholds), len(rules.max_detections)
    hits = np.zeros((len(table.classes), areas * thresholds, caps), np.int64)
    for page, entries in enumerate(table.pages):
        _count_hits(
            entries, table.starts, np.array(rules.max_detections, np.int64), page * LANES_PER_PAGE, hits
        )
    objects = np.where(table.object_counts, table.object_counts, np.nan)
    return hits.cumsum(axis=-1).reshape(len(hits), areas, thresholds, caps) / objects[:, :, None, None]


@kernel
def _count_hits(entries: Array, starts: Array, caps: Array, first_lane: int, hits: Array) -> None:
    """Count each hit under the smallest cap that keeps it."""
    for label in range(len(starts) - 1):
        for entry in entries[starts[label] : starts[label + 1]]:
            lanes = entry.matched & ~entry.ignored
            if lanes:
                cap = 0
                for limit in caps:
                    cap += entry.rank >= limit
                while lanes:
                    hits[label, first_lane + trailing_zeros(lanes), cap] += 1
                    lanes &= lanes - _ONE


@helper
def _record_hit(
    lane: int, score: float, objects: int, points: Array, progress: _Progress, precision: Array, scores: Array
) -> None:
    progress.hits[lane] += 1
    hits, reached = progress.hits[lane], progress.points_reached[lane]
    while reached < len(points) and points[reached] <= hits / objects:
        if len(scores):
            scores[reached] = score
        reached += 1
    progress.points_reached[lane] = reached
    if reached:
        precision[reached - 1] = max(precision[reached - 1], hits / (progress.counted[lane] + _EPSILON))


@helper
def _sample_class(
    entries: Array,
    cap: int,
    points: Array,
    objects: Array,
    progress: _Progress,
    precision: Array,
    scores: Array,
) -> None:
    """Precision only rises at a hit, so the envelope is the running maximum over hits alone."""
    counted = progress.counted
    for entry in entries:
        if entry.rank >= cap:
            continue
        counts_in: Any = ~entry.ignored
        for lane in range(len(counted)):
            counted[lane] += np.int64(counts_in >> np.uint64(lane) & _ONE)
        lanes = entry.matched & counts_in
        while lanes:
            lane = trailing_zeros(lanes)
            _record_hit(lane, entry.score, objects[lane], points, progress, precision[lane], scores[lane])
            lanes &= lanes - _ONE
    for lane in range(len(counted)):
        for point in range(progress.points_reached[lane] - 1, 0, -1):
            precision[lane, point - 1] = max(precision[lane, point - 1], precision[lane, point])


@helper
def _start_class(
    entries: Array, cap: int, points: Array, progress: _Progress, precision: Array, scores: Array
) -> None:
    """The first detection reaches recall 0, even if it is ignored."""
    first = 0
    while first < len(entries) and entries[first].rank >= cap:
        first += 1
    reached = 0
    while first < len(entries) and reached < len(points) and points[reached] <= 0:
        reached += 1
    for lane in range(len(progress.hits)):
        progress.counted[lane], progress.hits[lane], progress.points_reached[lane] = 0, 0, reached
        for point in range(len(points)):
            precision[lane, point] = 0
        for point in range(min(reached, scores.shape[1])):
            scores[lane, point] = entries[first].score


@kernel
def _sample(
    entries: Array,
    starts: Array,
    cap: int,
    points: Array,
    first_lane: int,
    objects: Array,
    progress: _Progress,
    precision: Array,
    scores: Array,
) -> None:
    for label in range(len(starts) - 1):
        own = entries[starts[label] : starts[label + 1]]
        own_precision, own_scores = precision[label][first_lane:], scores[label][first_lane:]
        _start_class(own, cap, points, progress, own_precision, own_scores)
        _sample_class(own, cap, points, objects[label][first_lane:], progress, own_precision, own_scores)
