"""The optimal LRP error (Oksuz et al., 2018), as its authors' LRP-Error computes it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._matching import Matching, matching_of
from detectval.analysis._reweighting import mean_of_defined
from detectval.analysis._thresholds import rounded_down
from detectval.detection import Evaluation
from detectval.detection._scope import ByClass


@dataclass(frozen=True)
class ClassLRP(Tabulated):
    """A class's least LRP error, its three parts, and the score threshold at which it comes."""

    olrp: float
    localisation: float  # the hits' mean of 1 - IoU
    fp: float  # 1 - precision
    fn: float  # 1 - recall
    score_threshold: float
    _next_score: float = field(repr=False, compare=False)  # the best that is not kept

    @property
    def rounded_threshold(self) -> float:
        """Return the threshold to show to people. It is short, and keeps the very same detections."""
        return rounded_down(self.score_threshold, self._next_score)

    def to_dict(self) -> dict[str, Any]:
        return plain({name: value for name, value in vars(self).items() if name != "_next_score"})


@dataclass(frozen=True, eq=False)
class OptimalLRP(Tabulated):
    """The means of `ClassLRP` over the classes in which each is defined. Lower is better."""

    iou_threshold: float
    olrp: float
    localisation: float
    fp: float
    fn: float
    by_size: Mapping[str, float]
    per_class: Mapping[str, ClassLRP]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"OptimalLRP({self.olrp:.3f} at IoU {self.iou_threshold:g})"


def optimal_lrp(result: Evaluation, *, iou_threshold: float | None = None) -> OptimalLRP:
    """Return oLRP: an error of fit, false alarms and misses together, at each class's best threshold."""
    matching = matching_of(result, iou_threshold)
    whole, *sizes = (_by_class(matching, area) for area in range(len(matching.table.rules.area_ranges)))
    names = [area.name for area in matching.table.rules.area_ranges[1:]]
    olrp, localisation, fp, fn, *_ = mean_of_defined(whole).tolist()
    return OptimalLRP(
        matching.iou_threshold,
        olrp,
        localisation,
        fp,
        fn,
        by_size={name: float(mean_of_defined(each)[0]) for name, each in zip(names, sizes, strict=True)},
        per_class=ByClass(result.classes, [ClassLRP(*row) for row in whole.tolist()]),
    )


def _by_class(matching: Matching, area: int) -> Array:
    """Return the fields of `ClassLRP` in one size range, with a row for each class."""
    table, threshold = matching.table, matching.threshold
    (hit, false_alarm), ious = table.outcomes(threshold, area), table.partners(threshold, area).similarities
    passing = table.rules.passing_by_class(threshold, table.classes.names)
    rows = np.full((len(table.classes), 6), math.nan)
    for label in np.flatnonzero(table.object_counts[:, area]).tolist():
        span, objects = table.span(label), table.object_counts[label, area]
        rows[label, :4] = 1, math.nan, math.nan, 1
        # A false alarm never lowers the error, so the least comes at a hit.
        if len(places := np.flatnonzero(hit[span])):
            hits, alarms = np.arange(1, len(places) + 1), false_alarm[span].cumsum()[places]
            gaps = (1 - ious[span][places]).cumsum()
            errors = (gaps / (1 - passing[label]) + alarms + objects - hits) / (alarms + objects)
            parts = errors, gaps / hits, alarms / (hits + alarms), 1 - hits / objects
            scores, best = matching.scores[span], errors.argmin()
            cut = scores[places[best]]
            rows[label] = *(each[best] for each in parts), cut, scores[scores < cut].max(initial=-math.inf)
    return rows
