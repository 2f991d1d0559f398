"""Shapes as files give them, made into columns only if they are asked for."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array, ArrayLike

QUADRILATERAL_VALUES = 8
_LARGEST_FRACTION = 2.0  # unclipped boxes stick out past 1
_ROUNDING = 1e-9
_ELLIPSE_POINTS = 64


def turned(boxes: ArrayLike, radians: ArrayLike) -> Array:
    """The corners, (N, 4, 2), of xywh boxes that are turned clockwise about their centres."""
    boxes, radians = np.reshape(boxes, (-1, 4)), np.reshape(radians, (-1, 1))
    cos, sin = np.cos(radians), np.sin(radians)
    across, down = boxes[:, 2:3] / 2 * [-1, 1, 1, -1], boxes[:, 3:] / 2 * [-1, -1, 1, 1]
    offsets = np.stack([across * cos - down * sin, across * sin + down * cos], axis=2)
    return (boxes[:, :2] + boxes[:, 2:] / 2)[:, None] + offsets


def ellipse(x: float, y: float, across: float, down: float, turn: float) -> tuple[list[float], Array]:
    """Its exact box, and a ring of points on it."""
    cos, sin = math.cos(turn), math.sin(turn)
    half_width, half_height = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    ring = np.column_stack([across * np.cos(angles), down * np.sin(angles)]) @ [[cos, sin], [-sin, cos]]
    return [x - half_width, y - half_height, x + half_width, y + half_height], ring + np.array([x, y])


def hulls(corners: Array) -> Array:
    """As xyxy."""
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def are_upright(corners: Array) -> bool:
    """Whether all sides run along the axes, so that upright boxes say the same."""
    return bool((np.abs(corners - np.roll(corners, 1, axis=1)).min(axis=2) < _ROUNDING).all())


def is_fraction(coordinates: ArrayLike) -> Array:
    """Return for each coordinate whether it can be a fraction of the image's size, and not only pixels."""
    return np.abs(coordinates) < _LARGEST_FRACTION
