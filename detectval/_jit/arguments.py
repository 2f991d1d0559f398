"""What a kernel may be given: arrays, numbers, and tuples of these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# An array is (dtype, dimensions), a tuple is (class, fields) and a number is its class.
Signature: TypeAlias = tuple[Any, ...]
# A kernel made ready for one signature. It is given the arguments, then their arrays and their numbers.
Runner: TypeAlias = Callable[[tuple[Any, ...], list[Any], list[Any]], Any]


class Unaligned(Exception):
    """An array starts at an address that is no multiple of its item size, so machine code may not use it."""


def describe(arguments: tuple[Any, ...], arrays: list[Any], scalars: list[Any]) -> Signature:
    """Return the arguments' types, and append their values to `arrays` and `scalars`."""
    signature: list[Any] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            flags = value.flags
            if not flags.c_contiguous:
                raise TypeError("kernels take C-contiguous arrays")
            if not flags.aligned:
                raise Unaligned
            signature.append((value.dtype, value.ndim))
            arrays.append(value)
        elif isinstance(value, tuple):
            signature.append((type(value), describe(value, arrays, scalars)))
        else:
            signature.append(type(value))
            scalars.append(value)
    return tuple(signature)


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Return `value` with `convert` applied to each array and number in it."""
    if not isinstance(value, tuple):
        return convert(value)
    return getattr(value, "_make", tuple)(converted(field, convert) for field in value)


def call_on_aligned_copies(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Call on aligned copies of the arrays.

    Only the bytes that changed are written back, since other threads may be filling the same array.
    """
    copies: dict[int, tuple[Any, Any, Any]] = {}

    def aligned(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.flags.aligned or not value.flags.c_contiguous:
            return value
        if id(value) not in copies:
            before = value.copy()
            copies[id(value)] = value, before, before.copy()
        return copies[id(value)][-1]

    outcome = function(*converted(arguments, aligned))
    for versions in copies.values():
        original, before, after = (each.reshape(-1).view(np.uint8) for each in versions)
        if original.flags.writeable:
            np.copyto(original, after, where=after != before)
    return outcome
