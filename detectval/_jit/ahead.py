"""Compiles, on the idle cores, the kernels that a command is about to need.

Numba holds the GIL, so this takes processes. Each learns which kernels are needed by running a small
rehearsal as Python, and fills the cache from the last kernel backwards. The command compiles from the first
onwards, as it would alone, so it waits for nobody and loses nothing if a process fails.
"""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from detectval._jit import kernels, modes
from detectval._jit.process import collector_paused, thread_count

_MOST_PROCESSES = 3  # with more, the command's own first kernel is still the last to be ready
_PROGRAM = """\
import sys
_, module, function, argument, share, shares, *sys.path = sys.argv
from importlib import import_module
from detectval._jit.ahead import compile_share
compile_share(getattr(import_module(module), function), argument, int(share), int(shares))
"""


@contextmanager
def compiling_ahead(rehearsal: Callable[[str], object], argument: str) -> Iterator[None]:
    """Compile the kernels that `rehearsal(argument)` calls, once any is missing from the cache.

    This is for commands only: a library should not start processes, or keep garbage for good.
    """
    with ExitStack() as cleanup:

        @functools.cache
        def start() -> None:
            shares = min(thread_count() - 1, _MOST_PROCESSES) if modes.current() == modes.FAST else 0
            with suppress(OSError):
                for share in range(shares):
                    task = [rehearsal.__module__, rehearsal.__name__, argument, str(share), str(shares)]
                    _start_process(task, cleanup)
            cleanup.enter_context(collector_paused())
            cleanup.callback(gc.freeze)  # to collect Numba's objects at exit would take most of a second

        modes.compile_listeners.append(start)
        cleanup.callback(modes.compile_listeners.remove, start)
        yield


def _start_process(task: list[str], cleanup: ExitStack) -> None:
    from subprocess import DEVNULL, Popen

    process = Popen(
        [sys.executable, "-c", _PROGRAM, *task, *sys.path],
        env=os.environ | {"DETECTVAL_JIT": modes.PYTHON},
        stdin=DEVNULL,
        stdout=DEVNULL,
        stderr=DEVNULL,
    )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)


def compile_share(rehearsal: Callable[[str], object], argument: str, share: int, shares: int) -> None:
    from detectval._jit import fast

    gc.disable()
    rehearsal(argument)
    for kernel, signature in kernels.called[::-1][share::shares]:
        fast.load(kernel, signature, announce=lambda: None)
