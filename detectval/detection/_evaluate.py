"""From ground truth and detections to an Evaluation."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detectval._decisions import STOP_CODES, Accept, accepting
from detectval._files import PathLike, decoding_as
from detectval.data import Detections, GroundTruth
from detectval.data._ids import Id
from detectval.detection import _diagnosis
from detectval.detection._evaluation import DEPLOYMENT_SCORE, Evaluation, score
from detectval.detection._protocols import PROTOCOLS, choose_rules, rules_for
from detectval.detection._protocols.rules import RULE_OPTIONS, Rules, checked_flag, checked_score
from detectval.detection._scope import as_list, padding_rows, scope_of, scored_images
from detectval.errors import InputError, collecting, record, suppress_warnings, warn
from detectval.reading._boxes import with_real_areas
from detectval.reading._iou_type import (
    BOXES,
    both_have,
    iou_types_of,
    with_implied_shapes,
    with_shapes_for,
)
from detectval.reading._merging import ClassMerges, with_merged_classes, with_merged_ids

_ROUNDED_ONE = 1.001


def evaluate(
    truth: GroundTruth | PathLike | Any,
    detections: Detections | PathLike | Any,
    *,
    protocol: str | None = None,
    iou_type: str | None = None,
    keypoint_sigmas: Sequence[float] | None = None,
    iou_thresholds: float | Sequence[float] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    max_detections: int | Sequence[int] | None = None,
    images: Iterable[Id] | None = None,
    classes: Iterable[Id] | None = None,
    class_agnostic: bool = False,
    map: ClassMerges | None = None,
    hierarchy: PathLike | None = None,
    image_labels: PathLike | None = None,
    marks: PathLike | None = None,
    encoding: str | None = None,
    truth_encoding: str | None = None,
    format: str | None = None,
    truth_format: str | None = None,
    score_threshold: float | None = None,
    accept: Accept = (),
    diagnose: bool = True,
    threads: int | None = None,
) -> Evaluation:
    """Score detections against ground truth.

    Parameters
    ----------
    truth
        A path, a GroundTruth, a data frame, or a COCO dict or object.
    detections
        A path, a Detections, a data frame, a list of COCO's result dicts, what `loadRes` returns, or a list
        of Ultralytics' Results.
    protocol
        Whose rules to follow: coco, voc07, voc12, ultralytics, ultralytics-8.3, lvis, lvis-fixed, openimages,
        dota, kitti, visdrone or crowdhuman. By default LVIS's and Open Images' truth is scored by their
        rules, and any other by COCO's.
    iou_type
        What to match by: bbox, segm (masks), boundary (masks' outlines), keypoints or obb (oriented boxes).
        By default boxes, unless both sides are oriented or the detections are only masks or poses. Masks or
        poses that come beside boxes then add `AP_segm` or `AP_keypoints`.
    keypoint_sigmas
        How loosely each keypoint is judged. By default the data set's, or else the protocol's.
    iou_thresholds, area_ranges, max_detections
        Changes to the protocol: the thresholds, a map from name to bounds in square pixels, and all caps or
        only the largest.
    images, classes
        Subsets to score: image ids, and class names or ids.
    class_agnostic
        Whether a detection may match an object of any class.
    map
        Classes to merge or rename on both sides, as in `io.read_ground_truth`.
    hierarchy, image_labels
        Open Images' files of those names.
    marks
        A file of the explorer's marks, which correct the truth. `AP_before_marks` is then added.
    encoding, truth_encoding, format, truth_format
        How to read files, as in `io.read_ground_truth`. `encoding` also holds for the truth, by default.
    score_threshold
        Where TP, FP and FN are counted; it has no effect on AP. By default 0.25, or undefined if the scores
        are not from 0 to 1.
    accept
        The codes of stops to go past, so that the input is scored as it is.
    diagnose
        Whether to run the checks that follow scoring.
    threads
        How many to use. The result is the same with any number.

    Raises
    ------
    InputError
        If the input cannot be used. Its subclass `Stop` says that the number would probably be wrong.

    Examples
    --------
    >>> import detectval as dv
    >>> truth = dv.GroundTruth([[0, 0, 10, 10], [20, 20, 40, 40]], class_ids=0, image_ids=1)
    >>> found = dv.Detections([[0, 0, 10, 10]], scores=[0.9], class_ids=0, image_ids=1)
    >>> result = dv.evaluate(truth, found)
    >>> round(result.metrics["AP"], 3), result.operating_point().recall
    (0.505, 0.5)
    """
    options: dict[str, Any] = {
        "keypoint_sigmas": keypoint_sigmas,
        "iou_thresholds": iou_thresholds,
        "area_ranges": area_ranges,
        "max_detections": max_detections,
        "class_agnostic": class_agnostic,
    }
    known = check_options(protocol, iou_type, options)
    score_threshold = None if score_threshold is None else checked_score(score_threshold)
    diagnose = checked_flag(diagnose, "diagnose")
    images, classes = (each if each is None else as_list(each) for each in (images, classes))  # used twice
    truth_encoding = encoding if truth_encoding is None else truth_encoding
    with accepting(accept):
        truth = as_truth(truth, known.iou_type, hierarchy, image_labels, truth_encoding, truth_format)
        truth = with_merged_classes(truth, map)
        if marks is not None:
            from detectval.reading._files import corrected

            truth = corrected(truth, marks, known.iou_type)
        found = _as_detections(detections, truth, known, encoding, format)
        with collecting() as log:
            if iou_type is None and known.iou_type == BOXES:
                truth, found = with_implied_shapes(truth, found)
            shapes, has_boxes = iou_types_of(found), found.origin.has_boxes
            usable = [name for name in shapes if both_have(truth, found, name)]
            others = {**options, "keypoint_sigmas": None}
            is_side_pose = iou_type is None and has_boxes and "keypoints" in usable
            rules = choose_rules(
                truth,
                usable,
                has_boxes=has_boxes,
                protocol=protocol,
                iou_type=iou_type,
                **(others if is_side_pose else options),
            )
            result = _scored(truth, found, rules, images, classes, diagnose, threads)
            result = replace(result, score_threshold=_score_threshold(found, score_threshold, diagnose))
            if iou_type is None and rules.iou_type == BOXES and has_boxes:
                result = replace(
                    result, metrics=result.metrics | _ap_of_shapes(result, usable, options, diagnose, threads)
                )
            if diagnose and truth.uncorrected is not None:
                before = ap_against(truth.uncorrected, result, {"images": images, "classes": classes})
                result = _with_ap_before_marks(result, before)
    return replace(
        result,
        warnings=tuple(dict.fromkeys([*truth.warnings, *found.warnings, *log.warnings])),
        reading=tuple(dict.fromkeys([*truth.reading, *found.reading, *log.reading])),
    )


def check_options(protocol: str | None, iou_type: str | None, options: Mapping[str, Any]) -> Rules:
    """Refuse bad options before any file is read, and return the rules as far as they settle them."""
    changes = {name: options[name] for name in RULE_OPTIONS}
    if iou_type is None:  # poses may yet turn up
        changes["keypoint_sigmas"] = None
    return rules_for(
        "coco" if protocol is None else protocol, iou_type=BOXES if iou_type is None else iou_type, **changes
    )


def _scored(
    truth: GroundTruth,
    found: Detections,
    rules: Rules,
    images: Iterable[Id] | None,
    classes: Iterable[Id] | None,
    diagnose: bool,
    threads: int | None,
) -> Evaluation:
    truth, found = with_shapes_for(truth, rules.iou_type), with_shapes_for(found, rules.iou_type)
    if diagnose:
        truth = PROTOCOLS[rules.protocol].check_truth(with_real_areas(truth))
    images = scored_images(truth, found, images)
    scope = scope_of(truth, found, images, classes)
    subsets = {
        "images": None if images is None else scope.images.ids,
        "classes": None if classes is None else scope.classes.ids,
    }
    result = replace(score(scope, rules, threads), _subsets=subsets)
    with accepting(() if diagnose else STOP_CODES):
        result._table.warn_of_shapes()
    if diagnose:
        _diagnosis.diagnose(result, scope, threads)
        record(*result._summary.notices)
    return result


def ap_against(truth: GroundTruth, result: Evaluation, chosen: Mapping[str, Any]) -> float:
    """Return the AP of the result's detections against other truth, by the same rules.

    `chosen` holds the `images` and the `classes` that the user gave to `evaluate`.
    """
    rules = result._table.rules
    with suppress_warnings():
        truth = with_real_areas(with_shapes_for(truth, rules.iou_type))
        truth = PROTOCOLS[rules.protocol].check_truth(truth)
        images = scored_images(truth, result.detections, chosen.get("images"))
        scope = scope_of(truth, result.detections, images, chosen.get("classes"))
        return score(scope, rules).metrics["AP"]


def _with_ap_before_marks(result: Evaluation, before: float) -> Evaluation:
    warn("marks-applied", f"AP is {before:.3f} before the marks, and {result.metrics['AP']:.3f} after them.")
    return replace(result, metrics=result.metrics | {"AP_before_marks": before})


def _score_threshold(found: Detections, chosen: float | None, diagnose: bool) -> float:
    """Return where to count hits. The usual threshold means nothing for percentages or logits."""
    if chosen is not None or not diagnose:
        return DEPLOYMENT_SCORE if chosen is None else chosen
    scores = found.scores
    if scores.min(initial=0) < 0:
        scores = np.delete(scores, padding_rows(found))
    low, high = scores.min(initial=0), scores.max(initial=0)
    if low >= 0 and high <= _ROUNDED_ONE:
        return DEPLOYMENT_SCORE
    warn(
        "scores-above-one",
        f"Scores run from {scores.min():g} to {scores.max():g}, as percentages or logits do. AP does not "
        "mind, but the counts, precision and recall are undefined until --at-score gives a threshold on "
        "that scale.",
    )
    return math.nan


def _ap_of_shapes(
    result: Evaluation, iou_types: Iterable[str], options: dict[str, Any], diagnose: bool, threads: int | None
) -> dict[str, float]:
    """Return the AP of the masks or poses that come beside the boxes. It is undefined if they are faulty."""
    protocol, metrics = result._table.rules.protocol, {}
    for name in (each for each in iou_types if each in PROTOCOLS[protocol].iou_types):
        sigmas = options["keypoint_sigmas"] if name == "keypoints" else None
        rules = rules_for(protocol, iou_type=name, **options | {"keypoint_sigmas": sigmas})
        try:
            with suppress_warnings():
                truth = with_real_areas(with_shapes_for(result.truth, name))
                scope = scope_of(truth, with_shapes_for(result.detections, name), **result._subsets)
                other = score(scope, rules, threads)
                other._table.warn_of_shapes()
                if diagnose:
                    _diagnosis.diagnose_shapes(replace(other, _subsets=result._subsets), scope, threads)
            metrics[f"AP_{name}"] = other.metrics["AP"]
        except InputError as error:
            metrics[f"AP_{name}"] = math.nan
            warn("shapes-not-scored", f"AP_{name} is undefined: {error}")
    return metrics


def as_truth(
    truth: Any,
    iou_type: str,
    hierarchy: PathLike | None,
    image_labels: PathLike | None,
    encoding: str | None,
    format: str | None,
) -> GroundTruth:
    """Return the truth as a GroundTruth, whatever form it was given in."""
    if isinstance(truth, Detections | list | tuple):
        raise InputError(f"the truth comes first and the detections second, not {type(truth).__name__} first")
    files: dict[str, Any] = {"hierarchy": hierarchy, "image_labels": image_labels}
    for name, path in files.items():
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"{name} must be the path of a file, not {type(path).__name__}")
    if not isinstance(truth, GroundTruth):
        from detectval.reading._files import read_ground_truth

        return read_ground_truth(truth, iou_type=iou_type, encoding=encoding, format=format, **files)
    if hierarchy is not None or image_labels is not None:
        from detectval.reading._files import with_open_images_files

        with decoding_as(encoding):
            truth = with_open_images_files(truth, **files)
    return truth


def _as_detections(
    detections: Any, truth: GroundTruth, rules: Rules, encoding: str | None, format: str | None
) -> Detections:
    if isinstance(detections, Detections):
        return with_merged_ids(detections, truth)
    if isinstance(detections, GroundTruth):
        raise InputError("the detections must have scores, but a GroundTruth was given for them")
    if isinstance(detections, list | tuple) and detections and not isinstance(detections[0], dict):
        from detectval.detection._streaming.image_dicts import is_ultralytics
        from detectval.detection._streaming.known_truth import KnownTruth

        if is_ultralytics(detections[0]):
            return KnownTruth(truth).by_image(detections, "xyxy", rules)[0]
    from detectval.reading._files import read_detections

    return read_detections(detections, truth, iou_type=rules.iou_type, encoding=encoding, format=format)
