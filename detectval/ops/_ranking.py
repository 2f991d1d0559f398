"""Orders scores, best first and ties to the lower index.

A float32 score and its index pack into one int64 key. NumPy sorts those with SIMD, several times
faster than a stable argsort.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array, require_finite
from detectval._jit import helper, kernel

INDEX_BITS = 32
_INDEX_MASK = (1 << INDEX_BITS) - 1
_MAGNITUDE_MASK = (1 << 31) - 1


def best_first(scores: Array) -> Array:
    """Return sorted keys, to be read with `index_of`, for finite float32 or float64 scores."""
    if scores.dtype.char != "f":
        require_finite(scores, "scores")
        order = np.argsort(-scores)  # SIMD too, but it shuffles ties
        ranked = scores[order]
        return np.argsort(-scores, kind="stable") if (ranked[1:] == ranked[:-1]).any() else order
    keys = np.empty(len(scores), np.int64)
    if _pack_all(scores, keys):
        require_finite(scores, "scores")
    keys.sort()
    return keys


@helper
def merit_of(score: Any) -> Any:
    """Return an int32 that orders as the score does in float32."""
    bits = np.float32(score).view(np.int32)
    return np.int32(-(bits & _MAGNITUDE_MASK) if bits < 0 else bits)


@helper
def pack(score: Any, index: int) -> Any:
    """Return an int64 that is lower for a higher float32 score and, among equal scores, for a lower index."""
    return -np.int64(merit_of(score)) << INDEX_BITS | index


@helper
def index_of(key: int) -> int:
    """Return the index in a key. A bare index is its own key."""
    return key & _INDEX_MASK


@helper
def score_of(key: int) -> Any:
    """Return the score in a key, which must be positive."""
    return np.int32(-(key >> INDEX_BITS)).view(np.float32)


@kernel
def _pack_all(scores: Array, keys: Array) -> int:
    """Pack each score with its index, and return how many scores are not finite."""
    unusable = 0
    for index in range(len(scores)):
        keys[index] = pack(scores[index], index)
        unusable += not abs(scores[index]) < np.inf
    return unusable
