"""The rules of Ultralytics' `val`, in its releases 8.4.190 and 8.3.100."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detectval.data._ids import ABSENT
from detectval.detection._protocols.coco import PERSON_SIGMAS
from detectval.detection._protocols.rules import ANY_AREA, Protocol, Rules, ap_family
from detectval.detection._scope import Scope

_VALUES_OF_A_PERSONS_POINT = 3  # COCO's sigmas are used only for 17 points of x, y and visibility


def _adapt(scope: Scope, rules: Rules) -> tuple[Scope, Rules]:
    if "max_detections" in rules.set_by_truth:
        rules = replace(rules, max_detections=(max(rules.max_detections[-1], _most_objects(scope)),))
    if "keypoint_sigmas" in rules.set_by_truth:
        rules = replace(rules, keypoint_sigmas=_sigmas(scope))
    return scope, rules


def _most_objects(scope: Scope) -> int:
    """Return the most objects on one image, of those that a YOLO data set would keep."""
    labelled = (scope.object_images != ABSENT) & ~scope.truth.crowd & ~scope.repeated_objects
    return int(np.bincount(scope.object_images[labelled]).max(initial=0))


def _sigmas(scope: Scope) -> tuple[float, ...]:
    origin = scope.truth.origin
    poses = (scope.truth if len(scope.truth) else scope.detections).keypoints
    count = len(PERSON_SIGMAS) if poses is None or not poses.size else poses.shape[1]
    if (count, origin.keypoint_values) == (len(PERSON_SIGMAS), _VALUES_OF_A_PERSONS_POINT):
        return origin.keypoint_sigmas or PERSON_SIGMAS
    return origin.keypoint_sigmas or (1 / count,) * count


def _release(name: str, set_by_truth: tuple[str, ...], rules: Rules) -> Protocol:
    poses = {"keypoint_sigmas": PERSON_SIGMAS, "set_by_truth": (*set_by_truth, "keypoint_sigmas")}
    return Protocol(
        replace(rules, protocol=name, interpolation=name, set_by_truth=set_by_truth),
        {
            "bbox": {},
            "segm": {},
            "keypoints": {"similarity": "ultralytics", **poses},
            "obb": {"similarity": "ultralytics"},
            "boundary": {},
        },
        ap_family,
        reports_peak_f1=True,
        adapt=_adapt,
    )


_RULES = Rules(
    area_ranges=ANY_AREA,
    max_detections=(300,),
    cap_per="image",
    crowds="dropped",
    repeated_objects="dropped",
    iou_ties="earlier",
)

ULTRALYTICS = _release("ultralytics", ("max_detections",), _RULES)
ULTRALYTICS_8_3 = _release("ultralytics-8.3", (), replace(_RULES, matching="best-only"))
