"""`ious` and `evalImgs`, pycocotools' results by image and class, read from the match table."""

from __future__ import annotations

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.compat._translate import Problem
from detectval.detection.internal import NO_PARTNER, MatchTable

# In dtMatches and gtMatches, 0 means no match. This is true and positive, and int() makes it 0 again.
MATCHED_TO_ID_ZERO = 0.5


class Cell(NamedTuple):
    """An image and a class that have objects or detections."""

    label: int
    image: int
    found: slice  # in order of falling score
    objects: slice
    first_pair: int
    has_pairs: bool


class _InArea(NamedTuple):
    """The outcomes in one area range. The arrays are by threshold; ignored objects come last in a cell."""

    found_matches: Array
    found_ignored: Array
    object_matches: Array
    object_ids: list[Any]
    object_ignored: Array


class PerImage:
    def __init__(self, problem: Problem, table: MatchTable, params: Any) -> None:
        self._problem, self._table, self._params = problem, table, params
        self._class_ids = params.catIds if params.useCats else [-1]
        scope, image_count, rows = table.scope, len(params.imgIds), table.object_rows
        found_keys = table.labels.astype(np.int64) * image_count + table.images
        object_keys = table.object_classes.astype(np.int64) * image_count + scope.object_images[rows]
        self._entries = np.lexsort((table.ranks, found_keys))
        self._objects = np.lexsort((rows, scope.object_classes[rows], object_keys))
        found_keys, self._object_keys = found_keys[self._entries], object_keys[self._objects]
        self._found_rows, self._object_rows = table.rows[self._entries], rows[self._objects]
        self._found_ids = problem.detection_ids[self._found_rows].tolist()
        self._scores = table.scores[self._entries].tolist()

        keys = np.sort(np.concatenate([found_keys, self._object_keys]))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        self._found_edges = np.append(found_keys.searchsorted(keys), len(found_keys))
        self._object_edges = np.append(self._object_keys.searchsorted(keys), len(self._object_keys))
        self.cells = self._cells(*np.divmod(keys, image_count))
        self._no_matches, self._no_flags = np.empty((len(params.iouThrs), 0)), np.empty(0)
        self._similarities: Array | None = None
        self._areas: list[_InArea] | None = None

    def _cells(self, labels: Array, images: Array) -> dict[tuple[Any, Any], Cell]:
        pairs = np.diff(self._found_edges) * np.diff(self._object_edges)
        spans = (
            map(slice, edges, edges[1:])
            for edges in (self._found_edges.tolist(), self._object_edges.tolist())
        )
        cells = map(
            Cell,
            labels.tolist(),
            images.tolist(),
            *spans,
            (pairs.cumsum() - pairs).tolist(),
            (pairs > 0).tolist(),
        )
        return {(self._params.imgIds[cell.image], self._class_ids[cell.label]): cell for cell in cells}

    def matrix(self, cell: Cell | None) -> Any:
        """The similarity of each detection to each object, in a new array; [] without both."""
        return self._own_matrix(cell).copy() if cell is not None and cell.has_pairs else []

    def has_matrix(self, cell: Cell, given: Any) -> bool:
        """Whether `given` is still what `matrix` gave."""
        if not cell.has_pairs:
            return len(given) == 0
        own = self._own_matrix(cell)
        return isinstance(given, np.ndarray) and own.shape == given.shape and own.tobytes() == given.tobytes()

    def _own_matrix(self, cell: Cell) -> Array:
        if self._similarities is None:
            self._similarities = self._table.similarity(*self._pairs())
        height, width = cell.found.stop - cell.found.start, cell.objects.stop - cell.objects.start
        return self._similarities[cell.first_pair : cell.first_pair + height * width].reshape(height, width)

    def area_of(self, bounds: Any, cap: int) -> int | None:
        """The index of the area range, if the matching had this one and this cap."""
        ranges = self._params.areaRng
        is_known = cap == self._params.maxDets[-1] and type(bounds) is list and type(ranges[0]) is list
        return ranges.index(bounds) if is_known and bounds in ranges else None

    def _pairs(self) -> tuple[Array, Array]:
        """The detection row and the object row of every entry of every cell's matrix."""
        heights = np.diff(self._found_edges)
        widths = np.repeat(np.diff(self._object_edges), heights)
        shifts = np.repeat(self._object_edges[:-1], heights) - (widths.cumsum() - widths)
        places = np.arange(widths.sum()) + np.repeat(shifts, widths)
        return np.repeat(self._found_rows, widths), self._object_rows[places]

    def record(self, cell: Cell, area: int) -> dict[str, Any]:
        if self._areas is None:
            self._areas = self._outcomes()
        label, image, found, objects, _, _ = cell
        found_matches, found_ignored, object_matches, object_ids, object_ignored = self._areas[area]
        has_objects = objects.start < objects.stop  # most cells have none, and can share what is empty
        return {
            "image_id": self._params.imgIds[image],
            "category_id": self._class_ids[label],
            "aRng": self._params.areaRng[area],
            "maxDet": self._params.maxDets[-1],
            "dtIds": self._found_ids[found],
            "gtIds": object_ids[objects],
            "dtMatches": found_matches[:, found],
            "gtMatches": object_matches[:, objects] if has_objects else self._no_matches,
            "dtScores": self._scores[found],
            "gtIgnore": object_ignored[objects] if has_objects else self._no_flags,
            "dtIgnore": found_ignored[:, found],
        }

    def _outcomes(self) -> list[_InArea]:
        table, problem = self._table, self._problem
        partners = table.partners_by_lane()[:, :, self._entries]
        found_matches = _marks(problem.object_ids)[partners]
        ignored = _ignored_by_lane(table, self._entries).reshape(partners.shape)
        # A crowd has many partners. The last is named, as the last assignment is the one that stays.
        areas, thresholds, entries = np.unravel_index(np.flatnonzero(partners != NO_PARTNER), partners.shape)
        by_object_row = np.zeros((*partners.shape[:2], len(problem.object_ids)))
        found_marks = _marks(problem.detection_ids[self._found_rows])
        by_object_row[areas, thresholds, partners[areas, thresholds, entries]] = found_marks[entries]

        outcomes = []
        for area, is_ignored in enumerate(~table.object_counted[:, self._objects]):
            order = np.lexsort((is_ignored, self._object_keys))
            rows = self._object_rows[order]
            objects = (
                by_object_row[area][:, rows],
                problem.object_ids[rows].tolist(),
                is_ignored[order].astype(int),
            )
            outcomes.append(_InArea(found_matches[area], ignored[area], *objects))
        return outcomes

    def ious(self) -> dict[tuple[Any, Any], Any]:
        return {
            key: self.matrix(self.cells.get(key)) for key in product(self._params.imgIds, self._class_ids)
        }

    def eval_images(self) -> list[dict[str, Any] | None]:
        images, areas = len(self._params.imgIds), len(self._params.areaRng)
        records: list[dict[str, Any] | None] = [None] * (len(self._class_ids) * areas * images)
        for cell, area in product(self.cells.values(), range(areas)):
            records[(cell.label * areas + area) * images + cell.image] = self.record(cell, area)
        return records


def _ignored_by_lane(table: MatchTable, entries: Array) -> Array:
    words = np.column_stack([page["ignored"][entries] for page in table.pages]).astype("<u8")
    lanes = len(table.rules.area_ranges) * len(table.rules.iou_thresholds)
    return np.unpackbits(words.view(np.uint8), axis=1, count=lanes, bitorder="little").T.astype(bool, "C")


def _marks(ids: Array) -> Array:
    """What stands for each annotation in a matrix of matches, and last what stands for none."""
    marks = ids.astype(np.float64)
    return np.append(np.where(marks == 0, MATCHED_TO_ID_ZERO, marks), 0)
