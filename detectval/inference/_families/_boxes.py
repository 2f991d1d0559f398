"""The ways in which networks write a decoded box, and how to tell them apart."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._family import corners_of

BOX_FORMATS = ("xyxy", "yxyx", "cxcywh", "xywh")
_NEARLY_ALL = 0.9
_LARGEST_FRACTION = 2  # a box in 0..1 may reach well outside the image


def formats_for(boxes: Array) -> tuple[str, ...]:
    """Return the formats, the likeliest first. As corners, hardly any box ends before it starts."""
    boxes = boxes[boxes.any(axis=1)]
    in_order = np.count_nonzero((boxes[:, 2:] >= boxes[:, :2]).all(axis=1))
    return BOX_FORMATS if in_order >= _NEARLY_ALL * len(boxes) else BOX_FORMATS[2:] + BOX_FORMATS[:2]


def to_corners(boxes: Array, box_format: str) -> Array:
    if box_format == "cxcywh":
        return corners_of(boxes)
    if box_format == "xywh":
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return boxes[:, [1, 0, 3, 2]] if box_format == "yxyx" else boxes


def unit_of(corners: Array, size: tuple[int, int]) -> tuple[int, int]:
    """Return what turns these corners into pixels: the input's size if most are in 0..1, else 1."""
    fractions = np.count_nonzero(corners.max(axis=1) <= _LARGEST_FRACTION)
    return size if 2 * fractions > len(corners) else (1, 1)
