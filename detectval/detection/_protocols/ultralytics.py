"""The rules of Ultralytics' `val`, in its releases 8.4.190 and 8.3.100."""

from __future__ import annotations

from dataclasses import replace

from detectval.detection._protocols.rules import ANY_AREA, Protocol, Rules, ap_family

_RULES = Rules(
    "ultralytics",
    area_ranges=ANY_AREA,
    max_detections=(300,),
    cap_per="image",
    crowds="dropped",
    repeated_objects="dropped",
    iou_ties="earlier",
    interpolation="ultralytics",
)

ULTRALYTICS = Protocol(_RULES, {"bbox": {}}, ap_family, reports_peak_f1=True)
ULTRALYTICS_8_3 = replace(
    ULTRALYTICS,
    rules=replace(_RULES, protocol="ultralytics-8.3", matching="best-only", interpolation="ultralytics-8.3"),
)
