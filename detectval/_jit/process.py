"""The process's resources: its cores, threads that live for one call, and the garbage collector.

Numba's own `parallel=True` is not used: its OpenMP layer kills forked DataLoader workers, and its
workqueue layer aborts when two threads call in.
"""

from __future__ import annotations

import contextvars
import functools
import gc
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError

_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))  # of cgroups version 2, and 1
_BLOCK_ROWS = 1 << 15

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def usable_cores() -> int:
    """Return the cores that this process may run on, or fewer if a container's quota pays for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *quotas()])


@functools.cache
def quotas(root: Path = Path("/")) -> tuple[int, ...]:
    """Return the CPU quotas on this process, in cores, rounded up."""
    found = []
    for group in _cpu_groups(root):
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # no quota is written "max" or -1
                quota, period = map(int, b" ".join((group / name).read_bytes() for name in names).split())
                if quota > 0:
                    found.append(math.ceil(quota / period))
    return tuple(found)


def _cpu_groups(root: Path) -> Iterator[Path]:
    """Return the folders of this process's control group and of those above it.

    A container sees its own on top.
    """
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            yield from (mount / each for each in (group, *group.parents))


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


def map_row_blocks(function: Callable[[slice], Outcome], rows: int) -> list[Outcome]:
    """Map `function` over slices of the rows, on threads. NumPy's passes over one slice stay in the cache."""
    if rows <= _BLOCK_ROWS:
        return [function(slice(0, rows))]
    return run_parallel(
        function, [slice(first, first + _BLOCK_ROWS) for first in range(0, rows, _BLOCK_ROWS)]
    )


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
