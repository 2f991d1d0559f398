"""The matches at one IoU threshold, which every analysis starts from, and each detection's neighbours.

The matcher only compares within a class. To find neighbours of any class, a sweep from left to right lists
the pairs that touch, one buffer at a time, and the match table says how similar each pair is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table, match_table_at
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols.rules import checked_score, checked_thresholds
from detectval.errors import InputError

NONE = -1
_LEFT, _TOP, _RIGHT, _BOTTOM = range(4)
_PAIRS_AT_ONCE = 1 << 18
_BLOCK = 32  # objects that the sweep passes in one step, if all of them end to the left of a detection


class Matching:
    """The match table at one IoU threshold, over all sizes.

    Detections are the table's entries, by class and then falling score. Objects are rows of the truth.
    """

    def __init__(self, table: MatchTable, threshold: int) -> None:
        self.table, self.threshold = table, threshold
        self.iou_threshold = table.rules.iou_thresholds[threshold]
        self.rows, self.scores = table.rows.copy(), table.scores.copy()
        self.labels, self.images = table.labels, table.images
        self.passing_similarities = table.rules.passing_by_class(threshold, table.classes.names)[self.labels]
        self.hit, self.false_alarm = table.outcomes(threshold)

        self.object_images = table.scope.object_images
        self.object_labels = self._by_object(table.object_classes, NONE)
        self.counted = self._by_object(table.object_counted[0], False)

    def _by_object(self, values: Array, otherwise: int) -> Array:
        """Return a value for each object, with `otherwise` for those that took no part."""
        return scatter(values, self.table.object_rows, len(self.object_images), otherwise)

    @cached_property
    def hit_by(self) -> Array:
        """Return, for each object, the entry that hits it, or NONE."""
        hits = np.flatnonzero(self.hit)
        return scatter(hits, self.table.partners(self.threshold).objects[hits], len(self.counted), NONE)

    @cached_property
    def found_at(self) -> Array:
        """Return, for each object, the score of its hit, or -inf."""
        return self.scores_of(self.hit_by)

    @cached_property
    def neighbours(self) -> Neighbours:
        judged = np.flatnonzero(self.hit | self.false_alarm)
        return neighbours_of(self.table, judged, self.passing_similarities)

    def has_own_label(self, entries: Array, objects: Array) -> Array:
        """Return whether each object's box also has the entry's class, as under a class hierarchy."""
        own, boxes = self.neighbours.own_class.objects[entries], self.table.scope.truth.boxes
        is_near = self.neighbours.own_class.similarities[entries] >= self.passing_similarities[entries]
        return (own != NONE) & (boxes[own] == boxes[objects]).all(axis=1) & is_near

    def scores_of(self, entries: Array) -> Array:
        """Return the scores of these entries, with -inf for NONE."""
        return np.append(self.scores, -math.inf)[entries]

    def missed_at(self, score_threshold: float) -> Array:
        return self.counted & (self.found_at < score_threshold)

    def counts_by_image(self, score_threshold: float) -> Array:
        """Return TP, FP and FN, one row for each image."""
        kept = self.scores >= score_threshold
        images = (
            self.images[self.hit & kept],
            self.images[self.false_alarm & kept],
            self.object_images[self.missed_at(score_threshold)],
        )
        return np.column_stack([np.bincount(each, minlength=len(self.table.scope.images)) for each in images])


# The analyses of one evaluation share their work, for as long as it lives.
_latest: WeakKeyDictionary[Evaluation, Matching] = WeakKeyDictionary()


def matching_of(result: Evaluation, iou_threshold: float | None) -> Matching:
    rules = match_table(result).rules
    iou, *more = checked_thresholds(rules.usual_iou if iou_threshold is None else iou_threshold)
    if more:
        raise InputError(f"an analysis takes one IoU threshold, not {iou_threshold!r}")
    matching = _latest.get(result)
    if matching is None or matching.table.rules.threshold_index(iou) != matching.threshold:
        matching = _latest[result] = Matching(*match_table_at(result, iou))
    return matching


def scatter(values: Array, places: Array, length: int, otherwise: float) -> Array:
    whole = np.full(length, otherwise, values.dtype)
    whole[places] = values
    return whole


def score_threshold_of(result: Evaluation, score_threshold: float | None) -> float:
    """Return the given score threshold or else the evaluation's, and fail if that is undefined."""
    if score_threshold is not None:
        return checked_score(score_threshold)
    if math.isnan(result.score_threshold):
        raise InputError("some scores are outside 0 to 1, so no score threshold is usual; give --at-score")
    return result.score_threshold


class Nearest(NamedTuple):
    """Each entry's most similar object. Of equally similar ones, the first in the truth wins."""

    similarities: Array
    objects: Array  # NONE where nothing overlaps


class Pairs(NamedTuple):
    entries: Array
    objects: Array
    similarities: Array


class Neighbours(NamedTuple):
    """Each entry's nearest objects. Only `labelled` includes those that do not count, such as crowds."""

    own_class: Nearest
    other_class: Nearest
    centred: Nearest  # of its own class, with the centre inside the detection's box
    labelled: Nearest
    class_confusions: Pairs  # all that would match but for their class


class _LabelledBoxes(NamedTuple):
    """The boxes and classes of the entries, or of the objects."""

    boxes: Array
    labels: Array


class _SortedObjects(NamedTuple):
    """Objects in order of image, and then of their left edge."""

    starts: Array  # by image
    rows: Array
    edges: Array
    block_rights: Array


def neighbours_of(table: MatchTable, entries: Array, passing_similarities: Array) -> Neighbours:
    """Return the nearest objects of these entries. Other entries get none."""
    scope, rows = table.scope, table.rows.copy()
    found = _LabelledBoxes(scope.detections.boxes.take(rows, axis=0), table.labels.astype(np.int32))
    objects = _LabelledBoxes(scope.truth.boxes, np.zeros(len(scope.truth), np.int32))
    counted = np.zeros(len(scope.truth), bool)
    objects.labels[table.object_rows] = table.object_classes
    counted[table.object_rows] = table.object_counted[0]

    own, other, centred, labelled = (Nearest(np.zeros(len(rows)), np.full(len(rows), NONE)) for _ in range(4))
    class_confusions = []
    for near_entries, near_objects in _touching(table, entries):
        similarities = table.similarity(rows[near_entries], near_objects, plain=True)
        pairs = Pairs(near_entries, near_objects, similarities)
        _keep_nearest(pairs, found, objects, counted, own, other, centred, labelled)
        differ = found.labels[near_entries] != objects.labels[near_objects]
        passes = (similarities >= passing_similarities[near_entries]) & (similarities > 0)
        chosen = differ & counted[near_objects] & passes
        class_confusions.append([column[chosen] for column in pairs])
    return Neighbours(
        own, other, centred, labelled, Pairs(*map(np.concatenate, zip(*class_confusions, strict=True)))
    )


def overlapping_pairs(table: MatchTable, entries: Array) -> Pairs:
    """Return every pair of one of these entries and an object of any class that it overlaps."""
    batches = []
    for near_entries, near_objects in _touching(table, entries):
        similarities = table.similarity(table.rows[near_entries], near_objects, plain=True)
        batches.append([column[similarities > 0] for column in (near_entries, near_objects, similarities)])
    return Pairs(*map(np.concatenate, zip(*batches, strict=True)))


def _touching(table: MatchTable, entries: Array) -> Iterator[tuple[Array, Array]]:
    """Yield pairs of an entry and an object within its reach, in one batch at least."""
    detection_reach, object_reach = map(_as_edges, table.reach())
    sweep = _sort_objects(table, object_reach)
    edges, images = detection_reach.take(table.rows[entries], axis=0), table.images[entries].astype(np.int32)
    room = _PAIRS_AT_ONCE + int(np.diff(sweep.starts).max(initial=0))
    places, objects = np.empty((2, room), np.int64)
    cursor = np.zeros(1, np.int64)
    while True:
        count = _list_touching(cursor, edges, images, sweep, places, objects)
        yield entries[places[:count]], objects[:count]
        if cursor[0] == len(entries):
            return


def _as_edges(boxes: Array) -> Array:
    edges = boxes.copy()
    edges[:, _RIGHT:] += boxes[:, :_RIGHT]
    return edges


def _sort_objects(table: MatchTable, reach: Array) -> _SortedObjects:
    rows = table.object_rows.astype(np.int64)
    images = table.scope.object_images[rows]
    order = np.lexsort((reach[rows, _LEFT], images))
    starts = np.searchsorted(images[order], np.arange(len(table.scope.images) + 1))
    edges = reach.take(rows[order], axis=0)
    block_rights = np.maximum.reduceat(edges[:, _RIGHT], np.arange(0, len(rows), _BLOCK))
    return _SortedObjects(starts, rows[order], edges, block_rights)


@kernel
def _list_touching(
    cursor: Array, edges: Array, images: Array, sweep: _SortedObjects, places: Array, objects: Array
) -> int:
    """Go on from the detection at the cursor until the buffers are full; return the number of pairs."""
    count, place = 0, cursor[0]
    while place < len(images) and count < _PAIRS_AT_ONCE:
        own = edges[place]
        other, end = sweep.starts[images[place]], sweep.starts[images[place] + 1]
        while other < end and sweep.edges[other, _LEFT] <= own[_RIGHT]:
            if sweep.block_rights[other // _BLOCK] < own[_LEFT]:
                other += _BLOCK - other % _BLOCK
                continue
            theirs = sweep.edges[other]
            places[count], objects[count] = place, sweep.rows[other]
            touches_down = (theirs[_TOP] <= own[_BOTTOM]) & (theirs[_BOTTOM] >= own[_TOP])
            count += 1 if touches_down & (theirs[_RIGHT] >= own[_LEFT]) else 0
            other += 1
        place += 1
    cursor[0] = place
    return count


@helper
def _keep_if_nearer(nearest: Nearest, entry: int, other: int, similarity: float) -> None:
    best = nearest.similarities[entry]
    if similarity > best or (similarity == best and other < nearest.objects[entry]):
        nearest.similarities[entry], nearest.objects[entry] = similarity, other


@helper
def _holds_centre(box: Array, other: Array) -> bool:
    x, y = other[0] + other[2] / 2, other[1] + other[3] / 2
    return box[0] <= x <= box[0] + box[2] and box[1] <= y <= box[1] + box[3]


@kernel
def _keep_nearest(
    pairs: Pairs,
    found: _LabelledBoxes,
    objects: _LabelledBoxes,
    counted: Array,
    own_class: Nearest,
    other_class: Nearest,
    centred: Nearest,
    labelled: Nearest,
) -> None:
    for pair in range(len(pairs.entries)):
        entry, other, similarity = pairs.entries[pair], pairs.objects[pair], pairs.similarities[pair]
        _keep_if_nearer(labelled, entry, other, similarity)
        if not counted[other]:
            continue
        if found.labels[entry] != objects.labels[other]:
            _keep_if_nearer(other_class, entry, other, similarity)
            continue
        _keep_if_nearer(own_class, entry, other, similarity)
        if _holds_centre(found.boxes[entry], objects.boxes[other]):
            _keep_if_nearer(centred, entry, other, similarity)
