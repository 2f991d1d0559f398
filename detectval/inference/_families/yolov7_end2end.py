"""YOLOv7 exported with NMS inside: rows of an image's number, two corners, a class and a score."""

from __future__ import annotations

from detectval.inference._families._family import Family
from detectval.inference._families.end2end import class_numbers
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, are_probabilities, are_whole
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick

_IMAGE, _CORNERS, _CLASS, _SCORE, _COLUMNS = 0, slice(1, 5), 5, 6, 7


def _output_of(sample: SampleOutput) -> str | None:
    fitting = [name for name, output in sample.outputs.items() if output.shape[1:] == (_COLUMNS,)]
    return fitting[0] if len(fitting) == len(sample.outputs) == 1 else None


class Yolov7EndToEnd(Family):
    name, gives = "yolov7-end2end", "(boxes, 7), for the whole batch"
    stride = 32
    needs_batch_axis = False
    needs_nms = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (output := _output_of(sample)) is None:
            raise self.mismatch_error(sample)
        self._output = output

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if (output := _output_of(sample)) is None or sample.task not in (None, "detect"):
            return False
        rows = sample.outputs[output]
        is_in_batch = bool((rows[:, _IMAGE] < sample.batch_size).all())
        return is_in_batch and are_whole(rows[:, [_IMAGE, _CLASS]]) and are_probabilities(rows[:, _SCORE])

    def of_image(self, outputs: Tensors, slot: int) -> Tensors:
        rows = outputs[self._output]
        return {self._output: rows[rows[:, _IMAGE] == slot]}

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        rows = outputs[self._output]
        picked = pick(rows[:, _SCORE], class_numbers(rows[:, _CLASS]), wanted)
        return picked.among(rows[:, _CORNERS], needs_nms=False)
