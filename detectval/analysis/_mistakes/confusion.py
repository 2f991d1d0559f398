"""Which class is taken for which."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis._matches import NO_OBJECT, OTHER_CLASS, cut_of, matches_of
from detectval.detection import Evaluation


class Confusion(NamedTuple):
    truth: str
    predicted: str
    objects: int


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """Rows are truth and columns detections, in the order of `names`, then one of each for background.

    A class's diagonal cell is its TP, the rest of its row its FN, and the rest of its column its FP.
    """

    names: tuple[str, ...]
    score_threshold: float
    iou_threshold: float
    cells: Array  # (row, column, count) of each cell above 0, since 1,200 classes leave nearly all empty

    @cached_property
    def matrix(self) -> Array:
        matrix = np.zeros((len(self.names) + 1,) * 2, np.int64)
        matrix[self.cells[:, 0], self.cells[:, 1]] = self.cells[:, 2]
        return matrix

    @property
    def most_confused(self) -> list[Confusion]:
        """Pairs of different classes, the most frequent first."""
        rows, columns, _ = self.cells.T
        pairs = self.cells[(rows != columns) & (np.maximum(rows, columns) < len(self.names))]
        pairs = pairs[np.argsort(-pairs[:, 2], kind="stable")]
        return [
            Confusion(self.names[row], self.names[column], count) for row, column, count in pairs.tolist()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "score_threshold": self.score_threshold,
            "iou_threshold": self.iou_threshold,
            "names": list(self.names),
            "cells": self.cells.tolist(),
        }

    def __repr__(self) -> str:
        return (
            f"ConfusionMatrix({len(self.names):,} classes and background, "
            f"score>={self.score_threshold:g}, IoU>={self.iou_threshold:g})"
        )


def confusion_matrix(
    result: Evaluation, *, score_threshold: float | None = None, iou_threshold: float | None = None
) -> ConfusionMatrix:
    """The counts of `result.operating_point`, with each miss and false alarm put down to a class or to none.

    Hits are the protocol's own. Then false alarms, best first, each take the missed object of another
    class that they overlap most, if by the IoU threshold at least.
    """
    matches = matches_of(result, iou_threshold)
    matches.require_boxes("the confusion matrix")
    cut, background = cut_of(result, score_threshold), len(result.classes)
    kept, missed = matches.scores >= cut, matches.missed_at(cut)
    alarms = np.flatnonzero(matches.false_alarm & kept)
    alarms = alarms[np.argsort(-matches.scores[alarms], kind="stable")]
    nearest = matches.nearest(alarms, OTHER_CLASS, among=missed, claims_from=matches.iou_threshold)
    confused = (nearest.objects != NO_OBJECT) & (nearest.ious >= matches.iou_threshold)
    missed[nearest.objects[confused]] = False

    taken_for = np.full(len(alarms), background)
    taken_for[confused] = matches.objects.labels[nearest.objects[confused]]
    hits = matches.found.labels[matches.hit & kept]
    rows = np.concatenate([hits, taken_for, matches.objects.labels[missed]])
    columns = np.concatenate([hits, matches.found.labels[alarms], np.full(missed.sum(), background)])
    places, counts = np.unique(rows * (background + 1) + columns, return_counts=True)
    cells = np.column_stack([*np.divmod(places, background + 1), counts])
    return ConfusionMatrix(tuple(result._labels), cut, matches.iou_threshold, cells)
