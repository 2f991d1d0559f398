"""Opens a model's file, or wraps a callable, as a Detector."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectval._files import PathLike, protect
from detectval._jit import thread_count
from detectval.errors import InputError, record, suppress_warnings, warn
from detectval.inference._builder import DetectorBuilder
from detectval.inference._detector import CLASS_RULE, Detector, name_of
from detectval.inference._families import (
    DecoderFile,
)
from detectval.inference._runtimes import (
    ANY_IMAGES,
    Header,
    RuntimeConfig,
    choose_runtime,
    failures_named,
    model_file,
    model_name,
    usual_threads,
    with_configs_beside,
    wrap_function,
)
from detectval.inference._spec import OPTIONS, ModelSpec


def load_detector(model: PathLike | Callable[[Any], Any] | ModelSpec, **options: Any) -> Detector:
    """Load a model file, or wrap a callable, as a Detector. A network runs once, to show which head it has.

    Parameters
    ----------
    model
        A model's file or folder, its name on Hugging Face's hub, a ModelSpec, or a callable from a batch to
        raw outputs, such as a module.
        With `takes="image"`, a function from one BGR image to its detections.
    **options
        Fields of ModelSpec, such as `device`, `input_size` or `score_threshold`. `purpose="validation"` gives
        the defaults of `run`, and `trust=True` lets a PyTorch file run code of its own.

    Examples
    --------
    >>> detector = load_detector("detectval/demo/shapes.onnx", score_threshold=0.5)
    >>> detector.spec.score_threshold, detector.batch_size
    (0.5, 1)
    """
    spec = (ModelSpec(**vars(model)) if isinstance(model, ModelSpec) else ModelSpec(model)).changed(**options)
    spec = _with_decoder(spec.changed(threads=spec.threads or usual_threads(spec.model)))
    with suppress_warnings() as log:
        builder = _from_callable(spec) if callable(spec.model) else _from_file(spec)
        is_function = spec.takes == "image" or builder.network.prepare is not None
        detector = builder.build_function() if is_function else builder.build_network()
    # In a validation run the labels answer the open questions, so the guesses at them are not announced.
    pending = {OPTIONS[field].flag[2:] for field in detector.open_questions - {CLASS_RULE}}
    pending = pending if spec.purpose == "validation" else set()
    record(*(each for each in log.reading if each.question not in pending), *log.warnings)
    return replace(detector, warnings=log.warnings, reading=log.reading, asked_spec=spec)


def as_detector(model: Any, purpose: str = "validation") -> Detector:
    """Return a Detector as it is, or a function from an image to its detections as one."""
    if isinstance(model, Detector):
        return model
    if not callable(model):
        raise InputError(f"a detector is needed here, not {type(model).__name__}; load_detector makes one")
    return load_detector(model, takes="image", purpose=purpose)


def _with_decoder(spec: ModelSpec) -> ModelSpec:
    """Return the spec with the user's decoder, if there is one, as its head."""
    if spec.decoder is None:
        return spec
    if spec.head is not None:
        raise InputError("a decoder takes the place of a head; give --decoder or --head, not both")
    return spec.changed(
        head=spec.decoder if callable(spec.decoder) else DecoderFile.named(spec.decoder), decoder=None
    )


def _runtime_config(spec: ModelSpec) -> RuntimeConfig:
    options, shape = dict(spec.backend_options or ()), (spec.input_size, spec.batch_size)
    return RuntimeConfig(
        spec.device or "cpu", thread_count(spec.threads), spec.precision, options, shape, spec.trust
    )


def _from_callable(spec: ModelSpec) -> DetectorBuilder:
    if spec.backend or spec.device:
        raise InputError("a callable runs where it is; it takes no backend and no device")
    function: Any = spec.model
    return DetectorBuilder(
        name_of(function),
        spec,
        Header([ANY_IMAGES]),
        wrap_function(function, _runtime_config(spec), takes=spec.takes),
        math.nan,
        load_detector,
    )


def _from_file(spec: ModelSpec) -> DetectorBuilder:
    if spec.takes != "batch":
        raise InputError(f"only a function can take an image; {spec.model} is a file")
    given = Path(spec.model)  # type: ignore[arg-type]
    path = model_file(given)
    runtime = choose_runtime(path, spec.backend, spec.device)
    header = with_configs_beside(runtime.read_header(path), path)
    for file in header.files:
        protect(file)
    if header.quantised and spec.backend is None and runtime.quantised_advice:
        warn(f"quantised-on-{runtime.name}", f"{path.name} is quantised, and {runtime.quantised_advice}")
    start = time.perf_counter()
    with failures_named(f"{path}: {runtime.name} cannot load it"):
        network = runtime.open(path, header, _runtime_config(spec))
    return DetectorBuilder(
        model_name(given, path),
        spec.changed(backend=runtime.name),
        header,
        network,
        time.perf_counter() - start,
        load_detector,
    )
