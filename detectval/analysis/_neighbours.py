"""The objects of any class that lie near each detection, whatever their shape.

The matcher only compares within a class. Here a sweep from left to right lists the pairs that touch, a
bufferful at a time, and the match table says how similar each is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.detection.internal import MatchTable

NONE = -1
_LEFT, _TOP, _RIGHT, _BOTTOM = range(4)
_PAIRS_AT_ONCE = 1 << 18
_BLOCK = 32  # objects that the sweep passes in one step, if all of them end to the left of a detection


class Nearest(NamedTuple):
    """By entry. Of equally similar objects, the first in the truth wins."""

    similarities: Array
    objects: Array  # NONE where nothing overlaps


class Pairs(NamedTuple):
    entries: Array
    objects: Array
    similarities: Array


class Neighbours(NamedTuple):
    """Only `labelled` looks at the objects that do not count, such as crowds."""

    own_class: Nearest
    other_class: Nearest
    centred: Nearest  # of its own class, with the centre inside the detection's box
    labelled: Nearest
    mix_ups: Pairs  # all that would match but for their class


class _Placed(NamedTuple):
    """Detections by entry, or objects by row."""

    boxes: Array
    labels: Array


class _Sweep(NamedTuple):
    """Objects in order of image, and then of their left edge."""

    starts: Array  # by image
    rows: Array
    edges: Array
    block_rights: Array


def neighbours_of(table: MatchTable, entries: Array, passing_similarity: float) -> Neighbours:
    """Entries that are not listed get no neighbours."""
    scope, rows = table.scope, table.rows.copy()
    found = _Placed(scope.detections.boxes.take(rows, axis=0), table.labels.astype(np.int32))
    objects = _Placed(scope.truth.boxes, np.zeros(len(scope.truth), np.int32))
    counted = np.zeros(len(scope.truth), bool)
    objects.labels[table.object_rows] = table.object_classes
    counted[table.object_rows] = table.object_counted[0]

    own, other, centred, labelled = (Nearest(np.zeros(len(rows)), np.full(len(rows), NONE)) for _ in range(4))
    mix_ups = []
    for near_entries, near_objects in _touching(table, entries):
        similarities = table.similarity(rows[near_entries], near_objects, plain=True)
        pairs = Pairs(near_entries, near_objects, similarities)
        _keep_nearest(pairs, found, objects, counted, own, other, centred, labelled)
        differ = found.labels[near_entries] != objects.labels[near_objects]
        chosen = differ & counted[near_objects] & (similarities >= passing_similarity) & (similarities > 0)
        mix_ups.append([column[chosen] for column in pairs])
    return Neighbours(own, other, centred, labelled, Pairs(*map(np.concatenate, zip(*mix_ups, strict=True))))


def _touching(table: MatchTable, entries: Array) -> Iterator[tuple[Array, Array]]:
    """Entries, and objects of the same image within their reach. It gives one batch at least."""
    detection_reach, object_reach = map(_as_edges, table.reach())
    sweep = _sweep_of(table, object_reach)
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


def _sweep_of(table: MatchTable, reach: Array) -> _Sweep:
    rows = table.object_rows.astype(np.int64)
    images = table.scope.object_images[rows]
    order = np.lexsort((reach[rows, _LEFT], images))
    starts = np.searchsorted(images[order], np.arange(len(table.scope.images) + 1))
    edges = reach.take(rows[order], axis=0)
    block_rights = np.maximum.reduceat(edges[:, _RIGHT], np.arange(0, len(rows), _BLOCK))
    return _Sweep(starts, rows[order], edges, block_rights)


@kernel
def _list_touching(
    cursor: Array, edges: Array, images: Array, sweep: _Sweep, places: Array, objects: Array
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
def _offer(nearest: Nearest, entry: int, other: int, similarity: float) -> None:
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
    found: _Placed,
    objects: _Placed,
    counted: Array,
    own_class: Nearest,
    other_class: Nearest,
    centred: Nearest,
    labelled: Nearest,
) -> None:
    for pair in range(len(pairs.entries)):
        entry, other, similarity = pairs.entries[pair], pairs.objects[pair], pairs.similarities[pair]
        _offer(labelled, entry, other, similarity)
        if not counted[other]:
            continue
        if found.labels[entry] != objects.labels[other]:
            _offer(other_class, entry, other, similarity)
            continue
        _offer(own_class, entry, other, similarity)
        if _holds_centre(found.boxes[entry], objects.boxes[other]):
            _offer(centred, entry, other, similarity)
