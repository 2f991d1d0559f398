"""From a model to a Detector: what its metadata, its shapes and a first output say about it."""

from __future__ import annotations

import ast
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from detectval import yolo
from detectval._arrays import Array
from detectval._files import PathLike
from detectval._jit import thread_count
from detectval.errors import InputError, Notice, warn
from detectval.inference._backends import (
    Network,
    choose_backend,
    failures_named,
    model_file,
    open_network,
    read_header,
    wrap_callable,
)
from detectval.inference._detector import Detector, name_of
from detectval.inference._heads import AmbiguousHeadError, class_count, head_output, recognise_head
from detectval.inference._images import synthetic_image
from detectval.inference._onnx_file import Header, Input, sha256_of
from detectval.inference._spec import ModelSpec, with_family_defaults

_USUAL_SIZE = (640, 640)
_INPUT_TYPES = ("float32", "float16", "uint8")
_ANY_IMAGE = Input("", (None, 3, None, None), "float32")


def load_detector(model: PathLike | Callable[[Any], Any] | ModelSpec, **options: Any) -> Detector:
    """Load an ONNX or OpenVINO file, or wrap a callable from an NCHW batch to a raw output.

    The options are the fields of ModelSpec. The network runs once, to show which head it has.
    """
    spec = (model if isinstance(model, ModelSpec) else ModelSpec(model)).changed(**options)
    spec = spec.changed(threads=thread_count(spec.threads))
    if callable(spec.model):
        if spec.backend or spec.device:
            raise InputError("a callable runs where it is; it takes no backend and no device")
        names = getattr(spec.model, "names", None)  # where YOLOv5's and Ultralytics' modules keep them
        header = Header([_ANY_IMAGE], {"names": names} if isinstance(names, dict | list) else {}, [])
        inspection = _Inspection(name_of(spec.model), spec, header)
        return inspection.finish(wrap_callable(spec.model), load_time=np.nan)
    path = model_file(Path(spec.model))
    backend = choose_backend(path, spec.backend, spec.device)
    inspection = _Inspection(path.name, spec.changed(backend=backend), read_header(path))
    if inspection.header.quantised and (spec.backend, backend) == (None, "opencv"):
        message = (
            f"{path.name} is quantised, and OpenCV can be far slower on such a model than ONNX Runtime, "
            "with another AP; install the extra `cpu`, or confirm with --backend opencv"
        )
        inspection.warnings.append(warn("quantised-on-opencv", message))
    start = time.perf_counter()
    network = open_network(path, backend, spec.device, thread_count(spec.threads))
    return inspection.finish(network, load_time=time.perf_counter() - start)


class _Inspection:
    """Fills in a spec step by step, and notes where each answer came from."""

    def __init__(self, name: str, spec: ModelSpec, header: Header) -> None:
        self.name, self.spec, self.header = name, spec, header
        self.sources: dict[str, str] = {}
        self.warnings: list[Notice] = []
        with self._naming_the_model():
            if (task := header.metadata.get("task", "detect")) != "detect":
                raise InputError(f"is not a box detector: its metadata gives its task as {task!r}")
            self.input = _image_input(header.inputs)
            self.shape = (self._batch_size(), 3, *self._input_size()[::-1])
            self._settle("class_names", self._metadata("names"), "metadata")

    def finish(self, network: Network, load_time: float) -> Detector:
        tensor = np.empty(self.shape, self.input.dtype)
        for slot in tensor:
            yolo.preprocess(synthetic_image(self._size), slot)
        with failures_named(f"{self.name}: {network.backend} cannot run it on {self.shape}"):
            start = time.perf_counter()
            outputs = network.run(tensor)
            first_call = time.perf_counter() - start
        place, classes = None, self.spec.class_names and len(self.spec.class_names)
        with self._naming_the_model():
            if self.spec.head is None or isinstance(self.spec.head, str):
                place = head_output(outputs)
                classes = self._read_head(outputs[place], classes or None)
            else:
                self.sources["head"] = "given"
        self.sources["preprocessing"] = "given" if self.spec.preprocessing else "family"
        self._warn_of_built_in_nms()
        return Detector(
            spec=with_family_defaults(self.spec),
            sources=self.sources,
            name=self.name,
            sha256=sha256_of(self.header.files) if self.header.files else _digest(outputs),
            class_count=classes or None,
            input_shape=self.shape,  # type: ignore[arg-type]
            input_dtype=self.input.dtype,
            load_time=load_time,
            first_call=first_call,
            warnings=(*network.warnings, *self.warnings),
            _network=network,
            _static_batch=self.input.shape[0] is not None,
            _output=place,
        )

    @property
    def _size(self) -> tuple[int, int]:
        return self.shape[3], self.shape[2]

    @contextmanager
    def _naming_the_model(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error

    def _settle(self, field: str, value: Any, source: str) -> None:
        """Take `value`, unless the field has been given or settled."""
        if getattr(self.spec, field) is not None:
            self.sources.setdefault(field, "given")
        elif value is not None:
            self.spec, self.sources[field] = self.spec.changed(**{field: value}), source

    def _metadata(self, key: str) -> Any:
        """ONNX metadata is text, in which exporters write Python literals."""
        value = self.header.metadata.get(key)
        try:
            return ast.literal_eval(value) if isinstance(value, str) else value
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None

    def _batch_size(self) -> int:
        fixed, wanted = self.input.shape[0], self.spec.batch_size
        if fixed and wanted and fixed != wanted:
            raise InputError(f"takes batches of {fixed}, not {wanted}; export it with a dynamic batch size")
        self.spec = self.spec.changed(batch_size=fixed or wanted or 1)
        return fixed or wanted or 1

    def _input_size(self) -> tuple[int, int]:
        _, _, height, width = self.input.shape
        self._settle("input_size", (width, height) if width and height else None, "shapes")
        declared = self._metadata("imgsz")
        self._settle("input_size", declared[::-1] if isinstance(declared, list) else declared, "metadata")
        if self.spec.input_size is None:
            self._settle("input_size", (width or _USUAL_SIZE[0], height or _USUAL_SIZE[1]), "assumed")
            message = (
                f"{self.name} does not state its input size, so 640 is assumed; set it with --input-size"
            )
            self.warnings.append(warn("input-size-assumed", message))
        size: Any = self.spec.input_size
        if size != (width or size[0], height or size[1]):
            raise InputError(f"takes an input of {width or 'any'}x{height or 'any'}, not {size[0]}x{size[1]}")
        return size

    def _read_head(self, output: Array, named: int | None) -> int | None:
        """Settle the head, and return the number of classes."""
        if len(output) != self.shape[0]:
            raise InputError(f"gives an output of shape {output.shape} for a batch of {self.shape[0]}")
        claimed = self._metadata("end2end") is True or self._has_built_in_nms()
        try:
            seen = recognise_head(output[0], self._size, classes=named, end2end=claimed)
            doubt = f"gives what looks like a {seen} head"
        except InputError as error:
            if self.spec.head is None:
                raise
            seen, doubt = "yolov5" if isinstance(error, AmbiguousHeadError) else "", str(error)
        self._settle("head", seen, "metadata and output" if "names" in self.header.metadata else "output")
        head = str(self.spec.head)
        if head != seen:
            yolo.check_shape(output.shape, head, input_size=self._size, class_count=named)
            self.warnings.append(
                warn("head-doubted", f"{self.name} is read as {head}, as asked, but {doubt}")
            )
        classes = class_count(head, output.shape[1:])
        if named and classes and named != classes:
            raise InputError(f"has {named} class names, but as a {head} head it scores {classes} classes")
        yolo.check_shape(output.shape, head, input_size=self._size, class_count=classes)
        return classes or named

    def _has_built_in_nms(self) -> bool:
        arguments = self._metadata("args")
        return isinstance(arguments, dict) and arguments.get("nms") is True

    def _warn_of_built_in_nms(self) -> None:
        if self._has_built_in_nms() and self.spec.purpose == "validation":
            message = (
                f"{self.name} was exported with NMS inside, whose own score threshold (0.25 by default) "
                "lowers AP; export it without to compare it with other models"
            )
            self.warnings.append(warn("built-in-nms", message))


def _image_input(inputs: list[Input]) -> Input:
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].shape[1] not in (3, None):
        shapes = " and ".join(str(each.shape).replace("None", "any") for each in inputs) or "nothing"
        raise InputError(f"takes {shapes}, where a detector takes one tensor of (batch, 3, height, width)")
    if inputs[0].dtype not in _INPUT_TYPES:
        raise InputError(f"takes {inputs[0].dtype}, which is none of {', '.join(_INPUT_TYPES)}")
    return inputs[0]


def _digest(outputs: list[Array]) -> str:
    return hashlib.sha256(b"".join(output.tobytes() for output in outputs)).hexdigest()
