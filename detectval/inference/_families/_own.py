"""What users bring themselves: a decoder for their own head, or a function from an image to detections."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from detectval._arrays import Array, as_array, as_numbers
from detectval._files import reading
from detectval._shapes import OrientedBoxes, Shape
from detectval.data import Detections
from detectval.data._rows import shapes_of
from detectval.errors import InputError
from detectval.inference._families._family import Family
from detectval.inference._runtimes import Tensors, failures_named
from detectval.inference._sample import SampleOutput
from detectval.inference._tasks import PendingCorners, PendingKeypoints, PendingMasks
from detectval.yolo import Candidates, Darknet, Letterbox, decode
from detectval.yolo._candidates import PendingShapes, with_shapes
from detectval.yolo._heads import read_decoded
from detectval.yolo._scan import Filter

_KEYS = ("boxes", "scores", "class_ids", "nms", "masks", "keypoints", "corners")


class DecoderFile:
    """The function that FILE.py:FUNCTION names. It pickles as its source, so a worker needs no such file."""

    def __init__(self, path: str, function: str, source: bytes) -> None:
        self._parts = path, function, source
        self.__name__, self.sha256 = f"{Path(path).name}:{function}", hashlib.sha256(source).hexdigest()
        module = ModuleType(f"detectval_decoder_{self.sha256[:16]}")
        module.__file__, sys.modules[module.__name__] = path, module  # dataclasses look their module up
        with failures_named(f"{path}: cannot be run"):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        if not callable(found := getattr(module, function, None)):
            raise InputError(f"{path}: has no function called {function!r}")
        self.__wrapped__ = found

    @classmethod
    def named(cls, reference: str) -> DecoderFile:
        path, _, function = reference.rpartition(":")
        if not path or not function.isidentifier():
            raise InputError(f"a decoder is named as FILE.py:FUNCTION, not as {reference!r}")
        with reading(path):
            return cls(path, function, Path(path).read_bytes())

    def __call__(self, *outputs: Array, **options: Any) -> Any:
        with failures_named(f"the decoder {self.__name__} failed"):
            return self.__wrapped__(*outputs, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return DecoderFile, self._parts


class OwnDecoder(Family):
    name, gives = "decoder", "anything"
    is_preprocessing_a_guess = True

    def __init__(self, sample: SampleOutput, head: Callable[..., Any] | Darknet) -> None:
        super().__init__(sample)
        self._head = head
        try:
            self._wants_size = callable(head) and "input_size" in inspect.signature(head).parameters
        except (TypeError, ValueError):
            self._wants_size = False
        self.is_preprocessing_a_guess = callable(head)
        self.decode(self.of_image(sample.outputs, 0), sample.input_size, Filter(1.0, False, None))

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return True

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        if isinstance(self._head, Darknet):
            return decode([part[None] for part in outputs.values()], head=self._head, **wanted._asdict())[0]
        decoded = self._head(*outputs.values(), **({"input_size": size} if self._wants_size else {}))
        found = read_result(decoded, size, wanted, needs_nms=True)
        self.needs_nms = found.needs_nms
        return found


class OwnFunction(Family):
    name, gives = "function", "detections"
    needs_nms = False

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        return True

    def __init__(self) -> None:
        self.is_batched = True

    def defaults(self, purpose: str) -> Mapping[str, Any]:
        return {"clip": False}

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        (result,) = outputs.values()
        return read_result(result, size, wanted, needs_nms=False)


@dataclass(frozen=True, eq=False)
class _FinishedShapes(PendingShapes):
    shapes: Mapping[str, Shape]
    rows: Array

    def finish(self, kept: Array, boxes: Array, frame: Letterbox | None) -> dict[str, Any]:
        return {field: shapes[self.rows[kept]] for field, shapes in self.shapes.items()}


def read_result(result: Any, size: tuple[int, int], wanted: Filter, *, needs_nms: bool) -> Candidates:
    """Return the candidates in what a user's function gave: Detections, a tuple, or a dict that may add
    shapes.
    """
    if isinstance(result, Detections):
        found = replace(read_decoded((result.xyxy, result.scores, result.class_ids), wanted), needs_nms=False)
        shapes = shapes_of(result)
        return with_shapes(found, _FinishedShapes(shapes, _rows(found))) if shapes else found
    if not isinstance(result, Mapping):
        return replace(read_decoded(result, wanted), needs_nms=needs_nms)
    parts = {
        "class_ids" if key == "labels" else key: value for key, value in result.items() if value is not None
    }
    corners = OrientedBoxes.of(parts["corners"]) if "corners" in parts else None
    if corners is not None:
        parts["boxes"] = np.hstack([corners.corners.min(axis=1), corners.corners.max(axis=1)])
    if not {"boxes", "scores"} <= set(parts) <= set(_KEYS):
        raise InputError(
            f"a dict of detections has boxes, scores and any of {', '.join(_KEYS[2:])}, not {list(result)}"
        )
    found = read_decoded([parts[key] for key in _KEYS[:3] if key in parts], wanted)
    found = replace(found, needs_nms=bool(parts.get("nms", needs_nms)))
    for key in ("masks", "keypoints"):
        if key in parts and len(parts[key]) != len(parts["scores"]):
            raise InputError(f"there are {len(parts[key])} {key} for {len(parts['scores'])} boxes")
    if corners is not None:
        return with_shapes(found, PendingCorners(corners[_rows(found)]))
    if "masks" in parts and len(found):
        return with_shapes(found, PendingMasks(_as_logits(parts["masks"]), _rows(found), size))
    if "keypoints" in parts and len(found):
        points = as_numbers(parts["keypoints"], "keypoints")
        if points.ndim != 3 or points.shape[2] not in (2, 3):
            raise InputError(f"keypoints must have shape (boxes, points, 2 or 3), not {points.shape}")
        return with_shapes(found, PendingKeypoints(points[_rows(found)]))
    return found


def _rows(found: Candidates) -> Array:
    assert found.rows is not None
    return found.rows


def _as_logits(masks: Any) -> Array:
    """Return masks that are above 0 inside. Flags and probabilities are told from logits by their range."""
    planes = as_array(masks, "masks")
    planes = planes[:, 0] if planes.ndim == 4 and planes.shape[1] == 1 else planes
    if planes.ndim != 3 or not planes.size:
        raise InputError(f"masks must have shape (boxes, height, width), not {planes.shape}")
    are_probabilities = planes.dtype.kind != "f" or (planes.min() >= 0 and planes.max() <= 1)
    return np.subtract(planes, 0.5, dtype=np.float32) if are_probabilities else planes
