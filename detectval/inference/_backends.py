"""The engines that run a network. None of them moves to another device unannounced."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from detectval._arrays import Array, as_array, require_choice
from detectval._files import reading
from detectval.errors import InputError, Notice, warn
from detectval.inference._images import restoring_opencv_threads, use_opencv_threads
from detectval.inference._onnx_file import Header, Input, read_onnx_header
from detectval.io.internal import read_typed_yaml
from detectval.yolo.internal import import_opencv

_EXTRAS = {"onnxruntime": "`cpu` or `gpu`", "openvino": "`openvino`"}
_PROVIDER_SUFFIX = "ExecutionProvider"
_ONNXRUNTIME_FATAL_ONLY = 4  # its errors arrive as exceptions too
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".torchscript", ".weights", ".engine", ".tflite")


@dataclass(frozen=True)
class Network:
    run: Callable[[Array], list[Array]]
    backend: str
    version: str
    device: str
    details: dict[str, Any]  # the engine's settings, for the record
    warnings: tuple[Notice, ...] = ()


def model_file(path: Path) -> Path:
    """An export to OpenVINO is a folder, and its users name that."""
    if not os.path.isdir(path):
        return path
    if len(networks := list(path.glob("*.xml"))) != 1:
        raise InputError(f"{path}: is a folder; name the model's .onnx or .xml file")
    return networks[0]


def choose_backend(path: Path, backend: str | None, device: str | None) -> str:
    """Import the back end that was asked for, or else the best one installed, and return its name."""
    if backend is None and _is_openvino_format(path):
        backend = "openvino"
    elif backend is None:
        on_cpu = (device or "cpu").lower() == "cpu"
        backend = "opencv" if on_cpu and not find_spec("onnxruntime") else "onnxruntime"
    require_choice(backend, "backend", _OPENERS)
    if _is_openvino_format(path) and backend != "openvino":
        raise InputError(f"{path}: only the openvino back end reads this format")
    _import(backend)
    return backend


def read_header(path: Path) -> Header:
    if path.suffix.lower() in _CHECKPOINT_SUFFIXES:
        raise InputError(f"{path}: export this model to ONNX, or pass it to load_detector as a callable")
    if not _is_openvino_format(path):
        return read_onnx_header(path)
    with reading(path):
        path.stat()
    with failures_named(f"{path}: openvino cannot read it"):
        ports = _import("openvino").Core().read_model(path).inputs
    inputs = [
        Input(
            "".join(sorted(port.names)[:1]),
            tuple(size.get_length() if size.is_static else None for size in port.partial_shape),
            port.element_type.to_dtype().name,
        )
        for port in ports
    ]
    sidecar = path.with_name("metadata.yaml")  # where Ultralytics puts it for this format
    metadata = read_typed_yaml(sidecar) if sidecar.is_file() else {}
    return Header(inputs, metadata, [path, path.with_suffix(".bin")])


def open_network(path: Path, backend: str, device: str | None, threads: int) -> Network:
    with failures_named(f"{path}: {backend} cannot load it"):
        return _OPENERS[backend](path, device or "cpu", threads)


@contextmanager
def failures_named(what: str) -> Iterator[None]:
    """Engines raise exceptions of their own, with no common base."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {' '.join(str(error).split())}") from error


def _is_openvino_format(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


def _import(backend: str) -> Any:
    """Both runtimes report their use over the network by default, which a timing can do without."""
    if backend == "opencv":
        return import_opencv()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module(backend)
    except ImportError as error:
        raise InputError(
            f"the {backend} back end is missing ({error}); it comes with the extra {_EXTRAS[backend]}"
        ) from error
    finally:
        if sys.modules["openvino_telemetry"] is None:
            del sys.modules["openvino_telemetry"]


def _open_onnxruntime(path: Path, device: str, threads: int) -> Network:
    runtime = _import("onnxruntime")
    installed = {
        name.removesuffix(_PROVIDER_SUFFIX).lower(): name for name in runtime.get_available_providers()
    }
    kind, _, index = device.lower().replace(_PROVIDER_SUFFIX.lower(), "").partition(":")
    if kind not in installed or (index and not index.isdecimal()):
        raise InputError(f"onnxruntime has no device {device!r} here; it has {', '.join(installed)}")
    # TensorRT leaves the nodes that it lacks to CUDA.
    kinds = [kind, "cuda"] if kind == "tensorrt" and "cuda" in installed else [kind]
    providers = [(installed[name], {"device_id": index} if index else {}) for name in kinds]
    # Threads spin within a run but rest between runs, or they would slow the other stages and jobs.
    entries = {"session.intra_op.allow_spinning": "1", "session.force_spinning_stop": "1"}

    def create(extra_entries: dict[str, str]) -> Any:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads  # a stated number also turns pinning off
        options.log_severity_level = _ONNXRUNTIME_FATAL_ONLY
        for key, value in (entries | extra_entries).items():
            options.add_session_config_entry(key, value)
        created = runtime.InferenceSession(str(path), options, providers=providers, enable_fallback=False)
        created.disable_fallback()
        require_provider(created)
        return created

    def require_provider(session: Any) -> None:
        if installed[kind] not in (active := session.get_providers()):
            raise InputError(f"onnxruntime cannot use {device!r}, and fell back to {', '.join(active)}")

    warnings: tuple[Notice, ...] = ()
    try:
        session = create({} if kind == "cpu" else {"session.disable_cpu_ep_fallback": "1"})
    except Exception:
        if kind == "cpu":
            raise
        session = create({})
        warnings = (
            warn("partly-on-cpu", f"{path}: onnxruntime runs nodes on the CPU instead of {device!r}"),
        )
    input_name = session.get_inputs()[0].name

    def run(tensor: Array) -> list[Array]:
        outputs = session.run(None, {input_name: tensor})
        require_provider(session)
        return outputs

    details = {"providers": session.get_providers(), "pinning": False, "spinning": "within a run"}
    details |= {"gpus": _nvidia_gpus()} if kind in ("cuda", "tensorrt") else {}
    used = f"{kind}:{index}" if index else kind
    return Network(run, "onnxruntime", runtime.__version__, used, details, warnings)


def _nvidia_gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=10
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def _open_opencv(path: Path, device: str, threads: int) -> Network:
    if device.lower() != "cpu":
        raise InputError(f"the opencv back end runs on the CPU only; for {device!r} use another back end")
    cv2 = import_opencv()
    net = cv2.dnn.readNetFromONNX(str(path))
    output_names = net.getUnconnectedOutLayersNames()

    def run(tensor: Array) -> list[Array]:
        with restoring_opencv_threads():
            use_opencv_threads(threads)
            net.setInput(tensor)
            return list(net.forward(output_names))

    return Network(run, "opencv", cv2.__version__, "cpu", {})


def _open_openvino(path: Path, device: str, threads: int) -> Network:
    openvino = _import("openvino")
    core, name = openvino.Core(), device.upper()
    present = core.available_devices
    if name not in present and f"{name}.0" not in present:
        raise InputError(f"openvino has no device {device!r} here; it has {', '.join(present).lower()}")
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
    if name == "CPU":
        # Left alone, it computes float32 models in bfloat16 or float16 where the CPU can, which moves AP.
        settings |= {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        settings |= {"ENABLE_CPU_PINNING": False}
    request = core.compile_model(path, name, settings).create_infer_request()

    def run(tensor: Array) -> list[Array]:
        return list(request.infer([tensor], share_inputs=True).to_tuple())

    details = {**settings, "device_name": core.get_property(name, "FULL_DEVICE_NAME")}
    return Network(run, "openvino", openvino.__version__.partition("-")[0], name.lower(), details)


def wrap_callable(function: Callable[[Any], Any]) -> Network:
    """A torch module is fed on its own device and in its own precision; anything else gets NumPy."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(function, torch.nn.Module):
        return Network(lambda tensor: _arrays_in(function(tensor)), "callable", "", "its own", {})
    weights = [
        tensor for tensor in (*function.parameters(), *function.buffers()) if tensor.is_floating_point()
    ]
    like = weights[0] if weights else torch.zeros(0)

    def run(tensor: Array) -> list[Array]:
        with torch.inference_mode():
            return _arrays_in(function(torch.from_numpy(tensor).to(like)))

    details = {"precision": str(like.dtype), "threads": torch.get_num_threads()}
    details |= {"gpus": [torch.cuda.get_device_name(like.device)]} if like.is_cuda else {}
    warnings: tuple[Notice, ...] = ()
    if function.training:
        warnings = (warn("training-mode", "the torch module is in training mode; call its eval() first"),)
    return Network(run, "torch", torch.__version__, str(like.device), details, warnings)


def _arrays_in(outcome: Any) -> list[Array]:
    """The tensors at the top level. Nested ones are feature maps, not worth a copy from the device."""
    if isinstance(outcome, dict):
        outcome = list(outcome.values())
    parts = outcome if isinstance(outcome, list | tuple) else [outcome]
    return [as_array(part, "the model's output") for part in parts if hasattr(part, "shape")]


_OPENERS = {"onnxruntime": _open_onnxruntime, "opencv": _open_opencv, "openvino": _open_openvino}
