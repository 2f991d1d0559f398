"""One small kernel that tries everything that the fast path assumes of Numba, NumPy and Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit.arguments import Runner, Signature, describe
from detectval._jit.marks import Marked, helper


class _Probe(NamedTuple):
    factor: float
    grid: Array


@helper
def _scaled(probe: _Probe, row: int) -> float:
    return probe.factor * probe.grid[row, 1]


def _examine(probe: _Probe, row: int, fails: bool, written: Array) -> float:
    if fails:
        raise OverflowError("as asked")
    if probe.grid.shape[0] != 3 or probe.grid.size != 6 or probe.grid.strides[0] != 8 or row != 2:
        return -1.0  # the arguments arrived out of order, and to touch an array could crash
    written[1] = row
    return _scaled(probe, row)


def run(load: Callable[[Marked, Signature], Runner]) -> None:
    """Raise unless the kernel reads, writes, returns and raises as it does in Python."""
    probe, written = _Probe(0.5, np.arange(6, dtype=np.float32).reshape(3, 2)), np.zeros(2, np.int64)
    runner = load(Marked(_examine), describe((probe, 2, False, written), [], []))

    def call(*arguments: Any) -> Any:
        arrays: list[Any] = []
        scalars: list[Any] = []
        describe(arguments, arrays, scalars)
        return runner(arguments, arrays, scalars)

    if call(probe, 2, False, written) != 2.5 or written.tolist() != [0, 2]:
        raise ValueError("a kernel gave a wrong result")
    try:
        call(probe, 2, True, written)
    except OverflowError:
        return
    raise ValueError("a kernel's exception was lost")
