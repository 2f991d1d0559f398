"""One small kernel that tries everything that the fast path assumes of Numba, NumPy and Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit.arguments import Runner, Signature, describe
from detectval._jit.marks import Marked, helper


class _Sample(NamedTuple):
    factor: float
    grid: Array


@helper
def _scaled(sample: _Sample, row: int) -> float:
    return sample.factor * sample.grid[row, 1]


def _examine(sample: _Sample, row: int, fails: bool, written: Array) -> float:
    if fails:
        raise OverflowError("as asked")
    if sample.grid.shape[0] != 3 or sample.grid.size != 6 or sample.grid.strides[0] != 8 or row != 2:
        return -1.0  # the arguments arrived out of order, and to touch an array could crash
    written[1] = row
    return _scaled(sample, row)


def run(load: Callable[[Marked, Signature], Runner]) -> None:
    """Raise unless the kernel reads, writes, returns and raises as it does in Python."""
    sample, written = _Sample(0.5, np.arange(6, dtype=np.float32).reshape(3, 2)), np.zeros(2, np.int64)
    runner = load(Marked(_examine), describe((sample, 2, False, written), [], []))

    def call(*arguments: Any) -> Any:
        arrays: list[Any] = []
        scalars: list[Any] = []
        describe(arguments, arrays, scalars)
        return runner(arguments, arrays, scalars)

    if call(sample, 2, False, written) != 2.5 or written.tolist() != [0, 2]:
        raise ValueError("a kernel gave a wrong result")
    try:
        call(sample, 2, True, written)
    except OverflowError:
        return
    raise ValueError("a kernel's exception was lost")
