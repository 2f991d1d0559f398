"""ONNX Runtime, on any of its providers, with every fallback to the CPU turned off or announced."""

from __future__ import annotations

import math
import platform
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from detectval._arrays import Array, require_choice
from detectval.errors import InputError, warn
from detectval.inference._runtimes._onnx_file import read_onnx_header
from detectval.inference._runtimes._runtime import (
    Header,
    Network,
    Runtime,
    RuntimeConfig,
    Stopwatch,
    Tensors,
    as_switch,
    float32_on_nvidia,
    import_library,
)

_PROVIDER_SUFFIX = "ExecutionProvider"
_FATAL_ONLY = 4  # its errors arrive as exceptions too
# Threads spin within a run but rest between runs, or they would slow the other stages and jobs.
_SPINNING = {"session.intra_op.allow_spinning": "1", "session.force_spinning_stop": "1"}
_PLACEMENT = {"session.record_ep_graph_assignment_info": "1"}
_SESSION_FIELDS = (
    *("graph_optimization_level", "execution_mode", "execution_order", "inter_op_num_threads"),
    *("enable_cpu_mem_arena", "enable_mem_pattern", "use_deterministic_compute", "log_severity_level"),
)
_ADDED_OPERATORS = {"Cast", "Split", "Identity", "MemcpyFromHost", "MemcpyToHost"}  # by its optimiser
Options = dict[str, str]
_GRAPH_SWITCHES = ("enable_cuda_graph", "trt_cuda_graph_enable")
_COREML_OPTIONS_SINCE = (1, 21)


def _library() -> Any:
    return import_library("onnxruntime", "onnxruntime", "`cpu` or `gpu`")


def _needs(kind: str) -> str:
    """Return what one of NVIDIA's providers needs, as a sentence to add to an error."""
    if kind not in ("cuda", "tensorrt"):
        return ""
    tensorrt = ' and TensorRT 10 (pip install "tensorrt<11")' * (kind == "tensorrt")
    return (
        f". It needs onnxruntime-gpu, whose release 1.32 takes a GPU from Turing (sm_75) on, "
        f"CUDA 13{tensorrt}; a Jetson needs NVIDIA's own wheel"
    )


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    library, device = _library(), config.device
    installed = {
        name.removesuffix(_PROVIDER_SUFFIX).lower(): name for name in library.get_available_providers()
    }
    kind, _, index = device.lower().replace(_PROVIDER_SUFFIX.lower(), "").partition(":")
    if kind not in installed or (index and not index.isdecimal()):
        raise InputError(
            f"onnxruntime has no device {device!r} here; it has {', '.join(installed)}{_needs(kind)}"
        )
    options, given = _session_options(library, config, _SPINNING | ({} if kind == "cpu" else _PLACEMENT))
    if given and kind == "cpu":
        warn(
            "option-ignored",
            f"onnxruntime ignores {', '.join(given)} on the CPU, where it takes {', '.join(_SESSION_FIELDS)} "
            "and keys such as session.set_denormal_as_zero",
        )
    given = ({"device_id": index} if index else {}) | given
    plan = plan_for(kind, library, header, config, given)
    providers = [(installed[name], each) for name, each in plan.providers.items() if name in installed]
    session = library.InferenceSession(str(path), options, providers=providers, enable_fallback=False)
    session.disable_fallback()

    def require_provider() -> None:
        if installed[kind] not in (active := session.get_providers()):
            raise InputError(
                f"onnxruntime cannot use {device!r}, and fell back to {', '.join(active)}{_needs(kind)}"
            )

    require_provider()
    names, stopwatch = [port.name for port in header.outputs], Stopwatch()
    gpu = None if plan.gpus is None else int(given.get("device_id", 0))

    def outputs_for(inputs: Tensors) -> list[Array]:
        if kind == "cpu":
            with stopwatch:
                return session.run(None, inputs)
        if gpu is not None and not math.isnan(stopwatch.seconds):
            with suppress(Exception):  # the plain run gives the same outputs, or the true error
                return _run_bound(session, inputs, names, gpu, stopwatch)
        stopwatch.seconds = math.nan
        return session.run(None, inputs)

    def run(inputs: Tensors) -> Tensors:
        outputs = outputs_for(inputs)
        require_provider()
        return dict(zip(names, outputs, strict=True))

    details = {"providers": session.get_providers(), "provider_options": dict(providers)}
    details |= {"pinning": any("affinities" in key for key in config.options)}
    details |= {"spinning": "as given" if any("spin" in key for key in config.options) else "within a run"}
    details |= {} if plan.gpus is None else {"gpus": plan.gpus}
    details |= {} if kind == "cpu" else {"work_on_cpu": _work_on_cpu(session, header, path, device)}
    return Network(
        run,
        "onnxruntime",
        library.__version__,
        f"{kind}:{index}" if index else kind,
        details,
        precision=precision_in_effect(plan, header),
        threads=config.threads,
        stopwatch=stopwatch,
        metered="cpu" if kind == "cpu" else gpu,
    )


def _session_options(library: Any, config: RuntimeConfig, entries: Options) -> tuple[Any, Options]:
    """Return the session's options, and those of the user's that are left for the provider."""
    options, left = library.SessionOptions(), {}
    options.intra_op_num_threads = config.threads  # a stated number also turns pinning off
    options.log_severity_level = _FATAL_ONLY
    for key, text in config.options.items():
        if key == "intra_op_num_threads":
            raise InputError(f"set {key} with --threads")
        if key in _SESSION_FIELDS:
            setattr(options, key, _like(getattr(options, key), key, text))
        elif "." in key:
            entries[key] = {"true": "1", "false": "0"}.get(text.lower(), text)
        else:
            left[key] = text
    for key, text in entries.items():
        options.add_session_config_entry(key, text)
    return options, left


def _like(usual: Any, key: str, text: str) -> Any:
    if members := getattr(type(usual), "__members__", None):
        require_choice(text, key, members)
        return members[text]
    if not isinstance(usual, bool) and not text.isdecimal():
        raise InputError(f"the option {key} must be a whole number, not {text!r}")
    return as_switch(key, text) if isinstance(usual, bool) else int(text)


def _run_bound(
    session: Any, inputs: Tensors, names: list[str], gpu: int, stopwatch: Stopwatch
) -> list[Array]:
    """Run with I/O binding. Binding an input copies it, so both copies fall outside the run."""
    binding = session.io_binding()
    for name, tensor in inputs.items():
        binding.bind_cpu_input(name, tensor)
    for name in names:
        binding.bind_output(name, "cuda", gpu)
    binding.synchronize_inputs()
    with stopwatch:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
    return binding.copy_outputs_to_cpu()


def _work_on_cpu(session: Any, header: Header, path: Path, device: str) -> dict[str, int] | None:
    """Return how many nodes of each operator the device has left to the CPU. Those on shapes belong there."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return None
    harmless = header.shape_operators | _ADDED_OPERATORS
    work = Counter(
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name == f"CPU{_PROVIDER_SUFFIX}"
        for node in part.get_nodes()
        if node.name in header.data_nodes or node.op_type not in harmless
    )
    if work:
        listing = ", ".join(f"{count} {operator}" for operator, count in work.most_common(5))
        warn("partly-on-cpu", f"{path}: onnxruntime runs nodes on the CPU instead of {device!r}: {listing}")
    return dict(work)


class Plan(NamedTuple):
    providers: dict[str, Options]  # by kind; each leaves the nodes that it lacks to the next
    precision: str | None = None  # of the arithmetic on float32 tensors
    gpus: list[str] | None = None  # NVIDIA's, if it is one of them


def plan_for(kind: str, library: Any, header: Header, config: RuntimeConfig, given: Options) -> Plan:
    """Return the providers for a kind of device. The options that the user has `given` win over ours."""
    return _PLANS[kind](library, header, config, given) if kind in _PLANS else Plan({kind: given})


def precision_in_effect(plan: Plan, header: Header) -> str | None:
    if header.quantised:
        return "int8"
    is_half = header.weights.precision == "fp16"
    if is_half and "cpu" in plan.providers and platform.machine().lower() in ("x86_64", "amd64"):
        return "fp32"  # it has no float16 convolution there, and casts
    return "fp16" if is_half and plan.precision in ("fp32", "tf32") else plan.precision


def _cpu(library: Any, header: Header, config: RuntimeConfig, given: Options) -> Plan:
    return Plan({"cpu": given}, "fp32")


def _cuda(library: Any, header: Header, config: RuntimeConfig, given: Options) -> Plan:
    for key in _GRAPH_SWITCHES:
        if _is_on(given, key):
            raise InputError(
                f"{key} needs tensors that never move, and would give stale boxes here; leave it out"
            )
    if hasattr(library, "preload_dlls"):
        with redirect_stdout(sys.stderr):
            library.preload_dlls()  # or it would not find the CUDA and cuDNN that pip installed
    options = ({"use_tf32": "0"} if config.precision == "fp32" else {}) | given
    is_tf32 = _is_on({"use_tf32": "1"} | options, "use_tf32")
    return Plan({"cuda": options}, float32_on_nvidia(is_tf32_allowed=is_tf32), _nvidia_gpus())


def _tensorrt(library: Any, header: Header, config: RuntimeConfig, given: Options) -> Plan:
    cuda = _cuda(library, header, config, given)
    version = None
    with suppress(ImportError):
        version = import_module("tensorrt").__version__  # this also loads the libraries that pip installed
    is_half = (config.precision or header.weights.precision) == "fp16"
    # It takes True and False, and refuses 1 and 0.
    options = {"trt_fp16_enable": str(is_half)} | ({"trt_int8_enable": "True"} if header.quantised else {})
    if folder := config.cache(header.sha256(), library.__version__, version, cuda.gpus):
        options |= {"trt_engine_cache_enable": "True", "trt_engine_cache_path": folder}
        options |= {"trt_timing_cache_enable": "True", "trt_timing_cache_path": folder}
    for key, value in given.items():
        if key.startswith("trt_") or key == "device_id":
            options[key] = str(as_switch(key, value)) if key.endswith("_enable") else value
    others = {key: value for key, value in cuda.providers["cuda"].items() if not key.startswith("trt_")}
    lowest = next((each for each in ("int8", "fp16", "bf16") if _is_on(options, f"trt_{each}_enable")), None)
    # It has no option that turns TF32 off.
    return Plan(
        {"tensorrt": options, "cuda": others}, lowest or float32_on_nvidia(is_tf32_allowed=True), cuda.gpus
    )


def _coreml(library: Any, header: Header, config: RuntimeConfig, given: Options) -> Plan:
    """Return the plan for Core ML.

    Its usual format computes in float16 on the GPU and the Neural Engine. A program keeps its types.
    """
    options: Options = {}
    if tuple(map(int, library.__version__.split(".")[:2])) >= _COREML_OPTIONS_SINCE:
        if config.precision == "fp32" or header.weights.precision == "fp16":
            options["ModelFormat"] = "MLProgram"
        if folder := config.cache(header.sha256(), library.__version__, platform.platform()):
            options["ModelCacheDirectory"] = folder
    options |= given
    keeps_types = options.get("ModelFormat") == "MLProgram" or options.get("MLComputeUnits") == "CPUOnly"
    return Plan({"coreml": options}, "fp32" if keeps_types else "fp16")


def _is_on(options: Mapping[str, str], key: str) -> bool:
    return key in options and as_switch(key, options[key])


def _nvidia_gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=10
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


_PLANS: dict[str, Callable[[Any, Header, RuntimeConfig, Options], Plan]] = {
    "cpu": _cpu,
    "cuda": _cuda,
    "tensorrt": _tensorrt,
    "coreml": _coreml,
}


RUNTIME = Runtime(
    name="onnxruntime",
    module="onnxruntime",
    suffixes=(".onnx",),
    read_header=read_onnx_header,
    open=_open,
    load_library=_library,
)
