"""Every detection and every miss as a row of a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from detectval._arrays import Array
from detectval.analysis._lane import cut_of
from detectval.analysis._mistakes.errors import ERROR_TYPES
from detectval.analysis._mistakes.inspection import MISS, OUTCOMES, Inspection
from detectval.analysis._neighbours import NONE
from detectval.data import Classes
from detectval.data.internal import ABSENT, positions
from detectval.detection import Evaluation
from detectval.detection.internal import ByClass, match_table


def matches(
    result: Evaluation, iou_threshold: float | None = None, score_threshold: float | None = None
) -> dict[str, Array]:
    """Columns for `pandas.DataFrame`: a row for each detection from the score up, then for each miss.

    `outcome` is hit, false_alarm, miss or ignored, and `error` the TIDE type, or "". `detection` and `object`
    are rows of `result.detections` and `result.truth`, or -1. A false alarm's object is the one that it is
    about, and `similarity` is to that object. The thresholds default to those of `result.operating_point()`.
    """
    inspection, cut = Inspection(result, iou_threshold), cut_of(result, score_threshold)
    is_listed = (result.detections.scores >= cut) & _were_asked_about(result, inspection)
    return table_of(inspection, np.flatnonzero(is_listed), np.flatnonzero(inspection.missed_at(cut)), cut)


def table_of(inspection: Inspection, rows: Array, misses: Array, score_threshold: float) -> dict[str, Array]:
    """The table of these rows of the detections, and these rows of the truth as misses."""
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
    """By detection: whether it is in the chosen subsets. A class that the truth lacks is, and is ignored."""
    if result.settings.get("classes") is not None:
        return inspection.detections.images != ABSENT
    return positions(result.detections.image_ids, inspection.images.ids) != ABSENT


def _names(class_ids: Array, classes: Classes) -> Array:
    """A class that is not among `classes` is called by its id."""
    labels = positions(class_ids, classes.ids)
    names = _text([*ByClass(classes, range(len(classes))), ""])[labels]
    names[labels == ABSENT] = list(map(str, class_ids[labels == ABSENT].tolist()))
    return names


def _text(values: Sequence[str]) -> Array:
    """Of objects, since NumPy's own strings would give every row the room of the longest."""
    return np.array(values, object)
