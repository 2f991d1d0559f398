"""The error types of TIDE (Bolya et al., 2020), and the AP that each costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._lane import Lane, lane_of, scattered
from detectval.analysis._neighbours import NONE
from detectval.analysis._statistics.reweighting import mean_of_defined
from detectval.detection import Evaluation
from detectval.detection.internal import plain_ap
from detectval.errors import InputError

BACKGROUND_IOU = 0.1
# An error's code is its place here.
ERROR_TYPES = ("", "class", "localisation", "both", "duplicate", "background", "missed")
NO_ERROR, CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERROR_TYPES))


@dataclass(frozen=True, eq=False)
class ErrorBreakdown(Tabulated):
    """`costs[type]` is what `ap` would gain if that type alone were fixed. Costs do not add up to 1 - AP.

    The types are class, localisation, both, duplicate, background and missed. `counts` are over all scores.
    """

    iou_threshold: float
    background_iou: float
    ap: float
    costs: Mapping[str, float]
    counts: Mapping[str, int]
    false_alarm_cost: float  # of all false alarms together
    miss_cost: float  # of all objects without a hit together

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        costs = ", ".join(f"{name}={cost:.3f}" for name, cost in self.costs.items())
        return f"ErrorBreakdown(AP {self.ap:.3f} at IoU {self.iou_threshold:g}; costs: {costs})"


class Alarms(NamedTuple):
    """The first three are by entry, and say nothing of hits and ignored detections."""

    types: Array
    objects: Array  # the one that it is about, or NONE on the background
    similarities: Array
    nearly_found_by: Array  # by object: the best-scored error of class or localisation on it, or NONE


def error_breakdown(
    result: Evaluation, *, iou_threshold: float | None = None, background_iou: float = BACKGROUND_IOU
) -> ErrorBreakdown:
    """Sort every false alarm and miss into a type, and score the result again with each type fixed."""
    lane = lane_of(result, iou_threshold)
    if not isinstance(background_iou, Real) or not 0 < float(background_iou) <= 1:
        raise InputError(f"background_iou is a fraction above 0 and up to 1, not {background_iou!r}")
    alarms = sort_alarms(lane, background_iou)
    undetected = lane.counted & (lane.hit_by == NONE)
    missed = undetected & (alarms.nearly_found_by == NONE)
    # An object without a hit goes to the detection that nearly found it. Other fixes remove a detection.
    winnable = np.flatnonzero(undetected & ~missed)
    targets = scattered(winnable, alarms.nearly_found_by[winnable], len(lane.hit), NONE)

    ap, costs, counts = _ap_after(lane), {}, {}
    for code in range(CLASS, MISSED):
        chosen, name = alarms.types == code, ERROR_TYPES[code]
        costs[name] = _ap_after(lane, chosen, np.where(chosen, targets, NONE)) - ap
        counts[name] = int(chosen.sum())
    costs["missed"], counts["missed"] = _ap_after(lane, forgiven=missed) - ap, int(missed.sum())
    return ErrorBreakdown(
        lane.iou_threshold,
        float(background_iou),
        ap,
        costs,
        counts,
        false_alarm_cost=_ap_after(lane, lane.false_alarm) - ap,
        miss_cost=_ap_after(lane, forgiven=undetected) - ap,
    )


def sort_alarms(lane: Lane, background_iou: float = BACKGROUND_IOU) -> Alarms:
    own, other, passing = lane.neighbours.own_class, lane.neighbours.other_class, lane.passing_similarity
    is_mixed_up = (other.similarities >= passing) & (other.objects != NONE)
    is_mixed_up[is_mixed_up] = ~lane.has_own_label(np.flatnonzero(is_mixed_up), other.objects[is_mixed_up])
    first_that_holds = {
        NO_ERROR: ~lane.false_alarm,
        LOCALISATION: (own.similarities >= background_iou) & (own.similarities < passing),
        CLASS: is_mixed_up,
        DUPLICATE: (own.similarities >= passing) & (own.objects != NONE),
        BACKGROUND: np.maximum(own.similarities, other.similarities) <= background_iou,
    }
    types = np.select(list(first_that_holds.values()), list(first_that_holds), BOTH).astype(np.int8)
    own_or_other = [(types == LOCALISATION) | (types == DUPLICATE), (types == CLASS) | (types == BOTH)]
    objects = np.select(own_or_other, [own.objects, other.objects], NONE)
    similarities = np.select(own_or_other, [own.similarities, other.similarities], np.nan)

    near = np.flatnonzero((types == LOCALISATION) | (types == CLASS))
    near = near[np.lexsort((lane.rows[near], -lane.scores[near]))]
    aimed_at, firsts = np.unique(objects[near], return_index=True)
    return Alarms(types, objects, similarities, scattered(near[firsts], aimed_at, len(lane.counted), NONE))


def _ap_after(
    lane: Lane, removed: Array | None = None, targets: Array | None = None, forgiven: Array | None = None
) -> float:
    """AP once the `removed` detections are gone or hit their `targets`, and `forgiven` objects are gone."""
    table, labels, hit = lane.table, lane.labels.copy(), lane.hit.copy()
    if targets is not None:
        fixed = targets != NONE
        labels[fixed], hit[fixed] = lane.object_labels[targets[fixed]], True
    kept = np.flatnonzero(hit | (lane.false_alarm if removed is None else lane.false_alarm & ~removed))
    if (labels != lane.labels).any():
        by_image = [lane.images[kept]] if table.rules.score_ties == "by-image" else []
        kept = kept[np.lexsort((lane.rows[kept], *by_image, -lane.scores[kept], labels[kept]))]
    counted = lane.counted if forgiven is None else lane.counted & ~forgiven
    objects = np.bincount(lane.object_labels[counted], minlength=len(table.classes))
    return float(mean_of_defined(plain_ap(labels[kept], hit[kept], objects, table.rules)))
