"""Lays out objects and detections for the matching kernel, and runs it to give the match table."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel, split_evenly, thread_count
from detectval.data import Classes
from detectval.data.internal import ABSENT
from detectval.detection._matching import (
    ENTRY,
    NO_PARTNER,
    Lanes,
    Objects,
    Policy,
    Ranked,
    Scratch,
    match_images,
)
from detectval.detection._ordering import DROPPED, group, rank_in_images, sort_classes
from detectval.detection._rules import Rules
from detectval.detection._scope import Scope
from detectval.detection._table import MatchTable, lane_pages

_HIGHEST_THRESHOLD = 1 - 1e-10  # pycocotools' allowance for rounding in an IoU of 1
_ROWS_PER_TASK = 1 << 16  # enough to repay starting a thread, few enough to balance the threads
_ANY_CLASS = Classes([0], names=["all"])


class Cells(NamedTuple):
    """The pairs of image and class that have both objects and detections within the cap.

    Cell i has the rows detection_rows[detection_starts[i]:detection_ends[i]], best first, and likewise
    object rows.
    """

    detection_rows: Array
    detection_starts: Array
    detection_ends: Array
    object_rows: Array
    object_starts: Array
    object_ends: Array


# Gives every cell's (detections, objects) matrix, flattened, end to end.
Similarity: TypeAlias = Callable[[Cells], Array]


def tasks_over(starts: Array) -> list[tuple[int, int]]:
    return split_evenly(starts, int(starts[-1]) // _ROWS_PER_TASK + 1)


def match(
    scope: Scope,
    rules: Rules,
    *,
    similarity: Similarity | None = None,
    also_ignored: Array | None = None,
    with_partners: bool = False,
    threads: int | None = None,
) -> MatchTable:
    """Match by box IoU, or by `similarity`. `also_ignored` marks rows of the truth that do not count."""
    threads = thread_count(threads)
    classes = _ANY_CLASS if rules.class_agnostic else scope.classes
    objects = _lay_out_objects(scope, rules)
    counted = _counted(scope, rules, objects, also_ignored)
    found, tasks, kept = _rank(scope, rules, len(classes), threads)
    if similarity is not None:
        found = _with_similarities(found, objects, len(classes), similarity)

    starts = np.concatenate([[0], np.cumsum(kept.sum(axis=0))])
    cursors = starts[:-1] + np.cumsum(kept, axis=0) - kept
    partners = np.full(len(scope.detections) if with_partners else 0, NO_PARTNER, np.int32)
    pages: list[Array] = []
    for lane_areas, lane_thresholds in lane_pages(rules):
        lanes = _lanes(rules, lane_areas, lane_thresholds)
        ignored = (~counted * lanes.of_area[:, None]).sum(axis=0, dtype=np.uint64)
        objects = objects._replace(ignored=ignored, taken=np.zeros_like(ignored))
        entries = np.empty(starts[-1], ENTRY)
        wanted_partners = partners[:0] if pages else partners
        _match_page(found, objects, lanes, rules, tasks, cursors.copy(), entries, wanted_partners, threads)
        _sort_page(entries, starts, rules, threads)
        pages.append(entries)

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
        partners=partners if with_partners else None,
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


def _with_similarities(found: Ranked, objects: Objects, class_count: int, similarity: Similarity) -> Ranked:
    def cell_keys(starts: Array, classes: Array) -> Array:
        return np.repeat(np.arange(len(starts) - 1) * class_count, np.diff(starts)) + classes

    object_keys = cell_keys(objects.starts, objects.classes)
    keys = cell_keys(found.starts, found.classes[found.rows])
    wanted = np.flatnonzero((found.ranks != DROPPED) & np.isin(keys, object_keys))
    wanted = wanted[np.argsort(keys[wanted], kind="stable")]
    shared_keys, starts, counts = np.unique(keys[wanted], return_index=True, return_counts=True)
    object_starts, object_ends = (
        np.searchsorted(object_keys, shared_keys, side) for side in ("left", "right")
    )
    cells = Cells(found.rows[wanted], starts, starts + counts, objects.rows, object_starts, object_ends)

    row_lengths = np.repeat(object_ends - object_starts, counts)
    given_starts = np.zeros(len(found.scores), np.int64)
    given_starts[cells.detection_rows] = np.cumsum(row_lengths) - row_lengths
    given = np.ascontiguousarray(similarity(cells), np.float64)
    if given.shape != (row_lengths.sum(),):
        raise ValueError(f"expected {row_lengths.sum()} similarities, not an array of shape {given.shape}")
    return found._replace(given=given, given_starts=given_starts)


def _lanes(rules: Rules, lane_areas: Array, lane_thresholds: Array) -> Lanes:
    bits = np.uint64(1) << np.arange(len(lane_areas), dtype=np.uint64)

    def words(owners: Array, count: int) -> Array:
        return ((owners == np.arange(count)[:, None]) * bits).sum(axis=1, dtype=np.uint64)

    return Lanes(
        thresholds=np.minimum(rules.iou_thresholds, _HIGHEST_THRESHOLD),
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
    partners: Array,
    threads: int,
) -> None:
    policy = Policy(
        lowest_threshold=float(lanes.thresholds.min()),
        extra_pixel=float(rules.inclusive_pixels),
        best_only=rules.matching == "best-only",
        later_wins_ties=rules.iou_ties == "later",
    )
    busiest = int(np.diff(objects.starts).max(initial=0))

    def run(index: int) -> None:
        first_object, object_count = np.zeros((2, cursors.shape[1]), np.int64)
        scratch = Scratch(first_object, object_count, np.empty(busiest), np.empty(busiest, np.int64))
        match_images(*tasks[index], found, objects, lanes, policy, scratch, cursors[index], entries, partners)

    run_parallel(run, range(len(tasks)), threads)


def _sort_page(entries: Array, starts: Array, rules: Rules, threads: int) -> None:
    if rules.score_ties == "by-row":
        classes = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        entries[:] = entries[np.lexsort((entries["row"], classes))]
    run_parallel(
        lambda task: sort_classes(entries, starts[task[0] : task[1] + 1]), tasks_over(starts), threads
    )
