"""The `kernel` decorator."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, cast

from detectval._jit import modes
from detectval._jit.arguments import Runner, Signature, Unaligned, call_on_aligned_copies, describe
from detectval._jit.marks import Function, Marked

# What this process has run, in the order of the first calls.
called: list[tuple[Marked, Signature]] = []

_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit LLVM's locks, held for ever.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Kernel(Marked):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._runners: dict[Signature, Runner] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays: list[Any] = []
        scalars: list[Any] = []
        try:
            signature = describe(arguments, arrays, scalars)
        except Unaligned:
            return call_on_aligned_copies(self, arguments)
        return (self._runners.get(signature) or self._load(signature))(arguments, arrays, scalars)

    def _load(self, signature: Signature) -> Runner:
        with _loading:
            if signature not in self._runners:
                self._runners[signature] = modes.load(self, signature)
                called.append((self, signature))
            return self._runners[signature]

    def assembly(self, *arguments: Any) -> str:
        """Return the machine code for these arguments as text, to check that a loop is vectorised."""
        from detectval._jit.fast.compiler import assembly

        return assembly(self, describe(arguments, [], []))


def kernel(function: Function) -> Function:
    """Mark a function that Python calls and Numba compiles. Other kernels may call it too."""
    return cast(Function, Kernel(function))
