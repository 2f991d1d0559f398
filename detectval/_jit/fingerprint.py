"""Describes all that decides a kernel's machine code, so that stale code is never found under its key."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from detectval._jit.arguments import Signature
from detectval._jit.marks import Marked

# Any other global is only the namesake of an attribute, and its repr may differ from process to process.
_CONSTANTS = (int, float, str, bytes, tuple, type, np.generic, np.dtype, np.ndarray)


def fingerprint(kernel: Marked, signature: Signature, code_of: Callable[[Marked], bytes]) -> bytes:
    """Return the argument types, and the code and constants of the kernel and of all that it calls."""
    numbers: dict[Marked, int] = {}

    def parts(marked: Marked) -> Iterator[bytes]:
        is_new = marked not in numbers
        yield b"%d" % numbers.setdefault(marked, len(numbers))
        if is_new:
            yield code_of(marked)
            yield _as_bytes((marked.function.__defaults__, marked.inlined))
            for value in _values_used(marked):
                if isinstance(value, Marked):
                    yield from parts(value)
                elif isinstance(value, _CONSTANTS):
                    yield _as_bytes(value)

    return b";".join([_as_bytes(signature), *parts(kernel)])


def _values_used(marked: Marked) -> Iterator[Any]:
    """Yield the globals that a function names, and what it may read of a module: `layout.WIDTH`."""
    for _, value in marked.globals_used():
        if not isinstance(value, ModuleType):
            yield value
        elif value is not np:  # whose names differ between its versions
            yield from map(vars(value).get, marked.function.__code__.co_names)


def _as_bytes(value: Any) -> bytes:
    """Return a constant or a signature in a form that is the same under every version of NumPy."""
    if isinstance(value, tuple):
        return b"%b(%b)" % (_as_bytes(type(value)), b",".join(map(_as_bytes, value)))
    if isinstance(value, np.ndarray | np.generic):
        return b"%b%a%b" % (_as_bytes(value.dtype), value.shape, value.tobytes())
    if isinstance(value, np.dtype):
        return b"%a" % ((value.descr, value.isalignedstruct),)
    if isinstance(value, type) and issubclass(value, np.number | np.bool_):
        return value.__name__.removesuffix("_").encode()  # NumPy 1 calls its bool bool_
    return b"%a%a" % (value, getattr(value, "_fields", ""))  # a NamedTuple's repr leaves out its fields
