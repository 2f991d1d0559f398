"""The libraries that run a network: one file each. None of them moves to another device unannounced."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from detectval._arrays import require_choice
from detectval._files import PathLike, reading
from detectval.errors import InputError
from detectval.inference._runtimes import litert, ncnn, onnxruntime, opencv, openvino, torch, transformers
from detectval.inference._runtimes._function import usual_threads, wrap_function
from detectval.inference._runtimes._hub_configs import CONFIG, with_configs_beside
from detectval.inference._runtimes._runtime import (
    ANY_IMAGES,
    Header,
    Network,
    Port,
    Runtime,
    RuntimeConfig,
    Tensors,
    failures_named,
)
from detectval.inference._runtimes._torch_module import ModuleRunner

__all__ = [
    "ANY_IMAGES",
    "RUNTIMES",
    "Header",
    "ModuleRunner",
    "Network",
    "Port",
    "Runtime",
    "RuntimeConfig",
    "Tensors",
    "choose_runtime",
    "failures_named",
    "is_model",
    "model_file",
    "model_name",
    "usual_threads",
    "with_configs_beside",
    "wrap_function",
]
# Of those that read a file, the first that is installed is the default.
RUNTIMES = {
    member.RUNTIME.name: member.RUNTIME
    for member in (onnxruntime, opencv, openvino, litert, ncnn, torch, transformers)
}
_SUFFIXES = {suffix for runtime in RUNTIMES.values() for suffix in runtime.suffixes}
_SPLIT_FORMATS = (".xml", ".param")  # a graph, with its weights in a .bin beside it
_USUAL_FORMAT = ".onnx"
_EXPORT = "export the model to ONNX"
_ON_ITS_DEVICE = (
    "run the ONNX file that it was made from, or score its saved detections with `detectval eval`"
)
_DARKNET = (
    "a Darknet model, which is not supported",
    "convert it to ONNX, or score Darknet's result.json with `detectval eval`",
)
_WEIGHTS = ("a file of weights without their network", f"{_EXPORT}, or pass the module to load_detector")
_FORMATS = {
    ".weights .cfg": _DARKNET,
    ".engine .plan .trt": (
        "a TensorRT engine",
        "run the ONNX file that it was made from with --device tensorrt",
    ),
    ".mlpackage .mlmodel .mlmodelc": ("a Core ML model", f"{_EXPORT}, and run that with --device coreml"),
    ".pb .h5 .keras": ("a TensorFlow model", "convert it to .tflite or to ONNX"),
    ".safetensors .ckpt .pdparams": _WEIGHTS,
    ".pdmodel .pdiparams": ("a Paddle model", "convert it with paddle2onnx"),
    ".caffemodel .prototxt": ("a Caffe model", "convert it to ONNX"),
    ".rknn .hef .dlc .blob .om .kmodel": ("a model compiled for an NPU", _ON_ITS_DEVICE),
    ".mnn .pte": ("a model for a runtime that is not supported", _ON_ITS_DEVICE),
    ".bin": ("the weights of a model whose graph is missing", "put its .param or .xml file beside it"),
}
_BY_SUFFIX = {suffix: advice for suffixes, advice in _FORMATS.items() for suffix in suffixes.split()}
FOREIGN_SUFFIXES = frozenset(_BY_SUFFIX)
# Each with where it starts, and the suffixes under which it is at home.
_SIGNATURES: tuple[tuple[int, bytes, tuple[str, ...], tuple[str, str]], ...] = (
    (0, b"version https://git-lfs", (), ("a Git LFS pointer", "fetch the model with `git lfs pull`")),
    (0, b"<!DOCTYPE html", (), ("a web page", "download the raw file")),
    (0, b"[net]", (), _DARKNET),
    (0, b"7767517", (".param",), ("the graph of an ncnn model", "give it the suffix .param")),
    (4, b"TFL3", (".tflite",), ("a LiteRT model", "give it the suffix .tflite")),
    (
        0,
        b"PK\3\4",
        (".pt", ".pth", ".torchscript"),
        ("a zip archive", "unpack it or, if torch saved it, call it .pt"),
    ),
)
_START = 64


def is_model(path: PathLike) -> bool:
    """Return whether a path names a model, one that can run or not, rather than saved detections."""
    if os.path.isdir(path):
        return bool(_graphs_in(Path(path)))
    if transformers.is_hub_name(path):
        return True
    suffix = Path(path).suffix.lower()
    return (
        Path(path).with_suffix(".bin").is_file()
        if suffix == ".xml"
        else suffix in _SUFFIXES | FOREIGN_SUFFIXES
    )


def model_file(path: Path) -> Path:
    """Return the file with the graph. An export to OpenVINO or ncnn is a folder, and its users name that.

    So is a model of transformers', which is downloaded if it is named as on the hub.
    """
    if transformers.is_hub_name(path):
        path = transformers.download(path.as_posix())
    elif path.name == CONFIG or (path.is_file() and path in transformers.weights_in(path.parent)):
        path = path.parent
    if os.path.isdir(path) and path.suffix.lower() not in FOREIGN_SUFFIXES:
        if len(graphs := _graphs_in(path)) != 1:
            raise InputError(f"{path}: is a folder; name the model's .onnx, .tflite, .xml or .param file")
        path = graphs[0]
    elif path.suffix.lower() == ".bin":
        path = next(filter(Path.is_file, map(path.with_suffix, _SPLIT_FORMATS)), path)
    refuse_foreign(path)
    return path


def model_name(given: Path, file: Path) -> str:
    """Return what a model is called in reports: its file's name, or that of its config's folder."""
    if file.name != CONFIG:
        return file.name
    return given.as_posix() if transformers.is_hub_name(given) else Path(os.path.abspath(file)).parent.name


def choose_runtime(path: Path, backend: str | None, device: str | None) -> Runtime:
    """Return the runtime that was asked for, or else the best one for this file, with its library loaded."""
    suffix = path.suffix.lower() if path.suffix.lower() in _SUFFIXES else _USUAL_FORMAT
    readers = [runtime for runtime in RUNTIMES.values() if suffix in runtime.suffixes]
    readers = [transformers.RUNTIME] if path.name == CONFIG else readers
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
    if transformers.weights_in(folder):
        return [folder / CONFIG]
    weights = sorted(folder.glob("*.bin"))
    graphs = [graph for each in weights for graph in map(each.with_suffix, _SPLIT_FORMATS) if graph.is_file()]
    return graphs or (sorted(folder.glob(f"*{_USUAL_FORMAT}")) if (folder / CONFIG).is_file() else [])


def refuse_foreign(path: Path) -> None:
    suffix = path.suffix.lower()
    advice = _BY_SUFFIX.get(suffix)
    if advice is None:
        with reading(path), path.open("rb") as file:
            start = file.read(_START).lstrip(b"\r\n")
        matches = (
            each for at, mark, home, each in _SIGNATURES if start[at:].startswith(mark) and suffix not in home
        )
        advice = next(matches, None) if start else ("empty", "export or download the model again")
    if advice:
        raise InputError(f"{path}: is {advice[0]}; {advice[1]}")
