"""ONNX Runtime's providers: the options that each is given, and the precision that it then computes in."""

from __future__ import annotations

import platform
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from importlib import import_module
from typing import Any, NamedTuple

from detectval.errors import InputError
from detectval.inference._runtimes._contract import Header
from detectval.inference._runtimes._engine import Engine, as_switch, float32_on_nvidia

Options = dict[str, str]

_GRAPH_SWITCHES = ("enable_cuda_graph", "trt_cuda_graph_enable")
_COREML_OPTIONS_SINCE = (1, 21)


class Plan(NamedTuple):
    providers: dict[str, Options]  # by kind; each leaves the nodes that it lacks to the next
    precision: str | None = None  # of the arithmetic on float32 tensors
    gpus: list[str] | None = None  # NVIDIA's, if it is one of them


def plan_for(kind: str, library: Any, header: Header, engine: Engine, given: Options) -> Plan:
    """The options that the user has `given` win over ours."""
    return _PLANS[kind](library, header, engine, given) if kind in _PLANS else Plan({kind: given})


def precision_in_effect(plan: Plan, header: Header) -> str | None:
    if header.quantised:
        return "int8"
    is_half = header.weights.precision == "fp16"
    if is_half and "cpu" in plan.providers and platform.machine().lower() in ("x86_64", "amd64"):
        return "fp32"  # it has no float16 convolution there, and casts
    return "fp16" if is_half and plan.precision in ("fp32", "tf32") else plan.precision


def _cpu(library: Any, header: Header, engine: Engine, given: Options) -> Plan:
    return Plan({"cpu": given}, "fp32")


def _cuda(library: Any, header: Header, engine: Engine, given: Options) -> Plan:
    for key in _GRAPH_SWITCHES:
        if _is_on(given, key):
            raise InputError(
                f"{key} needs tensors that never move, and would give stale boxes here; leave it out"
            )
    if hasattr(library, "preload_dlls"):
        with redirect_stdout(sys.stderr):
            library.preload_dlls()  # or it would not find the CUDA and cuDNN that pip installed
    options = ({"use_tf32": "0"} if engine.precision == "fp32" else {}) | given
    is_tf32 = _is_on({"use_tf32": "1"} | options, "use_tf32")
    return Plan({"cuda": options}, float32_on_nvidia(is_tf32_allowed=is_tf32), _nvidia_gpus())


def _tensorrt(library: Any, header: Header, engine: Engine, given: Options) -> Plan:
    cuda = _cuda(library, header, engine, given)
    version = None
    with suppress(ImportError):
        version = import_module("tensorrt").__version__  # this also loads the libraries that pip installed
    is_half = (engine.precision or header.weights.precision) == "fp16"
    # It takes True and False, and refuses 1 and 0.
    options = {"trt_fp16_enable": str(is_half)} | ({"trt_int8_enable": "True"} if header.quantised else {})
    if folder := engine.cache(header.sha256(), library.__version__, version, cuda.gpus):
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


def _coreml(library: Any, header: Header, engine: Engine, given: Options) -> Plan:
    """Its usual format computes in float16 on the GPU and the Neural Engine. A program keeps its types."""
    options: Options = {}
    if tuple(map(int, library.__version__.split(".")[:2])) >= _COREML_OPTIONS_SINCE:
        if engine.precision == "fp32" or header.weights.precision == "fp16":
            options["ModelFormat"] = "MLProgram"
        if folder := engine.cache(header.sha256(), library.__version__, platform.platform()):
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


_PLANS: dict[str, Callable[[Any, Header, Engine, Options], Plan]] = {
    "cpu": _cpu,
    "cuda": _cuda,
    "tensorrt": _tensorrt,
    "coreml": _coreml,
}
