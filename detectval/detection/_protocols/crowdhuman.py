"""CrowdHuman's AP and log-average miss rate, as CrowdDet's toolkit has them."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.data._ids import ABSENT, positions
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols.benchmarks import (
    corners_of,
    mean_over_classes,
    overlap_of,
    require_sizes,
    with_image_sizes,
)
from detectval.detection._protocols.rules import ANY_AREA, AP, NO_CAP, Figures, Overlap, Protocol, Rules
from detectval.detection._scope import Scope

_SIZE_FIELDS = ("image_width", "image_height")  # of detections, since only the results state the sizes
_FPPI = np.logspace(-2, 0, 9).round(4)  # the false alarms per image at which the miss rate is read
_PADDING = 1e-6


def _adapt(scope: Scope, rules: Rules) -> tuple[Scope, Rules]:
    stated = [scope.detections.fields.get(name, np.zeros(1)) for name in _SIZE_FIELDS]
    return scope if np.all(stated) else with_image_sizes(scope), rules


def _clipped_overlap(scope: Scope) -> Overlap:
    found, is_scored = scope.detections, scope.detection_images != ABSENT
    sizes = np.vstack([scope.images.sizes, [0, 0]])  # the last row is for what is ABSENT
    if found.fields.keys() >= set(_SIZE_FIELDS):
        stated = np.column_stack([found.fields[name] for name in _SIZE_FIELDS])
        is_stated = is_scored & stated.all(axis=1)
        sizes[scope.detection_images[is_stated]] = stated[is_stated]
    require_sizes(
        scope, sizes, scope.detection_images[is_scored], "CrowdHuman's rules clip boxes to the image"
    )

    def clipped(corners: Array, own_sizes: Array) -> Array:
        return corners.clip(0, np.where(np.tile(own_sizes, 2), np.hstack([own_sizes - 1, own_sizes]), np.inf))

    return overlap_of(
        clipped(corners_of(found), sizes[scope.detection_images]),
        clipped(corners_of(scope.truth), sizes[scope.object_images]),
        _PADDING,
    )


class _Scorer:
    def __init__(self, table: MatchTable) -> None:
        self._objects = table.objects_by_image()
        listed = positions(table.scope.images.ids, table.scope.truth.images.ids)
        # Equal scores go by the order of the truth's images.
        order = np.lexsort((table.ranks, listed[table.images], -table.scores, table.labels))
        self._curves = {}  # the image of each detection that counts, and whether it is a hit
        self._shape = len(table.classes), len(table.rules.iou_thresholds)
        for label, threshold in np.ndindex(self._shape):
            entries = order[table.span(label)]
            hit, false_alarm = table.outcomes(threshold, span=entries)
            self._curves[label, threshold] = table.images[entries][hit | false_alarm], hit[hit | false_alarm]

    def __call__(self, weights: Array) -> Figures:
        objects = self._objects @ weights
        ap = np.full((*self._shape, weights.shape[1]), np.nan)
        miss_rates = np.full((*ap.shape, len(_FPPI)), np.nan)
        for (label, threshold), (images, is_hit) in self._curves.items():
            for column in np.flatnonzero(objects[label]):
                own, count = weights[:, column].copy(), objects[label, column]
                hits = is_hit.repeat(own.take(images))
                ap[label, threshold, column] = _ap(hits, count)
                miss_rates[label, threshold, column] = _miss_rates(hits, count, int(own.sum()))
        mr = (miss_rates.prod(axis=-1) ** (1 / len(_FPPI))).mean(axis=1)
        metrics = {
            "AP": mean_over_classes(ap.mean(axis=1), objects > 0),
            "MR": mean_over_classes(mr, objects > 0),
        }
        points = {f"MR@{fppi:.2g}": miss_rates[..., at].mean(axis=1) for at, fppi in enumerate(_FPPI)}
        return Figures(metrics, ap, {"MR": mr} | points)


def _ap(is_hit: Array, objects: float) -> float:
    """Return the trapezoids under the raw curve. They start at the first detection, which so adds nothing."""
    places = np.flatnonzero(is_hit)
    hits, places = np.arange(1, len(places) + 1)[places > 0], places[places > 0]
    return float((hits / (places + 1) + (hits - 1) / places).sum() / 2 / objects)


def _miss_rates(is_hit: Array, objects: float, images: int) -> Array:
    """Return the miss rate at the first detection that reaches each of `_FPPI`, or else at the last."""
    alarms = np.flatnonzero(~is_hit)[: images + 1]
    reached = np.searchsorted(np.arange(1, len(alarms) + 1) / images, _FPPI)
    hits_before = np.append(alarms - np.arange(len(alarms)), np.count_nonzero(is_hit))
    return 1 - hits_before[reached] / objects


_RULES = Rules(
    "crowdhuman",
    iou_thresholds=(0.5,),
    area_ranges=ANY_AREA,
    max_detections=(NO_CAP,),
    match_at="above-threshold",
    iou_ties="earlier",
    interpolation="crowdhuman",
)

CROWDHUMAN = Protocol(
    _RULES,
    {"bbox": {}},
    lambda rules: {"AP": AP, "MR": AP},
    adapt=_adapt,
    overlap=_clipped_overlap,
    scorer=_Scorer,
    fields=_SIZE_FIELDS,
    fixed=("area_ranges",),
    note="MR is the log-average miss rate from 0.01 to 1 false alarm per image; lower is better.",
    official_note="CrowdHuman's official figures are those of --protocol crowdhuman.",
)
