"""Scoring a run: how many boxes are kept, which shapes are scored, and what a very low AP points to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from detectval._decisions import decide, stop
from detectval._shapes import IOU_TYPES
from detectval.data import Detections, GroundTruth
from detectval.data.internal import ABSENT, shapes_of
from detectval.detection import Evaluation, evaluate
from detectval.detection.internal import NO_CAP, Rules, Scope, iou_type_under, match_table
from detectval.errors import InputError, suppress_warnings, warn
from detectval.inference._detector import Detector
from detectval.inference._tasks import CLASSIFY

BOXES = "bbox"
_SUSPECT_AP = 0.01
_FEW_PIXELS = 12  # on the input; the finest grid of most detectors has cells of 8
_MUCH_SMALLER = 0.45


class Scoring:
    """The options of `evaluate` for one run. Making it checks them, before the network's long work."""

    def __init__(self, truth: GroundTruth, detector: Detector, options: Mapping[str, Any] | None) -> None:
        if detector.spec.task == CLASSIFY:
            raise InputError(
                f"{detector.name} is a classifier, which has no AP; score it on a folder for each class, "
                "with `detectval run` or inference.run_classifier"
            )
        self.truth, self.options = truth, dict(options or {})
        self._sigmas = self.options.pop("keypoint_sigmas", None)
        with suppress_warnings():
            table = match_table(self._evaluate(Detections.concatenate([]), diagnose=False))
        self.scope: Scope = table.scope
        self._headline = table.rules.iou_type
        self._require_shape(detector)
        self.detector = self._with_one_cap(detector, table.rules)

    def headline(self, found: Detections, **more: Any) -> Evaluation:
        return self._evaluate(found, **more)

    def others(
        self, found: Detections, read_truth: Callable[[str], GroundTruth] | None
    ) -> tuple[Evaluation, ...]:
        """Score the boxes and the model's shape, unless that is the headline or the truth lacks it."""
        results = []
        for iou_type in self._iou_types_of(found):
            try:
                with suppress_warnings():
                    truth = read_truth(iou_type) if read_truth else self.truth
                    if iou_type == BOXES or IOU_TYPES[iou_type].shape.field in shapes_of(truth):
                        results.append(self._evaluate(found, truth, iou_type=iou_type, diagnose=False))
            except InputError as error:
                warn("shapes-not-scored", f"the model's {IOU_TYPES[iou_type].noun} are not scored: {error}")
        return tuple(results)

    def _iou_types_of(self, found: Detections) -> list[str]:
        """Return the IoU types to score beside the headline.

        Only a decoder's or a function's detections show which shape it gives.
        """
        first_by_field = {each.shape.field: name for name, each in reversed(IOU_TYPES.items())}
        given = (
            BOXES,
            self.detector._head.task.iou_type,
            *(first_by_field[each] for each in shapes_of(found)),
        )
        protocol = self.options.get("protocol", "coco")
        return [
            name
            for name in dict.fromkeys(given)
            if name != self._headline and (name != BOXES or iou_type_under(protocol, name) == name)
        ]

    def _evaluate(self, found: Detections, truth: GroundTruth | None = None, **more: Any) -> Evaluation:
        """Call `evaluate` with the run's options.

        The sigmas go only to the IoU type that has a use for them, which need not be the headline.
        """
        options = self.options | more
        sigmas = self._sigmas if options.get("iou_type") == "keypoints" else None
        return evaluate(self.truth if truth is None else truth, found, **options, keypoint_sigmas=sigmas)

    def _require_shape(self, detector: Detector) -> None:
        wanted, given = IOU_TYPES[self._headline], IOU_TYPES[detector._head.task.iou_type]
        is_known = isinstance(detector.spec.head, str)
        if is_known and self._headline != BOXES and wanted.shape is not given.shape:
            raise InputError(
                f"{detector.name} gives {given.noun}, but the IoU type {wanted.name} needs {wanted.noun}"
            )

    def _with_one_cap(self, detector: Detector, rules: Rules) -> Detector:
        """Return the detector, keeping as many boxes as are scored and as one image has objects.

        Whichever of --max-boxes and --max-dets the user left out follows the other.
        """
        kept, scored = detector.spec.max_detections or NO_CAP, rules.max_detections[-1]
        labelled = (self.scope.object_images != ABSENT) & ~self.truth.crowd
        most = int(np.bincount(self.scope.object_images[labelled]).max(initial=0))
        if detector._asked.max_detections is not None:
            note = f"one image has {most:,} objects, so some cannot be found" if kept < most else ""
            decide("max-boxes", kept, "user", note)
        elif kept < (
            needed := max(
                min(most, scored) if rules.cap_per == "image" else most, scored if scored < NO_CAP else 0
            )
        ):
            cause = f"one image has {most:,} objects" if needed == most else f"{scored:,} are scored"
            decide("max-boxes", needed, "evidence", f"{needed:,} boxes an image are kept, since {cause}")
            detector, kept = detector.adjusted(max_detections=needed), needed
        if rules.cap_per == "image" and scored < kept and self.options.get("max_detections") is None:
            self.options["max_detections"] = kept
        return detector


def check_low_ap(ap: float, detector: Detector, class_rule: str, *, is_explained: bool) -> None:
    """Stop at an AP of next to nothing if the reading was a guess. Otherwise the model is just weak."""
    if not ap < _SUSPECT_AP or is_explained:
        return
    record = detector.record()
    if detector.spec.takes == "image":
        advice = (
            "it must take BGR, and give corners in the image's pixels; class_names says what its numbers mean"
        )
        warn(
            "next-to-nothing-found",
            f"{detector.name} finds next to nothing, with classes paired by {class_rule}; {advice}",
        )
        return
    message = (
        f"{detector.name} finds next to nothing when read with the {record['head']} head, on "
        f"{record['channel_order'].upper()} / {record['divisor']:g}, with classes paired by {class_rule}; "
        "check --head, --preset, --resize, --channel-order, --divisor and --model-names"
    )
    source = detector.sources["head"]
    is_guess = source == "output" or (source == "metadata and output" and class_rule == "position")
    if is_guess:
        stop(
            "next-to-nothing-found",
            f"{message}. If all of that is right, confirm it with --head {record['head']}",
        )
    elif detector.sources["preprocessing"] == "assumed":
        stop("next-to-nothing-found", f"{message}. Nothing states how its images are prepared")
    else:
        warn("next-to-nothing-found", message)


def suggest_tiles(detector: Detector, scope: Scope, image_sizes: Mapping[object, tuple[int, int]]) -> bool:
    """Warn if shrinking the images leaves most objects only a few pixels wide, and return whether it does."""
    spec, rows = detector.spec, np.flatnonzero((scope.object_images != ABSENT) & ~scope.truth.crowd)
    if spec.tile or spec.takes == "image" or not len(rows):
        return False
    _, _, height, width = detector.input_shape
    sizes = np.array([image_sizes.get(image, (width, height)) for image in scope.images.ids.tolist()])
    ratios = np.divide((width, height), sizes)[scope.object_images[rows]]
    scales = ratios.max(axis=1) if spec.resize == "short-side" else ratios.min(axis=1)
    widths = scope.truth.boxes[rows, 2:].min(axis=1) * scales
    if np.mean((widths < _FEW_PIXELS) & (scales < _MUCH_SMALLER)) <= 0.5:
        return False
    warn(
        "objects-shrunk",
        f"the images are shrunk to {np.median(scales):.0%} of their size, which leaves half of the objects "
        f"under {np.median(widths):.0f} pixels wide; --tile {max(width, height)} runs them in tiles at their "
        "own size",
    )
    return True
