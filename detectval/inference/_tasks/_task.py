"""What every task can do. By itself it is plain detection."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from detectval._arrays import Array
from detectval._shapes import Shape
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput
from detectval.yolo import NMS_METHODS, Candidates, Letterbox


class Task:
    name: ClassVar[str] = "detect"  # as Ultralytics' metadata has it
    iou_type: ClassVar[str] = "bbox"
    nms_methods: ClassVar[tuple[str, ...]] = NMS_METHODS
    defaults: ClassVar[Mapping[str, Any]] = {}  # fields of ModelSpec
    has_centred_boxes: ClassVar[bool] = False  # even where other tasks have corners
    width = 0  # how many numbers follow the scores of a box
    outputs: tuple[str, ...] = ()  # those that it reads beside the table

    @classmethod
    def shown_by(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task | None:
        """Return the task, if the output settles that it is this one."""
        return cls()

    @classmethod
    def stated_for(cls, sample: SampleOutput, values: Array, class_count: int | None) -> Task:
        """Return the task, for a model that is said to have it."""
        return cls()

    def attach(
        self, found: Candidates, values: Array, outputs: Tensors, size: tuple[int, int], unit: Array
    ) -> Candidates:
        """Return the candidates with their shapes.

        `values` are the candidates' own numbers, whose coordinates times `unit` are input pixels.
        """
        return found


def on_image(shapes: Shape, frame: Letterbox | None) -> Shape:
    """Map shapes from the network's input to the image."""
    if frame is None:
        return shapes
    (across, down), (left, top) = frame.scale, frame.offset
    return shapes.mapped((1 / across, 1 / down), (-left / across, -top / down))
