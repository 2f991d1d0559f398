"""Finds a kernel in the shared library that a platform wheel ships. Imports neither Numba nor llvmlite.

`scripts/build_wheel.py` writes the library and its index. An install from source has neither.
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
from importlib.util import source_hash
from pathlib import Path
from typing import Any

from detectval._jit.arguments import Runner, Signature
from detectval._jit.entry import runner_at
from detectval._jit.fingerprint import fingerprint
from detectval._jit.marks import Marked

FOLDER = Path(__file__).with_name("lib")
LIBRARY, INDEX = "kernels.so", "kernels.json"
# Each of these asks for other machine code than was shipped.
OVERRIDES = ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


def load(kernel: Marked, signature: Signature) -> Runner | None:
    """Return the shipped code of this very kernel for these argument types, or None if there is none."""
    if any(map(os.environ.get, OVERRIDES)):
        return None
    try:
        if (opened := _open()) is None:
            return None
        name = symbol(kernel, signature)
    except OSError:  # the kernel has no source file, as in a frozen program
        return None
    library, index = opened
    if name not in index:
        return None
    return runner_at(ctypes.addressof(ctypes.c_char.in_dll(library, name)), *index[name])


def symbol(kernel: Marked, signature: Signature) -> str:
    """Return the name of a kernel's entry point, which changes with whatever would change its code.

    The hash is Python's own for source files. It differs between 3.11 and 3.12, as the entry points may.
    """
    return f"{kernel.function.__name__}_{source_hash(fingerprint(kernel, signature, _source_of)).hex()}"


def _source_of(marked: Marked) -> bytes:
    """Identify a function by its file's text, since bytecode may differ between 3.12.1 and 3.12.2."""
    code = marked.function.__code__
    return b"%b%a%d" % (_hash_of_file(code.co_filename), code.co_name, code.co_firstlineno)


@functools.cache
def _hash_of_file(path: str) -> bytes:
    return source_hash(Path(path).read_bytes())


@functools.cache
def _open() -> tuple[ctypes.CDLL, dict[str, Any]] | None:
    """Return the library and each entry point's types, or None if this machine cannot run it."""
    try:
        index = json.loads((FOLDER / INDEX).read_bytes())
        library = ctypes.CDLL(str(FOLDER / LIBRARY))
    except OSError:
        return None
    return (library, index) if library.processor_is_supported() else None
