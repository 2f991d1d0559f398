"""A protocol is data: the rules that the one matcher follows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from detectval._arrays import as_numbers, require_choice
from detectval.errors import InputError

NO_CAP = int(np.iinfo(np.int32).max)
MAX_THRESHOLDS = 1000
_SAME_THRESHOLD = 1e-9  # COCO's 0.9 is really 0.8999999999999999


class AreaRange(NamedTuple):
    """Both bounds are inclusive, in square pixels."""

    name: str
    low: float
    high: float


_COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
_COCO_AREAS = (
    AreaRange("all", 0, 1e10),
    AreaRange("small", 0, 32**2),
    AreaRange("medium", 32**2, 96**2),
    AreaRange("large", 96**2, 1e10),
)
_ANY_AREA = (AreaRange("all", -math.inf, math.inf),)
_SMALL_CAPS = (1, 10)
IOU_TYPES = ("bbox", "segm", "keypoints")
# Nose, then both eyes, ears, shoulders, elbows, wrists, hips, knees and ankles. Dividing gives COCO's bits.
_PERSON_SIGMAS = tuple(
    (np.repeat([0.26, 0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], 2)[1:] / 10).tolist()
)


@dataclass(frozen=True)
class Rules:
    """The defaults are COCO's."""

    protocol: str = "coco"
    iou_type: str = "bbox"
    iou_thresholds: tuple[float, ...] = _COCO_THRESHOLDS
    area_ranges: tuple[AreaRange, ...] = _COCO_AREAS  # the first gives the headline
    max_detections: tuple[int, ...] = (*_SMALL_CAPS, 100)  # rising; the last gives the headline
    cap_per: Literal["class", "image"] = "class"
    class_agnostic: bool = False
    # A region absorbs the detections inside it; an ignored object, those that match it.
    crowds: Literal["region", "ignored", "dropped"] = "region"
    difficult: Literal["counted", "ignored"] = "counted"
    repeated_objects: Literal["counted", "dropped"] = "counted"
    inclusive_pixels: bool = False
    # Whether a detection whose best object is taken may go on to the next best.
    matching: Literal["best-free", "best-only"] = "best-free"
    iou_ties: Literal["later", "earlier"] = "later"
    score_ties: Literal["by-image", "by-row"] = "by-image"
    interpolation: str = "coco"
    recall_points: tuple[float, ...] = tuple(np.linspace(0, 1, 101).tolist())  # rising
    keypoint_sigmas: tuple[float, ...] = ()

    def threshold_index(self, iou_threshold: float) -> int | None:
        gaps = [abs(threshold - iou_threshold) for threshold in self.iou_thresholds]
        return gaps.index(min(gaps)) if min(gaps) < _SAME_THRESHOLD else None

    def area_index(self, name: str) -> int:
        names = [area.name for area in self.area_ranges]
        require_choice(name, "area", names)
        return names.index(name)

    @property
    def usual_iou(self) -> float:
        """Where counts and curves are taken unless the user says otherwise."""
        return self.iou_thresholds[self.threshold_index(0.5) or 0]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != ()} | {
            "area_ranges": {name: [low, high] for name, low, high in self.area_ranges},
            "max_detections": [cap for cap in self.max_detections if cap != NO_CAP],
            "recall_points": len(self.recall_points),
        }


def _voc(name: str) -> Rules:
    return Rules(
        name,
        iou_thresholds=(0.5,),
        area_ranges=_ANY_AREA,
        max_detections=(NO_CAP,),
        crowds="ignored",
        difficult="ignored",
        inclusive_pixels=True,
        matching="best-only",
        iou_ties="earlier",
        score_ties="by-row",
        interpolation=name,
    )


_ULTRALYTICS = Rules(
    "ultralytics",
    area_ranges=_ANY_AREA,
    max_detections=(300,),
    cap_per="image",
    crowds="dropped",
    repeated_objects="dropped",
    iou_ties="earlier",
    interpolation="ultralytics",
)

PROTOCOLS = {
    "coco": Rules(),
    "voc07": _voc("voc07"),
    "voc12": _voc("voc12"),
    "ultralytics": _ULTRALYTICS,
    "ultralytics-8.3": replace(
        _ULTRALYTICS, protocol="ultralytics-8.3", matching="best-only", interpolation="ultralytics-8.3"
    ),
}


_KEYPOINTS = Rules(
    iou_type="keypoints",
    area_ranges=tuple(area for area in _COCO_AREAS if area.name != "small"),
    max_detections=(20,),
    keypoint_sigmas=_PERSON_SIGMAS,
)


def rules_for(
    protocol: str = "coco",
    *,
    iou_type: str = "bbox",
    keypoint_sigmas: Sequence[float] | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool = False,
) -> Rules:
    """A protocol with the user's changes, checked."""
    require_choice(protocol, "protocol", PROTOCOLS)
    require_choice(iou_type, "iou_type", IOU_TYPES)
    if iou_type != "bbox" and protocol != "coco":
        raise InputError(f"the {protocol} protocol scores boxes only; {iou_type} needs the coco protocol")
    rules = _KEYPOINTS if iou_type == "keypoints" else PROTOCOLS[protocol]
    rules = replace(rules, iou_type=iou_type, class_agnostic=bool(class_agnostic))
    if keypoint_sigmas is not None:
        rules = replace(rules, keypoint_sigmas=_checked_sigmas(keypoint_sigmas, iou_type))
    if iou_thresholds is not None:
        rules = replace(rules, iou_thresholds=checked_thresholds(iou_thresholds))
    if area_ranges is not None:
        rules = replace(rules, area_ranges=_checked_areas(area_ranges, rules.area_ranges[0]))
    if max_detections is not None:
        rules = replace(rules, max_detections=_checked_caps(max_detections, rules.max_detections))
    return rules


def checked_thresholds(values: float | Sequence[float]) -> tuple[float, ...]:
    thresholds = as_numbers(values, "iou_thresholds").ravel().tolist()
    if not 0 < len(thresholds) <= MAX_THRESHOLDS:
        raise InputError(f"give from 1 to {MAX_THRESHOLDS} IoU thresholds, not {len(thresholds)}")
    if outside := [threshold for threshold in thresholds if not 0 <= threshold <= 1]:
        raise InputError(f"an IoU threshold is a fraction from 0 to 1, not {outside[0]:g}")
    return tuple(dict.fromkeys(thresholds))


def _checked_sigmas(values: Sequence[float], iou_type: str) -> tuple[float, ...]:
    if iou_type != "keypoints":
        raise InputError(f"keypoint sigmas are for the IoU type keypoints, not {iou_type}")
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
