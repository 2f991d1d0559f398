"""The error types of TIDE (Bolya et al., 2020), and the AP that each costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._matching import NONE, Matching, matching_of, scatter
from detectval.analysis._reweighting import mean_of_defined
from detectval.detection import Evaluation
from detectval.detection._average_precision import plain_ap
from detectval.errors import InputError

BACKGROUND_IOU = 0.1
# An error's code is its place here.
ERROR_TYPES = ("", "class", "localisation", "both", "duplicate", "background", "missed")
NO_ERROR, CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERROR_TYPES))


@dataclass(frozen=True, eq=False)
class ErrorBreakdown(Tabulated):
    """The count and the cost of each type of error.

    The types are class, localisation, both, duplicate, background and missed. `costs[type]` is what `ap`
    would gain if that type alone were fixed, so costs do not add up to 1 - AP. `counts` are over all scores.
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


class FalseAlarms(NamedTuple):
    """What each false alarm is about. The first three columns have a value for each entry."""

    types: Array
    objects: Array  # the one that it is about, or NONE on the background
    similarities: Array
    nearly_found_by: Array  # by object: the best-scored error of class or localisation on it, or NONE


def error_breakdown(
    result: Evaluation, *, iou_threshold: float | None = None, background_iou: float = BACKGROUND_IOU
) -> ErrorBreakdown:
    """Sort every false alarm and miss into a type, and score the result again with each type fixed."""
    matching = matching_of(result, iou_threshold)
    if not isinstance(background_iou, Real) or not 0 < float(background_iou) <= 1:
        raise InputError(f"background_iou is a fraction above 0 and up to 1, not {background_iou!r}")
    alarms = classify_false_alarms(matching, background_iou)
    undetected = matching.counted & (matching.hit_by == NONE)
    missed = undetected & (alarms.nearly_found_by == NONE)
    # An object without a hit goes to the detection that nearly found it. Other fixes remove a detection.
    winnable = np.flatnonzero(undetected & ~missed)
    targets = scatter(winnable, alarms.nearly_found_by[winnable], len(matching.hit), NONE)

    ap, costs, counts = _ap_after(matching), {}, {}
    for code in range(CLASS, MISSED):
        chosen, name = alarms.types == code, ERROR_TYPES[code]
        costs[name] = _ap_after(matching, chosen, np.where(chosen, targets, NONE)) - ap
        counts[name] = int(chosen.sum())
    costs["missed"], counts["missed"] = _ap_after(matching, dropped=missed) - ap, int(missed.sum())
    return ErrorBreakdown(
        matching.iou_threshold,
        float(background_iou),
        ap,
        costs,
        counts,
        false_alarm_cost=_ap_after(matching, matching.false_alarm) - ap,
        miss_cost=_ap_after(matching, dropped=undetected) - ap,
    )


def classify_false_alarms(matching: Matching, background_iou: float = BACKGROUND_IOU) -> FalseAlarms:
    own, other, passing = (
        matching.neighbours.own_class,
        matching.neighbours.other_class,
        matching.passing_similarities,
    )
    is_mixed_up = (other.similarities >= passing) & (other.objects != NONE)
    is_mixed_up[is_mixed_up] = ~matching.has_own_label(
        np.flatnonzero(is_mixed_up), other.objects[is_mixed_up]
    )
    first_that_holds = {
        NO_ERROR: ~matching.false_alarm,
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
    near = near[np.lexsort((matching.rows[near], -matching.scores[near]))]
    aimed_at, firsts = np.unique(objects[near], return_index=True)
    return FalseAlarms(
        types, objects, similarities, scatter(near[firsts], aimed_at, len(matching.counted), NONE)
    )


def _ap_after(
    matching: Matching,
    removed: Array | None = None,
    targets: Array | None = None,
    dropped: Array | None = None,
) -> float:
    """Return AP once `removed` detections are gone or hit their `targets`, and `dropped` objects are gone."""
    table, labels, hit = matching.table, matching.labels.copy(), matching.hit.copy()
    if targets is not None:
        fixed = targets != NONE
        labels[fixed], hit[fixed] = matching.object_labels[targets[fixed]], True
    kept = np.flatnonzero(
        hit | (matching.false_alarm if removed is None else matching.false_alarm & ~removed)
    )
    if (labels != matching.labels).any():
        by_image = [matching.images[kept]] if table.rules.score_ties == "by-image" else []
        kept = kept[np.lexsort((matching.rows[kept], *by_image, -matching.scores[kept], labels[kept]))]
    counted = matching.counted if dropped is None else matching.counted & ~dropped
    objects = np.bincount(matching.object_labels[counted], minlength=len(table.classes))
    return float(mean_of_defined(plain_ap(labels[kept], hit[kept], objects, table.rules)))
