"""A classifier: one score for each class. Each is reported as a box round the whole image.

In that form its results are timed, saved, resumed and sent over a cluster like any others.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detectval.errors import InputError
from detectval.inference._families._family import Family, softmax
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, are_probabilities
from detectval.inference._tasks import CLASSIFY
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick

_SHOWN = 5
_SCORED = 100  # all of ImageNet's scores would take gigabytes; the rest count as 0
_EVERYWHERE = np.array([-1e9, -1e9, 1e9, 1e9], np.float32)  # clipping makes it the image, even under a crop


def _output_of(sample: SampleOutput) -> str | None:
    """Return the name of the output with the scores.

    Ultralytics' modules give their logits after their probabilities.
    """
    shapes = {part.squeeze().shape for part in sample.first.values()}
    return next(iter(sample.first)) if len(shapes) == 1 and len(shapes.pop()) == 1 else None


class Classifier(Family):
    name, gives = "classifier", "(batch, classes)"
    preset = "yolo-cls"
    needs_nms = False

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (output := _output_of(sample)) is None:
            raise self.mismatch_error(sample)
        self._output, self.class_count = output, sample.first[output].size
        self._are_logits = not are_probabilities(sample.first[output])
        self.is_preprocessing_a_guess = sample.metadata.get("task") != CLASSIFY

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return _output_of(sample) is not None and sample.task in (None, CLASSIFY)

    @classmethod
    def is_usual_for(cls, sample: SampleOutput) -> bool:
        if cls.recognises(sample) and sample.task != CLASSIFY:
            raise InputError(
                f"is not a detector: it gives {sample.listing}, as a classifier does. To run it as one, give "
                "--preset yolo-cls or --preset imagenet, with a folder for each class as the truth"
            )
        return cls.recognises(sample)

    def defaults(self, purpose: str) -> Mapping[str, Any]:
        kept = min(self.class_count or 1, _SCORED if purpose == "validation" else _SHOWN)
        return {"score_threshold": 0.0, "max_detections": kept, "clip": True}

    @property
    def task_name(self) -> str:
        return CLASSIFY

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        scores = outputs[self._output].ravel()
        if not self._are_logits and not are_probabilities(scores):
            raise InputError(
                "the classifier gave numbers in 0..1 when it was loaded, so they are read as probabilities, "
                f"but for an image it gives {scores.min():g} to {scores.max():g}; end it with a softmax"
            )
        picked = pick(softmax(scores) if self._are_logits else scores, np.arange(len(scores)), wanted)
        return picked.with_boxes(np.tile(_EVERYWHERE, (len(picked.rows), 1)), needs_nms=False)
