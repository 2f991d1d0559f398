"""Machine code on disk, keyed on everything that went into it."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import marshal
import os
import sys
from contextlib import suppress
from pathlib import Path

import llvmlite
import numpy as np

from detectval._files import cache_folder, prune_cache, write_atomically
from detectval._jit.arguments import Signature
from detectval._jit.fast.machine_code import MachineCode, processor
from detectval._jit.fingerprint import fingerprint
from detectval._jit.marks import Marked
from detectval.errors import InputError

_KEY_DIGITS = 32
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def path_for(kernel: Marked, signature: Signature) -> Path:
    key = hashlib.sha256(_toolchain() + fingerprint(kernel, signature, _bytecode_of))
    return cache_folder() / f"{kernel.function.__name__}-{key.hexdigest()[:_KEY_DIGITS]}.bin"


def read(path: Path) -> MachineCode | None:
    """Return the cached code, or None if it is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # so that it counts as used
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return MachineCode(*marshal.loads(payload)) if hashlib.sha256(payload).digest() == checksum else None


def write(path: Path, code: MachineCode) -> None:
    payload = marshal.dumps(tuple(code))
    with suppress(InputError):  # with no writable folder, each process compiles for itself
        write_atomically(path, hashlib.sha256(payload).digest() + payload, update=True)
    _prune(path.parent)


@functools.cache
def _prune(folder: Path) -> None:
    """Delete the kernels that have long gone unused, and nothing else in a folder that the user chose."""
    prune_cache(folder, f"*-{'[0-9a-f]' * _KEY_DIGITS}.bin")


@functools.cache
def _toolchain() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    checks_bounds = os.environ.get("NUMBA_BOUNDSCHECK")
    versions = (sys.version, _numba_version(), llvmlite.__version__, np.__version__)
    facts = (versions, sys.platform, processor(), checks_bounds)
    return hashlib.sha256(sources + repr(facts).encode()).digest()


def _numba_version() -> str:
    """Return text that changes with Numba's version.

    To import Numba, or to search the metadata, takes too long.
    """
    spec = importlib.util.find_spec("numba")
    with suppress(OSError):
        if spec and spec.origin:
            return Path(spec.origin).with_name("_version.py").read_text("utf-8")
    from importlib import metadata

    return metadata.version("numba")


def _bytecode_of(marked: Marked) -> bytes:
    """Identify a function by the code that was imported, since its file may have been edited since."""
    code = marked.function.__code__
    return code.co_code + repr((code.co_consts, code.co_names, code.co_varnames)).encode()
