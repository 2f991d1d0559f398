"""A lane is one pair of area range and IoU threshold. A page's lanes, up to 64, are the bits of one word."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper
from detectval.detection._protocols.rules import Rules

LANES_PER_PAGE = 64
NO_LANES, ALL_LANES = np.uint64(0), np.uint64(2**64 - 1)


class Lanes(NamedTuple):
    thresholds: Array
    of_threshold: Array  # the lanes of each threshold
    area_bounds: Array
    of_area: Array  # the lanes of each area range


@lru_cache(maxsize=16)  # those who score batch by batch come with the same rules every time
def pages_of_lanes(rules: Rules) -> list[Lanes]:
    """Lane `area * len(iou_thresholds) + threshold` is bit `lane % 64` of page `lane // 64`."""
    thresholds = np.array([rules.passing_similarity(index) for index in range(len(rules.iou_thresholds))])
    bounds = np.array([area[1:] for area in rules.area_ranges], np.float64)

    def words(owners: Array, count: int) -> Array:
        bits = np.uint64(1) << np.arange(len(owners), dtype=np.uint64)
        return ((owners == np.arange(count)[:, None]) * bits).sum(axis=1, dtype=np.uint64)

    areas, indices = np.divmod(np.arange(len(bounds) * len(thresholds)), len(thresholds))
    pages = [slice(first, first + LANES_PER_PAGE) for first in range(0, len(areas), LANES_PER_PAGE)]
    return [
        Lanes(thresholds, words(indices[page], len(thresholds)), bounds, words(areas[page], len(bounds)))
        for page in pages
    ]


@helper
def lanes_reached(similarity: float, lanes: Lanes) -> Any:
    reached = NO_LANES
    for index in range(len(lanes.thresholds)):
        reached |= lanes.of_threshold[index] * np.uint64(similarity >= lanes.thresholds[index])
    return reached


@helper
def lanes_out_of_range(area: float, lanes: Lanes) -> Any:
    outside = NO_LANES
    for index in range(len(lanes.of_area)):
        is_outside = (area < lanes.area_bounds[index, 0]) | (area > lanes.area_bounds[index, 1])
        outside |= lanes.of_area[index] * np.uint64(is_outside)
    return outside
