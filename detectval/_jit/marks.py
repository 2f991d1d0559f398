"""What kernels may call: marked helpers, and the few primitives that `lowering` emits."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_WORD_BITS = 64


class Marked:
    """A Python function written by the rules for kernels."""

    def __init__(self, function: Callable[..., Any], *, inlined: bool = False) -> None:
        self.function = function
        self.inlined = inlined
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def globals_used(self) -> Iterator[tuple[str, Any]]:
        scope = self.function.__globals__
        return ((name, scope[name]) for name in self.function.__code__.co_names if name in scope)

    def calling(self, version_of: Callable[[Marked], Any]) -> Callable[..., Any]:
        """Return a copy of the function that calls `version_of(callee)` in place of each marked callee."""
        callees = {name: version_of(each) for name, each in self.globals_used() if isinstance(each, Marked)}
        function = self.function
        return FunctionType(function.__code__, function.__globals__ | callees, argdefs=function.__defaults__)


class Primitive(Marked):
    """An instruction or a C call that Numba cannot spell. `lowering` holds its code under the same name."""


def helper(function: Function) -> Function:
    """Mark a function that only kernels call. It is copied into each place that calls it."""
    return cast(Function, Marked(function, inlined=True))


def subroutine(function: Function) -> Function:
    """Mark a helper that is large or rarely reached. Its callers share one copy, which compiles faster."""
    return cast(Function, Marked(function))


def primitive(function: Function) -> Function:
    return cast(Function, Primitive(function))


@primitive
def trailing_zeros(word: Any) -> int:
    """Return the index of the lowest set bit of a uint64; 64 for zero."""
    return (int(word) & -int(word)).bit_length() - 1 if word else _WORD_BITS


@primitive
def leading_zeros(word: Any) -> int:
    return _WORD_BITS - int(word).bit_length()


@primitive
def multiply_high(left: Any, right: Any) -> Any:
    """Return the upper half of the 128-bit product of two uint64."""
    return np.uint64(int(left) * int(right) >> _WORD_BITS)


@primitive
def load_word(data: Any, position: Any) -> Any:
    """Read eight bytes of a uint8 array as one little-endian uint64."""
    return np.uint64(int.from_bytes(data[position : position + 8].tobytes(), "little"))


@primitive
def store_word(data: Any, position: Any, word: Any) -> None:
    """Store one uint64 into eight bytes of a uint8 array, little-endian."""
    data[position : position + 8] = np.array([word], "<u8").view(np.uint8)


@primitive
def bits_to_float(word: Any) -> float:
    return float(np.uint64(word).view(np.float64))


@primitive
def float_to_bits(value: float) -> Any:
    return np.float64(value).view(np.uint64)


@primitive
def read_file(name: Any, target: Any) -> int:
    """Read as much of a file as fits a uint8 array, and return the count of bytes, or -1 for a failure.

    `name` is a uint8 array in which a zero byte ends the path. For thousands of small files this is several
    times quicker than Python, whose threads would also wait for each other.
    """
    try:
        with open(name[: (name == 0).argmax()].tobytes(), "rb") as file:
            return file.readinto(target)
    except OSError:
        return -1


def as_file_names(paths: Sequence[str]) -> tuple[Any, Any]:
    """Return the paths end to end as `read_file` takes them, and where each starts."""
    joined = "\0".join([path if path.isprintable() else os.curdir for path in paths])  # no folder can be read
    names = np.frombuffer(os.fsencode(f"{joined}\0"), np.uint8)
    return names, np.append(0, np.flatnonzero(names == 0) + 1)[: len(paths)]
