"""Other ways to read the class ids."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.data import Detections, GroundTruth
from detectval.data.internal import ABSENT, COCO_IDS, in_order, is_text, positions
from detectval.reading import ids_under

_FIRST_POSITIONS = {"index": 0, "index+1": 1}


class ClassReading(NamedTuple):
    looks_like: str
    fix: str
    apply: Callable[[Array], Array]  # from the ids that the detections have now


def class_readings(found: Detections, truth: GroundTruth) -> Iterator[ClassReading]:
    """Other numberings. One that a flag can undo comes before an equal one that none can."""
    origin = found.origin
    numbering = origin.numbering
    written, joined = (numbering.written, numbering.joined) if numbering else (found.class_ids,) * 2
    rows = _one_row_each(written)
    numbers, given = _as_numbers(written[rows]), joined[rows]
    if not len(truth.classes) or numbers is None:
        return

    def reading(looks_like: str, fix: str, ids: Array) -> ClassReading:
        return ClassReading(looks_like, fix, functools.partial(_translate, given, ids))

    listed = in_order(truth.classes).ids
    if numbering:
        for choice in ("id", *_FIRST_POSITIONS):
            if (ids := ids_under(numbering, numbers, truth, choice)) is not None:
                yield reading(_describe(choice, listed), f"with --class-ids {choice}", ids)
    if not is_text(listed):
        is_gathered_from_80 = not truth.classes.declared and 0 <= listed[0] <= listed[-1] < len(COCO_IDS)
        if is_gathered_from_80 or len(listed) == len(COCO_IDS):
            yield reading(
                "COCO's own ids, 1 to 90 with gaps, but the ground truth counts 80 classes by position",
                "with --names and a COCO file that lists them, such as instances_val2017.json",
                _translate(COCO_IDS, np.arange(len(COCO_IDS)) if is_gathered_from_80 else listed, numbers),
            )
    for choice, first in _FIRST_POSITIONS.items():
        ids = _translate(np.arange(len(listed)) + first, listed, numbers)
        yield reading(
            _describe(choice, listed), "taken so" if origin.layout else f"with --class-ids {choice}", ids
        )
    if not is_text(given):
        for step, fix in ((1, "with 1 added to each"), (-1, "with 1 taken from each")):
            yield reading("they are off by one", fix, given + step)


def _one_row_each(ids: Array) -> Array:
    """A row for each distinct id. Weak models get here too, so the usual small numbers are not sorted."""
    if is_text(ids) or not 0 <= ids.min() <= ids.max() < len(ids):
        return np.unique(ids, return_index=True)[1]
    rows = np.full(ids.max() + 1, ABSENT)
    rows[ids] = np.arange(len(ids))
    return rows[rows != ABSENT]


def _as_numbers(ids: Array) -> Array | None:
    try:
        return ids.astype(np.int64)
    except (ValueError, OverflowError):
        return None


def _describe(choice: str, ids: Array) -> str:
    if choice == "id":
        return "the ground truth's own ids, not positions in a list"
    first = _FIRST_POSITIONS[choice]
    described = f"positions in the list of classes, counted from {first}"
    if np.array_equal(ids, COCO_IDS):
        return f"{described} (the 80-class index, where COCO's ids run to 90 with gaps)"
    is_off_by_one = not is_text(ids) and abs(ids[0] - first) == 1
    return f"{described}, which puts them off by one" if is_off_by_one else described


def relabelling(found_ids: Array, true_ids: Array, *, others_stay: bool = False) -> ClassReading:
    """The reading in which each of `found_ids` stands for the matching one of `true_ids`."""
    example = np.flatnonzero(found_ids.astype(str) != true_ids.astype(str))[:1]
    pair = "".join(
        f" (what is scored as {found_ids.item(i)!r} lies on the truth's {true_ids.item(i)!r})"
        for i in example
    )
    return ClassReading(
        f"they follow another list of classes{pair}. Pass the detector's own list with --names",
        f"with just {len(found_ids):,} classes matched by where their boxes lie",
        functools.partial(_translate, found_ids, true_ids, others_stay=others_stay),
    )


def _translate(sources: Array, targets: Array, ids: Array, *, others_stay: bool = False) -> Array:
    rows = positions(ids, sources)
    nowhere = "" if is_text(targets) else min(targets.min(), 0) - 1
    return np.where(rows == ABSENT, ids if others_stay else nowhere, targets[rows])
