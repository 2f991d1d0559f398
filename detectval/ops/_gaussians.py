"""ProbIoU, which compares the Gaussians that have the centres and the spread of two rectangles."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval._opencv import import_opencv
from detectval.ops._geometry import larger, smaller

_X, _Y, _XX, _YY, _XY, _ROOT_DETERMINANT = range(6)
_EPSILON = 1e-7  # as in Ultralytics, so that the values are those that its users know
_ROUNDING = 0.01  # pixels, by which the corners of a saved rectangle may be off
_FINE_IN_FLOAT32 = 2.0**15  # pixels from the origin; OpenCV works in float32
_FARTHEST = 40.0  # beyond this distance, ProbIoU is 0 in float64


def as_gaussians(corners: Array) -> Array:
    """Return the Gaussian of the smallest rectangle round each quadrilateral.

    A row holds centre, covariance and its size.
    """
    gaussians = np.empty((len(corners), 6))
    _fill_gaussians(_with_ties_settled(corners), gaussians)
    return gaussians


def _with_ties_settled(corners: Array) -> Array:
    """Choose between equally small rectangles as OpenCV does, and so Ultralytics.

    They tie round a clipped label.
    """
    a, b, c, d = corners.swapaxes(0, 1)
    skew = np.hypot(*(a + c - b - d).T) + np.abs(np.hypot(*(c - a).T) - np.hypot(*(d - b).T))
    rows = np.flatnonzero((skew > _ROUNDING) & (np.hypot(*a.T) < _FINE_IN_FLOAT32))
    if len(rows):
        cv2, corners = import_opencv(), corners.copy()
        corners[rows] = [cv2.boxPoints(cv2.minAreaRect(each)) for each in corners[rows].astype(np.float32)]
    return corners


@helper
def _extent(points: Array, cos: float, sin: float) -> tuple[float, float]:
    """Return the middle, from the first point, and the length of the points' shadow on this direction."""
    low = high = 0.0
    for at in range(1, 4):
        along = (points[at, 0] - points[0, 0]) * cos + (points[at, 1] - points[0, 1]) * sin
        low, high = smaller(low, along), larger(high, along)
    return (low + high) / 2, high - low


@helper
def _tightest_direction(points: Array) -> tuple[float, float]:
    """Return the direction of the smallest rectangle round the points. It has a side through two of them."""
    best, least = (1.0, 0.0), np.inf
    for first in range(3):
        for second in range(first + 1, 4):
            across, down = points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]
            length = math.sqrt(across * across + down * down)
            if length > 0:
                cos, sin = across / length, down / length
                area = _extent(points, cos, sin)[1] * _extent(points, -sin, cos)[1]
                if area < least:
                    best, least = (cos, sin), area
    return best


@kernel
def _fill_gaussians(corners: Array, gaussians: Array) -> None:
    for row in range(len(corners)):
        points, gaussian = corners[row], gaussians[row]
        cos, sin = _tightest_direction(points)
        (along, width), (across, height) = _extent(points, cos, sin), _extent(points, -sin, cos)
        wide, high = width * width / 12, height * height / 12
        gaussian[_X] = points[0, 0] + along * cos - across * sin
        gaussian[_Y] = points[0, 1] + along * sin + across * cos
        gaussian[_XX], gaussian[_YY] = (
            wide * cos * cos + high * sin * sin,
            wide * sin * sin + high * cos * cos,
        )
        gaussian[_XY], gaussian[_ROOT_DETERMINANT] = (wide - high) * cos * sin, width * height / 12


@helper
def probiou(a: Array, b: Array) -> float:
    """Return one minus the Hellinger distance, which follows from the Bhattacharyya distance."""
    xx, yy, xy = a[_XX] + b[_XX], a[_YY] + b[_YY], a[_XY] + b[_XY]
    across, down, determinant = a[_X] - b[_X], a[_Y] - b[_Y], larger(xx * yy - xy * xy, 0.0)
    apart = (xx * down * down + yy * across * across - 2 * xy * across * down) / (determinant + _EPSILON) / 4
    sizes = 4 * a[_ROOT_DETERMINANT] * b[_ROOT_DETERMINANT]
    if apart > _FARTHEST or sizes == 0:
        return 0.0
    distance = larger(apart + math.log(determinant / (sizes + _EPSILON) + _EPSILON) / 2, _EPSILON)
    return larger(1 - math.sqrt(1 - math.exp(-distance) + _EPSILON), 0.0)
