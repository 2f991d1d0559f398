"""The shapes that objects and detections can have, a file each, and the table of ways to compare them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from detectval._shapes._ragged import Ragged
from detectval._shapes._shape import Comparing, RowName, Shape, ShapedRows, Similarity
from detectval._shapes.boxes import Boxes, BoxIoU
from detectval._shapes.keypoints import Keypoints, KeypointSimilarity
from detectval._shapes.masks import BoundaryIoU, MaskIoU, Masks
from detectval._shapes.oriented_boxes import OrientedBoxes, OrientedIoU


class IouType(NamedTuple):
    """A shape, and one way to say how alike two of them are."""

    name: str
    shape: type[Shape]
    similarity: Callable[[ShapedRows, ShapedRows, Comparing], Similarity]
    similarity_name: str
    # Of the similarity, by `Comparing.convention`. A read-only view would keep evaluations from being copied.
    other_names: Mapping[str, str] = {}
    heeds_ignore: bool = False  # whether its official tool reads COCO's `ignore`, which pycocotools does not

    @property
    def noun(self) -> str:
        return self.shape.noun


IOU_TYPES = {
    each.name: each
    for each in (
        IouType("bbox", Boxes, BoxIoU, "IoU"),
        IouType("segm", Masks, MaskIoU, "IoU"),
        IouType("keypoints", Keypoints, KeypointSimilarity, "OKS"),
        IouType("obb", OrientedBoxes, OrientedIoU, "IoU", {"ultralytics": "ProbIoU"}),
        IouType("boundary", Masks, BoundaryIoU, "boundary IoU", heeds_ignore=True),
    )
}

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
