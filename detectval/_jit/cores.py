"""How many cores this process may keep busy."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))  # of cgroups version 2, and 1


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
