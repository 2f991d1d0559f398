"""Raw grids of YOLOv5 and v7: a box, objectness and classes an anchor, as logits or past a sigmoid."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval.errors import InputError
from detectval.inference._families._family import Family, sigmoid
from detectval.inference._families._grids import find_grids
from detectval.inference._families._yolo import ANCHORS_PER_CELL
from detectval.inference._families.yolov5 import is_untrained
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_probabilities
from detectval.yolo import Candidates, Darknet, decode
from detectval.yolo._scan import Filter

_FIELDS = BOX + 1
_CERTAINTY = 1e-7  # how close to 0 and 1 a probability is held, so that it has a logit


class Yolov5Grids(Family):
    name, gives = (
        "yolov5-grids",
        "(batch, anchors * (5 + classes), rows, columns) for each stride, in any layout",
    )
    stride = 32
    decoding: ClassVar[dict[str, Any]] = {"scale_xy": 2, "squared_sizes": True}
    usual_anchors: ClassVar[dict[tuple[int, ...], tuple[int, ...]]] = {
        (8, 16, 32): (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)
    }

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        grids = find_grids(sample)
        if grids is None or len(grids) != len(sample.outputs):
            raise self.mismatch_error(sample)
        self._outputs = [output for (output,) in grids.values()]
        anchors = sample.anchors or self._assumed_anchors(tuple(grids))
        each, left_over = divmod(len(anchors), 2 * len(grids))
        channels = {output.channels for output in self._outputs}
        if left_over or len(channels) > 1 or min(channels) % each or min(channels) // each <= _FIELDS:
            raise InputError(
                f"gives {sample.listing}, which {len(anchors) // 2} anchors do not fit; --anchors takes "
                "equally many widths and heights for each grid, finest first"
            )
        self.class_count = min(channels) // each - _FIELDS
        self._head = Darknet(np.reshape(anchors, (len(grids), each, 2)), list(grids), **self.decoding)
        self._are_logits = not all(map(are_probabilities, sample.first.values()))
        last = np.hstack(
            [grid.planes(sample.first)[_FIELDS :: _FIELDS + 1].ravel() for grid in self._outputs]
        )
        self._ignores_class_score = self.class_count == 1 and is_untrained(
            (sigmoid(last) if self._are_logits else last)[:, None]
        )

    def _assumed_anchors(self, strides: tuple[int, ...]) -> tuple[float, ...]:
        if strides not in self.usual_anchors:
            raise InputError(f"gives raw grids at strides {list(strides)}, so it needs its --anchors")
        decide(
            "anchors",
            ",".join(map(str, self.usual_anchors[strides])),
            "default",
            "the model gives raw grids and does not state its anchors, so the default ones of YOLOv5 are "
            "a guess; training often fits others, and YOLOv7 has its own, so give --anchors",
        )
        return self.usual_anchors[strides]

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        grids = find_grids(sample)
        if grids is None or len(grids) != len(sample.outputs) or not (len(grids) > 1 or sample.anchors):
            return False
        channels, *others = {output.channels for (output,) in grids.values()}
        return not others and (bool(sample.anchors) or channels % ANCHORS_PER_CELL == 0)

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        planes = [output.planes(outputs)[None] for output in self._outputs]
        logits = planes if self._are_logits else list(map(_logit, planes))
        if self._ignores_class_score:
            logits = [grid.copy() for grid in logits]
            for grid in logits:
                grid[:, _FIELDS :: _FIELDS + 1] = _logit(np.ones(1))
        return decode(logits, head=self._head, **wanted._asdict())[0]


def _logit(probabilities: Array) -> Array:
    held = np.clip(probabilities.astype(np.float32, copy=False), _CERTAINTY, 1 - _CERTAINTY)
    return np.log(held / (1 - held))
