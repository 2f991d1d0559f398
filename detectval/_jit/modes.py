"""Chooses among the three ways to run a kernel, and steps down to a slower one where it must."""

from __future__ import annotations

import os
from collections.abc import Callable

from detectval._jit import interpreted, shipped
from detectval._jit.arguments import Runner, Signature
from detectval._jit.marks import Marked
from detectval.errors import InputError, warn

FAST, NUMBA, PYTHON = _MODES = "fast", "numba", "python"
_CONSEQUENCES = {
    NUMBA: "Kernels run on plain Numba, which compiles them anew in each process",
    PYTHON: "Kernels run as Python, which is hundreds of times slower",
}

# Called before each compilation, so that a command can explain the pause.
compile_listeners: list[Callable[[], None]] = []

_fallback: str | None = None


def current() -> str:
    """Return the mode of the kernels that this process compiles from now on."""
    asked = _asked()
    return asked if asked == PYTHON else _fallback or asked


def _asked() -> str:
    if os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0"):
        return PYTHON
    asked = os.environ.get("DETECTVAL_JIT") or FAST
    if asked not in _MODES:
        raise InputError(f"DETECTVAL_JIT must be one of {', '.join(_MODES)}, not {asked!r}")
    return asked


def load(kernel: Marked, signature: Signature) -> Runner:
    if _asked() == FAST and (runner := shipped.load(kernel, signature)):
        return runner
    mode = current()
    if mode == PYTHON:
        return interpreted.load(kernel)
    if reason := _why_no_machine_code():
        _step_down(PYTHON, reason)
        return interpreted.load(kernel)
    if mode == FAST:
        from detectval._jit import fast

        try:
            return fast.load(kernel, signature, _announce_compilation)
        except fast.Unusable as error:
            _step_down(NUMBA, str(error))
    _announce_compilation()
    from detectval._jit import plain_numba

    return plain_numba.load(kernel)


def _why_no_machine_code() -> str | None:
    import llvmlite.binding as llvm

    try:
        llvm.check_jit_execution()
    except OSError as error:
        return f"This process is denied executable memory ({os.strerror(error.errno or 0)})"
    return None


def _announce_compilation() -> None:
    for listener in compile_listeners:
        listener()


def _step_down(mode: str, reason: str) -> None:
    global _fallback
    _fallback = mode
    advice = f"Results are the same. Set DETECTVAL_JIT={mode} to choose this without a warning."
    warn("jit-fallback", f"{reason}. {_CONSEQUENCES[mode]}. {advice}")
