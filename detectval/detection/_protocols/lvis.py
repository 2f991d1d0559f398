"""The rules of LVIS, as lvis-api has them, and its fixed AP (Dave et al., 2021)."""

from __future__ import annotations

from dataclasses import replace

from detectval._arrays import Array
from detectval.data import GroundTruth
from detectval.data._ids import ABSENT, positions
from detectval.detection._ordering import beyond_cap
from detectval.detection._protocols.federated import (
    NOT_EXHAUSTIVE,
    NOT_PRESENT,
    Cells,
    detections_in,
    listed_cells,
)
from detectval.detection._protocols.rules import (
    AP,
    AR,
    FREQUENCY,
    Metric,
    Protocol,
    RowFilter,
    Rules,
    ap_family,
    by_size,
)
from detectval.detection._scope import Scope, without
from detectval.errors import InputError

_FREQUENCIES = ("r", "c", "f")  # rare, common and frequent


def _metrics(rules: Rules) -> dict[str, Metric]:
    by_frequency = {f"AP{group}": AP._replace(frequency=group) for group in _FREQUENCIES}
    return ap_family(rules) | by_frequency | {"AR": AR} | by_size("AR", AR, rules)


def _has_lists(truth: GroundTruth) -> bool:
    return NOT_EXHAUSTIVE in truth.images.fields


def _require_facts(scope: Scope) -> None:
    for field in (NOT_PRESENT, NOT_EXHAUSTIVE):
        lists = scope.images.fields.get(field, [None] * len(scope.images))
        if lacking := [row for row, listed in enumerate(lists) if listed is None]:
            raise InputError(
                f"LVIS's rules need {field} for every image, but {len(lacking):,} of {len(lists):,} have "
                f"none, such as {scope.images.ids.item(lacking[0])!r}"
            )
    frequencies = scope.classes.fields.get(FREQUENCY, [None] * len(scope.classes))
    for name, frequency in zip(scope.classes.names, frequencies, strict=True):
        if frequency not in _FREQUENCIES:
            raise InputError(
                f"LVIS's rules need a {FREQUENCY} of r, c or f for every class, but {name!r} has "
                f"{'none' if frequency is None else repr(frequency)}"
            )


def _beyond_cap(scope: Scope, rules: Rules) -> Array:
    """Return a mask of the detections past the cap. Those that will not be scored use up places too."""
    found, cap = scope.detections, rules.max_detections[-1]
    if rules.cap_per == "whole-class":
        return beyond_cap(scope.detection_classes, len(scope.classes), found.scores, cap)
    images = scope.detection_images
    if images.min(initial=0) == ABSENT:
        images = positions(found.image_ids, scope.images.ids)
    return beyond_cap(images, len(scope.images), found.scores, cap)


def _filter_rows(scope: Scope, rules: Rules) -> RowFilter:
    _require_facts(scope)
    # lvis-api loads only the annotations and results whose area is above 0.
    found, is_empty = scope.detections, scope.truth.areas <= 0
    areas = found.boxes[:, 2] * found.boxes[:, 3] if found.areas is None else found.areas
    with_objects = Cells(without(is_empty, scope.object_images), scope.object_classes)
    is_checked = detections_in(scope, with_objects, listed_cells(scope, NOT_PRESENT))
    return RowFilter(
        dropped_objects=is_empty,
        dropped_detections=~is_checked | (areas <= 0) | _beyond_cap(scope, rules),
        ignore_if_unmatched=detections_in(scope, listed_cells(scope, NOT_EXHAUSTIVE)),
    )


_RULES = Rules("lvis", max_detections=(300,), cap_per="image", crowds="counted", difficult="ignored-once")

LVIS = Protocol(
    _RULES,
    {"bbox": {}, "segm": {}, "boundary": {}},
    _metrics,
    filter_rows=_filter_rows,
    is_made_for=_has_lists,
)

_SIZED_BY_MASKS = {"detection_sizes": "shapes"}
LVIS_FIXED = replace(
    LVIS,
    rules=replace(_RULES, protocol="lvis-fixed", max_detections=(10_000,), cap_per="whole-class"),
    iou_types={"bbox": {}, "segm": _SIZED_BY_MASKS, "boundary": _SIZED_BY_MASKS},
)
