"""Fitting a detector and a protocol to each other: how many boxes are kept, and which shapes are scored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detectval._shapes import IOU_TYPES
from detectval.data import Detections, GroundTruth
from detectval.data.internal import ABSENT
from detectval.detection import Evaluation, evaluate
from detectval.detection.internal import NO_CAP, Rules, Scope, match_table
from detectval.errors import InputError, collecting, unheard, warn
from detectval.inference._detector import Detector
from detectval.inference._tasks import CLASSIFY

BOXES = "bbox"


class Scoring:
    """The options of `evaluate` for one run. Making it checks them, before the network's long work."""

    def __init__(self, truth: GroundTruth, detector: Detector, options: Mapping[str, Any] | None) -> None:
        if detector.spec.task == CLASSIFY:
            raise InputError(
                f"{detector.name} is a classifier, which has no AP; score it on a folder for each class, "
                "with `detectval run` or inference.classify"
            )
        self.truth, self.options = truth, dict(options or {})
        self._sigmas = self.options.pop("keypoint_sigmas", None)
        with collecting(unheard):
            table = match_table(self._evaluate(Detections.concatenate([]), diagnose=False))
        self.scope: Scope = table.scope
        self._headline = table.rules.iou_type
        self._require_shape(detector)
        self.detector = self._with_one_cap(detector, table.rules)

    def headline(self, found: Detections, **more: Any) -> Evaluation:
        return self._evaluate(found, **more)

    def others(self, found: Detections) -> tuple[Evaluation, ...]:
        """By the boxes and by each shape that both sides have, unless that is the headline."""
        fields = (
            found.shapes.keys() if len(found) else {IOU_TYPES[self.detector._head.task.iou_type].shape.field}
        )
        shared = {
            each.shape.field: name
            for name, each in reversed(IOU_TYPES.items())
            if each.shape.field in fields & self.truth.shapes.keys()
        }
        results = []
        for iou_type in (BOXES, *shared.values()):
            if iou_type == self._headline:
                continue
            try:
                with collecting(unheard):
                    result = self._evaluate(found, iou_type=iou_type, diagnose=False)
            except InputError as error:
                warn("shapes-not-scored", f"the model's {IOU_TYPES[iou_type].noun} are not scored: {error}")
            else:
                results += [result] if match_table(result).rules.iou_type == iou_type else []
        return tuple(results)

    def _evaluate(self, found: Detections, **more: Any) -> Evaluation:
        """The sigmas go only to the IoU type that has a use for them, which need not be the headline."""
        options = self.options | more
        is_by_points = options.get("iou_type") == "keypoints"
        return evaluate(self.truth, found, **options, keypoint_sigmas=self._sigmas if is_by_points else None)

    def _require_shape(self, detector: Detector) -> None:
        wanted, given = IOU_TYPES[self._headline], IOU_TYPES[detector._head.task.iou_type]
        is_known = isinstance(detector.spec.head, str)
        if is_known and self._headline != BOXES and wanted.shape is not given.shape:
            raise InputError(
                f"{detector.name} gives {given.noun}, but the IoU type {wanted.name} needs {wanted.noun}"
            )

    def _with_one_cap(self, detector: Detector, rules: Rules) -> Detector:
        """Whichever of --max-boxes and --max-dets the user left out follows the other."""
        kept, scored = detector.spec.max_detections or NO_CAP, rules.max_detections[-1]
        if detector._given.max_detections is None and kept < scored < NO_CAP:
            return detector.adjusted(max_detections=scored)
        if rules.cap_per == "image" and scored < kept and self.options.get("max_detections") is None:
            self.options["max_detections"] = scored = kept
        labelled = (self.scope.object_images != ABSENT) & ~self.truth.crowd
        most = int(np.bincount(self.scope.object_images[labelled]).max(initial=0))
        if kept < (min(most, scored) if rules.cap_per == "image" else most):
            warn(
                "max-boxes-below-objects",
                f"{detector.name} keeps {kept:,} boxes an image, and one image has {most:,} objects, "
                f"so some cannot be found; give --max-boxes {most}",
            )
        return detector
