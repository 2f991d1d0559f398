"""What every runtime offers: a model file's header, and a network that runs on named tensors."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from detectval._arrays import Array
from detectval._files import reading
from detectval.errors import InputError
from detectval.formats.internal import read_typed_yaml
from detectval.inference._runtimes._engine import Engine, Stopwatch, Weights

Tensors: TypeAlias = Mapping[str, Array]

_CHUNK = 1 << 20


class Port(NamedTuple):
    """An input or an output. If it has a `step`, its integers stand for (integer - zero) * step."""

    name: str
    shape: tuple[int | None, ...]  # None where it is dynamic
    dtype: str
    step: float = 0.0
    zero: int = 0


ANY_IMAGES = Port("images", (None, None, None, None), "float32")


@dataclass(frozen=True)
class Header:
    """What a model says of itself before it is loaded."""

    inputs: Sequence[Port]
    outputs: Sequence[Port] = ()  # none, where the format does not list them
    metadata: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[Path] = ()  # the model, then the files that hold its weights
    sidecars: Sequence[Path] = ()  # the files that hold its metadata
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
    resident: Any = None  # a ResidentModule, if its tensors can stay on its device


@dataclass(frozen=True, kw_only=True)
class Runtime:
    name: str
    module: str  # what must be installed
    suffixes: tuple[str, ...]  # of the files that it reads
    read_header: Callable[[Path], Header]
    open: Callable[[Path, Header, Engine], Network]
    load_library: Callable[[], Any]
    quantised_advice: str = ""  # why a quantised model should not land on it by default


def import_library(module: str, backend: str, extras: str) -> Any:
    """ONNX Runtime and OpenVINO report their use over the network by default, which no timing needs."""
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
    """The metadata that Ultralytics puts beside a model whose format has no room for it, and its file."""
    sidecar = path.with_name("metadata.yaml")
    return (read_typed_yaml(sidecar), [sidecar]) if sidecar.is_file() else ({}, [])


def literal(text: str) -> Any:
    """Where metadata is text, exporters write Python literals into it."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


@contextmanager
def failures_named(what: str) -> Iterator[None]:
    """Runtimes raise exceptions of their own, with no common base."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except SystemExit as error:  # its status could pass for that of a gate
        raise InputError(f"{what}: it called exit({error.code!r})") from error
    except Exception as error:
        raise InputError(f"{what}: {' '.join(str(error).split())}") from error
