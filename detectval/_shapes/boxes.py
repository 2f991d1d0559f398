"""Upright boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_boxes, require_finite
from detectval._jit import helper, kernel
from detectval._shapes._shape import (
    Comparing,
    IouType,
    RowName,
    Shape,
    ShapedRows,
    Similarity,
    as_pairs,
    pair_for_each,
    read_only,
)
from detectval.ops._geometry import overlap

_RING = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])


class Boxes(Shape):
    field = noun = "boxes"

    def __init__(self, xywh: Array) -> None:
        self.xywh = np.ascontiguousarray(xywh, np.float64)

    @classmethod
    def of(cls, values: Any, name: RowName | None = None) -> Boxes:
        xywh = as_boxes(values, cls.field).copy()
        require_finite(xywh, cls.field)
        return cls(read_only(xywh))

    @classmethod
    def held_by(cls, table: ShapedRows) -> Boxes:
        return cls(table.boxes)

    @classmethod
    def concatenate(cls, parts: Sequence[Boxes]) -> Boxes:
        return cls(np.concatenate([part.xywh for part in parts]))

    def __len__(self) -> int:
        return len(self.xywh)

    def __getitem__(self, rows: Any) -> Boxes:
        return Boxes(self.xywh[rows])

    def public(self) -> Array:
        return self.xywh

    def bounds(self) -> Array:
        return self.xywh

    def outline(self, row: int) -> list[Array]:
        return [self.xywh[row, :2] + self.xywh[row, 2:] * _RING]

    def mapped(self, scale: ArrayLike, offset: ArrayLike, image_size: ArrayLike = None) -> Boxes:
        xywh = self.xywh * np.tile(pair_for_each(scale, len(self)), 2)
        xywh[:, :2] += pair_for_each(offset, len(self))
        return Boxes(xywh)

    def iou(self, others: Boxes, rows: Array, other_rows: Array, is_region: ArrayLike = False) -> Array:
        """Return the IoU of each pair of rows, in pycocotools' arithmetic.

        `is_region` is about the box of `others`.
        """
        ious = np.empty(len(rows))
        _fill_ious(self.xywh, others.xywh, *as_pairs(rows, other_rows, is_region), ious)
        return ious


class BoxIoU(Similarity):
    def __init__(self, truth: ShapedRows, found: ShapedRows, how: Comparing) -> None:
        self._objects, self._found = Boxes.held_by(truth), Boxes.held_by(found)

    def __call__(
        self, detection_rows: Array, object_rows: Array, is_region: Array, floor: float = 0.0
    ) -> Array:
        return self._found.iou(self._objects, detection_rows, object_rows, is_region)

    def reach(self) -> tuple[Array, Array]:
        return self._found.xywh, self._objects.xywh


@helper
def _edges(xywh: Array) -> Any:
    return xywh[0], xywh[1], xywh[0] + xywh[2], xywh[1] + xywh[3]


@kernel
def _fill_ious(
    boxes: Array, others: Array, rows: Array, other_rows: Array, is_region: Array, ious: Array
) -> None:
    for pair in range(len(ious)):
        a, b = boxes[rows[pair]], others[other_rows[pair]]
        ious[pair] = overlap(_edges(a), _edges(b), a[2] * a[3], b[2] * b[3], is_region[pair])


BBOX = IouType("bbox", Boxes, BoxIoU, "IoU")
