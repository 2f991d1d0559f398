"""OpenVINO, for its own format and for ONNX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from detectval._files import protect
from detectval.errors import InputError
from detectval.inference._runtimes._contract import (
    Engine,
    Header,
    Network,
    Port,
    Runtime,
    Tensors,
    failures_named,
    import_library,
    read_sidecar,
)
from detectval.inference._runtimes._onnx_file import read_onnx_header


def _library() -> Any:
    return import_library("openvino", "openvino", "`openvino`")


def _read_header(path: Path) -> Header:
    if path.suffix.lower() != ".xml":
        return read_onnx_header(path)
    protect(path)
    with failures_named(f"{path}: openvino cannot read it"):
        model = _library().Core().read_model(path)
        inputs, outputs = _ports(model.inputs), _ports(model.outputs)
    metadata, sidecars = read_sidecar(path)
    return Header(inputs, outputs, metadata, [path, path.with_suffix(".bin")], sidecars)


def _ports(ports: Any) -> list[Port]:
    return [
        Port(
            min(port.names, default=str(place)),
            tuple(size.get_length() if size.is_static else None for size in port.partial_shape),
            port.element_type.to_dtype().name,
        )
        for place, port in enumerate(ports)
    ]


def _open(path: Path, header: Header, engine: Engine) -> Network:
    openvino = _library()
    core, name = openvino.Core(), engine.device.upper()
    present = core.available_devices
    if name not in present and f"{name}.0" not in present:
        raise InputError(
            f"openvino has no device {engine.device!r} here; it has {', '.join(present).lower()}"
        )
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
    if name == "CPU":
        # Left alone, it computes float32 models in bfloat16 or float16 where the CPU can, which moves AP.
        settings |= {"INFERENCE_NUM_THREADS": engine.threads, "INFERENCE_PRECISION_HINT": "f32"}
        settings |= {"ENABLE_CPU_PINNING": False}
    request = core.compile_model(path, name, settings).create_infer_request()
    names = [port.name for port in header.outputs]

    def run(inputs: Tensors) -> Tensors:
        outputs = request.infer([inputs[port.name] for port in header.inputs], share_inputs=True)
        return dict(zip(names, outputs.to_tuple(), strict=True))

    details = {**settings, "device_name": core.get_property(name, "FULL_DEVICE_NAME")}
    return Network(run, "openvino", openvino.__version__.partition("-")[0], name.lower(), details)


RUNTIME = Runtime(
    name="openvino",
    module="openvino",
    suffixes=(".onnx", ".xml"),
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
