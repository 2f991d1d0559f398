"""A loaded network with its pre- and postprocessing."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from detectval import yolo
from detectval._arrays import Array, require_choice
from detectval._document import plain
from detectval.data import Detections
from detectval.errors import Notice
from detectval.inference._backends import Network, failures_named
from detectval.inference._images import as_image, as_image_list
from detectval.inference._spec import ModelSpec, letterbox_convention
from detectval.yolo.internal import import_opencv

_SELECTION = ("iou_threshold", "nms", "sigma", "class_agnostic", "max_detections", "clip")
_ADJUSTABLE = ("score_threshold", "multi_label", *_SELECTION)


class _Batch(NamedTuple):
    tensors: Any  # the input, or the outputs
    letterboxes: list[yolo.Letterbox]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detector:
    """Made by `load_detector`. Boxes are in the pixels of the image, and class ids are the model's."""

    spec: ModelSpec  # with nothing left to infer
    sources: Mapping[str, str]  # where the head, input size, class names and preprocessing came from
    name: str
    sha256: str  # of the model's files or, for a callable, of its first output
    class_count: int | None
    input_shape: tuple[int, int, int, int]
    input_dtype: str
    load_time: float
    first_call: float
    warnings: tuple[Notice, ...]
    _network: Network
    _static_batch: bool
    _output: int | None  # which output is the head's; a user's decoder gets them all
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def batch_size(self) -> int:
        return self.input_shape[0]

    def __call__(self, image: Any) -> Detections:
        """`image` is a path, a PIL image, or a uint8 array as OpenCV reads it (BGR)."""
        return self.detect([image])[0]

    def detect(self, images: Iterable[Any]) -> list[Detections]:
        """One Detections for each image, run in batches."""
        return [found for batch in self._batches(images) for found in self._postprocess(batch)]

    def candidates(self, images: Iterable[Any]) -> list[tuple[yolo.Candidates, yolo.Letterbox]]:
        """Each image's boxes before NMS, with what maps them back to the image."""
        return [pair for batch in self._batches(images) for pair in self._decode(batch)]

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """The steps from a list of up to `batch_size` BGR arrays to detections, for `timing.measure`."""
        tensor = np.zeros(self.input_shape, self.input_dtype)
        return {
            "preprocess": lambda images: self._preprocess(images, tensor),
            "inference": self._infer,
            "postprocess": self._postprocess,
        }

    def adjusted(self, **options: Any) -> Detector:
        """The same loaded network, with other thresholds or other NMS settings."""
        for name in options:
            require_choice(name, "what can change without loading again", _ADJUSTABLE)
        given = {name: value for name, value in options.items() if value is not None}
        return replace(self, spec=self.spec.changed(**given))

    def record(self) -> dict[str, Any]:
        """All that decides its detections and its speed, in JSON's types."""
        spec, network = self.spec, self._network
        settings = {item.name: getattr(spec, item.name) for item in fields(spec)}
        settings |= {
            "model": self.name if callable(spec.model) else os.fspath(spec.model),
            "head": spec.head if isinstance(spec.head, str) else name_of(spec.head),
            "backend": network.backend,
            "device": network.device,
        }
        facts = {
            "name": self.name,
            "sha256": self.sha256,
            "backend_version": network.version,
            "backend_settings": network.details,
            "opencv_version": import_opencv().__version__,
            "input_shape": self.input_shape,
            "input_dtype": self.input_dtype,
            "letterbox": letterbox_convention(spec),
            "class_count": self.class_count,
            "sources": self.sources,
        }
        return plain(facts | settings)

    def __repr__(self) -> str:
        return "Detector({name}, {head}, {input_size[0]}x{input_size[1]}, {backend} on {device})".format_map(
            self.record()
        )

    def _batches(self, images: Iterable[Any]) -> Iterable[_Batch]:
        waiting = as_image_list(images)
        tensor = np.empty(self.input_shape, self.input_dtype)
        for start in range(0, len(waiting), self.batch_size):
            pixels = [as_image(image) for image in waiting[start : start + self.batch_size]]
            yield self._infer(self._preprocess(pixels, tensor))

    def _preprocess(self, images: Sequence[Array], tensor: Array) -> _Batch:
        spec, convention = self.spec, letterbox_convention(self.spec)
        letterboxes = [
            yolo.preprocess(
                image,
                tensor[slot],
                convention=convention,
                channel_order=spec.channel_order,
                divisor=spec.divisor,
            )
            for slot, image in enumerate(images)
        ]
        if not self._static_batch:
            return _Batch(tensor[: len(images)], letterboxes)
        tensor[len(images) :] = 0
        return _Batch(tensor, letterboxes)

    def _infer(self, batch: _Batch) -> _Batch:
        # An OpenCV net and an OpenVINO request hold their input between two calls.
        with self._lock, failures_named(f"{self.name}: {self._network.backend} cannot run it"):
            return _Batch(self._network.run(batch.tensors), batch.letterboxes)

    def _decode(self, batch: _Batch) -> list[tuple[yolo.Candidates, yolo.Letterbox]]:
        spec: Any = self.spec
        outputs = batch.tensors if self._output is None else [batch.tensors[self._output]]
        decoded = yolo.decode(
            [output[: len(batch.letterboxes)] for output in outputs],
            head=spec.head,
            score_threshold=spec.score_threshold,
            multi_label=spec.multi_label,
            input_size=spec.input_size,
            class_count=self.class_count,
        )
        return list(zip(decoded, batch.letterboxes, strict=True))

    def _postprocess(self, batch: _Batch) -> list[Detections]:
        selection = {name: getattr(self.spec, name) for name in _SELECTION}
        return [candidates.select(letterbox=frame, **selection) for candidates, frame in self._decode(batch)]


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
