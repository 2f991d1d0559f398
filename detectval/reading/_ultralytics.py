"""Ultralytics' predictions.json: COCO results whose image ids are file stems and whose classes start at 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import Classes
from detectval.data.internal import ABSENT, COCO_IDS, is_text, positions, stem_of
from detectval.errors import warn


def has_stems_for_ids(first_record: dict[str, Any]) -> bool:
    file_name, image_id = first_record.get("file_name"), first_record.get("image_id")
    return isinstance(file_name, str) and stem_of(file_name).lstrip("0") == str(image_id).lstrip("0")


def class_positions(path: PathLike, numbers: Array, classes: Classes) -> Array | None:
    """The positions from 0 that the numbers stand for among `classes`, or None if they cannot be such."""
    if not len(numbers) or is_text(numbers) or is_text(classes.ids) or not len(classes) or numbers.min() < 1:
        return None
    if classes.declared and classes.ids.min() > 0 and (positions(numbers, classes.ids) != ABSENT).all():
        return None  # the list numbers its classes as the file does
    count = len(classes) if classes.declared else int(classes.ids.max()) + 1
    could_be_coco = count == len(COCO_IDS) or (not classes.declared and count < len(COCO_IDS))
    if could_be_coco and numbers.max() > len(COCO_IDS):
        rows = positions(numbers, COCO_IDS)
        return None if (rows == ABSENT).any() else rows.astype(np.int64)
    if numbers.max() >= count:  # counted from 0, the last would be no class at all
        return numbers - 1
    message = (
        f"{path}: looks like Ultralytics' predictions.json, so its class numbers were counted from 1. "
        "Confirm it with --class-ids index+1, or keep them as they are with --class-ids id."
    )
    warn("class-ids-inferred", message)
    return numbers - 1
