"""ncnn. Its networks take one image at a time, and their tensors have no batch axis."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._files import reading
from detectval.errors import InputError
from detectval.inference._runtimes._contract import (
    Engine,
    Header,
    Network,
    Port,
    Runtime,
    Tensors,
    import_library,
    read_sidecar,
    require_cpu,
)

_MAGIC = b"7767517"
# Left alone, it computes in half precision wherever the CPU can, which moves AP.
_HALF_PRECISION = ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage")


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
    return Header(inputs, (), metadata, [path, weights], sidecars)


def _open(path: Path, header: Header, engine: Engine) -> Network:
    require_cpu("ncnn", engine)
    ncnn = _library()
    net = ncnn.Net()
    net.opt.use_vulkan_compute, net.opt.num_threads = False, engine.threads
    for name in _HALF_PRECISION:
        if hasattr(net.opt, f"use_{name}"):
            setattr(net.opt, f"use_{name}", False)
    if net.load_param(str(path)):
        raise InputError(f"{path}: ncnn cannot load it; it may need a layer that only its own program has")
    if net.load_model(str(header.files[1])):
        raise InputError(f"{header.files[1]}: is cut short, or is not the weights of {path.name}")
    names = sorted(net.output_names())

    def run_one(inputs: Tensors) -> list[Array]:
        with net.create_extractor() as extractor:
            for name, tensor in inputs.items():
                extractor.input(name, ncnn.Mat(tensor).clone())
            outputs = [extractor.extract(name) for name in names]
            if any(status or output.empty() for status, output in outputs):
                raise RuntimeError("a layer failed; the input may not have the size that it was made for")
            return [np.array(output) for _, output in outputs]

    def run(inputs: Tensors) -> Tensors:
        images = [
            run_one(dict(zip(inputs, parts, strict=True))) for parts in zip(*inputs.values(), strict=True)
        ]
        return dict(zip(names, map(np.stack, zip(*images, strict=True)), strict=True))

    return Network(run, "ncnn", ncnn.__version__, "cpu", {"precision": "float32"})


RUNTIME = Runtime(
    name="ncnn",
    module="ncnn",
    suffixes=(".param",),
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
