"""Which shapes a table can be scored by, and which of them is meant."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

import numpy as np

from detectval._decisions import stop
from detectval._shapes import IOU_TYPES, OPTIONAL_SHAPES
from detectval.data import Detections, GroundTruth
from detectval.data._rows import shapes_of
from detectval.errors import InputError, Stop

Table = TypeVar("Table", GroundTruth, Detections)

BOXES = "bbox"
_BY_FIELD = {each.shape.field: name for name, each in reversed(IOU_TYPES.items())}


def iou_types_of(table: GroundTruth | Detections) -> list[str]:
    """Return the IoU types, besides bbox, whose shapes the table or its file holds, the closest first."""
    return list(dict.fromkeys([*table.origin.shapes, *(_BY_FIELD[field] for field in shapes_of(table))]))


def implied_iou_type(truth: GroundTruth, shapes: Collection[str], *, has_boxes: bool) -> str | None:
    """Return the shape that stands in the place of the detections' boxes, if the truth has it too.

    `shapes` are those of the detections. Nobody gives an oriented box in passing, as they do a mask.
    """
    shared = [name for name in shapes if name in iou_types_of(truth)]
    return next((name for name in shared if IOU_TYPES[name].shape.replaces_box or not has_boxes), None)


def _can_be_scored_by(table: GroundTruth | Detections, iou_type: str) -> bool:
    """Return whether the table holds these shapes, or can read them from its file."""
    field = IOU_TYPES[iou_type].shape.field
    return field not in OPTIONAL_SHAPES or field in shapes_of(table) or table.reread is not None


def with_shapes_for(table: Table, iou_type: str) -> Table:
    """Return the table with the shapes of this IoU type, read from its file if need be."""
    field = IOU_TYPES[iou_type].shape.field
    if field not in OPTIONAL_SHAPES or field in shapes_of(table) or table.reread is None:
        return table
    again = table.reread(iou_type)
    if not np.array_equal(again.image_ids, table.image_ids):
        raise InputError("a file changed between the reading of its boxes and of its shapes; read it again")
    changed = {
        name: getattr(again, name)
        for name in ("boxes", "areas", "difficult", "images")
        if hasattr(again, name)
    }
    if isinstance(table, GroundTruth):  # other files may have added to its list of images
        changed["images"] = again.images if len(again.images) == len(table.images) else table.images
    return table.replace_unchecked(**changed, **shapes_of(again))


def both_have(truth: GroundTruth, found: Detections, iou_type: str) -> bool:
    """Return whether the two sides can be scored by these shapes."""
    return all(
        iou_type in iou_types_of(each) and _can_be_scored_by(each, iou_type) for each in (truth, found)
    )


def with_implied_shapes(truth: GroundTruth, found: Detections) -> tuple[GroundTruth, Detections]:
    """Read the shapes that stand in the place of boxes, and stop if only the boxes round them are left."""
    implied = implied_iou_type(truth, iou_types_of(found), has_boxes=found.origin.has_boxes)
    if implied is None:
        return truth, found
    cause = "only the upright boxes round them were read"
    if both_have(truth, found, implied):
        try:
            return with_shapes_for(truth, implied), with_shapes_for(found, implied)
        except InputError as error:
            if isinstance(error, Stop):
                raise
            cause = f"they cannot be scored ({error})"
    stop(
        "shapes-unused",
        f"Both sides have {IOU_TYPES[implied].noun}, but {cause}. Pass --iou-type {implied}, to the readers "
        "too; or --iou-type bbox to score the boxes.",
    )
    return truth.replace_unchecked(reread=None), found
