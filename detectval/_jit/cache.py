"""Machine code on disk, keyed on everything that went into it."""

from __future__ import annotations

import functools
import hashlib
import marshal
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import numpy as np

from detectval._files import write_atomically
from detectval._jit.functions import Compiled
from detectval._jit.machine_code import MachineCode, processor
from detectval.errors import InputError

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("DETECTVAL_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "detectval")


def path_for(kernel: Compiled, signature: tuple[Any, ...]) -> Path:
    key = hashlib.sha256(_toolchain() + _layout(signature).encode())
    for part in _ingredients(kernel, set()):
        key.update(part)
    return folder() / f"{kernel.function.__name__}-{key.hexdigest()[:32]}.bin"


def read(path: Path) -> MachineCode | None:
    """The cached code, or None if it is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return MachineCode(*marshal.loads(payload)) if hashlib.sha256(payload).digest() == checksum else None


def write(path: Path, code: MachineCode) -> None:
    payload = marshal.dumps(tuple(code))
    with suppress(InputError):  # with no writable folder, each process compiles for itself
        write_atomically(path, hashlib.sha256(payload).digest() + payload)


@functools.cache
def _toolchain() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    checks_bounds = os.environ.get("NUMBA_BOUNDSCHECK")
    facts = (sys.version, sys.platform, llvmlite.__version__, processor(), checks_bounds)
    return hashlib.sha256(sources + repr(facts).encode()).digest()


def _layout(description: Any) -> str:
    """A signature as text, with the field order of NamedTuples, which their repr leaves out."""
    if isinstance(description, tuple):
        return f"({','.join(map(_layout, description))})"
    return f"{description!r}{getattr(description, '_fields', '')}"


def _ingredients(marked: Compiled, seen: set[Compiled]) -> Iterator[bytes]:
    """The bytecode and constants of a function and of all that it calls, in whichever file."""
    seen.add(marked)
    code = marked.function.__code__
    yield code.co_code
    yield repr((code.co_consts, code.co_names, code.co_varnames, marked.function.__defaults__)).encode()
    for _, value in marked.globals_used():
        if isinstance(value, Compiled):
            if value not in seen:
                yield from _ingredients(value, seen)
        elif isinstance(value, np.ndarray):
            yield repr((value.dtype, value.shape)).encode() + value.tobytes()
        elif not isinstance(value, ModuleType):
            yield _layout(value).encode()
