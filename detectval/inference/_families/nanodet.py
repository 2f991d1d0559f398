"""NanoDet and PicoDet: class scores for each cell, and eight logits for each side of its box."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np

from detectval.inference._families._family import Family
from detectval.inference._families._grids import cells_of, decode_distributions
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, are_probabilities, cell_count
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter

_SIDE_LOGITS = 32
_STRIDES = (8, 16, 32, 64, 128, 4)


class _Levels(NamedTuple):
    """The outputs for each stride. Without `sides`, the one output of scores holds the sides after them."""

    strides: tuple[int, ...]
    scores: list[str]
    sides: list[str]


def find_levels(sample: SampleOutput) -> _Levels | None:
    first, tables = sample.first, sample.named_with(axes=2)
    if sample.table is not None:
        cells, width = first[sample.table].shape
        fits = cells in sample.strides_by_cells and width > _SIDE_LOGITS and len(first) == 1
        return _Levels(sample.strides_by_cells[cells], tables, []) if fits else None
    levels = _Levels((), [], [])
    for stride in _STRIDES:
        pair = [name for name in tables if len(first[name]) == cell_count(sample.input_size, stride)]
        pair.sort(key=lambda name: (first[name].shape[1] == _SIDE_LOGITS, not are_probabilities(first[name])))
        if len(pair) == 2 and first[pair[1]].shape[1] == _SIDE_LOGITS and pair[0] not in levels.scores:
            levels = _Levels((*levels.strides, stride), [*levels.scores, pair[0]], [*levels.sides, pair[1]])
    return levels if levels.strides and 2 * len(levels.strides) == len(tables) else None


class NanoDet(Family):
    name = "nanodet"
    gives = "scores (batch, cells, classes) and sides (batch, cells, 32) for each stride, or all in one table"
    preset = "nanodet"
    stride = 32
    needs_labels = True
    alternatives = tuple({"preset": name} for name in ("nanodet", "nanodet-plus", "picodet"))
    offset: ClassVar[float] = 0.5

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (levels := find_levels(sample)) is None:
            raise self.mismatch_error(sample)
        self._levels = levels
        self.class_count = sample.first[levels.scores[0]].shape[1] - (0 if levels.sides else _SIDE_LOGITS)
        self._are_logits = not all(
            are_probabilities(sample.first[name][:, : self.class_count]) for name in levels.scores
        )

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if (levels := find_levels(sample)) is None:
            return False
        scores, sides = np.hsplit(sample.first[levels.scores[0]], [-_SIDE_LOGITS])
        return bool(levels.sides) or (are_probabilities(scores) and not are_probabilities(sides))

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        strides, score_names, side_names = self._levels
        if side_names:
            scores, sides = (
                np.vstack([outputs[name] for name in names]) for names in (score_names, side_names)
            )
        else:
            scores, sides = np.hsplit(outputs[score_names[0]], [-_SIDE_LOGITS])
        cells = cells_of(size, strides)
        return decode_distributions(
            scores, sides, cells, wanted, offset=self.offset, are_logits=self._are_logits
        )
