"""What became of every detection and every object, as columns and as the table of `matches`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis._confusion import CellMembers, cell_members, class_names, ranked_class_confusions
from detectval.analysis._errors import ERROR_TYPES, MISSED, NO_ERROR, classify_false_alarms
from detectval.analysis._matching import NONE, Pairs, matching_of, scatter, score_threshold_of
from detectval.data import Classes
from detectval.data._ids import ABSENT, positions
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table
from detectval.detection._scope import ByClass

# An outcome's code is its place here.
OUTCOMES = ("hit", "false_alarm", "miss", "ignored")
_HIT, _FALSE_ALARM, MISS, _IGNORED = range(len(OUTCOMES))


class JudgedDetections(NamedTuple):
    """The outcome of each detection. One that the protocol drops, as beyond its cap, is ignored."""

    images: Array  # a row of `Inspection.images`, or -1 if its image or class was not scored
    labels: Array  # a place in `Inspection.class_names`, or -1 likewise
    outcomes: Array  # a place in OUTCOMES
    errors: Array  # a place in ERROR_TYPES
    objects: Array  # the row of the one that it matched or, for a false alarm, is about; or -1
    similarities: Array  # to that object, or NaN


class JudgedObjects(NamedTuple):
    """The detections that find each object. Where there is none, its row is -1 and its score -inf."""

    images: Array
    labels: Array
    counted: Array  # False for crowds and the like, which are never missed
    hit_by: Array
    found_at: Array  # the score of its hit
    nearly_found_by: Array  # the best-scored error of class or localisation on it
    nearly_found_at: Array


class Inspection:
    """The outcome of every detection and object at one IoU threshold, for any score threshold."""

    def __init__(self, result: Evaluation, iou_threshold: float | None = None) -> None:
        self._lane = matching = matching_of(result, iou_threshold)
        self._alarms = classify_false_alarms(matching)
        self.evaluation, self.iou_threshold = result, matching.iou_threshold
        self.images, self.class_names = matching.table.scope.images, class_names(result)

    @cached_property
    def detections(self) -> JudgedDetections:
        matching, alarms, scope = self._lane, self._alarms, self._lane.table.scope
        partners = matching.table.partners(matching.threshold)

        def by_row(values: Array, otherwise: float) -> Array:
            return scatter(values, matching.rows, len(scope.detections), otherwise)

        outcomes = np.select([matching.hit, matching.false_alarm], [_HIT, _FALSE_ALARM], _IGNORED).astype(
            np.int8
        )
        return JudgedDetections(
            images=scope.detection_images,
            labels=self._labels(scope.detection_images, scope.detection_classes),
            outcomes=by_row(outcomes, _IGNORED),
            errors=by_row(alarms.types, NO_ERROR),
            objects=by_row(np.where(matching.false_alarm, alarms.objects, partners.objects), NONE),
            similarities=by_row(
                np.where(matching.false_alarm, alarms.similarities, partners.similarities), np.nan
            ),
        )

    @cached_property
    def objects(self) -> JudgedObjects:
        matching, rows = self._lane, np.append(self._lane.rows, NONE)
        return JudgedObjects(
            images=matching.object_images,
            labels=self._labels(matching.object_images, matching.table.scope.object_classes),
            counted=matching.counted,
            hit_by=rows[matching.hit_by],
            found_at=matching.found_at,
            nearly_found_by=rows[self._alarms.nearly_found_by],
            nearly_found_at=matching.scores_of(self._alarms.nearly_found_by),
        )

    def missed_at(self, score_threshold: float) -> Array:
        """Return one flag for each object: whether it is missed at this score."""
        return self._lane.missed_at(score_threshold)

    def object_errors(self, score_threshold: float) -> Array:
        """Return each object's error type: missed, unless an error of class or localisation explains it."""
        unexplained = self.missed_at(score_threshold) & (self.objects.nearly_found_at < score_threshold)
        return np.where(unexplained, MISSED, NO_ERROR).astype(np.int8)

    def confusions(self, score_threshold: float) -> CellMembers:
        """Return what `confusion_matrix` counts at that score, one by one."""
        return cell_members(self._lane, self._class_confusions, score_threshold)

    @cached_property
    def _class_confusions(self) -> Pairs:
        return ranked_class_confusions(self._lane)

    def _labels(self, images: Array, classes: Array) -> Array:
        return np.where(images == ABSENT, NONE, 0 if self._lane.table.rules.class_agnostic else classes)


def matches(
    result: Evaluation, iou_threshold: float | None = None, score_threshold: float | None = None
) -> dict[str, Array]:
    """Return columns for a DataFrame: a row for each detection from the score up, then for each miss.

    `outcome` is hit, false_alarm, miss or ignored, and `error` the TIDE type, or "". `detection` and `object`
    are rows of `result.detections` and `result.truth`, or -1. A false alarm's object is the one that it is
    about, and `similarity` is to that object. The thresholds default to those of `result.operating_point()`.
    """
    inspection, cut = Inspection(result, iou_threshold), score_threshold_of(result, score_threshold)
    is_listed = (result.detections.scores >= cut) & _were_asked_about(result, inspection)
    return table_of(inspection, np.flatnonzero(is_listed), np.flatnonzero(inspection.missed_at(cut)), cut)


def table_of(inspection: Inspection, rows: Array, misses: Array, score_threshold: float) -> dict[str, Array]:
    """Return the table of these rows of the detections, and these rows of the truth as misses."""
    truth, found, judged = (
        inspection.evaluation.truth,
        inspection.evaluation.detections,
        inspection.detections,
    )
    scored_images, classes = inspection.images, match_table(inspection.evaluation).scope.classes

    def column(of_detections: Array, of_misses: Array | float) -> Array:
        return np.concatenate([of_detections, np.broadcast_to(of_misses, len(misses))])

    images = column(positions(found.image_ids[rows], scored_images.ids), inspection.objects.images[misses])
    objects = column(judged.objects[rows], misses)
    object_names = np.append(_names(truth.class_ids, classes), "")
    errors = column(judged.errors[rows], inspection.object_errors(score_threshold)[misses])
    x, y, width, height = np.concatenate([found.boxes[rows], truth.boxes[misses]]).T
    return {
        "image_id": scored_images.ids[images],
        "class_name": column(_names(found.class_ids[rows], classes), object_names[misses]),
        "score": column(found.scores[rows], np.nan),
        "outcome": _text(OUTCOMES)[column(judged.outcomes[rows], MISS)],
        "error": _text(ERROR_TYPES)[errors],
        "detection": column(rows, NONE),
        "object": objects,
        "similarity": column(judged.similarities[rows], np.nan),
        "object_class_name": object_names[objects],
        "file_name": _text(scored_images.file_names or [""] * len(scored_images))[images],
        "x": x,
        "y": y,
        "width": width,
        "height": height,
    }


def _were_asked_about(result: Evaluation, inspection: Inspection) -> Array:
    """Return whether each detection is in the chosen subsets, as one of an unknown class is by default."""
    if result.settings.get("classes") is not None:
        return inspection.detections.images != ABSENT
    return positions(result.detections.image_ids, inspection.images.ids) != ABSENT


def _names(class_ids: Array, classes: Classes) -> Array:
    """Return the name of each class, or its id if it is not among `classes`."""
    labels = positions(class_ids, classes.ids)
    names = _text([*ByClass(classes, range(len(classes))), ""])[labels]
    names[labels == ABSENT] = list(map(str, class_ids[labels == ABSENT].tolist()))
    return names


def _text(values: Sequence[str]) -> Array:
    """Return an array of objects, since NumPy's strings would give every row the room of the longest."""
    return np.array(values, object)
