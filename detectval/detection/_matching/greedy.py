"""The matching kernel. The greedy matching of a page's lanes is a few bit operations for each candidate."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.data import GroundTruth
from detectval.detection._matching.table import ALL_LANES, LANES_PER_PAGE, PAIRING, Lanes, lanes_reached
from detectval.detection._ordering import group_twice
from detectval.detection._protocols.rules import RowFilter, Rules
from detectval.detection._scope import Scope, without
from detectval.ops._geometry import overlap

_NONE = -1


class Objects(NamedTuple):
    """In order of image, then class."""

    starts: Array  # by image
    rows: Array
    classes: Array
    edges: Array  # rows of left, top, right, bottom and area, so that the IoU loop vectorises
    is_region: Array
    is_reusable: Array


def lay_out_objects(scope: Scope, rules: Rules, row_filter: RowFilter, is_region: Array) -> Objects:
    truth, images = scope.truth, without(row_filter.dropped_objects, scope.object_images)
    if rules.crowds == "dropped":
        images = without(truth.crowd, images)
    if rules.repeated_objects == "dropped":
        images = without(scope.repeated_objects, images)
    order: Any = slice(None) if row_filter.object_order is None else row_filter.object_order
    rows, starts = group_twice(
        images[order], len(scope.images), scope.object_classes[order], len(scope.classes)
    )
    rows = rows if row_filter.object_order is None else order[rows].astype(np.int32)
    edges = np.empty((5, len(rows)))
    _fill_edges(truth.boxes, rows, float(rules.inclusive_pixels), edges)
    is_reusable = truth.crowd & (rules.crowds != "counted") | truth.difficult & (rules.difficult == "ignored")
    classes = np.zeros_like(rows) if rules.class_agnostic else scope.object_classes.take(rows)
    return Objects(starts, rows, classes, edges, is_region.take(rows), is_reusable.take(rows))


def counted_by_area(truth: GroundTruth, rules: Rules, rows: Array, also_ignored: Array | None) -> Array:
    """Return which of these rows count, as [area range, object]."""
    ignored = truth.crowd & (rules.crowds in ("region", "ignored", "missed"))
    ignored |= truth.difficult & (rules.difficult != "counted")
    if also_ignored is not None:
        ignored |= also_ignored
    regular, areas = ~ignored.take(rows), truth.areas.take(rows)
    return np.array([regular & (areas >= low) & (areas <= high) for _, low, high in rules.area_ranges])


@kernel
def _fill_edges(boxes: Array, rows: Array, extra_pixel: float, edges: Array) -> None:
    for place in range(len(rows)):
        box = boxes[rows[place]]
        width, height = box[2] + extra_pixel, box[3] + extra_pixel
        edges[0, place], edges[1, place] = box[0], box[1]
        edges[2, place], edges[3, place], edges[4, place] = box[0] + width, box[1] + height, width * height


class LanePage(NamedTuple):
    """What is being matched, and how far that has come."""

    lanes: Lanes
    entries: Array
    ignored: Array  # by object: the lanes in which it does not count
    taken: Array  # by object: the lanes in which it is matched so far


class _Policy(NamedTuple):
    lowest_threshold: float
    extra_pixel: float
    best_only: bool
    area_from_edges: bool  # so that all groups round a detection cover exactly all of it, and tie
    later_wins_ties: bool


class _Scratch(NamedTuple):
    similarities: Array
    candidates: Array
    pairings: Array
    cursors: Array  # the next pairing, and the next of the given similarities


def match_contenders(
    contenders: Array, boxes: Array, given: Array, objects: Objects, rules: Rules, page: LanePage
) -> list[Array]:
    """Match them in turn, and return the pairings in parts.

    `given` holds the similarity of each contender with each of its objects. If it is empty, boxes decide.
    """
    policy = _Policy(
        lowest_threshold=float(page.lanes.thresholds.min()),
        extra_pixel=float(rules.inclusive_pixels),
        best_only=rules.matching == "best-only",
        area_from_edges=rules.crowds == "group",
        later_wins_ties=rules.iou_ties == "later",
    )
    most, cursors, parts = int(contenders["count"].max(initial=0)), np.zeros(2, np.int64), []
    while len(contenders):  # one round, unless detections have many partners each
        cursors[0], pairings = 0, np.empty(len(contenders) + 2 * LANES_PER_PAGE, PAIRING)
        scratch = _Scratch(np.empty(most), np.empty(most, np.int64), pairings, cursors)
        contenders = contenders[_match(contenders, boxes, given, objects, policy, page, scratch) :]
        parts.append(pairings[: cursors[0]])
    return parts


@helper
def _box_iou(box: Array, policy: _Policy, objects: Objects, first: int, ious: Array) -> None:
    width, height = box[2] + policy.extra_pixel, box[3] + policy.extra_pixel
    own, edges = (box[0], box[1], box[0] + width, box[1] + height), objects.edges
    area = (own[2] - own[0]) * (own[3] - own[1]) if policy.area_from_edges else width * height
    for offset in range(len(ious)):
        other = np.uint64(first + offset)
        theirs = edges[0, other], edges[1, other], edges[2, other], edges[3, other]
        ious[offset] = overlap(own, theirs, area, edges[4, other], objects.is_region[other])


@helper
def _rank_candidates(similarities: Array, policy: _Policy, candidates: Array) -> int:
    """Put the objects that reach the lowest threshold in `candidates`, best first; return how many."""
    count: Any = 0
    total: Any = 0
    for offset in range(len(similarities)):  # this loop vectorises, and nearly always settles it
        passes = np.int64(similarities[offset] >= policy.lowest_threshold)
        count, total = count + passes, total + passes * offset
    if count < 2:
        candidates[0] = total
        return count
    count = 0
    for offset in range(len(similarities)):
        value = similarities[offset]
        if value >= policy.lowest_threshold:
            place = count
            while place:
                rival = similarities[candidates[place - 1]]
                if rival > value or (rival == value and not policy.later_wins_ties):
                    break
                candidates[place] = candidates[place - 1]
                place -= 1
            candidates[place] = offset
            count += 1
    return count


@helper
def _keep_best(candidates: Array, is_region: Array) -> int:
    """Leave the best ordinary object, and after it the best region; return how many that is."""
    ordinary = region = _NONE
    for place in range(len(candidates) - 1, -1, -1):
        if is_region[candidates[place]]:
            region = candidates[place]
        else:
            ordinary = candidates[place]
    count = 0
    for best in (ordinary, region):
        if best != _NONE:
            candidates[count] = best
            count += 1
    return count


@helper
def _pair(
    entry: Any, other: int, similarity: float, won: Any, objects: Objects, page: LanePage, scratch: _Scratch
) -> None:
    """Record a match. A group is hit once, and only by a score above 0; the rest inside it is ignored."""
    cannot_hit = objects.is_region[other] and entry.score <= 0
    entry.matched |= won
    entry.ignored = entry.ignored & ~won | won & (
        ALL_LANES if cannot_hit else page.ignored[other] | page.taken[other]
    )
    page.taken[other] |= won
    pairing = scratch.pairings[scratch.cursors[0]]
    pairing.similarity, pairing.lanes = similarity, won
    pairing.detection, pairing.object = entry.row, objects.rows[other]
    scratch.cursors[0] += 1


@helper
def _claim(
    contender: Any,
    candidates: Array,
    similarities: Array,
    objects: Objects,
    page: LanePage,
    scratch: _Scratch,
) -> None:
    """Take the best free object in each lane. A regular object beats any ignored one."""
    entry = page.entries[contender.entry]
    rounds = 2 if len(candidates) > 1 else 1
    for among_ignored in range(rounds):
        for offset in candidates:
            other = contender.first + offset
            # Where the first round left a regular object, the second cannot take it either.
            eligible = ALL_LANES if among_ignored == rounds - 1 else ~page.ignored[other]
            free = ALL_LANES if objects.is_reusable[other] else ~page.taken[other]
            won = lanes_reached(similarities[offset], page.lanes) & eligible & free & ~entry.matched
            if won:
                _pair(entry, other, similarities[offset], won, objects, page, scratch)


@kernel
def _match(
    contenders: Array,
    boxes: Array,
    given: Array,
    objects: Objects,
    policy: _Policy,
    page: LanePage,
    scratch: _Scratch,
) -> int:
    """Match detections, and return how many were done before the room for pairings ran short."""
    for place in range(len(contenders)):
        if scratch.cursors[0] + LANES_PER_PAGE > len(scratch.pairings):  # each pairing wins a lane at least
            return place
        contender = contenders[place]
        if len(given):
            similarities = given[scratch.cursors[1] : scratch.cursors[1] + contender.count]
            scratch.cursors[1] += contender.count
        else:
            similarities = scratch.similarities[: contender.count]
            _box_iou(boxes[contender.row], policy, objects, contender.first, similarities)
        count = _rank_candidates(similarities, policy, scratch.candidates)
        if policy.best_only and count > 1:
            count = _keep_best(scratch.candidates[:count], objects.is_region[contender.first :])
        if count:
            _claim(contender, scratch.candidates[:count], similarities, objects, page, scratch)
    return len(contenders)
