"""SSD and EfficientDet-Lite with TensorFlow's postprocessing inside: boxes as y1, x1, y2, x2 in 0..1."""

from __future__ import annotations

from detectval.inference._families._family import Family, in_pixels
from detectval.inference._families.end2end_lists import find_lists
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, are_fractions
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter

_LAST_COCO_ID = 90
_COUNTED_FROM_ONE = "detection_classes"  # in a whole TensorFlow graph; LiteRT's operator counts from 0


class Ssd(Family):
    name, gives = "ssd", "boxes (batch, N, 4), classes (batch, N), scores (batch, N) and a count"
    preset = "ssd"
    needs_nms = False
    usual_class_count = _LAST_COCO_ID

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (lists := find_lists(sample)) is None:
            raise self.mismatch_error(sample)
        self._lists, self._first_class = lists, int(lists.classes.startswith(_COUNTED_FROM_ONE))
        self.usual_class_count = sample.metadata.get("class_count") or _LAST_COCO_ID

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if (lists := find_lists(sample)) is None or lists.length is None:
            return False
        boxes = sample.first[lists.boxes]
        return are_fractions(boxes / 2) or not boxes.any()

    @classmethod
    def open_question(cls, sample: SampleOutput) -> str | None:
        return "looks like an SSD, but does not say how its images are prepared; give --preset ssd"

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        picked, boxes = self._lists.read(outputs, wanted)
        picked = picked._replace(class_ids=picked.class_ids - self._first_class)
        return picked.with_boxes(in_pixels(boxes[:, [1, 0, 3, 2]], size), needs_nms=False)
