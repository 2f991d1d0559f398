"""Oriented boxes: any quadrilateral whose sides do not cross."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._shapes._shape import (
    Comparing,
    IouType,
    RowName,
    Shape,
    ShapedRows,
    Similarity,
    as_pairs,
    box_around,
    closed,
    distinct,
    grown,
    mapped_points,
    read_only,
)
from detectval.ops._quadrilaterals import as_quadrilaterals, signed_areas


class OrientedBoxes(Shape):
    field, noun = "corners", "oriented boxes"
    replaces_box = True

    def __init__(self, corners: Array) -> None:
        self.corners = read_only(corners)  # (rows, 4, 2), in either winding

    @classmethod
    def of(cls, values: Any, name: RowName | None = None) -> OrientedBoxes:
        """Build the column from four corners, or from cx, cy, width, height and radians."""
        return cls(as_quadrilaterals(values, cls.field, name).copy())

    @classmethod
    def concatenate(cls, parts: Sequence[OrientedBoxes]) -> OrientedBoxes:
        return cls(np.concatenate([part.corners for part in parts]))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: Any) -> OrientedBoxes:
        return OrientedBoxes(self.corners[rows])

    def public(self) -> Array:
        return read_only(self.corners)

    def bounds(self) -> Array:
        return box_around(self.corners)

    def areas(self) -> Array:
        return np.abs(signed_areas(self.corners))

    def outline(self, row: int) -> list[Array]:
        return [closed(self.corners[row])]

    def mapped(self, scale: ArrayLike, offset: ArrayLike, image_size: ArrayLike = None) -> OrientedBoxes:
        return OrientedBoxes(mapped_points(self.corners, scale, offset))


class OrientedIoU(Similarity):
    """The IoU of the quadrilaterals, or Ultralytics' ProbIoU. Sizes are those of the quadrilaterals."""

    def __init__(self, truth: ShapedRows, found: ShapedRows, how: Comparing) -> None:
        self._objects, self._found = OrientedBoxes.held_by(truth), OrientedBoxes.held_by(found)
        self._is_probabilistic = how.convention == "ultralytics"
        self.object_areas, self.detection_areas = self._objects.areas(), self._found.areas()

    def __call__(
        self, detection_rows: Array, object_rows: Array, is_region: Array, floor: float = 0.0
    ) -> Array:
        from detectval.ops._oriented import paired_oriented_iou, paired_probiou

        rows, other_rows, is_region = as_pairs(detection_rows, object_rows, is_region)
        (found, rows), (objects, other_rows) = (
            distinct(self._found, rows),
            distinct(self._objects, other_rows),
        )
        if self._is_probabilistic:
            return paired_probiou(found.corners, objects.corners, rows, other_rows)
        return paired_oriented_iou(found.corners, objects.corners, rows, other_rows, is_region)

    def reach(self) -> tuple[Array, Array]:
        found, objects = self._found.bounds(), self._objects.bounds()
        if self._is_probabilistic:  # a Gaussian reaches beyond its box
            return grown(found, found[:, 2:].max(axis=1)), grown(objects, objects[:, 2:].max(axis=1))
        return found, objects


OBB = IouType("obb", OrientedBoxes, OrientedIoU, "IoU", {"ultralytics": "ProbIoU"})
