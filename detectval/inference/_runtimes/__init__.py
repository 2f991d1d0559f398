"""The libraries that run a network: one file each. None of them moves to another device unannounced."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from detectval._arrays import require_choice
from detectval._files import PathLike, reading
from detectval.errors import InputError
from detectval.inference._runtimes import litert, ncnn, onnxruntime, opencv, openvino, torch
from detectval.inference._runtimes._contract import (
    ANY_IMAGES,
    Header,
    Network,
    Port,
    Runtime,
    Tensors,
    failures_named,
)
from detectval.inference._runtimes._engine import Engine
from detectval.inference._runtimes._foreign import FOREIGN_SUFFIXES, refuse_foreign
from detectval.inference._runtimes._torch_module import ResidentModule
from detectval.inference._runtimes.function import usual_threads, wrap_function

__all__ = [
    "ANY_IMAGES",
    "RUNTIMES",
    "Engine",
    "Header",
    "Network",
    "Port",
    "ResidentModule",
    "Runtime",
    "Tensors",
    "choose_runtime",
    "failures_named",
    "is_model",
    "model_file",
    "usual_threads",
    "wrap_function",
]

# Of those that read a file, the first that is installed is the default.
RUNTIMES = {
    member.RUNTIME.name: member.RUNTIME for member in (onnxruntime, opencv, openvino, litert, ncnn, torch)
}

_SUFFIXES = {suffix for runtime in RUNTIMES.values() for suffix in runtime.suffixes}
_SPLIT_FORMATS = (".xml", ".param")  # a graph, with its weights in a .bin beside it
_USUAL_FORMAT = ".onnx"


def is_model(path: PathLike) -> bool:
    """Whether a path names a model, one that can run or not, rather than saved detections."""
    if os.path.isdir(path):
        return bool(_graphs_in(Path(path)))
    suffix = Path(path).suffix.lower()
    return (
        Path(path).with_suffix(".bin").is_file()
        if suffix == ".xml"
        else suffix in _SUFFIXES | FOREIGN_SUFFIXES
    )


def model_file(path: Path) -> Path:
    """The file with the graph. An export to OpenVINO or ncnn is a folder, and its users name that."""
    if os.path.isdir(path) and path.suffix.lower() not in FOREIGN_SUFFIXES:
        if len(graphs := _graphs_in(path)) != 1:
            raise InputError(f"{path}: is a folder; name the model's .onnx, .tflite, .xml or .param file")
        path = graphs[0]
    elif path.suffix.lower() == ".bin":
        path = next(filter(Path.is_file, map(path.with_suffix, _SPLIT_FORMATS)), path)
    refuse_foreign(path)
    return path


def choose_runtime(path: Path, backend: str | None, device: str | None) -> Runtime:
    """The runtime that was asked for, or else the best one for this file, with its library loaded."""
    suffix = path.suffix.lower() if path.suffix.lower() in _SUFFIXES else _USUAL_FORMAT
    readers = [runtime for runtime in RUNTIMES.values() if suffix in runtime.suffixes]
    if backend is None:
        on_cpu = (device or "cpu").lower() == "cpu"
        runtime = next((each for each in readers if on_cpu and find_spec(each.module)), readers[0])
    else:
        require_choice(backend, "backend", RUNTIMES)
        if (runtime := RUNTIMES[backend]) not in readers:
            names = " or ".join(each.name for each in readers)
            raise InputError(f"{path}: only the {names} back end reads this format, not {backend}")
    with reading(path):
        path.stat()
    runtime.load_library()
    return runtime


def _graphs_in(folder: Path) -> list[Path]:
    weights = sorted(folder.glob("*.bin"))
    return [graph for each in weights for graph in map(each.with_suffix, _SPLIT_FORMATS) if graph.is_file()]
