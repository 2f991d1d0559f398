"""Lays out objects and detections for the matching kernel, and runs it to give the match table."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel, split_evenly, thread_count
from detectval.data import Classes
from detectval.data.internal import ABSENT
from detectval.detection._matching.greedy import Lanes, Objects, Output, Policy, Ranked, Scratch, match_images
from detectval.detection._matching.ordering import DROPPED, group, rank_in_images, sort_classes
from detectval.detection._matching.similarity import PairSimilarity
from detectval.detection._matching.table import ENTRY, PAIRING, MatchTable, lane_pages
from detectval.detection._protocols.rules import Rules
from detectval.detection._scoping import Scope

_ROWS_PER_TASK = 1 << 16  # enough to repay starting a thread, few enough to balance the threads
_PAIRINGS_PER_OBJECT = 8  # a first guess; only crowds that absorb many detections take more
_ANY_CLASS = Classes([0], names=["all"])


def tasks_over(starts: Array) -> list[tuple[int, int]]:
    return split_evenly(starts, int(starts[-1]) // _ROWS_PER_TASK + 1)


def match(
    scope: Scope,
    rules: Rules,
    *,
    threads: int | None = None,
    row_ids: tuple[Array, Array] | None = None,
    measure: PairSimilarity | None = None,
    similarity: object = None,
    also_ignored: object = None,
) -> MatchTable:
    """Messages call objects and detections by their `row_ids`. An earlier table's `measure` saves time."""
    threads = thread_count(threads)
    measure = measure or PairSimilarity(scope, rules, row_ids)
    classes = _ANY_CLASS if rules.class_agnostic else scope.classes
    objects = _lay_out_objects(scope, rules)
    counted = _counted(scope, rules, objects, measure.also_ignored)
    found, tasks, kept = _rank(scope, rules, len(classes), threads)
    thresholds = np.array([rules.passing_similarity(index) for index in range(len(rules.iou_thresholds))])
    if measure.by_shape:
        found = _with_similarities(found, objects, len(classes), measure, float(thresholds.min()))

    starts = np.concatenate([[0], np.cumsum(kept.sum(axis=0))])
    cursors = starts[:-1] + np.cumsum(kept, axis=0) - kept
    pages, pairings = [], []
    for lane_areas, lane_thresholds in lane_pages(rules):
        lanes = _lanes(rules, thresholds, lane_areas, lane_thresholds)
        ignored = (~counted * lanes.of_area[:, None]).sum(axis=0, dtype=np.uint64)
        objects = objects._replace(ignored=ignored, taken=np.empty_like(ignored))
        pages.append(np.empty(starts[-1], ENTRY))
        pairings.append(_match_page(found, objects, lanes, rules, tasks, cursors, pages[-1], threads))
        _sort_page(pages[-1], starts, rules, threads)

    counts = [np.bincount(objects.classes[in_area], minlength=len(classes)) for in_area in counted]
    return MatchTable(
        rules=rules,
        scope=scope,
        classes=classes,
        starts=starts,
        pages=tuple(pages),
        object_rows=objects.rows,
        object_classes=objects.classes,
        object_counted=counted,
        object_counts=np.column_stack(counts),
        pairings=tuple(pairings),
        measure=measure,
    )


def _by_image_then_class(images: Array, classes: Array, scope: Scope) -> tuple[Array, Array]:
    by_class, _ = group(classes, len(scope.classes))
    order, starts = group(images[by_class], len(scope.images))
    return by_class[order], starts


def _lay_out_objects(scope: Scope, rules: Rules) -> Objects:
    truth, images = scope.truth, scope.object_images
    if rules.crowds == "dropped":
        images = np.where(truth.crowd, np.int32(ABSENT), images)
    if rules.repeated_objects == "dropped":
        images = _without_repeats(images, scope)
    rows, starts = _by_image_then_class(images, scope.object_classes, scope)

    edges = np.empty((5, len(rows)))
    edges[:4] = truth.boxes.take(rows, axis=0).T
    edges[2:4] += rules.inclusive_pixels
    edges[4] = edges[2] * edges[3]
    edges[2:4] += edges[:2]
    crowd = truth.crowd[rows]
    return Objects(
        starts=starts,
        rows=rows,
        classes=np.zeros_like(rows) if rules.class_agnostic else scope.object_classes[rows],
        edges=edges,
        is_region=crowd & (rules.crowds == "region"),
        is_reusable=crowd | truth.difficult[rows] if rules.difficult == "ignored" else crowd,
        ignored=np.empty(0, np.uint64),
        taken=np.empty(0, np.uint64),
    )


def _without_repeats(images: Array, scope: Scope) -> Array:
    _, firsts = np.unique(
        np.column_stack([images, scope.object_classes, scope.truth.boxes]), axis=0, return_index=True
    )
    kept = np.full_like(images, ABSENT)
    kept[firsts] = images[firsts]
    return kept


def _counted(scope: Scope, rules: Rules, objects: Objects, also_ignored: Array | None) -> Array:
    areas = scope.truth.areas[objects.rows]
    regular = (
        ~objects.is_reusable if also_ignored is None else ~objects.is_reusable & ~also_ignored[objects.rows]
    )
    return np.array([regular & (areas >= low) & (areas <= high) for _, low, high in rules.area_ranges])


def _rank(
    scope: Scope, rules: Rules, class_count: int, threads: int
) -> tuple[Ranked, list[tuple[int, int]], Array]:
    """The ranked detections, the ranges of images to work on, and how many each range keeps of each class."""
    detections, classes = scope.detections, scope.detection_classes
    if rules.class_agnostic:
        # pycocotools pools the classes one after another, which decides ties.
        rows, starts = _by_image_then_class(scope.detection_images, classes, scope)
        classes = np.zeros_like(classes)
    else:
        rows, starts = group(scope.detection_images, len(scope.images))
    ranks, tasks = np.empty_like(rows), tasks_over(starts)
    busiest = int(np.diff(starts).max(initial=0))
    cap, caps_whole_image = rules.max_detections[-1], rules.cap_per == "image"

    def rank(task: tuple[int, int]) -> Array:
        own_starts, scratch = starts[task[0] : task[1] + 1], np.empty(busiest, np.int32)
        seen, kept = np.zeros((2, class_count), np.int64)
        rank_in_images(
            rows, own_starts, detections.scores, classes, cap, caps_whole_image, scratch, seen, ranks, kept
        )
        return kept

    kept = np.array(run_parallel(rank, tasks, threads), np.int64).reshape(len(tasks), class_count)
    areas = np.empty(0) if detections.areas is None else detections.areas
    no_similarities = np.empty(0), np.empty(0, np.int64)
    return (
        Ranked(starts, rows, ranks, classes, detections.scores, detections.boxes, areas, *no_similarities),
        tasks,
        kept,
    )


def _with_similarities(
    found: Ranked, objects: Objects, class_count: int, measure: PairSimilarity, floor: float
) -> Ranked:
    """Compare each detection within the cap with the objects of its image and class."""

    def cell_keys(starts: Array, classes: Array) -> Array:
        return np.repeat(np.arange(len(starts) - 1) * class_count, np.diff(starts)) + classes

    within_cap = found.ranks != DROPPED
    rows, keys = found.rows[within_cap], cell_keys(found.starts, found.classes[found.rows])[within_cap]
    object_keys = cell_keys(objects.starts, objects.classes)
    firsts = np.searchsorted(object_keys, keys, "left")
    counts = np.searchsorted(object_keys, keys, "right") - firsts
    given_starts = np.zeros(len(found.scores), np.int64)
    given_starts[rows] = np.cumsum(counts) - counts
    places = np.arange(counts.sum()) + np.repeat(firsts - given_starts[rows], counts)
    given = measure(np.repeat(rows, counts), objects.rows[places], floor=floor)
    return found._replace(given=given, given_starts=given_starts)


def _lanes(rules: Rules, thresholds: Array, lane_areas: Array, lane_thresholds: Array) -> Lanes:
    bits = np.uint64(1) << np.arange(len(lane_areas), dtype=np.uint64)

    def words(owners: Array, count: int) -> Array:
        return ((owners == np.arange(count)[:, None]) * bits).sum(axis=1, dtype=np.uint64)

    return Lanes(
        thresholds=thresholds,
        of_threshold=words(lane_thresholds, len(rules.iou_thresholds)),
        area_bounds=np.array([area[1:] for area in rules.area_ranges], np.float64),
        of_area=words(lane_areas, len(rules.area_ranges)),
    )


def _match_page(
    found: Ranked,
    objects: Objects,
    lanes: Lanes,
    rules: Rules,
    tasks: list[tuple[int, int]],
    cursors: Array,
    entries: Array,
    threads: int,
) -> Array:
    """Fill `entries`, and return the pairings."""
    policy = Policy(
        lowest_threshold=float(lanes.thresholds.min()),
        extra_pixel=float(rules.inclusive_pixels),
        best_only=rules.matching == "best-only",
        later_wins_ties=rules.iou_ties == "later",
    )
    busiest = int(np.diff(objects.starts).max(initial=0))

    def run(index: int, room: int = 0) -> Array:
        first, end = tasks[index]
        room = room or _PAIRINGS_PER_OBJECT * int(objects.starts[end] - objects.starts[first])
        first_object, object_count = np.zeros((2, cursors.shape[1]), np.int64)
        scratch = Scratch(first_object, object_count, np.empty(busiest), np.empty(busiest, np.int64))
        output = Output(entries, cursors[index].copy(), np.empty(room, PAIRING), np.zeros(1, np.int64))
        match_images(first, end, found, objects, lanes, policy, scratch, output)
        count = int(output.pairing_count[0])
        return output.pairings[:count] if count <= room else run(index, count)

    return np.concatenate([np.empty(0, PAIRING), *run_parallel(run, range(len(tasks)), threads)])


def _sort_page(entries: Array, starts: Array, rules: Rules, threads: int) -> None:
    if rules.score_ties == "by-row":
        classes = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        entries[:] = entries[np.lexsort((entries["row"], classes))]
    run_parallel(
        lambda task: sort_classes(entries, starts[task[0] : task[1] + 1]), tasks_over(starts), threads
    )
