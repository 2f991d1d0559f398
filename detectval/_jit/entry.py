"""Calls the C entry point of a compiled kernel. Imports neither Numba nor llvmlite."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from detectval._jit.arguments import Runner


def runner_at(address: int, scalar_dtypes: list[str], returns: str | None) -> Runner:
    """Return a runner for the entry point at `address`, which `fast.compiler` describes."""
    result_type, *scalar_types = map(np.ctypeslib.as_ctypes_type, [returns or "int64", *scalar_dtypes])
    prototype = ctypes.CFUNCTYPE(
        ctypes.c_void_p, ctypes.POINTER(result_type), ctypes.py_object, *scalar_types
    )
    entry = prototype(address)  # ctypes releases the GIL for the call

    def run(arguments: tuple[Any, ...], arrays: list[Any], scalars: list[Any]) -> Any:
        result = result_type()
        if raised := entry(result, tuple(arrays), *scalars):
            raise _exception_at(raised)
        return result.value if returns else None

    return run


class _Raised(ctypes.Structure):
    """How Numba describes an exception: a constant of the kernel, which holds its class and arguments."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


def _exception_at(address: int) -> BaseException:
    import pickle

    raised = _Raised.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(raised.pickled, raised.size))
    return kind(*arguments or ())
