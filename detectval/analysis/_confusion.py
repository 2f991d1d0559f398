"""Which class is taken for which."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated
from detectval._jit import kernel
from detectval.analysis._matching import NONE, Matching, Pairs, matching_of, score_threshold_of
from detectval.detection import Evaluation
from detectval.detection._scope import ByClass


class Confusion(NamedTuple):
    truth: str
    predicted: str
    objects: int


class CellMembers(NamedTuple):
    """Each thing that a confusion matrix counts: its row and column there, and its rows in the inputs."""

    truth: Array
    predicted: Array
    detections: Array  # NONE in the column of the background
    objects: Array  # NONE in the row of the background


@dataclass(frozen=True, eq=False)
class ConfusionMatrix(Tabulated):
    """Counts of objects by their true class (rows) and their detected class (columns).

    Both are in the order of `names`, with the background last. A class's diagonal cell is its TP, the rest of
    its row its FN, and the rest of its column its FP.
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
        """Return the pairs of different classes, the most frequent first."""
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
    """Return the counts of `result.operating_point`, by true class and detected class.

    Hits are the protocol's own. Then false alarms, best first, each take the missed object of another
    class that they overlap most, if by the IoU threshold at least.
    """
    matching, cut = matching_of(result, iou_threshold), score_threshold_of(result, score_threshold)
    members, side = cell_members(matching, ranked_class_confusions(matching), cut), len(result.classes) + 1
    places, counts = np.unique(members.truth * side + members.predicted, return_counts=True)
    cells = np.column_stack([*np.divmod(places, side), counts])
    return ConfusionMatrix(class_names(result), cut, matching.iou_threshold, cells)


def class_names(result: Evaluation) -> tuple[str, ...]:
    """Return distinct names for the classes, as the keys of `per_class` have them."""
    return tuple(ByClass(result.classes, range(len(result.classes))))


def ranked_class_confusions(matching: Matching) -> Pairs:
    """Return the false alarms that would match but for their class, by falling score and then IoU."""
    pairs = matching.neighbours.class_confusions
    chosen = matching.false_alarm[pairs.entries] & ~matching.has_own_label(pairs.entries, pairs.objects)
    entries, objects, similarities = (column[chosen] for column in pairs)
    order = np.lexsort((objects, -similarities, entries, -matching.scores[entries]))
    return Pairs(entries[order], objects[order], similarities[order])


def cell_members(matching: Matching, class_confusions: Pairs, score_threshold: float) -> CellMembers:
    kept, missed = matching.scores >= score_threshold, matching.missed_at(score_threshold)
    found = np.flatnonzero(matching.counted & ~missed)
    taken_for = np.full(len(kept), NONE)
    _take_missed_objects(class_confusions, kept, missed, taken_for)

    alarms, misses = np.flatnonzero(matching.false_alarm & kept), np.flatnonzero(missed)
    entries = np.concatenate([matching.hit_by[found], alarms, np.full(len(misses), NONE)])
    objects = np.concatenate([found, taken_for[alarms], misses])
    background = len(matching.table.classes)
    return CellMembers(
        truth=np.append(matching.object_labels, background)[objects],
        predicted=np.append(matching.labels, background)[entries],
        detections=np.append(matching.rows, NONE)[entries],
        objects=objects,
    )


@kernel
def _take_missed_objects(class_confusions: Pairs, kept: Array, missed: Array, taken_for: Array) -> None:
    for pair in range(len(class_confusions.entries)):
        entry, other = class_confusions.entries[pair], class_confusions.objects[pair]
        if kept[entry] and missed[other] and taken_for[entry] == NONE:
            taken_for[entry], missed[other] = other, False
