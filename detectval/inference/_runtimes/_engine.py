"""How a network is to be run, and the helpers with which runtimes honour that."""

from __future__ import annotations

import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from detectval._files import cache_folder
from detectval.errors import InputError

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


@dataclass(frozen=True)
class Engine:
    device: str
    threads: int
    precision: str | None = None  # None leaves it to the file and the device
    options: Mapping[str, str] = field(default_factory=dict)
    shape: object = None  # the input size and the batch size, where they were given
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
        """A folder for what is compiled from these facts and these settings, if there can be one.

        TensorRT and Core ML would take a stale engine for another file's of the same name.
        """
        settings = self.device.lower(), self.precision, sorted(self.options.items()), self.shape
        folder = (
            cache_folder() / "engines" / hashlib.sha256(repr((facts, settings)).encode()).hexdigest()[:16]
        )
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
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
        """From the type and size of each constant. A lone number is a scale or a bound, not a weight."""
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
