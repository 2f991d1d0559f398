"""Truth that says, image by image, which classes were looked for. LVIS and Open Images are labelled so."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.data.internal import ABSENT, as_ids, positions
from detectval.detection._scoping import Scope
from detectval.errors import InputError

# Fields of the images, each a list of class ids for every image.
PRESENT = "pos_category_ids"
NOT_PRESENT = "neg_category_ids"
NOT_EXHAUSTIVE = "not_exhaustive_category_ids"


def unlisted(lists: Sequence[Any], name: str) -> tuple[Array, Array]:
    """Lists of class ids, laid end to end: for each id the place of its list, and the id. None is empty."""
    lists = [() if each is None else each for each in lists]
    try:
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    except TypeError:
        raise InputError(f"in the ground truth, every {name} must be a list of class ids") from None
    return np.repeat(np.arange(len(lists)), lengths), as_ids(list(chain.from_iterable(lists)), name)


def listed_cells(scope: Scope, field: str) -> Array:
    """The cells that a field of the images names."""
    return cells_of(scope, *unlisted(scope.images.fields.get(field, ()), field))


def cells_of(scope: Scope, images: Array, class_ids: Array) -> Array:
    """A cell is an image and a class, as one number. Classes outside the scope have none."""
    classes = positions(class_ids, scope.classes.ids)
    return scope.cells(images, classes)[classes != ABSENT]


def among(cells: Array, *known: Array) -> Array:
    return positions(cells, np.concatenate(known)) != ABSENT
