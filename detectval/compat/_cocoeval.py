"""pycocotools' COCOeval on the native matcher. Whatever that cannot take is left to the inherited code."""

from __future__ import annotations

import copy
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from pycocotools.cocoeval import COCOeval as PlainCOCOeval

from detectval._arrays import Array
from detectval._decisions import STOP_CODES, accepting
from detectval.compat._records import Deferred, Unsupported, exclude_non_finite, inherits
from detectval.compat._translate import Problem, accumulate, problem_of, table_of
from detectval.detection._matching.match import match
from detectval.detection._matching.table import NO_PARTNER, MatchTable

_DEFERRED = ("_gts", "_dts", "ious", "evalImgs")
# If one of these is replaced, it must be called, and so the inherited loop runs.
_STEPS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")

# In dtMatches and gtMatches, 0 means no match. This is true and positive, and int() makes it 0 again.
MATCHED_TO_ID_ZERO = 0.5


class _Matches:
    """What there is to evaluate, and what comes of it. Later changes to the parameters do not reach it."""

    def __init__(self, coco_truth: Any, coco_results: Any, params: Any) -> None:
        self.inputs = {"cocoGt": coco_truth, "cocoDt": coco_results}
        self.params = _snapshot(params)
        self.settings = _settings(params)

    @cached_property
    def matched(self) -> tuple[Problem, MatchTable] | None:
        """Return the problem and its match table, or None if the matcher does not support the input."""
        try:
            problem = problem_of(self.inputs["cocoGt"], self.inputs["cocoDt"], self.params)
        except Unsupported:
            return None
        table = match(problem.scope, problem.rules, row_ids=(problem.object_ids, problem.detection_ids))
        with accepting(STOP_CODES):  # pycocotools scores whatever it is given
            table.warn_of_shapes()
        return problem, table

    @cached_property
    def per_image(self) -> PerImage | None:
        return self.matched and PerImage(*self.matched, self.params)


class COCOeval(PlainCOCOeval):  # type: ignore[misc]
    """An evaluation, with the methods and attributes of `pycocotools.cocoeval.COCOeval`."""

    eval: dict[str, Any]
    _matches: _Matches | None = None

    _gts = Deferred("_group_annotations")
    _dts = Deferred("_group_annotations")
    ious = Deferred("_list_ious")
    evalImgs = Deferred("_list_eval_images")

    def evaluate(self) -> None:
        """Match the detections to the objects, for every image, class, area range and threshold."""
        start, params = time.perf_counter(), self.params
        if params.useSegm is None and inherits(self, *_STEPS):
            params.imgIds = list(np.unique(params.imgIds))
            if params.useCats:
                params.catIds = list(np.unique(params.catIds))
            params.maxDets = sorted(params.maxDets)
            self._prepare()
            if self._matches and self._matches.matched:
                for name in _DEFERRED:
                    self.__dict__.pop(name, None)
                self._paramsEval = _snapshot(params)
                print(f"Running per image evaluation...\nEvaluate annotation type *{params.iouType}*")
                print(f"DONE (t={time.perf_counter() - start:0.2f}s).")
                return
        PlainCOCOeval.evaluate(self)

    def _prepare(self) -> None:
        """Set up a matching, which is made when it is first needed.

        DETR and its kin call the steps themselves. Those answer from one matching, made at the first.
        """
        self._matches = None
        if not inherits(PlainCOCOeval, *_STEPS):
            PlainCOCOeval._prepare(self)
            return
        self._matches = _Matches(self.cocoGt, self.cocoDt, self.params)
        for name in ("_gts", "_dts"):
            self.__dict__.pop(name, None)
        self.__dict__.setdefault("ious", {})
        self.evalImgs, self.eval = defaultdict(list), {}

    def _per_image(self) -> PerImage | None:
        """Return the matching, unless the annotations have been handed out, and so may have been changed."""
        attributes, matches = self.__dict__, self._matches
        if matches is None or "_gts" in attributes or "_dts" in attributes:
            return None
        return matches.per_image if self.params.useCats == matches.params.useCats else None

    def _is_as_matched(self) -> bool:
        return self._matches is not None and _settings(self.params) == self._matches.settings

    def _matrix(self, image_id: Any, class_id: Any, inherited: Any) -> Any:
        per_image = self._per_image()
        if per_image is not None and (inherited is PlainCOCOeval.computeOks) == (
            self.params.iouType == "keypoints"
        ):
            cell = per_image.cells.get((image_id, class_id if self.params.useCats else -1))
            if cell is None or not cell.has_pairs or self._is_as_matched():
                return per_image.matrix(cell)
        similarities = inherited(self, image_id, class_id)
        keys = [(image_id, label) for label in ([class_id] if self.params.useCats else self.params.catIds)]
        objects, found = ([each for key in keys for each in side[key]] for side in (self._gts, self._dts))
        return exclude_non_finite(similarities, objects, found, self.params.iouType)

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """Return the IoU of each detection, in order of falling score, with each object."""
        return self._matrix(imgId, catId, PlainCOCOeval.computeIoU)

    def computeOks(self, imgId: Any, catId: Any) -> Any:
        """Return the OKS of each detection, in order of falling score, with each object."""
        return self._matrix(imgId, catId, PlainCOCOeval.computeOks)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
        """Return one image's matches as pycocotools does, except that a match with the id 0 counts."""
        if (per_image := self._per_image()) is not None:
            if (cell := per_image.cells.get((imgId, catId if self.params.useCats else -1))) is None:
                return None
            area = per_image.area_of(aRng, maxDet)
            if (
                area is not None
                and self._is_as_matched()
                and per_image.has_matrix(cell, self.ious[imgId, catId])
            ):
                return per_image.record(cell, area)
        return self._evaluate_as_inherited(imgId, catId, aRng, maxDet)

    def _evaluate_as_inherited(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
        keys = [(imgId, label) for label in ([catId] if self.params.useCats else self.params.catIds)]
        zeros = [each for key in keys for each in (*self._gts[key], *self._dts[key]) if each["id"] == 0]
        try:
            for each in zeros:
                each["id"] = MATCHED_TO_ID_ZERO
            record = PlainCOCOeval.evaluateImg(self, imgId, catId, aRng, maxDet)
        finally:
            for each in zeros:
                each["id"] = 0
        for key in ("dtIds", "gtIds") if zeros else ():
            record[key] = [0 if id_ == MATCHED_TO_ID_ZERO else id_ for id_ in record[key]]
        return record

    def accumulate(self, p: Any = None) -> None:
        """Gather the matches into the arrays of `eval`."""
        start, params = time.perf_counter(), self.params if p is None else p
        arrays = None
        with suppress(Unsupported):
            arrays = self._accumulate(params)
        if arrays is None:
            PlainCOCOeval.accumulate(self, p)
            return
        self.eval = {"params": params, "counts": None, "date": time.strftime("%Y-%m-%d %H:%M:%S")} | arrays
        print(f"Accumulating evaluation results...\nDONE (t={time.perf_counter() - start:0.2f}s).")

    def _accumulate(self, params: Any) -> dict[str, Any]:
        if not self._paramsEval or _layout(params) != _layout(self._paramsEval):
            raise Unsupported
        params.catIds = params.catIds if params.useCats == 1 else [-1]
        matches = self._matches
        is_unread = matches and "evalImgs" not in vars(self) and _layout(params) == _layout(matches.params)
        if matches and is_unread and matches.matched:
            return accumulate(matches.matched[1], params)
        return accumulate(table_of(self.evalImgs, params), params)

    def _group_annotations(self) -> None:
        if self._matches is not None:
            prepared = SimpleNamespace(**self._matches.inputs, params=self._matches.params)
            PlainCOCOeval._prepare(prepared)
            self.__dict__.setdefault("_gts", prepared._gts)
            self.__dict__.setdefault("_dts", prepared._dts)

    def _list_ious(self) -> None:
        if self._matches and self._matches.per_image:
            self.__dict__.setdefault("ious", self._matches.per_image.ious())

    def _list_eval_images(self) -> None:
        if self._matches and self._matches.per_image:
            self.__dict__.setdefault("evalImgs", self._matches.per_image.eval_images())


def _snapshot(params: Any) -> Any:
    """Return a deep copy. It is taken for every batch, so what is known to be flat is copied in one go."""
    lists = (params.imgIds, params.catIds, params.maxDets, *params.areaRng)
    return copy.deepcopy(params, {id(flat): flat.copy() for flat in lists if type(flat) is list})


def _settings(params: Any) -> tuple[Any, ...]:
    """Return what the steps read of the parameters, in a form that is quick to compare."""
    sigmas = getattr(params, "kpt_oks_sigmas", None)
    return (
        params.iouType,
        params.maxDets[-1],
        np.asarray(params.iouThrs).tobytes(),
        None if sigmas is None else np.asarray(sigmas).tobytes(),
        None if params.useCats else list(params.catIds),
    )


def _layout(params: Any) -> list[Any]:
    """Return what decides where each result stands in `evalImgs` and in `eval`."""
    return [
        params.useCats,
        list(params.catIds) if params.useCats else None,
        list(map(tuple, params.areaRng)),
        list(params.imgIds),
        list(params.maxDets),
        len(params.iouThrs),
    ]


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
        """Return the similarity of each detection to each object, in a new array; [] without both."""
        return self._own_matrix(cell).copy() if cell is not None and cell.has_pairs else []

    def has_matrix(self, cell: Cell, given: Any) -> bool:
        """Return whether `given` is still what `matrix` gave."""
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
        """Return the index of the area range, if the matching had this one and this cap."""
        ranges = self._params.areaRng
        is_known = cap == self._params.maxDets[-1] and type(bounds) is list and type(ranges[0]) is list
        return ranges.index(bounds) if is_known and bounds in ranges else None

    def _pairs(self) -> tuple[Array, Array]:
        """Return the detection row and the object row of every entry of every cell's matrix."""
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
    """Return what stands for each annotation in a matrix of matches, and last what stands for none."""
    marks = ids.astype(np.float64)
    return np.append(np.where(marks == 0, MATCHED_TO_ID_ZERO, marks), 0)
