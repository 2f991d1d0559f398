"""Files that are given as models but cannot be run: what each is, and what to do next."""

from __future__ import annotations

from pathlib import Path

from detectval._files import reading
from detectval.errors import InputError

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
