"""The protocols. Each is one file here and one line of `PROTOCOLS`."""

from __future__ import annotations

from typing import Any

from detectval._arrays import require_choice
from detectval.detection._protocols.coco import COCO
from detectval.detection._protocols.options import with_options
from detectval.detection._protocols.rules import Metric, Protocol, Rules
from detectval.detection._protocols.ultralytics import ULTRALYTICS, ULTRALYTICS_8_3
from detectval.detection._protocols.voc import VOC07, VOC12

PROTOCOLS: dict[str, Protocol] = {
    "coco": COCO,
    "voc07": VOC07,
    "voc12": VOC12,
    "ultralytics": ULTRALYTICS,
    "ultralytics-8.3": ULTRALYTICS_8_3,
}
IOU_TYPES = tuple(COCO.iou_types)


def rules_for(protocol: str = "coco", *, iou_type: str = "bbox", **options: Any) -> Rules:
    """A protocol's rules with the user's changes, which are those of `with_options`."""
    require_choice(protocol, "protocol", PROTOCOLS)
    require_choice(iou_type, "iou_type", IOU_TYPES)
    return with_options(PROTOCOLS[protocol].rules_for(iou_type), **options)


def metrics_of(rules: Rules) -> dict[str, Metric]:
    """The names of a protocol's AP and AR metrics, in order, and what each means."""
    return PROTOCOLS[rules.protocol].metrics(rules)
