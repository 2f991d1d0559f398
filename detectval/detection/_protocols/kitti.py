"""The rules of KITTI's 2D benchmark, as its devkit has had them since October 2019.

The devkit matches object by object, and anew at each score. So its figures come from `kitti_matching`. The
match table, which counts and pictures show, holds the moderate level as the usual matcher sees it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._text import listing
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._ids import ABSENT, positions
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols.benchmarks import (
    corners_of,
    image_places,
    mean_over_classes,
    overlap_of,
    require_own_labels,
)
from detectval.detection._protocols.kitti_matching import PLACES, Curve, Pairs, pairs_of
from detectval.detection._protocols.rules import (
    ANY_AREA,
    AP,
    NO_CAP,
    Figures,
    Overlap,
    Protocol,
    RowFilter,
    Rules,
)
from detectval.detection._scope import Scope, without
from detectval.errors import InputError, Notice


class _Level(NamedTuple):
    height: float
    occlusion: int
    truncation: float


_LEVELS = {"easy": _Level(40, 0, 0.15), "moderate": _Level(25, 1, 0.3), "hard": _Level(25, 2, 0.5)}
_RANKED_BY = "moderate"
_CLASSES = ("car", "pedestrian", "cyclist")
_NEIGHBOURS = {"van": "car", "person_sitting": "pedestrian"}  # objects that are ignored for a class
_FIELDS = ("occlusion", "truncation")
_POINTS = {"AP": slice(1, None), "AP11": slice(None, None, 4)}  # the places that each AP is the mean of


def _ids_named(classes: Classes, *names: str) -> Array:
    return classes.ids[np.array([name.lower() in names for name in classes.names], bool)]


def _is_of(table: GroundTruth | Detections, class_ids: Array) -> Array:
    return positions(table.class_ids, class_ids) != ABSENT


def _adapt(scope: Scope, rules: Rules) -> tuple[Scope, Rules]:
    """Keep the three classes, and put each neighbour's objects under its class."""
    truth, found = scope.truth, scope.detections
    classes = scope.classes.take(positions(scope.classes.ids, _ids_named(scope.classes, *_CLASSES)) != ABSENT)
    if len(scope.classes) and not len(classes):
        raise InputError(
            f"KITTI's rules score Car, Pedestrian and Cyclist, not {listing(scope.classes.names, repr)}"
        )
    labels, found_labels = (positions(table.class_ids, classes.ids) for table in (truth, found))
    for neighbour, name in _NEIGHBOURS.items():
        for label in positions(_ids_named(classes, name), classes.ids)[:1]:
            labels[_is_of(truth, _ids_named(truth.classes, neighbour)) & ~truth.crowd] = label
    return replace(
        scope,
        classes=classes,
        object_images=without(labels == ABSENT, image_places(scope, truth)),
        object_classes=labels,
        detection_images=without(found_labels == ABSENT, scope.detection_images),
        detection_classes=found_labels,
    ), rules


def _counts_at(scope: Scope, level: _Level) -> Array:
    """Return which objects count at a level."""
    truth = scope.truth
    occlusion, truncation = (truth.fields.get(name, 0) for name in _FIELDS)
    is_within = (
        (truth.boxes[:, 3] > level.height) & (occlusion <= level.occlusion) & (truncation <= level.truncation)
    )
    return is_within & _is_of(truth, scope.classes.ids) & ~truth.crowd & (scope.object_images != ABSENT)


def _is_short(scope: Scope, level: _Level) -> Array:
    return np.abs(scope.detections.boxes[:, 3]) < level.height


def _filter_rows(scope: Scope, rules: Rules) -> RowFilter:
    level = _LEVELS[_RANKED_BY]
    return RowFilter(dropped_detections=_is_short(scope, level), ignored_objects=~_counts_at(scope, level))


def _overlap(scope: Scope) -> Overlap:
    return overlap_of(corners_of(scope.detections), corners_of(scope.truth))


class _Scorer:
    def __init__(self, table: MatchTable) -> None:
        scope, self._names = table.scope, table.classes.names
        self._shape = len(table.classes), len(table.rules.iou_thresholds)
        images = image_places(scope, scope.detections)
        pairs = pairs_of(scope, images, _overlap(scope))
        self._curves = {
            (name, label, threshold): _curve(scope, images, pairs, level, label, passing)
            for name, level in _LEVELS.items()
            for threshold in range(self._shape[1])
            for label, passing in enumerate(table.rules.passing_by_class(threshold, self._names))
        }

    def __call__(self, weights: Array) -> Figures:
        precisions = {name: np.empty((*self._shape, weights.shape[1], PLACES)) for name in _LEVELS}
        has_objects = {name: np.empty((self._shape[0], weights.shape[1]), bool) for name in _LEVELS}
        for (level, label, threshold), curve in self._curves.items():
            precisions[level][label, threshold] = [curve.precisions(own) for own in weights.T.copy()]
            has_objects[level][label] = weights[curve.object_images].any(axis=0)
        metrics, by_class = {}, {}
        for prefix, places in _POINTS.items():
            for level in _LEVELS:
                values = by_class[f"{prefix}_{level}"] = precisions[level][..., places].mean(axis=(1, 3))
                metrics[f"{prefix}_{level}"] = mean_over_classes(values, has_objects[level])
        ap = precisions[_RANKED_BY][..., _POINTS["AP"]].mean(axis=3)
        return Figures(
            {"AP": metrics[f"AP_{_RANKED_BY}"]} | metrics, ap, by_class, tuple(self._notices(by_class))
        )

    def _notices(self, by_class: dict[str, Array]) -> Iterator[Notice]:
        few, undefined = [], []
        for level, label in product(_LEVELS, range(len(self._names))):
            name, count = f"{self._names[label]} at {level}", len(self._curves[level, label, 0].object_images)
            if 0 < count < PLACES:
                few.append(f"{name} has {count}")
            if count and math.isnan(by_class[f"AP_{level}"][label, 0]):
                undefined.append(name)
        if few:
            message = f"With n objects, fewer than {PLACES}, even a perfect detector's AP is (n - 1) / 40"
            yield Notice("few-objects", f"{message}: {', '.join(few)}.")
        if undefined:
            cause = "at one of its scores, all detections go to ignored objects"
            yield Notice("precision-undefined", f"As in the devkit, {undefined[0]} has no AP: {cause}.")


def _curve(scope: Scope, images: Array, pairs: Pairs, level: _Level, label: int, passing: float) -> Curve:
    is_short = _is_short(scope, level)
    is_regular = (scope.detection_classes == label) & (images != ABSENT) & ~is_short
    own = pairs.where((scope.object_classes[pairs.objects] == label) & (pairs.overlaps >= passing))
    is_dont_care = scope.truth.crowd[own.objects]
    can_be_false = is_regular.copy()
    can_be_false[own.detections[is_dont_care]] = False
    candidates = own.where(~is_dont_care & (is_regular | is_short)[own.detections])
    counts = _counts_at(scope, level) & (scope.object_classes == label)
    return Curve(scope, images, candidates, counts, is_regular, can_be_false)


_RULES = Rules(
    "kitti",
    iou_thresholds=(0.5,),
    class_thresholds=(("Car", 0.7),),
    area_ranges=ANY_AREA,
    max_detections=(NO_CAP,),
    match_at="above-threshold",
    iou_ties="earlier",
    interpolation="kitti",
    recall_points=tuple(np.linspace(0, 1, PLACES).tolist()),
)

KITTI = Protocol(
    _RULES,
    {"bbox": {}},
    lambda rules: dict.fromkeys(
        ["AP", *(f"{prefix}_{level}" for prefix in _POINTS for level in _LEVELS)], AP
    ),
    adapt=_adapt,
    filter_rows=_filter_rows,
    check_truth=partial(
        require_own_labels, fields=_FIELDS, lacking="KITTI's truncation, occlusion and DontCare"
    ),
    overlap=_overlap,
    scorer=_Scorer,
    fields=_FIELDS,
    fixed=("area_ranges", "max_detections", "class_agnostic"),
    note="AP is at 40 recall points and AP11 at 11. Plain AP and the counts are of the moderate level. KITTI "
    "itself ranks each class alone.",
    official_note="KITTI's official figures are those of --protocol kitti.",
)
