"""Single machine instructions for kernels. The bodies say what each does; `lowering` emits them."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._jit.marks import primitive

_WORD_BITS = 64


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
