"""The machine that a timing was taken on."""

from __future__ import annotations

import math
import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from detectval._jit import usable_cores

_KIB = 1024


def describe_machine() -> dict[str, Any]:
    return {
        "processor": _linux_field("/proc/cpuinfo", "model name")
        or platform.processor()
        or platform.machine(),
        "cores": usable_cores(),
        "system": platform.platform(),
        "python": platform.python_version(),
        "numpy": np.__version__,
    }


def peak_memory() -> float:
    """Return the most bytes that this process has held in RAM, or NaN on Windows."""
    # On Linux, getrusage starts from the peak of the process that launched this one.
    if peak := _linux_field("/proc/self/status", "VmHWM"):
        return float(peak.split()[0]) * _KIB
    if sys.platform == "darwin":
        import resource

        return float(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return math.nan


def _linux_field(path: str, name: str) -> str | None:
    try:
        found = re.search(rf"^{name}\s*:\s*(.+)$", Path(path).read_text(errors="replace"), re.MULTILINE)
    except OSError:
        return None
    return found[1] if found else None


def cuda_synchronizer() -> Callable[[], None] | None:
    """Return what waits for the GPUs that torch is using, if it uses any. Never imports torch."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    # Waiting for an unused GPU would create a context on it.
    used = [index for index in range(torch.cuda.device_count()) if torch.cuda.memory_reserved(index)]
    used = used or [torch.cuda.current_device()]

    def synchronize() -> None:
        for index in used:
            torch.cuda.synchronize(index)

    return synchronize
