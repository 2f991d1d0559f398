"""What four numbers mean when the file does not say: the boxes themselves can rule layouts out."""

from __future__ import annotations

import numpy as np

from detectval._arrays import BOX_FORMATS, Array
from detectval.data.internal import to_xywh

_OVERHANG = 0.2  # of its own size: detectors that do not clip leave boxes a little past the edge
_MOST_MISFITS = 0.01  # the share of impossible boxes that the right layout may have
_FEWEST_MISFITS = 0.1  # the share that rules a layout out
_ENOUGH_MISFITS = 10  # fewer could be chance


def misfits(boxes: Array, box_format: str, limits: Array | float) -> int:
    """How many boxes, read this way, have a negative size or lie well outside images of size `limits`."""
    xywh = to_xywh(boxes, box_format)
    start, size = xywh[:, :2], xywh[:, 2:]
    margin = size * _OVERHANG
    return int(((size < 0) | (start + margin < 0) | (start + size - margin > limits)).any(axis=1).sum())


def fits(count: int, total: int) -> bool:
    return count <= _MOST_MISFITS * total


def is_ruled_out(count: int, total: int) -> bool:
    return count >= max(_FEWEST_MISFITS * total, _ENOUGH_MISFITS)


def only_fitting_format(boxes: Array, sizes: Array) -> str | None:
    """The layout that fits if both others are ruled out. `sizes` has a row per box, with 0 for unknown."""
    limits = np.where(sizes > 0, sizes, np.inf)
    counts = {name: misfits(boxes, name, limits) for name in BOX_FORMATS}
    left = [name for name, count in counts.items() if not is_ruled_out(count, len(boxes))]
    return left[0] if len(left) == 1 and fits(counts[left[0]], len(boxes)) else None
