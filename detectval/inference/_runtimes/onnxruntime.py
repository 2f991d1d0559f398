"""ONNX Runtime, on any of its providers, with every fallback to the CPU turned off or announced."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any

from detectval.errors import InputError, warn
from detectval.inference._runtimes._contract import Engine, Header, Network, Runtime, Tensors, import_library
from detectval.inference._runtimes._onnx_file import read_onnx_header

_PROVIDER_SUFFIX = "ExecutionProvider"
_FATAL_ONLY = 4  # its errors arrive as exceptions too
# Threads spin within a run but rest between runs, or they would slow the other stages and jobs.
_SPINNING = {"session.intra_op.allow_spinning": "1", "session.force_spinning_stop": "1"}


def _library() -> Any:
    return import_library("onnxruntime", "onnxruntime", "`cpu` or `gpu`")


def _open(path: Path, header: Header, engine: Engine) -> Network:
    library, device = _library(), engine.device
    installed = {
        name.removesuffix(_PROVIDER_SUFFIX).lower(): name for name in library.get_available_providers()
    }
    kind, _, index = device.lower().replace(_PROVIDER_SUFFIX.lower(), "").partition(":")
    if kind not in installed or (index and not index.isdecimal()):
        raise InputError(f"onnxruntime has no device {device!r} here; it has {', '.join(installed)}")
    # TensorRT leaves the nodes that it lacks to CUDA.
    kinds = [kind, "cuda"] if kind == "tensorrt" and "cuda" in installed else [kind]
    providers = [(installed[name], {"device_id": index} if index else {}) for name in kinds]

    def create(entries: dict[str, str]) -> Any:
        options = library.SessionOptions()
        options.intra_op_num_threads = engine.threads  # a stated number also turns pinning off
        options.log_severity_level = _FATAL_ONLY
        for key, value in (_SPINNING | entries).items():
            options.add_session_config_entry(key, value)
        created = library.InferenceSession(str(path), options, providers=providers, enable_fallback=False)
        created.disable_fallback()
        require_provider(created)
        return created

    def require_provider(session: Any) -> None:
        if installed[kind] not in (active := session.get_providers()):
            raise InputError(f"onnxruntime cannot use {device!r}, and fell back to {', '.join(active)}")

    try:
        session = create({} if kind == "cpu" else {"session.disable_cpu_ep_fallback": "1"})
    except Exception:
        if kind == "cpu":
            raise
        session = create({})
        warn("partly-on-cpu", f"{path}: onnxruntime runs nodes on the CPU instead of {device!r}")
    names = [port.name for port in header.outputs]

    def run(inputs: Tensors) -> Tensors:
        outputs = session.run(None, inputs)
        require_provider(session)
        return dict(zip(names, outputs, strict=True))

    details = {"providers": session.get_providers(), "pinning": False, "spinning": "within a run"}
    details |= {"gpus": _nvidia_gpus()} if kind in ("cuda", "tensorrt") else {}
    return Network(run, "onnxruntime", library.__version__, f"{kind}:{index}" if index else kind, details)


def _nvidia_gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=10
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


RUNTIME = Runtime(
    name="onnxruntime",
    module="onnxruntime",
    suffixes=(".onnx",),
    read_header=read_onnx_header,
    open=_open,
    load_library=_library,
)
