"""The one place for Numba policy and threads.

A `kernel` runs as machine code, which is loaded without Numba, whose import alone takes longer than scoring
COCO. A platform wheel ships that code (`shipped`). Otherwise Numba compiles it once per machine, into a cache
(`fast`). `modes` can also run the same kernels on plain Numba, or as Python.

Kernels and helpers are plain loops over arrays:
- They never allocate: Python passes in outputs and scratch space. Views (`a[i]`, `a[i:j]`) are free.
- A kernel takes C-contiguous arrays, bool, int, float, NumPy scalars and NamedTuples of these, by
  position, and returns one number or None. Each combination of dtypes is compiled apart, so coerce
  at the boundary.
- They release the GIL, divide as NumPy does, and check no bounds unless NUMBA_BOUNDSCHECK=1.
- They must mean the same as Python. CONTRIBUTING.md lists what that asks of them.
"""

from detectval._jit.kernels import kernel
from detectval._jit.marks import (
    as_file_names,
    bits_to_float,
    float_to_bits,
    helper,
    leading_zeros,
    load_word,
    multiply_high,
    read_file,
    store_word,
    subroutine,
    trailing_zeros,
)
from detectval._jit.modes import compile_listeners
from detectval._jit.process import (
    collector_paused,
    map_row_blocks,
    run_parallel,
    split_evenly,
    thread_count,
    usable_cores,
)

__all__ = [
    "as_file_names",
    "bits_to_float",
    "collector_paused",
    "compile_listeners",
    "float_to_bits",
    "helper",
    "kernel",
    "leading_zeros",
    "load_word",
    "map_row_blocks",
    "multiply_high",
    "read_file",
    "run_parallel",
    "split_evenly",
    "store_word",
    "subroutine",
    "thread_count",
    "trailing_zeros",
    "usable_cores",
]
