"""A protocol is data: the rules that the one matcher follows, its metrics, and the changes users may make."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array, as_numbers, require_choice
from detectval._shapes import IOU_TYPES
from detectval.data import GroundTruth
from detectval.detection._scope import Scope
from detectval.errors import InputError, Notice

NO_CAP = int(np.iinfo(np.int32).max)
FREQUENCY = "frequency"  # the field of the classes that `Metric.frequency` chooses by
_SAME_THRESHOLD = 1e-9  # COCO's 0.9 is really 0.8999999999999999
_HIGHEST_THRESHOLD = 1 - 1e-10  # pycocotools' allowance for rounding in an IoU of 1
_SIZE_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}

MAX_THRESHOLDS = 1000
RULE_OPTIONS = ("keypoint_sigmas", "iou_thresholds", "area_ranges", "max_detections", "class_agnostic")


class AreaRange(NamedTuple):
    """Both bounds are inclusive, in square pixels."""

    name: str
    low: float
    high: float


ANY_AREA = (AreaRange("all", -math.inf, math.inf),)
COCO_AREAS = (
    AreaRange("all", 0, 1e10),
    AreaRange("small", 0, 32**2),
    AreaRange("medium", 32**2, 96**2),
    AreaRange("large", 96**2, 1e10),
)


@dataclass(frozen=True)
class Rules:
    """The defaults are COCO's."""

    protocol: str = "coco"
    iou_type: str = "bbox"
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    class_thresholds: tuple[tuple[str, float], ...] = ()  # a higher threshold for the class of that name
    area_ranges: tuple[AreaRange, ...] = COCO_AREAS  # the first gives the headline
    max_detections: tuple[int, ...] = (1, 10, 100)  # rising; the last gives the headline
    # A cap holds for each class on each image, for each image, or for each class over all images. With
    # image-rows, an image keeps its first rows and not its best.
    cap_per: Literal["class", "image", "image-rows", "whole-class"] = "class"
    class_agnostic: bool = False
    # A region absorbs the detections inside it; an ignored object, those that match it. A group is a
    # region that counts as one object, which the first detection inside it hits. If missed, it counts too,
    # but nothing hits it.
    crowds: Literal["region", "group", "missed", "ignored", "dropped", "counted"] = "region"
    difficult: Literal["counted", "ignored", "ignored-once"] = "counted"  # once: it absorbs one detection
    repeated_objects: Literal["counted", "dropped"] = "counted"
    similarity: Literal["coco", "ultralytics"] = "coco"  # whose way of comparing turned boxes and poses
    detection_sizes: Literal["given", "shapes"] = "given"  # what the area ranges go by
    match_at: Literal["threshold", "above-threshold"] = "threshold"
    inclusive_pixels: bool = False
    # Whether a detection whose best object is taken may go on to the next best.
    matching: Literal["best-free", "best-only"] = "best-free"
    iou_ties: Literal["later", "earlier"] = "later"
    score_ties: Literal["by-image", "by-row"] = "by-image"
    interpolation: str = "coco"
    recall_points: tuple[float, ...] = tuple(np.linspace(0, 1, 101).tolist())  # rising
    keypoint_sigmas: tuple[float, ...] = ()
    set_by_truth: tuple[str, ...] = ()  # the rules above that `Protocol.adapt` has yet to settle

    def threshold_index(self, iou_threshold: float) -> int | None:
        gaps = [abs(threshold - iou_threshold) for threshold in self.iou_thresholds]
        return gaps.index(min(gaps)) if min(gaps) < _SAME_THRESHOLD else None

    def passing_similarity(self, threshold: int) -> float:
        """Return the least similarity that matches at the threshold of this index."""
        return self._passing(self.iou_thresholds[threshold])

    def passing_by_class(self, threshold: int, names: Sequence[str]) -> Array:
        """Return `passing_similarity` for each of these classes."""
        own, usual = (
            {name.lower(): value for name, value in self.class_thresholds},
            self.iou_thresholds[threshold],
        )
        return np.array([self._passing(max(own.get(name.lower(), 0), usual)) for name in names])

    def _passing(self, value: float) -> float:
        if self.match_at == "above-threshold":
            return math.nextafter(value, math.inf)
        return min(value, _HIGHEST_THRESHOLD)

    def area_index(self, name: str) -> int:
        names = [area.name for area in self.area_ranges]
        require_choice(name, "area", names)
        return names.index(name)

    @property
    def usual_iou(self) -> float:
        """Return the IoU at which counts and curves are taken, unless the user says otherwise."""
        return self.iou_thresholds[self.threshold_index(0.5) or 0]

    @property
    def similarity_name(self) -> str:
        iou_type = IOU_TYPES[self.iou_type]
        return iou_type.other_names.get(self.similarity, iou_type.similarity_name)

    def to_dict(self) -> dict[str, Any]:
        settled = asdict(replace(self, set_by_truth=()))
        return {name: value for name, value in settled.items() if value != ()} | {
            "area_ranges": {name: [low, high] for name, low, high in self.area_ranges},
            "max_detections": [cap for cap in self.max_detections if cap != NO_CAP],
            "recall_points": len(self.recall_points),
        }


class Metric(NamedTuple):
    """Which cells a metric is the mean of."""

    is_recall: bool = False
    iou_threshold: float | None = None  # None for all
    area: int = 0
    cap: int = -1
    frequency: str | None = None  # of the classes; None for all


def at_named_thresholds(prefix: str, metric: Metric) -> dict[str, Metric]:
    return {f"{prefix}{percent}": metric._replace(iou_threshold=percent / 100) for percent in (50, 75)}


def by_size(prefix: str, metric: Metric, rules: Rules) -> dict[str, Metric]:
    return {
        prefix + _SIZE_SUFFIXES.get(area.name, f"_{area.name}"): metric._replace(area=index)
        for index, area in enumerate(rules.area_ranges)
        if index
    }


AP, AR = Metric(), Metric(is_recall=True)


def ap_alone(rules: Rules) -> dict[str, Metric]:
    """Return the metrics of a protocol with one IoU threshold."""
    return {"AP": AP} | by_size("AP", AP, rules)


def ap_family(rules: Rules) -> dict[str, Metric]:
    """Return AP, AP50, AP75 and the AP of each size."""
    return {"AP": AP} | at_named_thresholds("AP", AP) | by_size("AP", AP, rules)


class RowFilter(NamedTuple):
    """Exceptions among the rows of the truth and the detections, as masks. None makes no exception."""

    dropped_objects: Array | None = None
    dropped_detections: Array | None = None
    ignore_if_unmatched: Array | None = None  # detections that are ignored unless they match
    object_order: Array | None = None  # all rows, where ties between objects do not go by the rows' own order
    ignored_objects: Array | None = None  # each absorbs one detection


class Figures(NamedTuple):
    """A protocol's figures when each image counts a whole number of times, for several sets of weights."""

    metrics: dict[str, Array]  # [set]
    class_ap: Array  # [class, threshold, set]
    by_class: Mapping[str, Array] = {}  # [class, set]: what each class has besides its AP
    notices: tuple[Notice, ...] = ()  # about the first set


Scorer: TypeAlias = Callable[[Array], Figures]  # from uint8 weights [image, set]
# From pairs of a detection's row and an object's, and whether that object is a region.
Overlap: TypeAlias = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class Protocol:
    rules: Rules
    # The IoU types that it scores, each with the rules that differ for it.
    iou_types: Mapping[str, Mapping[str, Any]]
    metrics: Callable[[Rules], dict[str, Metric]]
    reports_peak_f1: bool = False  # adds the precision and recall at the score where the mean F1 peaks
    # Fits the truth and the rules to each other. A second call must change nothing more.
    adapt: Callable[[Scope, Rules], tuple[Scope, Rules]] = lambda scope, rules: (scope, rules)
    filter_rows: Callable[[Scope, Rules], RowFilter] = lambda scope, rules: RowFilter()
    # For a protocol that needs more than objects: whether a ground truth holds that.
    is_made_for: Callable[[GroundTruth], bool] | None = None
    # Stops if the truth lacks something that the official figure needs, and returns the truth to score.
    check_truth: Callable[[GroundTruth], GroundTruth] = lambda truth: truth
    # The overlap of boxes, where it is not quite COCO's.
    overlap: Callable[[Scope], Overlap] | None = None
    # Takes the MatchTable, where the metrics are not plain means of the usual curves.
    scorer: Callable[[Any], Scorer] | None = None
    fields: tuple[str, ...] = ()  # the numeric fields of objects and detections that it reads
    fixed: tuple[str, ...] = ()  # the options of `with_options` that it cannot take
    note: str = ""  # what a reader of its metrics must know
    # For a benchmark whose format has the protocol's name: what is said if its files are scored otherwise.
    official_note: str = ""

    def refused(self, options: Mapping[str, Any]) -> list[str]:
        """Return those of the given options that are fixed."""
        return [name for name in self.fixed if options.get(name) is not None and np.any(options[name])]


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
        rules = replace(rules, iou_thresholds=checked_thresholds(iou_thresholds), class_thresholds=())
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
