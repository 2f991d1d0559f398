"""From a scope and rules to the match table."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._jit import run_parallel, thread_count
from detectval.data import Classes
from detectval.detection._matching.entries import ImageTask, Ranked, enter, rank, tasks_over
from detectval.detection._matching.greedy import (
    LanePage,
    Objects,
    counted_by_area,
    lay_out_objects,
    match_contenders,
)
from detectval.detection._matching.similarity import PairSimilarity
from detectval.detection._matching.table import ENTRY, PAIRING, Lanes, MatchTable, pages_of_lanes
from detectval.detection._ordering import sort_classes
from detectval.detection._protocols import PROTOCOLS, adapted
from detectval.detection._protocols.rules import Rules
from detectval.detection._scope import Scope

_ANY_CLASS = Classes([0], names=["all"])


def match(
    scope: Scope,
    rules: Rules,
    *,
    threads: int | None = None,
    row_ids: tuple[Array, Array] | None = None,
    measure: PairSimilarity | None = None,
) -> MatchTable:
    """Match detections to objects. Messages name rows by `row_ids`. An earlier `measure` saves time."""
    threads = thread_count(threads)
    scope, rules = adapted(scope, rules)
    measure = measure or PairSimilarity(scope, rules, row_ids, threads)
    sized = measure.sized_scope()
    row_filter = PROTOCOLS[rules.protocol].filter_rows(sized, rules)
    classes = _ANY_CLASS if rules.class_agnostic else scope.classes

    def lay_out() -> tuple[Objects, Array]:
        objects = lay_out_objects(scope, rules, row_filter, measure.is_region)
        ignored = measure.also_ignored if row_filter.ignored_objects is None else row_filter.ignored_objects
        return objects, counted_by_area(sized.truth, rules, objects.rows, ignored)

    sides: list[Any] = [lay_out, partial(rank, sized, rules, row_filter, len(classes), threads)]
    (objects, counted), (found, tasks) = run_parallel(
        lambda side: side(), sides, scope.threads_worth_starting(threads)
    )
    matcher = _Matcher(found, tasks, objects, rules, measure, classes, threads)
    pages, pairings = zip(*(matcher.page(lanes, counted) for lanes in pages_of_lanes(rules)), strict=True)
    if rules.crowds == "missed":
        counted = counted | scope.truth.crowd[objects.rows]
    counts = [np.bincount(objects.classes[in_area], minlength=len(classes)) for in_area in counted]
    return MatchTable(
        rules=rules,
        scope=scope,
        classes=classes,
        starts=matcher.starts,
        pages=pages,
        object_rows=objects.rows,
        object_classes=objects.classes,
        object_counted=counted,
        object_counts=np.column_stack(counts),
        pairings=pairings,
        measure=measure,
    )


class _Matcher:
    """What all pages of one table share."""

    def __init__(
        self,
        found: Ranked,
        tasks: list[ImageTask],
        objects: Objects,
        rules: Rules,
        measure: PairSimilarity,
        classes: Classes,
        threads: int,
    ) -> None:
        self._found, self._tasks, self._objects = found, tasks, objects
        self._rules, self._measure, self._threads = rules, measure, threads
        lowest = int(np.argmin(rules.iou_thresholds))
        self._passing = rules.passing_by_class(lowest, classes.names) if rules.class_thresholds else None
        kept = np.array([task.kept for task in tasks], np.int64).reshape(len(tasks), len(classes))
        self.starts = np.concatenate([[0], kept.sum(axis=0).cumsum()])
        self._cursors = self.starts[:-1] + kept.cumsum(axis=0) - kept  # by task and class

    def page(self, lanes: Lanes, counted: Array) -> tuple[Array, Array]:
        """Return the entries and the pairings of these lanes."""
        found, objects = self._found, self._objects
        ignored = (~counted * lanes.of_area[:, None]).sum(axis=0, dtype=np.uint64)
        page = LanePage(lanes, np.empty(self.starts[-1], ENTRY), ignored, np.zeros_like(ignored))

        def match_task(at: int) -> list[Array]:
            contenders = enter(self._tasks[at], found, objects, lanes, self._cursors[at], page.entries)
            given = self._similarities(contenders, float(lanes.thresholds.min()))
            return match_contenders(contenders, found.boxes, given, objects, self._rules, page)

        parts = run_parallel(match_task, range(len(self._tasks)), self._threads)
        self._sort(page.entries)
        return page.entries, np.concatenate([np.empty(0, PAIRING), *(part for own in parts for part in own)])

    def _similarities(self, contenders: Array, floor: float) -> Array:
        if self._measure.is_fused and not self._measure.own_overlap and self._passing is None:
            return np.empty(0)
        object_rows = self._objects.rows.take(concat_ranges(contenders["first"], contenders["count"]))
        rows = contenders["row"].repeat(contenders["count"])
        similarities = self._measure(rows, object_rows, floor=floor)
        if self._passing is not None:
            similarities[similarities < self._passing[self._found.classes[rows]]] = -1
        return similarities

    def _sort(self, entries: Array) -> None:
        starts = self.starts
        if self._rules.score_ties == "by-row":
            classes = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            entries[:] = entries[np.lexsort((entries["row"], classes))]
        run_parallel(
            lambda span: sort_classes(entries, starts[span[0] : span[1] + 1]),
            tasks_over(starts),
            self._threads,
        )
