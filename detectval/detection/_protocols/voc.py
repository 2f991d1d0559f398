"""PASCAL VOC's rules: the 11-point AP of 2007, and the area under the curve of 2010 onwards."""

from __future__ import annotations

from dataclasses import replace

from detectval.detection._protocols.rules import ANY_AREA, NO_CAP, Protocol, Rules, ap_alone

_RULES = Rules(
    "voc07",
    iou_thresholds=(0.5,),
    area_ranges=ANY_AREA,
    max_detections=(NO_CAP,),
    crowds="ignored",
    difficult="ignored",
    inclusive_pixels=True,
    matching="best-only",
    iou_ties="earlier",
    score_ties="by-row",
    interpolation="voc07",
)

# What DOTA's devkit changes to score quadrilaterals. It has both kinds of AP, and reports the older.
ON_QUADRILATERALS = {"obb": {"inclusive_pixels": False, "match_at": "above-threshold"}}

VOC07 = Protocol(_RULES, {"bbox": {}}, ap_alone)
VOC12 = Protocol(
    replace(_RULES, protocol="voc12", interpolation="voc12"), {"bbox": {}} | ON_QUADRILATERALS, ap_alone
)
