"""ncnn. Its networks take one image at a time, and their tensors have no batch axis."""

from __future__ import annotations

from collections.abc import Sequence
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
    as_switch,
    import_library,
    read_sidecar,
)

_MAGIC = b"7767517"
# Left alone, it computes in half precision wherever the CPU can, which moves AP.
_HALF_PRECISION = ("use_fp16_", "use_bf16_")
_WIDTH, _HEIGHT = b"0", b"1"  # the keys of an Input layer
_WEIGHTED_LAYERS = (b"Convolution", b"ConvolutionDepthWise", b"InnerProduct")


def _library() -> Any:
    return import_library("ncnn", "ncnn", "`ncnn`")


def _read_header(path: Path) -> Header:
    weights = path.with_suffix(".bin")
    with reading(path):
        lines = [line.split() for line in path.read_bytes().splitlines() if line.strip()]
    layers = lines[2:]
    if [line[0] for line in lines[:2]] != [_MAGIC, b"%d" % len(layers)]:
        raise InputError(f"{path}: is not the graph of an ncnn model, or is cut short")
    if not weights.is_file():
        raise InputError(f"{path}: needs its weights beside it, in {weights.name}")
    metadata, sidecars = read_sidecar(path)
    # An export that records its size has that size built in, and ncnn reads past its buffers on any other.
    sides = metadata["imgsz"] if np.shape(metadata.get("imgsz", ())) == (2,) else (None, None)
    shape = (None, metadata.get("channels", 3), *sides)
    inputs = [
        Port(layer[4].decode(errors="replace"), shape, "float32") for layer in layers if layer[0] == b"Input"
    ]
    for layer in layers:
        stated = dict(part.partition(b"=")[::2] for part in layer[5:]) if layer[0] == b"Input" else {}
        if all(stated.get(key, b"").isdigit() and int(stated[key]) for key in (_HEIGHT, _WIDTH)):
            metadata.setdefault("imgsz", [int(stated[_HEIGHT]), int(stated[_WIDTH])])
    metadata["lists_detections"] = any(layer[0].endswith(b"DetectionOutput") for layer in layers)
    is_quantised = any(_has_int8_scales(layer) for layer in layers if layer[0] in _WEIGHTED_LAYERS)
    return Header(inputs, metadata=metadata, files=[path, weights], sidecars=sidecars, quantised=is_quantised)


def _has_int8_scales(layer: list[bytes]) -> bool:
    return any(part.startswith(b"8=") and part != b"8=0" for part in layer)


def _set_options(options: Any, config: RuntimeConfig) -> None:
    options.use_vulkan_compute, options.num_threads = False, config.threads
    switches = [name for name in dir(options) if name.startswith("use_") or name == "lightmode"]
    config.require_options_among("ncnn", [name for name in switches if name != "use_vulkan_compute"])
    for name in switches:
        if name in config.options:
            setattr(options, name, as_switch(name, config.options[name]))
        elif name.startswith(_HALF_PRECISION):
            setattr(options, name, config.precision == "fp16" and name.startswith("use_fp16"))


def _precision(ncnn: Any, options: Any, header: Header) -> str:
    if header.quantised:
        return "int8"
    if options.use_fp16_storage and ncnn.cpu_support_arm_asimdhp():
        return "fp16"
    return "bf16" if options.use_bf16_storage else "fp32"


def _stacked(parts: Sequence[Array]) -> Array:
    """Return the images' outputs as a batch. Lists of detections are padded with rows of zeros."""
    batch = np.zeros((len(parts), *max(part.shape for part in parts)), np.float32)
    for target, part in zip(batch, parts, strict=True):
        target[: len(part)] = part
    return batch


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    config.require_cpu("ncnn")
    ncnn = _library()
    net, stopwatch = ncnn.Net(), Stopwatch()
    _set_options(net.opt, config)
    if net.load_param(str(path)):
        raise InputError(f"{path}: ncnn cannot load it; it may need a layer that only its own program has")
    if net.load_model(str(header.files[1])):
        raise InputError(f"{header.files[1]}: is cut short, or is not the weights of {path.name}")
    names = sorted(net.output_names())

    def run_one(inputs: Tensors) -> list[Array]:
        with net.create_extractor() as extractor:
            for name, tensor in inputs.items():
                extractor.input(name, ncnn.Mat(tensor).clone())
            with stopwatch:
                outputs = [extractor.extract(name) for name in names]
            may_be_empty = header.metadata["lists_detections"]
            if any(status or (output.empty() and not may_be_empty) for status, output in outputs):
                raise RuntimeError("a layer failed; the input may not have the size that it was made for")
            return [np.zeros((0, 6), np.float32) if each.empty() else np.array(each) for _, each in outputs]

    def run(inputs: Tensors) -> Tensors:
        images = [
            run_one(dict(zip(inputs, parts, strict=True))) for parts in zip(*inputs.values(), strict=True)
        ]
        return dict(zip(names, map(_stacked, zip(*images, strict=True)), strict=True))

    return Network(
        run,
        "ncnn",
        ncnn.__version__,
        "cpu",
        precision=_precision(ncnn, net.opt, header),
        threads=net.opt.num_threads,
        stopwatch=stopwatch,
        metered="cpu",
    )


RUNTIME = Runtime(
    name="ncnn",
    module="ncnn",
    suffixes=(".param",),
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
