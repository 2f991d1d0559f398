"""The protocols. Each is one file here and one line of `PROTOCOLS`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from detectval._arrays import require_choice
from detectval._shapes import IOU_TYPES
from detectval.detection._protocols.coco import COCO
from detectval.detection._protocols.dota import DOTA
from detectval.detection._protocols.lvis import LVIS, LVIS_FIXED
from detectval.detection._protocols.openimages import OPEN_IMAGES
from detectval.detection._protocols.options import with_options
from detectval.detection._protocols.rules import Metric, Protocol, Rules
from detectval.detection._protocols.ultralytics import ULTRALYTICS, ULTRALYTICS_8_3
from detectval.detection._protocols.voc import VOC07, VOC12
from detectval.detection._scoping import Scope
from detectval.errors import InputError

PROTOCOLS: dict[str, Protocol] = {
    "coco": COCO,
    "voc07": VOC07,
    "voc12": VOC12,
    "ultralytics": ULTRALYTICS,
    "ultralytics-8.3": ULTRALYTICS_8_3,
    "lvis": LVIS,
    "lvis-fixed": LVIS_FIXED,
    "openimages": OPEN_IMAGES,
    "dota": DOTA,
}
_USUAL_IOU_TYPE = "bbox"


def rules_for(protocol: str = "coco", *, iou_type: str = _USUAL_IOU_TYPE, **options: Any) -> Rules:
    """A protocol's rules with the user's changes, which are those of `with_options`."""
    iou_type = iou_type_under(protocol, iou_type)
    chosen = PROTOCOLS[protocol]
    return with_options(replace(chosen.rules, iou_type=iou_type, **chosen.iou_types[iou_type]), **options)


def iou_type_under(protocol: str, iou_type: str) -> str:
    """`iou_type`, checked. A protocol that scores no upright boxes takes its own shape for the default."""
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
    """The truth and the rules as the protocol fits them to each other."""
    scope, rules = PROTOCOLS[rules.protocol].adapt(scope, rules)
    return scope, replace(rules, set_by_truth=()) if rules.set_by_truth else rules


def metrics_of(rules: Rules) -> dict[str, Metric]:
    """The names of a protocol's AP and AR metrics, in order, and what each means."""
    return PROTOCOLS[rules.protocol].metrics(rules)
