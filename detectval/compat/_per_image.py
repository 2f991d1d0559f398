"""`ious` and `evalImgs`, pycocotools' results by image and class, read from the match table."""

from __future__ import annotations

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_masks

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.compat._translate import Problem
from detectval.detection.internal import LANES_PER_PAGE, Cells, MatchTable, Similarity

# In dtMatches and gtMatches, 0 means no match. This is true and positive, and int() makes it 0 again.
MATCHED_TO_ID_ZERO = 0.5
_UNMATCHED = -1


class _Lane(NamedTuple):
    """One threshold in one area range. Everything is indexed by place in the cells."""

    matched: Array
    ignored: Array
    object_ignored: Array
    object_reusable: Array
    detection_partners: Array
    object_partners: Array


class PerImage:
    """A cell is a pair of class and image that has objects or detections."""

    def __init__(
        self, problem: Problem, table: MatchTable, similarity: Similarity | None, params: Any
    ) -> None:
        self._problem, self._table, self._params = problem, table, params
        self._class_ids = params.catIds if params.useCats else [-1]
        scope, image_count, rows = table.scope, len(params.imgIds), table.object_rows
        first_keys = np.arange(len(table.classes)) * image_count
        detection_keys = np.repeat(first_keys, np.diff(table.starts)) + scope.detection_images[table.rows]
        object_keys = first_keys[table.object_classes] + scope.object_images[rows]
        self._entries = np.lexsort((table.pages[0]["rank"], detection_keys))
        self._objects = np.lexsort((rows, scope.object_classes[rows], object_keys))
        self._object_keys = object_keys[self._objects]
        keys = np.union1d(detection_keys, object_keys)

        def spans(sorted_keys: Array) -> tuple[Array, Array]:
            return np.searchsorted(sorted_keys, keys, "left"), np.searchsorted(sorted_keys, keys, "right")

        detection_spans, object_spans = spans(detection_keys[self._entries]), spans(self._object_keys)
        self._cells = Cells(table.rows[self._entries], *detection_spans, rows[self._objects], *object_spans)
        # Each row: class, image, first and end detection, first and end object.
        self._layout = np.column_stack([*np.divmod(keys, image_count), *detection_spans, *object_spans])
        self._similarities = (similarity or self._box_ious)(self._cells)

    def _filled_cells(self) -> list[list[int]]:
        cells = self._cells
        has_both = (cells.detection_starts < cells.detection_ends) & (cells.object_starts < cells.object_ends)
        return self._layout[has_both].tolist()

    def _box_ious(self, cells: Cells) -> Array:
        scope = self._table.scope
        found, objects = scope.detections.boxes[cells.detection_rows], scope.truth.boxes[cells.object_rows]
        crowd = scope.truth.crowd[cells.object_rows]
        ious = [
            coco_masks.iou(found[start:end], objects[first:last], crowd[first:last]).ravel()
            for _, _, start, end, first, last in self._filled_cells()
        ]
        return np.concatenate([np.empty(0), *ious])

    def ious(self) -> dict[tuple[Any, Any], Any]:
        image_ids, class_ids = self._params.imgIds, self._class_ids
        ious: dict[tuple[Any, Any], Any] = {key: [] for key in product(image_ids, class_ids)}
        place = 0
        for label, image, start, end, first, last in self._filled_cells():
            values = self._similarities[place : place + (end - start) * (last - first)]
            ious[image_ids[image], class_ids[label]] = values.reshape(end - start, last - first).copy()
            place += len(values)
        return ious

    def eval_images(self) -> list[dict[str, Any] | None]:
        params, cells = self._params, self._cells
        image_count, area_count = len(params.imgIds), len(params.areaRng)
        found_ids = self._problem.detection_ids[cells.detection_rows]
        object_ids = self._problem.object_ids[cells.object_rows]
        found_marks, object_marks = _marks(found_ids), _marks(object_ids)
        listed_ids, scores = found_ids.tolist(), self._table.scores[self._entries].tolist()
        layout = self._layout.tolist()
        records: list[dict[str, Any] | None] = [None] * (len(self._class_ids) * area_count * image_count)
        for area, bounds in enumerate(params.areaRng):
            object_ignored = ~self._table.object_counted[area, self._objects]
            ignored, found_partners, object_partners = self._outcomes(area, object_ignored)
            order = np.lexsort((object_ignored, self._object_keys))  # ignored objects come last
            found_matches, object_matches = (
                object_marks[found_partners],
                found_marks[object_partners[:, order]],
            )
            ordered_ids, flags = object_ids[order].tolist(), object_ignored[order].astype(int)
            for label, image, start, end, first, last in layout:
                records[(label * area_count + area) * image_count + image] = {
                    "image_id": params.imgIds[image],
                    "category_id": self._class_ids[label],
                    "aRng": bounds,
                    "maxDet": params.maxDets[-1],
                    "dtIds": listed_ids[start:end],
                    "gtIds": ordered_ids[first:last],
                    "dtMatches": found_matches[:, start:end],
                    "gtMatches": object_matches[:, first:last],
                    "dtScores": scores[start:end],
                    "gtIgnore": flags[first:last] if first < last else np.empty(0),
                    "dtIgnore": ignored[:, start:end],
                }
        return records

    def _outcomes(self, area: int, object_ignored: Array) -> tuple[Array, Array, Array]:
        """By threshold: which detections are ignored, their partners, and the objects' partners."""
        cells, thresholds = self._cells, len(self._table.rules.iou_thresholds)
        reusable = self._table.scope.truth.crowd[cells.object_rows]
        ignored = np.empty((thresholds, len(self._entries)), bool)
        found_partners = np.full(ignored.shape, _UNMATCHED, np.int64)
        object_partners = np.full((thresholds, len(self._objects)), _UNMATCHED, np.int64)
        for threshold, partners in enumerate(zip(found_partners, object_partners, strict=True)):
            matched, ignored[threshold] = (
                bits[self._entries] for bits in _lane_bits(self._table, area * thresholds + threshold)
            )
            lane = _Lane(matched, ignored[threshold], object_ignored, reusable, *partners)
            _name_partners(cells, self._similarities, lane)
        return ignored, found_partners, object_partners


def _lane_bits(table: MatchTable, lane: int) -> tuple[Array, Array]:
    page, bit = divmod(lane, LANES_PER_PAGE)
    entries, mask = table.pages[page], np.uint64(1 << bit)
    return entries["matched"] & mask != 0, entries["ignored"] & mask != 0


def _marks(ids: Array) -> Array:
    """What stands for each annotation in a matrix of matches, and last what stands for none."""
    marks = ids.astype(np.float64)
    return np.append(np.where(marks == 0, MATCHED_TO_ID_ZERO, marks), 0)


@helper
def _best_free(similarities: Array, first: int, is_ignored: bool, lane: _Lane) -> int:
    best = _UNMATCHED
    for other in range(first, first + len(similarities)):
        is_free = lane.object_partners[other] == _UNMATCHED or lane.object_reusable[other]
        is_better = best == _UNMATCHED or similarities[other - first] >= similarities[best - first]
        if is_free and is_better and lane.object_ignored[other] == is_ignored:
            best = other
    return best


@kernel
def _name_partners(cells: Cells, similarities: Array, lane: _Lane) -> None:
    """The table says that a detection matched, and whether an ignored object: the best free one of those."""
    place = 0
    for cell in range(len(cells.object_starts)):
        first, count = cells.object_starts[cell], cells.object_ends[cell] - cells.object_starts[cell]
        for found in range(cells.detection_starts[cell], cells.detection_ends[cell]):
            if lane.matched[found]:
                partner = _best_free(similarities[place : place + count], first, lane.ignored[found], lane)
                lane.detection_partners[found], lane.object_partners[partner] = partner, found
            place += count
