"""`ious` and `evalImgs`, pycocotools' results by image and class, read from the match table."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.compat._translate import Problem
from detectval.detection.internal import MatchTable

# In dtMatches and gtMatches, 0 means no match. This is true and positive, and int() makes it 0 again.
MATCHED_TO_ID_ZERO = 0.5
_UNMATCHED = -1


class PerImage:
    """A cell is a pair of class and image that has objects or detections."""

    def __init__(self, problem: Problem, table: MatchTable, params: Any) -> None:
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
        self._detection_rows, self._object_rows = table.rows[self._entries], rows[self._objects]
        # Each row: class, image, first and end detection, first and end object.
        self._layout = np.column_stack([*np.divmod(keys, image_count), *detection_spans, *object_spans])

    def ious(self) -> dict[tuple[Any, Any], Any]:
        image_ids, class_ids = self._params.imgIds, self._class_ids
        ious: dict[tuple[Any, Any], Any] = {key: [] for key in product(image_ids, class_ids)}
        _, _, starts, ends, firsts, lasts = self._layout.T
        counts = np.repeat(lasts - firsts, ends - starts)  # by detection: the objects of its cell
        objects = np.arange(counts.sum()) + np.repeat(
            np.repeat(lasts, ends - starts) - counts.cumsum(), counts
        )
        similarities = self._table.similarity(self._detection_rows.repeat(counts), self._object_rows[objects])
        place = 0
        for label, image, start, end, first, last in self._layout[
            (starts < ends) & (firsts < lasts)
        ].tolist():
            values = similarities[place : place + (end - start) * (last - first)]
            ious[image_ids[image], class_ids[label]] = values.reshape(end - start, last - first).copy()
            place += len(values)
        return ious

    def eval_images(self) -> list[dict[str, Any] | None]:
        params, partners = self._params, self._table.partners_by_lane()
        image_count, area_count = len(params.imgIds), len(params.areaRng)
        found_ids = self._problem.detection_ids[self._detection_rows]
        object_ids = self._problem.object_ids[self._object_rows]
        found_marks, object_marks = _marks(found_ids), _marks(object_ids)
        listed_ids, scores = found_ids.tolist(), self._table.scores[self._entries].tolist()
        layout = self._layout.tolist()
        records: list[dict[str, Any] | None] = [None] * (len(self._class_ids) * area_count * image_count)
        for area, bounds in enumerate(params.areaRng):
            object_ignored = ~self._table.object_counted[area, self._objects]
            ignored, found_partners, object_partners = self._outcomes(area, partners[area])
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

    def _outcomes(self, area: int, partners: Array) -> tuple[Array, Array, Array]:
        """By threshold: which detections are ignored, their partners, and the objects' partners."""
        ignored = np.array([self._table.lane(at, area, self._entries)[1] for at in range(len(partners))])
        places = np.full(len(self._table.scope.truth) + 1, _UNMATCHED)
        places[self._object_rows] = np.arange(len(self._objects))
        found_partners = places[partners[:, self._entries]]
        object_partners = np.full((len(partners), len(self._objects)), _UNMATCHED)
        thresholds, matched = np.nonzero(found_partners != _UNMATCHED)
        object_partners[thresholds, found_partners[thresholds, matched]] = matched  # a crowd keeps its last
        return ignored, found_partners, object_partners


def _marks(ids: Array) -> Array:
    """What stands for each annotation in a matrix of matches, and last what stands for none."""
    marks = ids.astype(np.float64)
    return np.append(np.where(marks == 0, MATCHED_TO_ID_ZERO, marks), 0)
