"""What every runtime offers: a model file's header, and a network that runs on named tensors."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from detectval._arrays import Array
from detectval._files import cache_folder, prune_cache, reading
from detectval.errors import InputError
from detectval.formats._yaml import read_typed_yaml

_SWITCHES = {
    "true": True,
    "1": True,
    "yes": True,
    "on": True,
    "false": False,
    "0": False,
    "no": False,
    "off": False,
}
_PRECISIONS = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "uint8": "int8"}
_WEIGHT_TYPES = {*_PRECISIONS, "int8", "int16", "int32"}  # a quantised bias is int32; int64 is for shapes
Tensors: TypeAlias = Mapping[str, Array]
_CHUNK = 1 << 20


@dataclass(frozen=True)
class RuntimeConfig:
    device: str
    threads: int
    precision: str | None = None  # None leaves it to the file and the device
    options: Mapping[str, str] = field(default_factory=dict)
    shape: tuple[object, int | None] = (None, None)  # the input size and the batch size, if given
    trust: bool = False  # the file may run code of its own

    def require_cpu(self, backend: str) -> None:
        if self.device.lower() != "cpu":
            raise InputError(
                f"the {backend} back end runs on the CPU only; for {self.device!r} use another back end"
            )

    def require_options_among(self, backend: str, known: Collection[str]) -> None:
        for key in self.options:
            if key not in known:
                raise InputError(
                    f"the {backend} back end has no option {key!r}; it has {', '.join(known) or 'none'}"
                )

    def cache(self, *facts: object) -> str | None:
        """Return a folder for what is compiled from these facts and these settings, if there can be one.

        TensorRT and Core ML would take a stale engine for another file's of the same name.
        """
        settings = self.device.lower(), self.precision, sorted(self.options.items()), self.shape
        folder = (
            cache_folder() / "engines" / hashlib.sha256(repr((facts, settings)).encode()).hexdigest()[:16]
        )
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            os.utime(folder)  # it is in use
            prune_cache(folder.parent, "[0-9a-f]" * len(folder.name))
        return str(folder) if os.access(folder, os.W_OK) else None


def as_switch(key: str, text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise InputError(f"the option {key} must be true or false, not {text!r}")
    return _SWITCHES[text.lower()]


def precision_name(dtype: object) -> str:
    name = str(dtype).removeprefix("torch.")
    return _PRECISIONS.get(name, name)


def float32_on_nvidia(*, is_tf32_allowed: bool) -> str:
    return "tf32" if is_tf32_allowed and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" else "fp32"


class Weights(NamedTuple):
    parameters: int | None = None
    precision: str | None = None  # of most of them

    @classmethod
    def of(cls, tensors: Iterable[tuple[str, int]]) -> Weights:
        """Count weights from the type and size of each constant. A lone number is a scale or a bound."""
        counts = Counter[str]()
        for dtype, size in tensors:
            if dtype in _WEIGHT_TYPES and size > 1:
                counts[precision_name(dtype)] += size
        return cls(counts.total(), counts.most_common(1)[0][0]) if counts else cls()


class Stopwatch:
    """Adds up the time of the network alone. It is NaN from when that cannot be told."""

    def __init__(self) -> None:
        self.clock: Callable[[], float] = time.perf_counter
        self.seconds = self._start = 0.0

    def __enter__(self) -> None:
        self._start = self.clock()

    def __exit__(self, *failure: object) -> None:
        self.seconds += self.clock() - self._start


class Port(NamedTuple):
    """An input or an output. If it has a `step`, its integers stand for (integer - zero) * step."""

    name: str
    shape: tuple[int | None, ...]  # None where it is dynamic
    dtype: str
    step: float = 0.0
    zero: int = 0


ANY_IMAGES = Port("images", (None, None, None, None), "float32")


class ConfigHints(NamedTuple):
    """What the configs beside a model say of it."""

    options: Mapping[str, Any] = {}  # fields of ModelSpec, as a preset would set them
    class_count: int | None = None
    size_step: int | None = None  # the sides of an input are multiples of this
    unsupported_step: str = ""  # what its own processor does that detectval cannot repeat


@dataclass(frozen=True)
class Header:
    """What a model says of itself before it is loaded."""

    inputs: Sequence[Port]
    _: KW_ONLY
    outputs: Sequence[Port] = ()  # none, where the format does not list them
    metadata: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[Path] = ()  # the model, then the files that hold its weights
    sidecars: Sequence[Path] = ()  # the files that hold its metadata
    hints: ConfigHints = field(default_factory=ConfigHints)
    quantised: bool = False
    weights: Weights = field(default_factory=Weights)
    data_nodes: frozenset[str] = frozenset()  # the names of those that work on what an input holds
    shape_operators: frozenset[str] = frozenset()  # of the others, which see only shapes and constants

    def file_size(self) -> int | None:
        return sum(path.stat().st_size for path in filter(Path.is_file, self.files)) or None

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for path in filter(Path.is_file, self.files):
            with reading(path), path.open("rb") as file:
                while chunk := file.read(_CHUNK):
                    digest.update(chunk)
        return digest.hexdigest()


@dataclass(frozen=True)
class Network:
    """A loaded model. `run` gives real numbers, whatever the file's own type, and waits for its device."""

    run: Callable[[Tensors], Tensors]
    backend: str
    version: str
    device: str
    details: Mapping[str, Any] = field(default_factory=dict)  # the engine's settings, for the record
    metadata: Mapping[str, Any] = field(default_factory=dict)  # what shows only once it is loaded
    _: KW_ONLY
    precision: str | None = None  # that is in effect; None, here and below, is for what cannot be told
    threads: int | None = None  # that it really has
    parameters: int | None = None  # where the header does not tell
    stopwatch: Stopwatch | None = None
    metered: str | int | None = None  # whose energy it draws: "cpu", or the number of a CUDA device
    module_runner: Any = None  # a ModuleRunner, if its tensors can stay on its device
    # From BGR images to the inputs, if it prepares them itself. `run` then gives finished detections.
    prepare: Callable[[Sequence[Array]], Tensors] | None = None


@dataclass(frozen=True, kw_only=True)
class Runtime:
    name: str
    module: str  # what must be installed
    suffixes: tuple[str, ...]  # of the files that it reads
    read_header: Callable[[Path], Header]
    open: Callable[[Path, Header, RuntimeConfig], Network]
    load_library: Callable[[], Any]
    quantised_advice: str = ""  # why a quantised model should not land on it by default


def import_library(module: str, backend: str, extras: str) -> Any:
    """Import a runtime with its telemetry off.

    ONNX Runtime and OpenVINO report their use over the network by default, which no timing needs.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"the {backend} back end is missing ({error}); it comes with the extra {extras}"
        ) from error
    finally:
        if sys.modules["openvino_telemetry"] is None:
            del sys.modules["openvino_telemetry"]


def read_sidecar(path: Path) -> tuple[dict[str, Any], list[Path]]:
    """Return the metadata that Ultralytics puts beside a model that has no room for it, and its file."""
    sidecar = path.with_name("metadata.yaml")
    return (read_typed_yaml(sidecar), [sidecar]) if sidecar.is_file() else ({}, [])


def literal(text: str) -> Any:
    """Parse a Python literal, as exporters write them into metadata, or else return the text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


@contextmanager
def failures_named(what: str) -> Iterator[None]:
    """Turn any failure into an InputError that starts with `what`.

    Runtimes raise exceptions of their own, with no common base.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except SystemExit as error:  # its status could pass for that of a gate
        raise InputError(f"{what}: it called exit({error.code!r})") from error
    except Exception as error:
        raise InputError(f"{what}: {' '.join(str(error).split())}") from error
