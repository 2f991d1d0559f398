"""Precision and recall at the sampled points of each curve, and the metrics that are their means."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, run_parallel, thread_count, trailing_zeros
from detectval.detection._average_precision import ALWAYS_FALSE, FALSE_ALARM, HIT, IGNORED, unweighted_ap
from detectval.detection._curves import at_peak_f1
from detectval.detection._matching.entries import tasks_over
from detectval.detection._matching.table import ALL_LANES, LANES_PER_PAGE, MatchTable
from detectval.detection._protocols import PROTOCOLS, metrics_of
from detectval.detection._protocols.rules import Metric, Rules
from detectval.errors import Notice
from detectval.ops._geometry import larger

UNDEFINED_CELL = -1  # pycocotools' mark, kept in the arrays that mirror its own
_EPSILON = float(np.spacing(1))
_ONE = np.uint64(1)
_ENTRIES_FOR_THREADS = 1 << 15

_TERMS_AT_ONCE = 1 << 24  # 128 MB, over all threads
_CLASSES_AT_ONCE = 128  # their terms fit in cache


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
    """Return pycocotools' two arrays, each indexed [threshold, recall point, class, area range, cap]."""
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


def recall_by_cap(table: MatchTable, threads: int | None = None) -> Array:
    """Return recall, indexed [class, area, threshold, cap]; NaN where no object counts."""
    rules = table.rules
    areas, thresholds, caps = len(rules.area_ranges), len(rules.iou_thresholds), len(rules.max_detections)
    hits = np.zeros((len(table.classes), areas * thresholds, caps), np.int64)
    limits = np.array(rules.max_detections, np.int64)

    def count(labels: tuple[int, int]) -> None:
        first, end = labels
        for page, entries in enumerate(table.pages):
            _count_hits(
                entries, table.starts[first : end + 1], limits, page * LANES_PER_PAGE, hits[first:end]
            )

    run_parallel(count, tasks_over(table.starts), threads)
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
    """Start each curve at its first detection, which reaches recall 0 even if it is ignored."""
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
    """Add entries to the curves. Most count in all lanes or none and hit nothing, with no branch."""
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
    """Write the running maximum of precision. It only rises at a hit, so hits alone are visited."""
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


class Summary(NamedTuple):
    """The arrays are NaN where no object counts."""

    metrics: dict[str, float]
    class_ap: Array  # over all sizes
    class_ap_at: Array  # [class, threshold]
    recall: Array  # [class, area, threshold, cap]
    by_class: Mapping[str, Array] = {}  # the further figures of a protocol
    notices: tuple[Notice, ...] = ()


def summarise(table: MatchTable, threads: int | None = None) -> Summary:
    """Compute the metrics. Each is one mean with the class varying fastest, for pycocotools' last bits."""
    rules, wanted = table.rules, metrics_of(table.rules)
    shape = len(table.classes), len(rules.iou_thresholds)
    summary = Summary(
        dict.fromkeys(wanted, math.nan),
        np.full(shape[0], np.nan),
        np.full(shape, np.nan),
        recall_by_cap(table, threads),
    )

    if scorer := PROTOCOLS[rules.protocol].scorer:
        figures = scorer(table)(np.ones((len(table.scope.images), 1), np.uint8))
        metrics, ap = (
            {name: values.item() for name, values in figures.metrics.items()},
            figures.class_ap[..., 0],
        )
        by_class = {name: values[:, 0] for name, values in figures.by_class.items()}
        return Summary(metrics, ap.mean(axis=1), ap, summary.recall, by_class, figures.notices)

    def summarise_area(area: int) -> None:
        labels = np.flatnonzero(table.object_counts[:, area])
        terms = _ap_terms(table, area, labels)
        for name, metric in wanted.items():
            if metric.area == area:
                cells = summary.recall[labels, area, :, metric.cap].T if metric.is_recall else terms
                summary.metrics[name] = _mean(metric, rules, cells, table.classes_in(metric)[labels])
        if area == 0:
            _average_by_class(terms, labels, summary)

    affordable = _TERMS_AT_ONCE // max(math.prod(shape) * len(rules.recall_points), 1)
    threads = min(thread_count(threads_worth_starting(table, threads)), max(affordable, 1))
    run_parallel(summarise_area, range(len(rules.area_ranges)), threads)
    if PROTOCOLS[rules.protocol].reports_peak_f1:
        summary.metrics.update(at_peak_f1(table))
    return summary


def _ap_terms(table: MatchTable, area: int, labels: Array) -> Array:
    """Return the terms whose mean is AP, as [threshold, term, label]: COCO's recall points, or one AP."""
    rules = table.rules
    if rules.interpolation != "coco":
        return _class_ap(table, area)[labels].T[:, None]
    shape = len(rules.iou_thresholds), len(rules.recall_points)
    samples = CurveSamples(
        np.empty((*shape, len(labels))), np.empty((*shape, 0)), np.full(len(table.classes), -1)
    )
    samples.columns[labels] = np.arange(len(labels))
    sample_curves(table, area, rules.max_detections[-1], samples)
    return samples.precision


def _mean(metric: Metric, rules: Rules, cells: Array, is_chosen: Array) -> float:
    """Return the mean of cells whose first axis is the threshold, and whose last is the class."""
    if metric.iou_threshold is not None:
        threshold = rules.threshold_index(metric.iou_threshold)
        cells = cells[:0] if threshold is None else cells[threshold]
    cells = cells if is_chosen.all() else cells.compress(is_chosen, axis=-1)
    return float(cells.ravel().mean()) if cells.size else math.nan


def _average_by_class(terms: Array, labels: Array, summary: Summary) -> None:
    for first in range(0, len(labels), _CLASSES_AT_ONCE):
        chosen = slice(first, first + _CLASSES_AT_ONCE)
        by_class = np.ascontiguousarray(terms[:, :, chosen].transpose(2, 0, 1))
        summary.class_ap[labels[chosen]] = by_class.reshape(len(by_class), -1).mean(axis=1)
        summary.class_ap_at[labels[chosen]] = by_class.mean(axis=2)


def _class_ap(table: MatchTable, area: int) -> Array:
    """Return AP as [class, threshold]."""
    special = np.flatnonzero(np.any([page["matched"] | page["ignored"] for page in table.pages], axis=0))
    slots = np.full(len(table.rows), ALWAYS_FALSE, np.int32)
    slots[special] = np.arange(len(special))
    outcomes = outcome_codes(table, area, special)
    return unweighted_ap(table.starts, slots, outcomes, table.object_counts[:, area], table.rules)


def outcome_codes(table: MatchTable, area: int, entries: Array | slice) -> Array:
    """Return HIT, FALSE_ALARM or IGNORED, as [entry, threshold]."""
    gathered = replace(table, pages=tuple(page[entries] for page in table.pages))  # once, for all thresholds
    lanes = (gathered.outcomes(threshold, area) for threshold in range(len(table.rules.iou_thresholds)))
    return np.column_stack([np.select(lane, [HIT, FALSE_ALARM], IGNORED).astype(np.int8) for lane in lanes])
