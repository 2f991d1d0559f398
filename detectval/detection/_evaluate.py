"""From ground truth and detections to an Evaluation."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from detectval._files import PathLike
from detectval.data import Detections, GroundTruth
from detectval.data.internal import Id
from detectval.detection import _diagnosis
from detectval.detection._curves.summary import summarise
from detectval.detection._evaluation import Evaluation
from detectval.detection._matching.layout import match
from detectval.detection._protocols import rules_for
from detectval.detection._protocols.options import checked_score
from detectval.detection._protocols.rules import Rules
from detectval.detection._scoping import Scope, scope_of
from detectval.errors import InputError, collecting

DEPLOYMENT_SCORE = 0.25  # what YOLO tools predict with by default


def evaluate(
    truth: GroundTruth | PathLike,
    detections: Detections | PathLike,
    *,
    protocol: str = "coco",
    iou_type: str = "bbox",
    keypoint_sigmas: Sequence[float] | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    max_detections: int | Sequence[int] | None = None,
    images: Iterable[Id] | None = None,
    classes: Iterable[Id] | None = None,
    class_agnostic: bool = False,
    score_threshold: float = DEPLOYMENT_SCORE,
    diagnose: bool = True,
    threads: int | None = None,
) -> Evaluation:
    """Score detections against ground truth; either may be a path.

    `protocol` is coco, voc07, voc12, ultralytics or ultralytics-8.3, and gives the defaults of
    `iou_thresholds`, `area_ranges` (name to bounds, in square pixels) and `max_detections` (all caps, or
    only the largest). `images` (ids) and `classes` (names or ids) choose subsets. `score_threshold` is where
    TP, FP and FN are reported; it has no effect on AP. Nor has `threads` on anything. `diagnose` looks
    for mistakes in the input, and warns of them.

    `iou_type` is bbox, segm (masks) or keypoints. `keypoint_sigmas` default to COCO's 17 for people.
    """
    rules = rules_for(
        protocol,
        iou_type=iou_type,
        keypoint_sigmas=keypoint_sigmas,
        iou_thresholds=iou_thresholds,
        area_ranges=area_ranges,
        max_detections=max_detections,
        class_agnostic=class_agnostic,
    )
    score_threshold = checked_score(score_threshold)
    truth, detections = _load(truth, detections, iou_type)
    scope = scope_of(truth, detections, images, classes)
    subsets = {
        "images": None if images is None else scope.images.ids,
        "classes": None if classes is None else scope.classes.ids,
    }
    with collecting() as notices:
        result = replace(score(scope, rules, threads), score_threshold=score_threshold, _subsets=subsets)
        if (measure := result._table.measure) and measure.by_shape:
            measure.by_shape.warn()
        if diagnose:
            _diagnosis.diagnose(result, functools.partial(score, threads=threads))
    return replace(result, warnings=(*truth.warnings, *detections.warnings, *notices))


def score(scope: Scope, rules: Rules, threads: int | None = None) -> Evaluation:
    """The bare evaluation, with no reading and no warnings."""
    table = match(scope, rules, threads=threads)
    summary = summarise(table, threads)
    return Evaluation(summary.metrics, (), DEPLOYMENT_SCORE, table, summary)


def _load(
    truth: GroundTruth | PathLike, detections: Detections | PathLike, iou_type: str
) -> tuple[GroundTruth, Detections]:
    if isinstance(truth, str | os.PathLike):
        from detectval.io import read_ground_truth

        truth = read_ground_truth(truth, iou_type=iou_type)
    if not isinstance(truth, GroundTruth):
        raise InputError(f"the truth comes first, as a GroundTruth or a path, not {type(truth).__name__}")
    if isinstance(detections, str | os.PathLike):
        from detectval.io import read_detections

        detections = read_detections(detections, truth, iou_type=iou_type)
    if not isinstance(detections, Detections):
        raise InputError(f"detections must be a Detections or a path, not {type(detections).__name__}")
    return truth, detections
