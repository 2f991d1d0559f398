"""OpenVINO, for its own format and for ONNX."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from detectval._files import protect
from detectval.errors import InputError
from detectval.inference._runtimes._onnx_file import read_onnx_header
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
    read_sidecar,
)

_PRECISION, _THREADS = "INFERENCE_PRECISION_HINT", "INFERENCE_NUM_THREADS"
_PRECISIONS = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}
_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "i8": "int8", "u8": "uint8"}


def _library() -> Any:
    return import_library("openvino", "openvino", "`openvino`")


def _read_header(path: Path) -> Header:
    if path.suffix.lower() != ".xml":
        return read_onnx_header(path)
    protect(path)
    with failures_named(f"{path}: openvino cannot read it"):
        model = _library().Core().read_model(path)
        inputs, outputs = _ports(model.inputs), _ports(model.outputs)
        operators = [(node.get_type_name(), node) for node in model.get_ops()]
        weights = Weights.of(
            (_TYPES.get(node.get_element_type().get_type_name(), ""), math.prod(node.get_output_shape(0)))
            for kind, node in operators
            if kind == "Constant"
        )
    is_quantised = any(kind == "FakeQuantize" for kind, _ in operators)
    metadata, sidecars = read_sidecar(path)
    return Header(
        inputs,
        outputs=outputs,
        metadata=metadata,
        files=[path, path.with_suffix(".bin")],
        sidecars=sidecars,
        quantised=is_quantised,
        weights=weights,
    )


def _ports(ports: Any) -> list[Port]:
    return [
        Port(
            min(port.names, default=str(place)),
            tuple(size.get_length() if size.is_static else None for size in port.partial_shape),
            port.element_type.to_dtype().name,
        )
        for place, port in enumerate(ports)
    ]


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    openvino = _library()
    core, name = openvino.Core(), config.device.upper()
    present = core.available_devices
    if name not in present and f"{name}.0" not in present:
        raise InputError(
            f"openvino has no device {config.device!r} here; it has {', '.join(present).lower()}"
        )
    settings = _settings(openvino, name, header, config)
    compiled = core.compile_model(path, name, settings)
    request, stopwatch = compiled.create_infer_request(), Stopwatch()
    names = [port.name for port in header.outputs]

    def run(inputs: Tensors) -> Tensors:
        with stopwatch:
            outputs = request.infer(
                [inputs[port.name] for port in header.inputs], share_inputs=True, share_outputs=True
            )
        return {name: output.copy() for name, output in zip(names, outputs.to_tuple(), strict=True)}

    # It takes both as hints, and follows them as far as the device can.
    readable = compiled.get_property("SUPPORTED_PROPERTIES")
    hint, threads = (
        compiled.get_property(key) if key in readable else None for key in (_PRECISION, _THREADS)
    )
    precision = None if hint is None else _PRECISIONS.get(hint.get_type_name())
    return Network(
        run,
        "openvino",
        openvino.__version__.partition("-")[0],
        name.lower(),
        {**settings, "device_name": core.get_property(name, "FULL_DEVICE_NAME")},
        precision="int8" if header.quantised else precision,
        threads=threads,
        stopwatch=stopwatch if name == "CPU" else None,  # any other device copies within the same call
        metered="cpu" if name == "CPU" else None,
    )


def _settings(openvino: Any, name: str, header: Header, config: RuntimeConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
    if name == "CPU":
        # Left alone, it computes float32 models in bfloat16 or float16 where the CPU can, which moves AP.
        settings |= {_THREADS: config.threads, _PRECISION: "f32", "ENABLE_CPU_PINNING": False}
    elif folder := config.cache(header.sha256(), openvino.__version__):
        settings["CACHE_DIR"] = folder
    if config.precision and not name.startswith("NPU"):  # which refuses any but its own
        settings[_PRECISION] = config.precision.replace("fp", "f")
    return settings | {key.upper(): text for key, text in config.options.items()}


RUNTIME = Runtime(
    name="openvino",
    module="openvino",
    suffixes=(".onnx", ".xml"),
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
