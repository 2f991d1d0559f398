"""COCO's rules, as pycocotools 2.0.11 has them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from detectval._shapes import IOU_TYPES
from detectval.detection._protocols.rules import (
    AR,
    COCO_AREAS,
    Metric,
    Protocol,
    Rules,
    ap_family,
    at_named_thresholds,
    by_size,
)
from detectval.detection._scope import Scope

# Nose, then both eyes, ears, shoulders, elbows, wrists, hips, knees and ankles. Dividing gives COCO's bits.
PERSON_SIGMAS = tuple(
    (np.repeat([0.26, 0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], 2)[1:] / 10).tolist()
)

_KEYPOINT_RULES = {
    "area_ranges": tuple(area for area in COCO_AREAS if area.name != "small"),
    "max_detections": (20,),
    "keypoint_sigmas": PERSON_SIGMAS,
    "set_by_truth": ("keypoint_sigmas",),
}


def _adapt(scope: Scope, rules: Rules) -> tuple[Scope, Rules]:
    """Take the data set's own keypoint sigmas, if it states any."""
    stated = "keypoint_sigmas" in rules.set_by_truth and scope.truth.origin.keypoint_sigmas
    return scope, replace(rules, keypoint_sigmas=stated) if stated else rules


def _metrics(rules: Rules) -> dict[str, Metric]:
    if rules.keypoint_sigmas:  # poses have one cap, and so their recall goes by threshold
        recalls = {"AR": AR} | at_named_thresholds("AR", AR)
    else:
        recalls = {f"AR{cap}": AR._replace(cap=index) for index, cap in enumerate(rules.max_detections)}
    return ap_family(rules) | recalls | by_size("AR", AR, rules)


_IOU_TYPES: dict[str, dict[str, Any]] = {
    name: {"difficult": "ignored-once"} if each.heeds_ignore else {} for name, each in IOU_TYPES.items()
}

COCO = Protocol(Rules(), _IOU_TYPES | {"keypoints": _KEYPOINT_RULES}, _metrics, adapt=_adapt)
