"""The rules of VisDrone-DET, as version 1.0.4 of its toolkit has them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval.data._ids import ABSENT
from detectval.detection._average_precision import HIT, RankedOutcomes, weighted_ap
from detectval.detection._matching.match import match
from detectval.detection._matching.table import MatchTable
from detectval.detection._metrics import outcome_codes
from detectval.detection._ordering import group
from detectval.detection._protocols.benchmarks import (
    image_places,
    mean_over_classes,
    require_own_labels,
    require_sizes,
    with_image_sizes,
)
from detectval.detection._protocols.rules import (
    ANY_AREA,
    AP,
    AR,
    Figures,
    Metric,
    Protocol,
    RowFilter,
    Rules,
    at_named_thresholds,
)
from detectval.detection._scope import Scope, without

# The reader makes a crowd of each class from a region, and from one of the "others". This field has the
# class that the row had in the file.
_CATEGORY = "category"
_REGION, _OTHERS = 0, 11


def _metrics(rules: Rules) -> dict[str, Metric]:
    recalls = {f"AR{cap}": AR._replace(cap=index) for index, cap in enumerate(rules.max_detections)}
    return {"AP": AP} | at_named_thresholds("AP", AP) | recalls


def _filter_rows(scope: Scope, rules: Rules) -> RowFilter:
    truth, found = scope.truth, scope.detections
    categories = truth.fields.get(_CATEGORY, np.where(truth.crowd, _REGION, ABSENT))
    images = np.concatenate([image_places(scope, truth), image_places(scope, found)])
    is_region = np.append(categories == _REGION, np.zeros(len(found), bool))
    is_deleted = _half_in_regions(scope, np.vstack([truth.boxes, found.boxes]), images, is_region)
    # The cap takes the rows that are left in the file's order, those of unscored classes too.
    rows, starts = group(without(is_deleted, images)[len(truth) :], len(scope.images))
    is_beyond = np.ones(len(found), bool)
    is_beyond[rows[concat_ranges(starts[:-1], np.minimum(np.diff(starts), rules.max_detections[-1]))]] = False
    return RowFilter(is_deleted[: len(truth)] | np.isin(categories, (_REGION, _OTHERS)), is_beyond)


def _half_in_regions(scope: Scope, boxes: Array, images: Array, is_region: Array) -> Array:
    """Return which boxes lie at least half in their image's regions, on the toolkit's grid of pixels."""
    boxes, is_inside = np.maximum(np.floor(boxes + 0.5), 1), np.zeros(len(boxes), bool)
    rows, starts = group(images, len(scope.images))
    with_regions = np.unique(images[is_region & (images != ABSENT)])
    require_sizes(
        scope, scope.images.sizes, with_regions, "VisDrone's rules cut ignored regions to the image"
    )
    for image in with_regions.tolist():
        own, size = rows[starts[image] : starts[image + 1]], scope.images.sizes[image]
        regions, sides = boxes[own[is_region[own]]], boxes[own, 2:]
        # Pixels are numbered from 1, and a region includes both of its ends.
        painted = np.hstack([regions[:, :2] - 1, regions[:, :2] + regions[:, 2:]]).clip(max=np.tile(size, 2))
        corners = np.minimum(boxes[own, :2], size)
        is_inside[own] = 2 * _area_in_union(np.hstack([corners, corners + sides]), painted) >= sides.prod(
            axis=1
        )
    return is_inside


def _area_in_union(boxes: Array, regions: Array) -> Array:
    """Return each xyxy box's area within any of the regions, whose edges cut the plane into cells."""
    lengths, is_covered = [], []
    for axis in range(2):
        edges = np.unique(regions[:, axis::2])
        lengths.append(np.diff(edges.clip(boxes[:, axis, None], boxes[:, axis + 2, None])))
        is_covered.append((regions[:, axis, None] <= edges[:-1]) & (edges[1:] <= regions[:, axis + 2, None]))
    return (lengths[0] @ (is_covered[0].T @ is_covered[1]) * lengths[1]).sum(axis=1)


class _Scorer:
    def __init__(self, table: MatchTable) -> None:
        rules, outcomes = table.rules, outcome_codes(table, 0, slice(None))
        self._rules, self._objects = rules, table.objects_by_image()
        self._ranked = RankedOutcomes(
            table.starts, table.images, np.arange(len(outcomes), dtype=np.int32), outcomes
        )
        # In a file that is not sorted, rows past a cap can take objects from those within it.
        capped = (
            match(table.scope, replace(rules, max_detections=(cap,))) for cap in rules.max_detections[:-1]
        )
        self._hits = [self._hits_by_image(each) for each in (*capped, table)]

    def _hits_by_image(self, table: MatchTable) -> Array:
        """Return the hits as [class, image], as a mean over the thresholds."""
        hits = np.zeros(self._objects.shape)
        np.add.at(
            hits, (table.labels, table.images), (outcome_codes(table, 0, slice(None)) == HIT).mean(axis=1)
        )
        return hits

    def __call__(self, weights: Array) -> Figures:
        objects, metrics = self._objects @ weights, {}
        ap = weighted_ap(self._ranked, weights, objects, self._rules)
        images_with_class = np.sign(self._objects) @ weights
        for name, metric in _metrics(self._rules).items():
            if metric.is_recall:
                values = self._hits[metric.cap] @ weights / np.maximum(objects, 1)
            elif metric.iou_threshold is None:
                values = ap.mean(axis=1)
            else:
                index = self._rules.threshold_index(metric.iou_threshold)
                values = np.full(objects.shape, np.nan) if index is None else ap[:, index]
            metrics[name] = mean_over_classes(values, images_with_class)
        return Figures(metrics, ap)


_RULES = Rules(
    "visdrone",
    area_ranges=ANY_AREA,
    max_detections=(1, 10, 100, 500),
    cap_per="image-rows",
    crowds="missed",
    interpolation="voc12",
)

VISDRONE = Protocol(
    _RULES,
    {"bbox": {}},
    _metrics,
    adapt=lambda scope, rules: (with_image_sizes(scope), rules),
    filter_rows=_filter_rows,
    check_truth=partial(require_own_labels, fields=[_CATEGORY], lacking="VisDrone's ignored regions"),
    scorer=_Scorer,
    fields=(_CATEGORY,),
    fixed=("area_ranges",),
    note="As in VisDrone's toolkit, a class weighs as much as the number of images that have it.",
    official_note="VisDrone's official figures are those of --protocol visdrone.",
)
