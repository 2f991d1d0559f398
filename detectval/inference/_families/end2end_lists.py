"""YOLOs with NMS inside that list their boxes, scores and classes apart, as TensorRT's EfficientNMS does."""

from __future__ import annotations

from detectval.inference._families._family import Family
from detectval.inference._families._lists import find_lists
from detectval.inference._probe import Probe, are_fractions
from detectval.inference._runtimes import Tensors
from detectval.yolo import Candidates
from detectval.yolo.internal import Filter

_COUNT = "num_dets"  # an SSD's is num_detections


class EndToEndLists(Family):
    name = "end2end-lists"
    gives = "a count, corners in pixels (batch, N, 4), scores (batch, N) and classes (batch, N)"
    stride = 32
    needs_nms = False
    is_preprocessing_a_guess = True

    def __init__(self, probe: Probe) -> None:
        super().__init__(probe)
        if (lists := find_lists(probe)) is None:
            raise self.misfit(probe)
        self._lists = lists

    @classmethod
    def recognises(cls, probe: Probe) -> bool:
        if (lists := find_lists(probe)) is None or lists.length is None:
            return False
        boxes = probe.first[lists.boxes]
        return not are_fractions(boxes / 2) if boxes.any() else lists.length == _COUNT

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        picked, boxes = self._lists.read(outputs, wanted)
        return picked.with_boxes(boxes, needs_nms=False)
