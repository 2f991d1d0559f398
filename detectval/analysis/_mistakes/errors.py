"""The error types of TIDE (Bolya et al., 2020), and the AP that each costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.analysis._matches import NO_OBJECT, OTHER_CLASS, SAME_CLASS, Matches, matches_of
from detectval.analysis._statistics.reweighting import mean_of_defined
from detectval.analysis._weighted_ap import plain_ap
from detectval.detection import Evaluation
from detectval.errors import InputError

BACKGROUND_IOU = 0.1
_ALARM_TYPES = ("class", "localisation", "both", "duplicate", "background")
_CLASS, _LOCALISATION, _BOTH, _DUPLICATE, _BACKGROUND = range(len(_ALARM_TYPES))
_NO_ERROR = -1


@dataclass(frozen=True, eq=False)
class ErrorBreakdown:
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


class _Diagnosis(NamedTuple):
    """By detection."""

    types: Array
    targets: Array  # the object that it would hit if fixed, or NO_OBJECT if a fix removes it


def error_breakdown(
    result: Evaluation, *, iou_threshold: float | None = None, background_iou: float = BACKGROUND_IOU
) -> ErrorBreakdown:
    """Sort every false alarm and miss into a type, and score the result again with each type fixed."""
    matches = matches_of(result, iou_threshold)
    matches.require_boxes("the error breakdown")
    if not isinstance(background_iou, Real) or not 0 < float(background_iou) <= 1:
        raise InputError(f"background_iou is a fraction above 0 and up to 1, not {background_iou!r}")
    types, targets = _diagnose(matches, background_iou)
    undetected = matches.counted & np.isneginf(matches.found_at)
    missed = undetected.copy()
    missed[targets[targets != NO_OBJECT]] = False

    ap, costs, counts = _ap_after(matches), {}, {}
    for code, name in enumerate(_ALARM_TYPES):
        chosen = types == code
        costs[name] = _ap_after(matches, chosen, np.where(chosen, targets, NO_OBJECT)) - ap
        counts[name] = int(chosen.sum())
    costs["missed"], counts["missed"] = _ap_after(matches, forgiven=missed) - ap, int(missed.sum())
    return ErrorBreakdown(
        matches.iou_threshold,
        float(background_iou),
        ap,
        costs,
        counts,
        false_alarm_cost=_ap_after(matches, matches.false_alarm) - ap,
        miss_cost=_ap_after(matches, forgiven=undetected) - ap,
    )


def _diagnose(matches: Matches, background_iou: float) -> _Diagnosis:
    alarms, iou = np.flatnonzero(matches.false_alarm), matches.iou_threshold
    own, other = matches.nearest(alarms, SAME_CLASS), matches.nearest(alarms, OTHER_CLASS)
    first_that_holds = {
        _LOCALISATION: (own.ious >= background_iou) & (own.ious < iou),
        _CLASS: (other.ious >= iou) & (other.objects != NO_OBJECT),
        _DUPLICATE: (own.ious >= iou) & (own.objects != NO_OBJECT),
        _BACKGROUND: np.maximum(own.ious, other.ious) <= background_iou,
    }
    types, targets = np.full(len(matches.hit), _NO_ERROR), np.full(len(matches.hit), NO_OBJECT)
    types[alarms] = np.select(list(first_that_holds.values()), list(first_that_holds), _BOTH)

    # An object without a hit goes to the best-scored detection that nearly found it, of either type.
    aims = np.select(
        [types[alarms] == _LOCALISATION, types[alarms] == _CLASS], [own.objects, other.objects], NO_OBJECT
    )
    near = np.flatnonzero(aims != NO_OBJECT)
    near = near[np.isneginf(matches.found_at[aims[near]])]
    near = near[np.lexsort((matches.table.rows[alarms[near]], -matches.scores[alarms[near]]))]
    claimed, firsts = np.unique(aims[near], return_index=True)
    targets[alarms[near[firsts]]] = claimed
    return _Diagnosis(types, targets)


def _ap_after(
    matches: Matches,
    removed: Array | None = None,
    targets: Array | None = None,
    forgiven: Array | None = None,
) -> float:
    """AP once the `removed` detections are gone or hit their `targets`, and `forgiven` objects are gone."""
    table, labels, hit = matches.table, matches.found.labels.copy(), matches.hit.copy()
    if targets is not None:
        fixed = targets != NO_OBJECT
        labels[fixed], hit[fixed] = matches.objects.labels[targets[fixed]], True
    kept = np.flatnonzero(hit | (matches.false_alarm if removed is None else matches.false_alarm & ~removed))
    if (labels != matches.found.labels).any():
        by_image = [matches.found.images[kept]] if table.rules.score_ties == "by-image" else []
        kept = kept[np.lexsort((table.rows[kept], *by_image, -matches.scores[kept], labels[kept]))]
    counted = matches.counted if forgiven is None else matches.counted & ~forgiven
    objects = np.bincount(matches.objects.labels[counted], minlength=len(table.classes))
    return float(mean_of_defined(plain_ap(labels[kept], hit[kept], objects, table.rules)))
