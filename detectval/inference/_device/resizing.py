"""OpenCV's bilinear resize of 8-bit pixels, in torch.

Torch's own `interpolate` takes the same samples, but OpenCV weighs them in fixed point, so an eighth of the
pixels would differ by a level. On a small data set that alone can move AP by 0.005.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from detectval._arrays import Array

_WEIGHT_BITS = 11
_DROPPED_BITS = (4, 16, 2)  # of the 22 that two weights add: between the passes, from each row, and rounded
_SIDES_KEPT = 256


class Resizer:
    def __init__(self, send: Callable[[Array], Any]) -> None:
        """`send` puts an array on the device."""
        self._taps = functools.lru_cache(_SIDES_KEPT)(lambda *sides: send(_taps(*sides)))

    def __call__(self, pixels: Any, size: tuple[int, int]) -> Any:
        """From (height, width, 3) to this width and height, as int32 unless there is nothing to do."""
        (height, width, channels), (between, each_row, rounded) = pixels.shape, _DROPPED_BITS
        if (width, height) == size:
            return pixels
        columns, weights = self._taps(width, size[0], True)
        pairs = (pixels.index_select(1, columns) * weights[:, None]).view(height, 2, size[0], channels)
        wide = (pairs[:, 0] + pairs[:, 1]).bitwise_right_shift_(between)
        rows, weights = self._taps(height, size[1], False)
        pairs = wide.index_select(0, rows).mul_(weights[:, None, None]).bitwise_right_shift_(each_row)
        return (pairs[: size[1]] + pairs[size[1] :]).add_(1 << rounded - 1).bitwise_right_shift_(rounded)


def _taps(source_side: int, side: int, is_across: bool) -> Array:
    """Each new pixel's first neighbour and then its second, with their weights beneath: (2, 2 * side)."""
    positions = ((np.arange(side) + 0.5) * (1 / (side / source_side)) - 0.5).astype(np.float32)
    if is_across:  # at the top and the bottom it weighs the one row twice instead, which rounds differently
        positions = positions.clip(0, source_side - 1)
    before = np.floor(positions)
    share = positions - before
    neighbours = np.hstack([before, before + 1]).clip(0, source_side - 1)
    return np.array([neighbours, np.rint(np.hstack([1 - share, share]) * (1 << _WEIGHT_BITS))], np.int32)
