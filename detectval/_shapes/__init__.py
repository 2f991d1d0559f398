"""The shapes that objects and detections can have, a file each, and the table of ways to compare them."""

from __future__ import annotations

from detectval._members import IOU_TYPE_HOMES, Members
from detectval._shapes._ragged import Ragged
from detectval._shapes._shape import Comparing, IouType, RowName, Shape, ShapedRows, Similarity
from detectval._shapes.boxes import Boxes
from detectval._shapes.keypoints import Keypoints
from detectval._shapes.masks import Masks
from detectval._shapes.oriented_boxes import OrientedBoxes

IOU_TYPES: dict[str, IouType] = dict(Members(__name__, IOU_TYPE_HOMES))

# What a table may hold beside its boxes, by the name of the column.
OPTIONAL_SHAPES = {each.shape.field: each.shape for each in IOU_TYPES.values() if each.shape is not Boxes}

__all__ = [
    "IOU_TYPES",
    "OPTIONAL_SHAPES",
    "Boxes",
    "Comparing",
    "IouType",
    "Keypoints",
    "Masks",
    "OrientedBoxes",
    "Ragged",
    "RowName",
    "Shape",
    "ShapedRows",
    "Similarity",
]
