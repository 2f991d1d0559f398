"""Cutting a large image into overlapping tiles, and joining what is found on them.

Two boxes from different tiles are one object if they agree within the part of the image that both tiles show.
That also holds for the two halves of an object that a seam cuts, which plain NMS would keep as two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.data import Detections
from detectval.data._rows import shapes_of
from detectval.ops._geometry import iou, larger, smaller

_SAME_OBJECT = 0.5  # IoU within what both tiles show
_AT_THE_SEAM = 0.01  # of a tile's side
_LEAST_SHARE = 0.5  # of an object's score, for a piece to have a say in its extent


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def of(self, image: Array) -> Array:
        return image[self.top : self.bottom, self.left : self.right]


def windows_of(image: Array, tile: int | None, overlap: float) -> list[Window]:
    """Return an image's tiles row by row, spread evenly, so that none hangs over the edge and all overlap at
    least as asked.
    """
    height, width = image.shape[:2]
    if tile is None:
        return [Window(0, 0, width, height)]

    def spans(side: int) -> list[tuple[int, int]]:
        steps = math.ceil(max(side - tile, 0) / max(round(tile * (1 - overlap)), 1))
        starts = [step * (side - tile) // steps for step in range(steps + 1)] if steps else [0]
        return [(start, min(start + tile, side)) for start in starts]

    return [Window(left, top, right, bottom) for top, bottom in spans(height) for left, right in spans(width)]


def merge_tiles(
    parts: Sequence[Detections], windows: Sequence[Window], *, class_agnostic: bool, cap: int
) -> Detections:
    """Join the detections of an image's tiles.

    Each part is in the pixels of its own tile. The result is on the whole image, best first.
    """
    found = Detections.concatenate(parts)
    if not len(found):
        return parts[0]
    order = np.argsort(-found.scores, kind="stable")
    found, size = found[order], windows[-1][2:]
    tiles = np.repeat(np.array(windows, np.float64), list(map(len, parts)), axis=0)[order]
    corners = found.xyxy + np.tile(tiles[:, :2], 2)
    margins = (corners - tiles) * (1, 1, -1, -1)
    is_seam = tiles != (0, 0, *size)
    is_cut = is_seam & (margins < _AT_THE_SEAM * (tiles[:, 2:] - tiles[:, :2]).max())
    labels = (
        np.zeros(len(found), np.int64)
        if class_agnostic
        else np.unique(found.class_ids, return_inverse=True)[1]
    )
    owners = np.arange(len(found))
    _assign(corners, tiles, labels.astype(np.int64), cap, owners)

    kept = np.flatnonzero(owners == np.arange(len(found)))[:cap]
    boxes, shown_by = corners[kept], kept.copy()
    for place in np.flatnonzero(is_cut[kept].any(axis=1)):
        pieces = np.flatnonzero(
            (owners == kept[place]) & (found.scores >= _LEAST_SHARE * found.scores[kept[place]])
        )
        boxes[place], shown_by[place] = _extent(corners, is_cut, pieces)
    shapes = {
        field: shape[shown_by].mapped((1, 1), tiles[shown_by, :2], size)
        for field, shape in shapes_of(found).items()
    }
    return found[kept].replace_unchecked(
        boxes=np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), **shapes
    )


def _extent(corners: Array, is_cut: Array, pieces: Array) -> tuple[Array, int]:
    """Return an object's box, and the piece that shows most of it: the best one that no seam cuts, if any."""
    if len(whole := pieces[~is_cut[pieces].any(axis=1)]):
        return corners[whole[0]], whole[0]
    low, high = corners[pieces, :2], corners[pieces, 2:]
    return np.hstack([low.min(axis=0), high.max(axis=0)]), pieces[(high - low).prod(axis=1).argmax()]


@helper
def _within(box: Any, window: Any) -> Any:
    left, top = larger(box[0], window[0]), larger(box[1], window[1])
    return left, top, smaller(box[2], window[2]), smaller(box[3], window[3])


@helper
def _shared_iou(corners: Array, tiles: Array, one: int, other: int) -> float:
    shared = _within(tiles[one], tiles[other])
    return iou(_within(corners[one], shared), _within(corners[other], shared))


@kernel
def _assign(corners: Array, tiles: Array, labels: Array, cap: int, owners: Array) -> None:
    """Give each box to the object of the better box from another tile that it agrees with most.

    Once `cap` objects are known, a box can only be a piece of one of them, so the rest are not searched.
    """
    objects, searched = 0, 0
    for row in range(len(corners)):
        best = _SAME_OBJECT
        for better in range(searched):
            is_same_tile = tiles[better, 0] == tiles[row, 0] and tiles[better, 1] == tiles[row, 1]
            if labels[better] == labels[row] and not is_same_tile:
                agreement = _shared_iou(corners, tiles, better, row)
                if agreement > best:
                    best, owners[row] = agreement, owners[better]
        if objects < cap:
            objects, searched = objects + (owners[row] == row), row + 1
