"""Ranks the detections, gives each within the cap its entry, and lists those that have objects to try."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, run_parallel, split_evenly
from detectval.detection._matching.greedy import Objects
from detectval.detection._matching.table import ALL_LANES, NO_LANES, Lanes, lanes_out_of_range
from detectval.detection._ordering import DROPPED, group, group_twice, rank_in_images
from detectval.detection._protocols.rules import RowFilter, Rules
from detectval.detection._scope import Scope, without

_ROWS_PER_TASK = 1 << 16  # enough to repay starting a thread, few enough to balance the threads

# A detection whose image has objects of its class: its row, its entry, and those objects' first and count.
CONTENDER = np.dtype([("row", "i4"), ("entry", "i4"), ("first", "i4"), ("count", "i4")], align=True)


class Ranked(NamedTuple):
    """Detections: `rows` and `ranks` are in order of image, then score; the rest are by row."""

    starts: Array  # by image
    rows: Array
    ranks: Array
    classes: Array
    scores: Array
    boxes: Array
    areas: Array  # empty for width times height
    ignore_if_unmatched: Array  # whether it is ignored unless it matches; empty for none


class ImageTask(NamedTuple):
    """Some neighbouring images."""

    first_image: int
    end_image: int
    kept: Array  # by class: how many of their detections are within the cap


def tasks_over(starts: Array) -> list[tuple[int, int]]:
    return split_evenly(starts, int(starts[-1]) // _ROWS_PER_TASK + 1)


def rank(
    scope: Scope, rules: Rules, row_filter: RowFilter, class_count: int, threads: int
) -> tuple[Ranked, list[ImageTask]]:
    detections, classes = scope.detections, scope.detection_classes
    images = without(row_filter.dropped_detections, scope.detection_images)
    if rules.class_agnostic:
        # pycocotools pools the classes one after another, which decides ties.
        rows, starts = group_twice(images, len(scope.images), classes, len(scope.classes))
        classes = np.zeros_like(classes)
    else:
        rows, starts = group(images, len(scope.images))
    ranks, busiest = np.empty_like(rows), int((starts[1:] - starts[:-1]).max(initial=0))
    cap, caps_whole_image = rules.max_detections[-1], rules.cap_per in ("image", "image-rows")

    def rank_images(span: tuple[int, int]) -> ImageTask:
        own_starts, scratch = starts[span[0] : span[1] + 1], np.empty(busiest, np.int32)
        seen, kept = np.zeros((2, class_count), np.int64)
        rank_in_images(
            rows, own_starts, detections.scores, classes, cap, caps_whole_image, scratch, seen, ranks, kept
        )
        return ImageTask(*span, kept)

    areas = np.empty(0) if detections.areas is None else detections.areas
    ignore_if_unmatched = (
        np.empty(0, bool) if row_filter.ignore_if_unmatched is None else row_filter.ignore_if_unmatched
    )
    found = Ranked(
        starts, rows, ranks, classes, detections.scores, detections.boxes, areas, ignore_if_unmatched
    )
    return found, run_parallel(rank_images, tasks_over(starts), threads)


def enter(
    task: ImageTask, found: Ranked, objects: Objects, lanes: Lanes, cursors: Array, entries: Array
) -> Array:
    """Write the task's entries, as yet unmatched, at their classes' cursors. Returns its contenders."""
    contenders = np.empty(int(task.kept.sum()) + 1, CONTENDER)
    by_class = _ByClass(cursors.copy(), *np.zeros((2, len(cursors)), np.int32))
    count = _enter_images(
        task.first_image, task.end_image, found, objects, lanes, by_class, entries, contenders
    )
    return contenders[:count]


class _ByClass(NamedTuple):
    cursors: Array  # where the next entry goes
    first_object: Array  # on the image at hand
    object_count: Array


@helper
def _write_entry(row: int, rank: int, found: Ranked, lanes: Lanes, entries: Array, place: int) -> None:
    area = found.areas[row] if len(found.areas) else found.boxes[row, 2] * found.boxes[row, 3]
    is_ignored = len(found.ignore_if_unmatched) > 0 and found.ignore_if_unmatched[row]
    entry = entries[place]
    entry.score, entry.row, entry.rank, entry.matched = found.scores[row], row, rank, NO_LANES
    entry.ignored = ALL_LANES if is_ignored else lanes_out_of_range(area, lanes)


@kernel
def _enter_images(
    first_image: int,
    end_image: int,
    found: Ranked,
    objects: Objects,
    lanes: Lanes,
    by_class: _ByClass,
    entries: Array,
    contenders: Array,
) -> int:
    count: Any = 0
    for image in range(first_image, end_image):
        for other in range(objects.starts[image + 1] - 1, objects.starts[image] - 1, -1):
            by_class.first_object[objects.classes[other]] = other
            by_class.object_count[objects.classes[other]] += 1

        for place in range(found.starts[image], found.starts[image + 1]):
            if found.ranks[place] != DROPPED:
                row = found.rows[place]
                label = found.classes[row]
                _write_entry(row, found.ranks[place], found, lanes, entries, by_class.cursors[label])
                # Written in any case and kept only if it has objects, which spares an unpredictable branch.
                contender = contenders[count]
                contender.row, contender.entry = row, by_class.cursors[label]
                contender.first, contender.count = by_class.first_object[label], by_class.object_count[label]
                count += np.int64(by_class.object_count[label] > 0)
                by_class.cursors[label] += 1

        for other in range(objects.starts[image], objects.starts[image + 1]):
            by_class.object_count[objects.classes[other]] = 0
    return count
