"""The protocols. Each is one file here and one line in `_members.py`."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from detectval._arrays import require_choice
from detectval._decisions import decide, settle
from detectval._members import PROTOCOL_HOMES, Members
from detectval._shapes import IOU_TYPES
from detectval.data import GroundTruth
from detectval.data._lists import has_nominal_sizes
from detectval.detection._protocols.rules import (
    RULE_OPTIONS,
    AreaRange,
    Metric,
    Protocol,
    Rules,
    with_options,
)
from detectval.detection._scope import Scope
from detectval.errors import InputError
from detectval.reading._iou_type import implied_iou_type

PROTOCOLS: Members[Protocol] = Members(__name__, PROTOCOL_HOMES)
_USUAL_IOU_TYPE = "bbox"
_DEFAULTS = ("lvis", "openimages")  # before COCO's, for the truth that they are made for
_WITHOUT_PROTOCOL = {"widerface": "No protocol here gives WIDER FACE's official figures."}


def rules_for(protocol: str = "coco", *, iou_type: str = _USUAL_IOU_TYPE, **options: Any) -> Rules:
    """Return a protocol's rules with the user's changes, which are those of `with_options`."""
    iou_type = iou_type_under(protocol, iou_type)
    chosen = PROTOCOLS[protocol]
    if refused := chosen.refused(options):
        raise InputError(f"the {protocol} protocol does not take the option {refused[0]}")
    return with_options(replace(chosen.rules, iou_type=iou_type, **chosen.iou_types[iou_type]), **options)


def choose_rules(
    truth: GroundTruth | None,
    shapes: Collection[str] = (),
    *,
    has_boxes: bool = True,
    protocol: str | None = None,
    iou_type: str | None = None,
    **options: Any,
) -> Rules:
    """Return the rules to score by. The protocol and the IoU type follow the input, unless they are given.

    `shapes` are the IoU types that the detections have shapes for. Of `options`, which may be any of those of
    `evaluate`, the ones that change rules are applied.
    """
    if protocol is not None:
        require_choice(protocol, "protocol", PROTOCOLS)
    implied = None if truth is None else implied_iou_type(truth, shapes, has_boxes=has_boxes)
    fitting = (
        name
        for name in _DEFAULTS
        if truth is not None and suits(PROTOCOLS[name], truth)
        if (iou_type or _USUAL_IOU_TYPE) in PROTOCOLS[name].iou_types
    )
    protocol = settle("protocol", user=protocol, file=next(fitting, None), default="coco")
    if truth is not None:
        _note_official_protocol(truth, protocol)
    iou_type = settle(
        "iou-type",
        user=None if iou_type is None else iou_type_under(protocol, iou_type),
        file=implied if implied in PROTOCOLS[protocol].iou_types else None,
        default=iou_type_under(protocol, _USUAL_IOU_TYPE),
    )
    changes = {name: options[name] for name in RULE_OPTIONS if name in options}
    return rules_for(protocol, iou_type=iou_type, **changes)


def _format_of(truth: GroundTruth) -> str:
    """Return the name of the truth's format, spelt as a protocol's would be."""
    return next((each.answer for each in truth.reading if each.question == "truth-format"), "").replace(
        "-", ""
    )


def _note_official_protocol(truth: GroundTruth, chosen: str) -> None:
    """Record which protocol gives the official figures of a benchmark's own files, unless that is chosen."""
    name = _format_of(truth)
    if name in _WITHOUT_PROTOCOL:
        decide("official-protocol", "none", "file", _WITHOUT_PROTOCOL[name])
    elif name != chosen and name in PROTOCOLS and PROTOCOLS[name].official_note:
        decide("official-protocol", name, "file", PROTOCOLS[name].official_note)


def suits(protocol: Protocol, truth: GroundTruth) -> bool:
    """Return whether a protocol is for any truth, or for such as this."""
    if protocol.is_made_for:
        return protocol.is_made_for(truth)
    return not protocol.official_note or _format_of(truth) == protocol.rules.protocol


def iou_type_under(protocol: str, iou_type: str) -> str:
    """Check `iou_type`. A protocol that scores no upright boxes takes its own shape for the default."""
    require_choice(protocol, "protocol", PROTOCOLS)
    require_choice(iou_type, "iou_type", IOU_TYPES)
    scored = list(PROTOCOLS[protocol].iou_types)
    if iou_type in scored:
        return iou_type
    if iou_type == _USUAL_IOU_TYPE:
        return scored[0]
    others = [name for name, other in PROTOCOLS.items() if iou_type in other.iou_types]
    nouns = dict.fromkeys(IOU_TYPES[name].noun for name in scored)
    raise InputError(
        f"the {protocol} protocol scores {' or '.join(nouns)} only; {iou_type} needs one of the protocols "
        f"{', '.join(others)}"
    )


def adapted(scope: Scope, rules: Rules) -> tuple[Scope, Rules]:
    """Return the truth and the rules as the protocol fits them to each other."""
    scope, rules = PROTOCOLS[rules.protocol].adapt(scope, rules)
    if has_nominal_sizes(scope.images):  # no object is known to be small or large, so those ranges are empty
        everything, *sizes = rules.area_ranges
        rules = replace(
            rules, area_ranges=(everything, *(AreaRange(each.name, math.inf, math.inf) for each in sizes))
        )
    return scope, replace(rules, set_by_truth=()) if rules.set_by_truth else rules


def metrics_of(rules: Rules) -> dict[str, Metric]:
    """Return the names of a protocol's AP and AR metrics, in order, and what each means."""
    return PROTOCOLS[rules.protocol].metrics(rules)
