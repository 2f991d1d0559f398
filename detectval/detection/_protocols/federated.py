"""Truth that says, image by image, which classes were looked for. LVIS and Open Images are labelled so."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel
from detectval.data._ids import ABSENT, as_ids, positions
from detectval.detection._ordering import group
from detectval.detection._scope import Scope, without
from detectval.errors import InputError

# Fields of the images, each a list of class ids for every image.
PRESENT = "pos_category_ids"
NOT_PRESENT = "neg_category_ids"
NOT_EXHAUSTIVE = "not_exhaustive_category_ids"


class Cells(NamedTuple):
    """Pairs of an image and a class, as places in a scope. One outside it has ABSENT for its image."""

    images: Array
    classes: Array


def unlisted(lists: Sequence[Any], name: str) -> tuple[Array, Array]:
    """Flatten lists of class ids, and return for each id the place of its list, and the id."""
    lists = [() if each is None else each for each in lists]
    try:
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    except TypeError:
        raise InputError(f"in the ground truth, every {name} must be a list of class ids") from None
    return np.repeat(np.arange(len(lists)), lengths), as_ids(list(chain.from_iterable(lists)), name)


def listed_cells(scope: Scope, field: str) -> Cells:
    """Return the cells that a field of the images names."""
    return cells_of(scope, *unlisted(scope.images.fields.get(field, ()), field))


def cells_of(scope: Scope, images: Array, class_ids: Array) -> Cells:
    classes = positions(class_ids, scope.classes.ids)
    return Cells(without(classes == ABSENT, images), classes)


def detections_in(scope: Scope, *cells: Cells) -> Array:
    """Return a mask of the detections whose image and class are among these."""
    images, classes = (np.concatenate(column, dtype=np.int32) for column in zip(*cells, strict=True))
    rows, starts = group(images, len(scope.images))
    marks, is_inside = np.full(len(scope.classes), ABSENT, np.int32), np.empty(len(scope.detections), bool)
    _look_up(Cells(scope.detection_images, scope.detection_classes), starts, classes[rows], marks, is_inside)
    return is_inside


@kernel
def _look_up(sought: Cells, starts: Array, listed: Array, marks: Array, is_inside: Array) -> None:
    """Mark the rows whose cell is listed. An image's classes are marked once for its run of rows."""
    marked = ABSENT
    for row in range(len(is_inside)):
        image = sought.images[row]
        if image != marked and image != ABSENT:
            for label in listed[starts[image] : starts[image + 1]]:
                marks[label] = image
            marked = image
        is_inside[row] = image != ABSENT and marks[sought.classes[row]] == image
