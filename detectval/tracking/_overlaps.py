"""The overlaps between the objects and the tracked boxes of one sequence, as a sparse graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, trailing_zeros
from detectval.ops._geometry import Box, box_in_column, box_in_row, iou
from detectval.tracking._assignment import Graph

EPS = 2.0**-52
_USUAL_PAIRS = 6  # for each object; the search is repeated if there are more


class Side(NamedTuple):
    """One side's boxes, in order of frame. Within a frame they keep the file's order."""

    rows: Array  # in the whole table
    frames: Array  # positions among the sequence's frames
    ids: Array  # small numbers from 0 up

    def take(self, kept: Array) -> Side:
        return Side(*(column[kept] for column in self))


class Overlaps(NamedTuple):
    """The pairs that overlap. The graph's rows are the objects, and its columns the tracked boxes."""

    objects: Side
    tracked: Side
    graph: Graph
    ious: Array

    def for_each_pair(self, values: Array) -> Array:
        """Repeat each object's value for each of its pairs."""
        return values.repeat(np.diff(self.graph.starts))

    def cut_down(self, objects: Array, tracked: Array) -> Overlaps:
        """Return the overlaps among the boxes that two masks keep. This uses these up."""
        places = np.where(tracked, tracked.cumsum(dtype=np.int32) - 1, -1)
        count, (starts, columns, _) = _keep(self.graph, self.ious, objects, places), self.graph
        objects_left, tracked_left = self.objects.take(objects), self.tracked.take(tracked)
        graph = Graph(starts[: len(objects_left.rows) + 1], columns[:count], len(tracked_left.rows))
        return Overlaps(objects_left, tracked_left, graph, self.ious[:count])


def find_overlaps(objects: Side, tracked: Side, object_xywh: Array, tracked_xywh: Array) -> Overlaps:
    """Return the overlaps of upright boxes, which are given for the two whole tables."""
    starts, room = np.empty(len(objects.rows) + 1, np.int64), _USUAL_PAIRS * len(objects.rows)
    most = int(np.bincount(tracked.frames).max(initial=0))
    corners = np.empty((4, most))
    while True:
        columns, ious = np.empty(room, np.int32), np.empty(room)
        count = _sweep(objects, tracked, object_xywh, tracked_xywh, corners, starts, columns, ious)
        if count <= room:
            return Overlaps(objects, tracked, Graph(starts, columns[:count], len(tracked.rows)), ious[:count])
        room = count


def grouped(keys: Array) -> tuple[Array, Array]:
    """Return the stable order of small numbers from 0 up, and where each number starts in that order."""
    keys = np.ascontiguousarray(keys, np.int32)
    order, starts = np.empty(len(keys), np.int32), np.zeros(int(keys.max(initial=-1)) + 3, np.int64)
    _count_and_place(keys, order, starts)
    return order, starts[:-1]


@kernel
def _count_and_place(keys: Array, order: Array, starts: Array) -> None:
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for row in range(len(keys)):
        order[starts[keys[row] + 1]] = row
        starts[keys[row] + 1] += 1


@kernel
def _sweep(
    objects: Side,
    tracked: Side,
    object_xywh: Array,
    tracked_xywh: Array,
    corners: Array,
    starts: Array,
    columns: Array,
    ious: Array,
) -> int:
    """Write as many pairs as there is room for, and return the number of all."""
    count = first = end = 0
    starts[0] = 0
    for row in range(len(objects.rows)):
        frame = objects.frames[row]
        if row == 0 or frame != objects.frames[row - 1]:
            first = end
            while first < len(tracked.rows) and tracked.frames[first] < frame:
                first += 1
            end = first
            while end < len(tracked.rows) and tracked.frames[end] == frame:
                x, y, width, height = box_in_row(tracked_xywh, tracked.rows[end])
                at = end - first
                corners[0, at], corners[1, at], corners[2, at], corners[3, at] = x, y, x + width, y + height
                end += 1
        x, y, width, height = box_in_row(object_xywh, objects.rows[row])
        box = x, y, x + width, y + height
        for block in range(0, end - first, 64):
            near = _near(box, corners, block, min(64, end - first - block))
            while near:
                at = block + trailing_zeros(near)
                near &= near - np.uint64(1)
                if count < len(ious):
                    columns[count], ious[count] = first + at, iou(box, box_in_column(corners, at))
                count += 1
        starts[row + 1] = count
    return count


@helper
def _near(box: Box, corners: Array, first: int, count: int) -> np.uint64:
    """Return a bit for each of these boxes that meets the box. With no branch, several are tested at once."""
    near = np.uint64(0)
    for at in range(count):
        left, top, right, bottom = box_in_column(corners, np.uint64(first + at))
        meets = (left < box[2]) & (right > box[0]) & (top < box[3]) & (bottom > box[1])
        near |= np.uint64(meets) << np.uint64(at)
    return near


@kernel
def _keep(graph: Graph, ious: Array, is_kept: Array, places: Array) -> int:
    count = rows = end = 0
    for row in range(len(is_kept)):
        first, end = end, graph.starts[row + 1]
        if is_kept[row]:
            for pair in range(first, end):
                graph.columns[count], ious[count] = places[graph.columns[pair]], ious[pair]
                count += int(graph.columns[count] >= 0)
            rows += 1
            graph.starts[rows] = count
    return count
