"""Runs kernels as Python, for debuggers and coverage."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from detectval._jit.arguments import Runner, converted
from detectval._jit.marks import Marked
from detectval.errors import InputError

_MACHINE_TYPES = {int: np.int64, float: np.float64}


def load(kernel: Marked) -> Runner:
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":  # it turns a uint64 beside an int into a float
        raise InputError("to run kernels as Python needs NumPy 2 or later")
    function = _python_version(kernel)

    def run(arguments: tuple[Any, ...], arrays: list[Any], scalars: list[Any]) -> Any:
        with np.errstate(all="ignore"):  # machine code overflows and divides by zero in silence
            outcome = function(*converted(arguments, _as_machine_value))
        return outcome.item() if isinstance(outcome, np.generic) else outcome

    return run


@functools.cache
def _python_version(marked: Marked) -> Callable[..., Any]:
    return marked.calling(_python_version)


def _as_machine_value(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view(np.recarray)  # whose fields are attributes, as in Numba
    # Beside a float32 or a uint8, NumPy would narrow a Python number, where Numba widens the other.
    machine_type = _MACHINE_TYPES.get(type(value))
    return machine_type(value) if machine_type else value
