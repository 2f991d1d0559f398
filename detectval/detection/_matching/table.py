"""The match table: what became of each detection, at every IoU threshold and in every size range.

A lane is one pair of size range and IoU threshold. Up to 64 lanes, a page, are the bits of one word.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper
from detectval.data import Classes
from detectval.detection._matching.similarity import PairSimilarity
from detectval.detection._protocols.rules import FREQUENCY, Metric, Rules
from detectval.detection._scope import Scope

LANES_PER_PAGE = 64
NO_LANES, ALL_LANES = np.uint64(0), np.uint64(2**64 - 1)

NO_PARTNER = -1

# What became of one detection. One record, not five columns: sorting then moves one cache line each.
ENTRY = np.dtype(
    [("score", "f8"), ("matched", "u8"), ("ignored", "u8"), ("row", "i4"), ("rank", "i4")], align=True
)
# A detection and an object, as rows of their tables, and the lanes in which they are partners.
PAIRING = np.dtype([("similarity", "f8"), ("lanes", "u8"), ("detection", "i4"), ("object", "i4")], align=True)


class Lanes(NamedTuple):
    thresholds: Array
    of_threshold: Array  # the lanes of each threshold
    area_bounds: Array
    of_area: Array  # the lanes of each area range


@lru_cache(maxsize=16)  # those who score batch by batch come with the same rules every time
def pages_of_lanes(rules: Rules) -> list[Lanes]:
    """Lay out the lanes. Lane `area * thresholds + threshold` is bit `lane % 64` of page `lane // 64`."""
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


class Outcomes(NamedTuple):
    """Per entry, in one lane. An entry that is neither is ignored."""

    hit: Array
    false_alarm: Array


class Partners(NamedTuple):
    """Per entry, in one lane."""

    objects: Array  # rows of the ground truth, or NO_PARTNER
    similarities: Array  # NaN without a partner


@dataclass(frozen=True, eq=False)
class MatchTable:
    """What became of each detection within the cap: its entry. Entries go by class, then by falling score.

    Lane `area * len(iou_thresholds) + threshold` is bit `lane % 64` of the words in page `lane // 64`.
    All pages list the same detections; COCO's 40 lanes need only one.
    """

    rules: Rules
    scope: Scope
    classes: Classes  # the scope's, or a single one when scoring is class-agnostic
    starts: Array  # class k owns entries starts[k]:starts[k + 1]
    pages: tuple[Array, ...]  # arrays of ENTRY
    object_rows: Array  # the objects that took part, as rows of the ground truth
    object_classes: Array
    object_counted: Array  # [area, object]: False for crowds and for objects out of range
    object_counts: Array  # [class, area]
    pairings: tuple[Array, ...] = ()  # for each page, an array of PAIRING
    measure: PairSimilarity | None = None  # None in a table that was not made by matching

    @property
    def scores(self) -> Array:
        return self.pages[0]["score"]

    @property
    def rows(self) -> Array:
        """Return each entry's row among the detections."""
        return self.pages[0]["row"]

    @property
    def ranks(self) -> Array:
        """Return each entry's place among those that share its cap."""
        return self.pages[0]["rank"]

    @cached_property
    def labels(self) -> Array:
        """Return each entry's place among `classes`."""
        return np.repeat(np.arange(len(self.classes), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def images(self) -> Array:
        """Return each entry's place among the scope's images."""
        return self.scope.detection_images[self.rows]

    def span(self, label: int) -> slice:
        return slice(int(self.starts[label]), int(self.starts[label + 1]))

    def lane(self, threshold: int, area: int = 0, span: slice | Array = slice(None)) -> tuple[Array, Array]:
        """Return which entries in `span` are matched and which ignored, by index of threshold and range."""
        page, bit = self._page_and_bit(threshold, area)
        entries = self.pages[page][span]
        return entries["matched"] & bit != 0, entries["ignored"] & bit != 0

    def outcomes(self, threshold: int, area: int = 0, span: slice | Array = slice(None)) -> Outcomes:
        matched, ignored = self.lane(threshold, area, span)
        return Outcomes(matched & ~ignored, ~(matched | ignored))

    def partners(self, threshold: int, area: int = 0) -> Partners:
        """Return the object that each entry matched, which may be an ignored one."""
        page, bit = self._page_and_bit(threshold, area)
        pairs = self.pairings[page][self.pairings[page]["lanes"] & bit != 0]
        places = self._entries_by_row[pairs["detection"]]
        partners = Partners(np.full(len(self.rows), NO_PARTNER, np.int32), np.full(len(self.rows), np.nan))
        partners.objects[places], partners.similarities[places] = pairs["object"], pairs["similarity"]
        return partners

    def partners_by_lane(self) -> Array:
        """Return `partners(...).objects` of every lane, as [area, threshold, entry]."""
        shape = len(self.rules.area_ranges), len(self.rules.iou_thresholds), len(self.rows)
        objects = np.full((shape[0] * shape[1], shape[2]), NO_PARTNER, np.int32)
        for page, pairs in enumerate(self.pairings):
            bits = np.unpackbits(pairs["lanes"].astype("<u8").view(np.uint8), bitorder="little")
            places, lanes = np.divmod(np.flatnonzero(bits), LANES_PER_PAGE)
            entries = self._entries_by_row[pairs["detection"]]
            objects[page * LANES_PER_PAGE + lanes, entries[places]] = pairs["object"][places]
        return objects.reshape(shape)

    def similarity(self, detection_rows: Array, object_rows: Array, *, plain: bool = False) -> Array:
        """Return the matcher's similarity of any pairs.

        With `plain`, a crowd is compared like any other object.
        """
        assert self.measure is not None
        return self.measure(detection_rows, object_rows, plain=plain)

    def reach(self) -> tuple[Array, Array]:
        """Return an xywh box for each detection and object. Pairs whose boxes are apart are nothing alike."""
        assert self.measure is not None
        return self.measure.reach()

    def warn_of_shapes(self) -> None:
        """Stop or warn if shapes look misread, such as masks of another size than their image."""
        assert self.measure is not None
        self.measure.warn()

    def objects_by_image(self) -> Array:
        """Return how many objects count, over all sizes, as [class, image]."""
        counts, counted = np.zeros((len(self.classes), len(self.scope.images))), self.object_counted[0]
        np.add.at(
            counts, (self.object_classes[counted], self.scope.object_images[self.object_rows[counted]]), 1
        )
        return counts

    def classes_in(self, metric: Metric) -> Array:
        """Return a mask of the classes that a metric takes in, whether or not they have objects."""
        if metric.frequency is None:
            return np.ones(len(self.classes), bool)
        return np.array(self.classes.fields.get(FREQUENCY, [""] * len(self.classes))) == metric.frequency

    @cached_property
    def _entries_by_row(self) -> Array:
        places = np.empty(len(self.scope.detections), np.int32)
        places[self.rows] = np.arange(len(self.rows), dtype=np.int32)
        return places

    def _page_and_bit(self, threshold: int, area: int) -> tuple[int, np.uint64]:
        page, bit = divmod(area * len(self.rules.iou_thresholds) + threshold, LANES_PER_PAGE)
        return page, np.uint64(1 << bit)
