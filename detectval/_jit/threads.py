"""Runs kernels side by side on threads that live for one call.

Numba's own `parallel=True` is not used: its OpenMP layer kills forked DataLoader workers, and its
workqueue layer aborts when two threads call in.
"""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array
from detectval._jit.cores import usable_cores
from detectval.errors import InputError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def thread_count(requested: int | None = None) -> int:
    """Return `requested`, else DETECTVAL_THREADS, else the cores that this process may use."""
    chosen = (os.environ.get("DETECTVAL_THREADS") or None) if requested is None else requested
    if chosen is None:
        return usable_cores()
    if not str(chosen).isdecimal() or int(chosen) < 1:
        raise InputError(f"the number of threads must be a whole number from 1 up, not {chosen!r}")
    return int(chosen)


def split_evenly(starts: Array, parts: int) -> list[tuple[int, int]]:
    """Return at most `parts` ranges of groups with about equal work; group i owns starts[i]:starts[i + 1]."""
    cuts = np.searchsorted(starts, np.arange(1, parts) * (int(starts[-1]) / parts))
    return list(pairwise(sorted({0, *cuts.tolist(), len(starts) - 1})))


def run_parallel(
    function: Callable[[Task], Outcome], tasks: Sequence[Task], threads: int | None = None
) -> list[Outcome]:
    """Map `function` over `tasks`, which are started in order.

    The calling thread works too, and the others see its context variables, such as where warnings go.
    """
    extra_threads = min(thread_count(threads), len(tasks)) - 1
    if extra_threads < 1:
        return [function(task) for task in tasks]

    outcomes: list[Any] = [None] * len(tasks)
    failures: list[BaseException] = []
    pending = iter(range(len(tasks)))

    def work() -> None:
        try:
            while not failures and (index := next(pending, None)) is not None:
                outcomes[index] = function(tasks[index])
        except BaseException as error:
            failures.append(error)

    contexts = [contextvars.copy_context() for _ in range(extra_threads)]
    workers = [threading.Thread(target=context.run, args=(work,)) for context in contexts]
    with suppress(RuntimeError):  # under a cap on memory or threads, those that did start do all the work
        for worker in workers:
            worker.start()
    work()
    for worker in workers:
        if worker.ident is not None:
            worker.join()
    if failures:
        raise failures[0]
    return outcomes
