"""What every way of drawing needs to know about a shape's lines, whichever shape they come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from detectval._arrays import Array

_QUADRILATERAL = 5  # points, since a ring ends on its first


def is_region(lines: Sequence[Array]) -> bool:
    """Return whether to tint the shape.

    Rings with more corners than a box has are easier to see when they are tinted.
    """
    return sum(map(len, lines)) > _QUADRILATERAL and all(
        len(line) > 2 and (line[0] == line[-1]).all() for line in lines
    )


def anchor_of(lines: Sequence[Array], xywh: Sequence[float]) -> tuple[float, float]:
    """Return where a label touches the shape: the leftmost of its highest points."""
    points = np.concatenate(lines) if lines else np.array([xywh[:2]])
    x, y = points[np.lexsort(points.T)[0]].tolist()
    return x, y


def thinned(lines: Sequence[Array], most_points: int) -> list[Array]:
    """Drop points from the lines.

    A traced mask has a point at each step of its edge, far more than a small picture shows.
    """
    step = -(-sum(map(len, lines)) // most_points)
    return [np.r_[line[:-1:step], line[-1:]] if len(line) > _QUADRILATERAL * step else line for line in lines]
