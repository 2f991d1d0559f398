"""Mask IoU for the matcher, by pycocotools."""

from __future__ import annotations

import numpy as np
from pycocotools import mask as coco_masks

from detectval._arrays import Array
from detectval.data import Detections, GroundTruth
from detectval.data.internal import ABSENT
from detectval.detection._matching.similarity import Cells
from detectval.detection._run_lengths import compress, is_compressed, measure
from detectval.detection._scoping import Scope
from detectval.errors import InputError, Notice, warn


class MaskIoU:
    """A similarity. Making one checks every mask in the scope."""

    also_ignored = None

    def __init__(self, scope: Scope, ids: tuple[Array, Array] | None = None) -> None:
        """Messages name a row by its number, or by the `ids` of the objects and the detections."""
        self._scope, self._label = scope, "{}" if ids is None else "with id {}"
        object_ids = ids[0] if ids else np.arange(len(scope.truth))
        self._found_ids: Array = ids[1] if ids else np.arange(len(scope.detections))
        self._objects, self._object_sizes = _prepare(
            scope.truth, scope.object_images, scope, f"object {self._label}", object_ids
        )
        self._found, self._found_sizes = _prepare(
            scope.detections, scope.detection_images, scope, f"detection {self._label}", self._found_ids
        )

    def __call__(self, cells: Cells) -> Array:
        found, objects = self._found[cells.detection_rows].tolist(), self._objects[cells.object_rows].tolist()
        crowd = self._scope.truth.crowd[cells.object_rows]
        spans = np.column_stack(
            [cells.detection_starts, cells.detection_ends, cells.object_starts, cells.object_ends]
        )
        ious = [
            coco_masks.iou(found[start:end], objects[first:last], crowd[first:last]).ravel()
            for start, end, first, last in spans.tolist()
            if start < end and first < last
        ]
        return np.concatenate([np.empty(0), *ious])

    def warn(self) -> tuple[Notice, ...]:
        """Of masks that were left at the network's resolution, or at any other that is not the truth's."""
        scope = self._scope
        by_image = np.zeros((len(scope.images) + 1, 2), np.int64)  # the spare row takes what is ABSENT
        by_image[scope.object_images] = self._object_sizes
        expected = by_image[scope.detection_images]
        odd = np.flatnonzero(expected.any(axis=1) & (expected != self._found_sizes).any(axis=1))
        if not len(odd):
            return ()
        found, wanted = ("{} by {}".format(*sizes[odd[0]]) for sizes in (self._found_sizes, expected))
        message = (
            f"{len(odd):,} of the detections' masks differ in size from the truth's, so they match nothing: "
            f"detection {self._label.format(self._found_ids[odd[0]])} is {found} (height by width), not "
            f"{wanted}. Resize masks to their image."
        )
        return (warn("mask-sizes-differ", message),)


def _prepare(
    table: GroundTruth | Detections, images: Array, scope: Scope, record_name: str, ids: Array
) -> tuple[Array, Array]:
    """By row: the mask as run lengths, and its size. Rows outside the scope get no size."""
    if table.masks is None and len(table):
        raise InputError(
            f"there are no masks in {table!r}; give it `masks`, or read a COCO file with iou_type='segm'"
        )
    masks = np.empty(0, object) if table.masks is None else table.masks.copy()
    rows = np.flatnonzero(images != ABSENT)
    image_sizes = scope.images.sizes.tolist()
    for row in rows[~np.fromiter(map(is_compressed, masks[rows]), bool, len(rows))].tolist():
        masks[row] = compress(masks[row], record_name.format(ids[row]), *image_sizes[images[row]])
    sizes = np.zeros((len(table), 2), np.int64)
    sizes[rows], _ = measure(masks[rows].tolist(), ids[rows], record_name)
    return masks, sizes
