"""LiteRT, which was TensorFlow Lite."""

from __future__ import annotations

import json
import zipfile
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._files import reading
from detectval.errors import InputError
from detectval.inference._runtimes._runtime import (
    Header,
    Network,
    Port,
    Runtime,
    RuntimeConfig,
    Stopwatch,
    Tensors,
    Weights,
    failures_named,
    import_library,
    literal,
)

_SSD_OPERATOR, _EDGE_TPU_OPERATOR = b"TFLite_Detection_PostProcess", b"edgetpu-custom-op"
_LARGEST_METADATA = 1 << 24


def _library() -> Any:
    return import_library("ai_edge_litert.interpreter", "litert", "`litert`")


def _read_header(path: Path) -> Header:
    with reading(path):
        content = path.read_bytes()
    with failures_named(f"{path}: litert cannot read it"):
        interpreter = _library().Interpreter(model_content=content)
        custom = _custom_operators(content)
        metadata, weights = _appended_metadata(content), _weights(content, interpreter)
    if _EDGE_TPU_OPERATOR in custom:
        raise InputError(f"{path}: is compiled for an Edge TPU; run the int8 .tflite that it was made from")
    if _SSD_OPERATOR in custom:
        metadata["class_count"] = (
            import_module("flatbuffers.flexbuffers").Loads(custom[_SSD_OPERATOR]).get("num_classes")
        )
    inputs, outputs = _ports(interpreter.get_input_details()), _ports(interpreter.get_output_details())
    is_quantised = any(port.step for port in outputs)
    return Header(
        inputs, outputs=outputs, metadata=metadata, files=[path], quantised=is_quantised, weights=weights
    )


def _ports(details: list[dict[str, Any]]) -> list[Port]:
    return [
        Port(
            detail["name"] or str(detail["index"]),
            tuple(size if size > 0 else None for size in detail["shape_signature"].tolist()),
            np.dtype(detail["dtype"]).name,
            *(detail["quantization"] if np.issubdtype(detail["dtype"], np.integer) else (0.0, 0)),
        )
        for detail in details
    ]


def _model(content: bytes) -> Any:
    return import_module("ai_edge_litert.schema_py_generated").Model.GetRootAs(content)


def _weights(content: bytes, interpreter: Any) -> Weights:
    model = _model(content)
    graph = model.Subgraphs(0)
    buffers = (model.Buffers(graph.Tensors(index).Buffer()) for index in range(graph.TensorsLength()))
    stored = {index for index, buffer in enumerate(buffers) if buffer.DataLength() or buffer.Size()}
    tensors = (each for each in interpreter.get_tensor_details() if each["index"] in stored)
    return Weights.of((np.dtype(each["dtype"]).name, int(each["shape"].prod())) for each in tensors)


def _custom_operators(content: bytes) -> dict[bytes, bytes]:
    """Return the options of each operator that is not one of LiteRT's own, by its name."""
    model = _model(content)
    graph = model.Subgraphs(0)
    return {
        model.OperatorCodes(operator.OpcodeIndex()).CustomCode(): operator.CustomOptionsAsNumpy().tobytes()
        for operator in map(graph.Operators, range(graph.OperatorsLength()))
        if operator.CustomOptionsLength()
    }


def _appended_metadata(content: bytes) -> dict[str, Any]:
    """Return the metadata at the end of the file.

    The file may be a zip as well. Ultralytics puts its metadata there, and TensorFlow a list of labels.
    """
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(BytesIO(content)) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                text = file.read(_LARGEST_METADATA).decode(errors="replace")
            found = json.loads(text) if name.endswith(".json") else literal(text)
            if isinstance(found, dict):
                return found
            if "label" in name.lower():
                return {"names": [line.strip() for line in text.strip().splitlines()]}
    return {}


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    config.require_cpu("litert")
    config.require_options_among("litert", ())
    with reading(path):
        interpreter = _library().Interpreter(model_content=path.read_bytes(), num_threads=config.threads)
    input_places = [detail["index"] for detail in interpreter.get_input_details()]
    output_places = [detail["index"] for detail in interpreter.get_output_details()]
    allocated: list[tuple[int, ...]] = []
    stopwatch = Stopwatch()

    def run(inputs: Tensors) -> Tensors:
        tensors = [inputs[port.name] for port in header.inputs]
        if (shapes := [tensor.shape for tensor in tensors]) != allocated:
            for place, shape in zip(input_places, shapes, strict=True):
                interpreter.resize_tensor_input(place, shape)
            interpreter.allocate_tensors()
            allocated[:] = shapes
        for place, tensor in zip(input_places, tensors, strict=True):
            interpreter.set_tensor(place, tensor)
        with stopwatch:
            interpreter.invoke()
        return {
            port.name: _real(interpreter.get_tensor(place), port)
            for port, place in zip(header.outputs, output_places, strict=True)
        }

    return Network(
        run,
        "litert",
        import_module("ai_edge_litert").__version__,
        "cpu",
        precision="int8" if header.weights.precision == "int8" else "fp32",  # it widens float16 weights
        threads=config.threads,
        stopwatch=stopwatch,
        metered="cpu",
    )


def _real(tensor: Array, port: Port) -> Array:
    if not port.step:
        return tensor
    real = np.subtract(tensor, port.zero, dtype=np.float32)
    real *= np.float32(port.step)
    return real


RUNTIME = Runtime(
    name="litert",
    module="ai_edge_litert",
    suffixes=(".tflite",),
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
