"""COCO's precision at fixed recall points, and recall under each cap, read from the match table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, run_parallel, trailing_zeros
from detectval.detection._matching.lanes import ALL_LANES, LANES_PER_PAGE
from detectval.detection._matching.table import MatchTable
from detectval.ops.internal import larger

UNDEFINED_CELL = -1  # pycocotools' mark, kept in the arrays that mirror its own
_EPSILON = float(np.spacing(1))
_ONE = np.uint64(1)
_ENTRIES_FOR_THREADS = 1 << 15


class CurveSamples(NamedTuple):
    """Where the curves of one area range and cap go."""

    precision: Array  # [threshold, recall point, column]
    scores: Array  # the same, or with no columns if they are not wanted
    columns: Array  # by class; negative for one that is left out


class _Curves(NamedTuple):
    """One class's curves in some neighbouring lanes, while its entries go by."""

    points: Array
    counted: Array  # by lane, but for the entries that count in all lanes
    hits: Array
    points_reached: Array
    precision: Array  # [lane, point]: the best since that point was reached and before the next was
    scores: Array


def sample_curves(table: MatchTable, area: int, cap: int, samples: CurveSamples) -> None:
    points, count = np.array(table.rules.recall_points, np.float64), len(table.rules.iou_thresholds)
    objects, done = table.object_counts[:, area].copy(), 0
    while done < count:  # an area range's lanes may lie on several pages
        page, first_bit = divmod(area * count + done, LANES_PER_PAGE)
        lanes = min(count - done, LANES_PER_PAGE - first_bit)
        curves = _Curves(points, *np.empty((3, lanes), np.int64), *np.empty((2, lanes, len(points))))
        own = CurveSamples(samples.precision[done:], samples.scores[done:], samples.columns)
        _sample(table.pages[page], table.starts, objects, first_bit, cap, curves, own)
        done += lanes


def threads_worth_starting(table: MatchTable, threads: int | None) -> int | None:
    work = len(table.rows) + len(table.classes) * len(table.rules.recall_points)
    return threads if work > _ENTRIES_FOR_THREADS else 1


def precision_and_scores(table: MatchTable) -> Array:
    """pycocotools' two arrays, each indexed [threshold, recall point, class, area range, cap]."""
    rules, is_defined = table.rules, table.object_counts > 0
    cells = (*is_defined.shape, len(rules.max_detections))
    arrays = np.full(
        (2, len(rules.iou_thresholds), len(rules.recall_points), np.prod(cells)), float(UNDEFINED_CELL)
    )
    columns = np.where(is_defined[:, :, None], np.arange(arrays.shape[-1]).reshape(cells), -1)

    def sample(task: tuple[int, ...]) -> None:
        area, cap = task
        samples = CurveSamples(arrays[0], arrays[1], columns[:, area, cap].copy())
        sample_curves(table, area, rules.max_detections[cap], samples)

    run_parallel(sample, list(np.ndindex(cells[1:])), threads_worth_starting(table, None))
    return arrays.reshape(*arrays.shape[:-1], *cells)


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
def _start_curves(entries: Array, cap: int, curves: _Curves) -> None:
    """The first detection reaches recall 0, even if it is ignored."""
    first = 0
    while first < len(entries) and entries[first].rank >= cap:
        first += 1
    reached = 0
    while first < len(entries) and reached < len(curves.points) and curves.points[reached] <= 0:
        reached += 1
    for lane in range(len(curves.hits)):
        curves.counted[lane], curves.hits[lane], curves.points_reached[lane] = 0, 0, reached
        for point in range(reached):
            curves.precision[lane, point], curves.scores[lane, point] = 0, entries[first].score


@helper
def _record_hit(lane: int, score: float, counted: int, objects: int, curves: _Curves) -> None:
    curves.hits[lane] += 1
    hits, reached = curves.hits[lane], curves.points_reached[lane]
    recall, precision = hits / objects, hits / (counted + _EPSILON)
    while reached < len(curves.points) and curves.points[reached] <= recall:
        curves.precision[lane, reached], curves.scores[lane, reached] = 0, score
        reached += 1
    curves.points_reached[lane] = reached
    if reached:
        curves.precision[lane, reached - 1] = larger(curves.precision[lane, reached - 1], precision)


@helper
def _follow_entries(entries: Array, objects: int, first_bit: int, cap: int, curves: _Curves) -> None:
    """Nearly all entries count in every lane or in none and hit nothing, which takes no branch."""
    shift, every_lane = np.uint64(first_bit), ALL_LANES >> np.uint64(LANES_PER_PAGE - len(curves.hits))
    counted_everywhere: Any = 0
    for entry in entries:
        counts_in: Any = ~entry.ignored >> shift & every_lane * np.uint64(entry.rank < cap)
        counted_everywhere += np.int64(counts_in == every_lane)
        lanes = counts_in * np.uint64(counts_in != every_lane)
        while lanes:
            curves.counted[trailing_zeros(lanes)] += 1
            lanes &= lanes - _ONE
        lanes = entry.matched >> shift & counts_in
        while lanes:
            lane = trailing_zeros(lanes)
            _record_hit(lane, entry.score, counted_everywhere + curves.counted[lane], objects, curves)
            lanes &= lanes - _ONE


@helper
def _write_envelopes(curves: _Curves, column: int, samples: CurveSamples) -> None:
    """Precision only rises at a hit, so the envelope is the running maximum over hits alone."""
    for lane in range(len(curves.hits)):
        best = 0.0
        for point in range(len(curves.points) - 1, -1, -1):
            is_reached = point < curves.points_reached[lane]
            best = larger(best, curves.precision[lane, point]) if is_reached else 0.0
            samples.precision[lane, point, column] = best
            if samples.scores.shape[2]:
                samples.scores[lane, point, column] = curves.scores[lane, point] if is_reached else 0.0


@kernel
def _sample(
    entries: Array,
    starts: Array,
    objects: Array,
    first_bit: int,
    cap: int,
    curves: _Curves,
    samples: CurveSamples,
) -> None:
    for label in range(len(objects)):
        if samples.columns[label] >= 0:
            own = entries[starts[label] : starts[label + 1]]
            _start_curves(own, cap, curves)
            _follow_entries(own, objects[label], first_bit, cap, curves)
            _write_envelopes(curves, samples.columns[label], samples)
