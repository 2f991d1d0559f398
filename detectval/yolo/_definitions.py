"""Pr(Object), confidence and class score, as YOLO defines them."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._jit import kernel
from detectval.data._ids import ABSENT, as_ids, is_text
from detectval.errors import InputError
from detectval.ops._boxes import as_corner_pair, as_floats
from detectval.ops._checks import as_count
from detectval.ops._geometry import HALF, box_in_row, iou


def objectness(truth_boxes: ArrayLike, boxes: ArrayLike, *, box_format: str = "xyxy") -> Array:
    """Return Pr(Object): 1 for each box that contains the centre of an object, edges included, and else 0."""
    objects, overlaps, _ = _best_objects(truth_boxes, boxes, box_format)
    return (objects != ABSENT).astype(overlaps.dtype)


def confidence(truth_boxes: ArrayLike, boxes: ArrayLike, *, box_format: str = "xyxy") -> Array:
    """Return Pr(Object) x IoU: each box's best IoU with an object whose centre it contains, or 0."""
    return _best_objects(truth_boxes, boxes, box_format)[1]


def class_scores(confidence: ArrayLike, class_probabilities: ArrayLike) -> Array:
    """Return confidence x Pr(Class | Object), for a true confidence or for a network's predicted objectness.

    `class_probabilities` has the shape of `confidence`, or one more axis at the end for the classes.
    """
    weights = _as_probabilities(confidence, "confidence")
    probabilities = _as_probabilities(class_probabilities, "class_probabilities")
    if weights.shape == probabilities.shape[:-1]:
        return weights[..., None] * probabilities
    if weights.shape not in (probabilities.shape, (*probabilities.shape[:-1], 1)):
        raise InputError(
            f"class_probabilities of shape {probabilities.shape} must have a row for each confidence, "
            f"which have shape {weights.shape}"
        )
    return weights * probabilities


def true_class_scores(
    truth_boxes: ArrayLike,
    truth_class_ids: ArrayLike,
    boxes: ArrayLike,
    *,
    class_count: int,
    box_format: str = "xyxy",
) -> Array:
    """Return the (boxes, classes) scores of a perfect network: each box's confidence, under its object's
    class.
    """
    objects, overlaps, object_count = _best_objects(truth_boxes, boxes, box_format)
    classes = as_ids(truth_class_ids, "truth_class_ids")
    if len(classes) != object_count:
        raise InputError(f"truth_class_ids has {len(classes)} entries for {object_count} boxes")
    class_count = as_count(class_count, "class_count")
    if is_text(classes) or ((classes < 0) | (classes >= class_count)).any():
        raise InputError(f"truth_class_ids must be numbers from 0 to {class_count - 1}")
    scores = np.zeros((len(objects), class_count), overlaps.dtype)
    rows = np.flatnonzero(objects != ABSENT)
    scores[rows, classes[objects[rows]]] = overlaps[rows]
    return scores


def _as_probabilities(values: ArrayLike, name: str) -> Array:
    array = as_floats(values, name)
    outside = ~((array >= 0) & (array <= 1))
    if outside.any():
        raise InputError(f"{name} must lie from 0 to 1, but holds {array[outside][0]}; logits need a sigmoid")
    return array


def _best_objects(truth_boxes: ArrayLike, boxes: ArrayLike, box_format: str) -> tuple[Array, Array, int]:
    """Return each box's object or ABSENT, its IoU with that object, and the number of objects."""
    truth, found = as_corner_pair(truth_boxes, boxes, ("truth_boxes", "boxes"), box_format)
    objects, overlaps = np.full(len(found), ABSENT, np.int64), np.zeros(len(found), found.dtype)
    _assign(truth, found, objects, overlaps)
    return objects, overlaps, len(truth)


@kernel
def _assign(truth: Array, boxes: Array, objects: Array, overlaps: Array) -> None:
    for row in range(len(boxes)):
        box = box_in_row(boxes, row)
        for index in range(len(truth)):
            other = box_in_row(truth, index)
            x, y = (other[0] + other[2]) * HALF, (other[1] + other[3]) * HALF
            if box[0] <= x <= box[2] and box[1] <= y <= box[3]:
                overlap = iou(box, other)
                if objects[row] == ABSENT or overlap > overlaps[row]:
                    objects[row], overlaps[row] = index, overlap
