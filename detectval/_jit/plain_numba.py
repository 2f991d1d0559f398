"""Runs kernels on `njit`, through Numba's documented interface.

Numba's own cache is not used, because it misses an edit to a helper in another file.
"""

from __future__ import annotations

import functools
from typing import Any

import numba
from numba.extending import register_jitable

from detectval._jit import interpreted, lowering
from detectval._jit.arguments import Runner
from detectval._jit.marks import Marked, Primitive


@functools.cache
def load(kernel: Marked) -> Runner:
    if numba.config.DISABLE_JIT:  # by Numba's config file, or by the program
        return interpreted.load(kernel)
    dispatcher = numba.njit(kernel.calling(_callee), nogil=True, error_model="numpy")
    return lambda arguments, arrays, scalars: dispatcher(*arguments)


@functools.cache
def _callee(marked: Marked) -> Any:
    if isinstance(marked, Primitive):
        return getattr(lowering, marked.function.__name__)
    return register_jitable(error_model="numpy", forceinline=marked.inlined)(marked.calling(_callee))
