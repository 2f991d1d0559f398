"""The changes that users may make to a protocol's rules, checked."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from detectval._arrays import as_numbers
from detectval.detection._protocols.rules import NO_CAP, AreaRange, Rules
from detectval.errors import InputError

MAX_THRESHOLDS = 1000
RULE_OPTIONS = ("keypoint_sigmas", "iou_thresholds", "area_ranges", "max_detections", "class_agnostic")


def with_options(
    rules: Rules,
    *,
    keypoint_sigmas: Sequence[float] | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool = False,
) -> Rules:
    rules = replace(rules, class_agnostic=checked_flag(class_agnostic, "class_agnostic"))
    if keypoint_sigmas is not None:
        rules = replace(rules, keypoint_sigmas=_checked_sigmas(keypoint_sigmas, rules))
    if iou_thresholds is not None:
        rules = replace(rules, iou_thresholds=checked_thresholds(iou_thresholds))
    if area_ranges is not None:
        rules = replace(rules, area_ranges=_checked_areas(area_ranges, rules.area_ranges[0]))
    if max_detections is not None:
        rules = replace(rules, max_detections=_checked_caps(max_detections, rules.max_detections))
    chosen = {"keypoint_sigmas": keypoint_sigmas, "max_detections": max_detections}
    return replace(rules, set_by_truth=tuple(name for name in rules.set_by_truth if chosen[name] is None))


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, Real | np.bool_ | None):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def checked_score(value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"a score threshold must be a finite number, not {value!r}")
    return float(value)


def checked_thresholds(values: float | Sequence[float]) -> tuple[float, ...]:
    thresholds = as_numbers(values, "iou_thresholds").ravel().tolist()
    if not 0 < len(thresholds) <= MAX_THRESHOLDS:
        raise InputError(f"give from 1 to {MAX_THRESHOLDS} IoU thresholds, not {len(thresholds)}")
    if outside := [threshold for threshold in thresholds if not 0 <= threshold <= 1]:
        raise InputError(f"an IoU threshold is a fraction from 0 to 1, not {outside[0]:g}")
    return tuple(dict.fromkeys(thresholds))


def _checked_sigmas(values: Sequence[float], rules: Rules) -> tuple[float, ...]:
    if not rules.keypoint_sigmas:
        raise InputError(f"keypoint sigmas are for the IoU type keypoints, not {rules.iou_type}")
    sigmas = as_numbers(values, "keypoint_sigmas")
    if sigmas.ndim != 1 or not len(sigmas) or not (np.isfinite(sigmas) & (sigmas > 0)).all():
        raise InputError(f"keypoint_sigmas must be one number above 0 for each keypoint, not {values!r}")
    return tuple(sigmas.tolist())


def _checked_areas(ranges: Mapping[str, Sequence[float]], everything: AreaRange) -> tuple[AreaRange, ...]:
    if not isinstance(ranges, Mapping):
        raise InputError('area_ranges must map names to bounds, such as {"tiny": (0, 256)}')
    checked = {everything.name: everything}
    for name, given in ranges.items():
        bounds = as_numbers(given, f"the area range {name!r}")
        if bounds.shape != (2,) or not bounds[0] <= bounds[1]:
            raise InputError(f"the area range {name!r} must be a lower and an upper bound, not {given!r}")
        checked[str(name)] = AreaRange(str(name), *bounds.tolist())
    return tuple(checked.values())


def _checked_caps(values: int | Sequence[int], usual: tuple[int, ...]) -> tuple[int, ...]:
    caps = as_numbers(values, "max_detections")
    if not caps.size or not ((caps >= 1) & (caps <= NO_CAP) & (caps == np.floor(caps))).all():
        raise InputError(f"max_detections must be whole numbers from 1 to {NO_CAP:,}, not {values!r}")
    # A single number replaces the largest cap, and the smaller ones stay.
    kept = [cap for cap in usual[:-1] if cap < caps] if caps.ndim == 0 else []
    return tuple(sorted({*kept, *map(int, caps.ravel())}))
