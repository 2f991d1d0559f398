"""From ground truth and detections to an Evaluation."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from detectval._files import PathLike, decoding_as
from detectval.data import Detections, GroundTruth
from detectval.data.internal import Id
from detectval.detection import _diagnosis
from detectval.detection._evaluation import DEPLOYMENT_SCORE, Evaluation, score
from detectval.detection._protocols import rules_for
from detectval.detection._protocols.options import checked_flag, checked_score
from detectval.detection._protocols.rules import Rules
from detectval.detection._scoping import scope_of
from detectval.detection._streaming.libraries import is_ultralytics
from detectval.errors import InputError, collecting


def evaluate(
    truth: GroundTruth | PathLike | Any,
    detections: Detections | PathLike | Any,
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
    hierarchy: PathLike | None = None,
    image_labels: PathLike | None = None,
    encoding: str | None = None,
    score_threshold: float = DEPLOYMENT_SCORE,
    diagnose: bool = True,
    threads: int | None = None,
) -> Evaluation:
    """Score detections against ground truth.

    Either may be a path or a DataFrame. The truth may also be a COCO dict or object, and the detections a
    list of COCO's result dicts, what `loadRes` returns, or a list of Ultralytics' Results.

    `protocol` is coco, voc07, voc12, ultralytics, ultralytics-8.3, lvis, lvis-fixed, openimages or dota, and
    gives the defaults of `iou_thresholds`, `area_ranges` (name to bounds, in square pixels) and
    `max_detections` (all caps, or only the largest). `hierarchy` and `image_labels` are Open Images' files.
    `encoding` is that of text files which are not UTF-8.
    `images` (ids) and `classes` (names or ids) choose subsets. `score_threshold` is where TP, FP and FN are
    reported; it has no effect on AP. Nor has `threads` on anything. `diagnose` looks for mistakes in the
    input, and warns of them.

    `iou_type` is bbox, segm (masks), boundary (masks' outlines), keypoints or obb (oriented boxes), which
    dota implies. `keypoint_sigmas` default to the data set's, or else to the protocol's.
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
    score_threshold, diagnose = checked_score(score_threshold), checked_flag(diagnose, "diagnose")
    truth = as_truth(truth, rules.iou_type, hierarchy, image_labels, encoding)
    detections = _as_detections(detections, truth, rules, encoding)
    scope = scope_of(truth, detections, images, classes)
    subsets = {
        "images": None if images is None else scope.images.ids,
        "classes": None if classes is None else scope.classes.ids,
    }
    with collecting() as log:
        result = replace(score(scope, rules, threads), score_threshold=score_threshold, _subsets=subsets)
        result._table.warn_of_shapes()
        if diagnose:
            _diagnosis.diagnose(result, scope, threads)
    return replace(result, warnings=(*truth.warnings, *detections.warnings, *log.warnings))


def as_truth(
    truth: Any, iou_type: str, hierarchy: PathLike | None, image_labels: PathLike | None, encoding: str | None
) -> GroundTruth:
    if isinstance(truth, Detections | list | tuple):
        raise InputError(f"the truth comes first and the detections second, not {type(truth).__name__} first")
    files: dict[str, Any] = {"hierarchy": hierarchy, "image_labels": image_labels}
    for name, path in files.items():
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"{name} must be the path of a file, not {type(path).__name__}")
    if not isinstance(truth, GroundTruth):
        from detectval.io import read_ground_truth

        return read_ground_truth(truth, iou_type=iou_type, encoding=encoding, **files)
    if hierarchy is not None or image_labels is not None:
        from detectval.reading import with_open_images_files

        with decoding_as(encoding):
            truth = with_open_images_files(truth, **files)
    return truth


def _as_detections(detections: Any, truth: GroundTruth, rules: Rules, encoding: str | None) -> Detections:
    if isinstance(detections, Detections):
        return detections
    if isinstance(detections, GroundTruth):
        raise InputError("the detections must have scores, but a GroundTruth was given for them")
    if isinstance(detections, list | tuple) and detections and is_ultralytics(detections[0]):
        from detectval.detection._streaming.known_truth import KnownTruth

        return KnownTruth(truth).by_image(detections, "xyxy", rules)[0]
    from detectval.io import read_detections

    return read_detections(detections, truth, iou_type=rules.iou_type, encoding=encoding)
