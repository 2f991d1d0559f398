"""OpenCV's DNN module, which a plain install has."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from detectval._files import reading
from detectval._opencv import import_opencv
from detectval.inference._images import restoring_opencv_threads, use_opencv_threads
from detectval.inference._runtimes._onnx_file import read_onnx_header
from detectval.inference._runtimes._runtime import Header, Network, Runtime, RuntimeConfig, Stopwatch, Tensors


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    config.require_cpu("opencv")
    config.require_options_among("opencv", ())
    cv2, stopwatch = import_opencv(), Stopwatch()
    with reading(path):
        # On Windows it cannot open a non-ASCII path, but only a path leads it to weights in other files.
        source = np.frombuffer(path.read_bytes(), np.uint8) if len(header.files) == 1 else str(path)
    net = cv2.dnn.readNetFromONNX(source)
    names = [port.name for port in header.outputs]

    def run(inputs: Tensors) -> Tensors:
        with restoring_opencv_threads():
            use_opencv_threads(config.threads)
            for name, tensor in inputs.items():
                net.setInput(tensor, name)
            with stopwatch:
                return dict(zip(names, net.forward(names), strict=True))

    with restoring_opencv_threads():
        use_opencv_threads(config.threads)
        threads = config.threads if cv2.getNumThreads() == config.threads else None
    precision = "int8" if header.quantised else "fp32"
    return Network(
        run,
        "opencv",
        cv2.__version__,
        "cpu",
        precision=precision,
        threads=threads,
        stopwatch=stopwatch,
        metered="cpu",
    )


RUNTIME = Runtime(
    name="opencv",
    module="cv2",
    suffixes=(".onnx",),
    read_header=read_onnx_header,
    open=_open,
    load_library=import_opencv,
    quantised_advice="OpenCV can be far slower on such a model than ONNX Runtime, with another AP; "
    "install the extra `cpu`, or confirm with --backend opencv",
)
