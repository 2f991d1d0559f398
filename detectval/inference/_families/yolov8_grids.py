"""Raw grids of YOLOv8 and its successors: 16 logits for each side of a box, and the classes.

The two stand in one tensor for each stride, or in two. Rockchip's exports add the scores' sum as a third.
"""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.inference._families._family import Family
from detectval.inference._families._grids import GridOutput, cells_of, decode_distributions, find_grids
from detectval.inference._families._yolo import ANCHORS_PER_CELL, COCO_CLASSES
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter

_SIDE_LOGITS = 64


def _sides_and_scores(outputs: list[GridOutput]) -> list[GridOutput]:
    """Return one stride's outputs of sides and of scores, or nothing if they do not fit."""
    if len(outputs) == 1:
        return outputs if outputs[0].channels > _SIDE_LOGITS else []
    outputs = sorted(
        outputs, key=lambda each: (each.channels != _SIDE_LOGITS, each.channels != BOX, -each.channels)
    )
    is_fitting = outputs[0].channels in (_SIDE_LOGITS, BOX) and all(
        each.channels == 1 for each in outputs[2:]
    )
    return outputs[:2] if is_fitting else []


def _find_levels(sample: SampleOutput) -> dict[int, list[GridOutput]] | None:
    levels = {stride: _sides_and_scores(outputs) for stride, outputs in (find_grids(sample) or {}).items()}
    layouts = {tuple(output.channels for output in level) for level in levels.values()}
    return levels if len(levels) > 1 and len(layouts) == 1 and all(layouts) else None


class Yolov8Grids(Family):
    name, gives = "yolov8-grids", "(batch, 64 + classes, rows, columns) for each stride, whole or in two"
    stride = 32

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (levels := _find_levels(sample)) is None:
            raise self.mismatch_error(sample)
        self._levels = levels
        sides, *scores = next(iter(levels.values()))
        self._sides = sides.channels if scores else _SIDE_LOGITS
        first_scores = self._columns(sample.first)[self._sides :]
        self.class_count, self._are_logits = len(first_scores), not are_probabilities(first_scores)

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if (levels := _find_levels(sample)) is None or sample.anchors:
            return False
        first, *others = next(iter(levels.values()))
        has_its_classes = first.channels == _SIDE_LOGITS + (sample.name_count or COCO_CLASSES)
        if others or has_its_classes or first.channels % ANCHORS_PER_CELL:
            return True
        # With anchors, the fifth channel would be an objectness, which on most cells is the lowest logit.
        usual = first.planes(sample.first).mean(axis=(1, 2))
        return not sample.name_count and bool(usual[BOX] > usual[_SIDE_LOGITS:].max())

    def _columns(self, outputs: Tensors) -> Array:
        """Return the outputs as one table, with a column for each cell."""
        planes = [
            [each.planes(outputs).reshape(each.channels, -1) for each in level]
            for level in self._levels.values()
        ]
        return np.block([list(parts) for parts in zip(*planes, strict=True)])

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        sides, scores = np.hsplit(self._columns(outputs).T, [self._sides])
        cells = cells_of(size, tuple(self._levels))
        return decode_distributions(scores, sides, cells, wanted, offset=0.5, are_logits=self._are_logits)
