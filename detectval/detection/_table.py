"""The match table, which every curve, count and analysis reads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes
from detectval.detection._rules import Rules
from detectval.detection._scope import Scope

LANES_PER_PAGE = 64


class Outcomes(NamedTuple):
    """Per entry, in one lane. An entry that is neither is ignored."""

    hit: Array
    false_alarm: Array


@dataclass(frozen=True)
class MatchTable:
    """What became of each detection within the cap, in order of class and then of falling score.

    Lane `area * len(iou_thresholds) + threshold` is bit `lane % 64` of the `matched` and `ignored` words
    in `pages[lane // 64]`. All pages list the same detections; COCO's 40 lanes need only one.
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
    partners: Array | None  # if asked for: by detection row, the object row matched in lane 0, or -1

    @property
    def scores(self) -> Array:
        return self.pages[0]["score"]

    @property
    def rows(self) -> Array:
        """Each entry's row among the detections."""
        return self.pages[0]["row"]

    def span(self, label: int) -> slice:
        return slice(int(self.starts[label]), int(self.starts[label + 1]))

    def outcomes(self, threshold: int, area: int = 0, span: slice | Array = slice(None)) -> Outcomes:
        """The outcomes of the entries in `span`, by the indices of a threshold and an area range."""
        page, bit = divmod(area * len(self.rules.iou_thresholds) + threshold, LANES_PER_PAGE)
        entries, mask = self.pages[page][span], np.uint64(1 << bit)
        matched, counted = entries["matched"] & mask != 0, entries["ignored"] & mask == 0
        return Outcomes(matched & counted, ~matched & counted)


def lane_pages(rules: Rules) -> Iterator[tuple[Array, Array]]:
    """For each page, the area index and the threshold index of each of its lanes."""
    count = len(rules.area_ranges) * len(rules.iou_thresholds)
    for first in range(0, count, LANES_PER_PAGE):
        yield np.divmod(np.arange(first, min(first + LANES_PER_PAGE, count)), len(rules.iou_thresholds))
