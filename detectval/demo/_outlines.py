"""The outlines of the demo's shapes: (points, 2) arrays of x and y, upright and of about unit size."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Outline: TypeAlias = NDArray[np.float64]

_CURVE_POINTS = 64


def _polygon(corners: int, radii: tuple[float, ...] = (1.0,)) -> Outline:
    """Corners at equal angles, the first on top; their distances from the centre cycle through `radii`."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.column_stack([np.sin(angles), -np.cos(angles)]) * np.resize(radii, (corners, 1))


def _heart() -> Outline:
    t = np.linspace(0, 2 * np.pi, _CURVE_POINTS, endpoint=False)
    height = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    return np.column_stack([np.sin(t) ** 3, -height / 16])


def turned(outline: Outline, angle: float) -> Outline:
    cos, sin = np.cos(angle), np.sin(angle)
    return outline @ np.array([[cos, sin], [-sin, cos]])


CLASSES = {
    "circle": _polygon(_CURVE_POINTS),
    "square": turned(_polygon(4), np.pi / 4),
    "triangle": _polygon(3),
    "star": _polygon(10, (1.0, 0.48)),
    "hexagon": _polygon(6),
    "heart": _heart(),
}

# Drawn like objects but never labelled, so that the network has something to raise false alarms on.
LOOK_ALIKES = {
    "oval": _polygon(_CURVE_POINTS) * (1.0, 0.78),
    "pentagon": _polygon(5),
    "sparkle": _polygon(8, (1.0, 0.42)),
    "trapezoid": np.array([[-0.62, -0.85], [0.62, -0.85], [1.0, 0.85], [-1.0, 0.85]]),
}
