"""The machine that a timing was taken on, and its counters of energy and memory.

What cannot be read is left undefined.
"""

from __future__ import annotations

import math
import os
import platform
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from detectval._jit import usable_cores

_KIB = 1024

_POWERCAP = Path("/sys/class/powercap")
_MILLI, _MICRO = 1e-3, 1e-6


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


class Meter(ABC):
    name: str  # of all that draws the energy
    least_seconds: float  # a shorter span holds too few steps of the counter

    @abstractmethod
    def read(self) -> Any:
        """Return the state of the counter, or None if it cannot be read."""

    @abstractmethod
    def joules(self, before: Any, after: Any) -> float:
        """Return the energy used between two readings."""

    def memory(self) -> tuple[float, str | None]:
        """Return the bytes in use on the device, and by whom."""
        return math.nan, None


@contextmanager
def meter_for(device: str | int | None) -> Iterator[Meter | None]:
    """Open the meter for "cpu", or for the number that CUDA gives a GPU in this process."""
    if not isinstance(device, int):
        yield _Packages(_POWERCAP) if device == "cpu" else None
        return
    with ExitStack() as stack:
        meter = None
        with suppress(ImportError):
            nvml = import_module("pynvml")
            with suppress(nvml.NVMLError):
                nvml.nvmlInit()
                stack.callback(nvml.nvmlShutdown)
                handle = _find_gpu(nvml, device)
                meter = None if handle is None else _Gpu(nvml, handle)
        yield meter


class _Packages(Meter):
    """Intel's and AMD's processors, through RAPL. Most kernels let only root read it."""

    name, least_seconds = "the processor (RAPL)", 0.1

    def __init__(self, powercap: Path) -> None:
        self._ranges: dict[Path, int] = {}
        with suppress(OSError, ValueError):
            # The other zones are parts of a package, or hold it, and would be counted twice.
            self._ranges = {
                zone: int((zone / "max_energy_range_uj").read_bytes())
                for zone in sorted(powercap.glob("intel-rapl:*"))
                if (zone / "name").read_bytes().startswith(b"package")
            }

    def read(self) -> list[int] | None:
        with suppress(OSError, ValueError):
            return [int((zone / "energy_uj").read_bytes()) for zone in self._ranges] or None
        return None

    def joules(self, before: list[int], after: list[int]) -> float:
        counters = zip(before, after, self._ranges.values(), strict=True)
        return sum(end - start + wrap * (end < start) for start, end, wrap in counters) * _MICRO


class _Gpu(Meter):
    least_seconds = 1.0

    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle
        self.name = f"{nvml.nvmlDeviceGetName(handle)} (NVML)"

    def read(self) -> int | None:
        with suppress(self._nvml.NVMLError):  # GPUs before Volta have no counter
            return self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
        return None

    def joules(self, before: int, after: int) -> float:
        return (after - before) * _MILLI

    def memory(self) -> tuple[float, str | None]:
        """Return the GPU memory in use, and by whom.

        A container hides which process is ours, and Windows what each one holds.
        """
        with suppress(self._nvml.NVMLError):
            for process in self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handle):
                if process.pid == os.getpid() and process.usedGpuMemory:
                    return process.usedGpuMemory, "this process"
        with suppress(self._nvml.NVMLError):
            return self._nvml.nvmlDeviceGetMemoryInfo(self._handle).used, "all processes"
        return super().memory()


def _find_gpu(nvml: Any, number: int) -> Any:
    """Return NVML's handle of the GPU with this CUDA number.

    NVML counts all GPUs along the bus. CUDA counts the visible ones, and by default the fastest first.
    """
    handles = list(map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount())))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = list(map(str, range(len(handles)))) if visible is None else visible.split(",")
    if number >= len(names):
        return None
    name = names[number].strip()
    if not name.isdecimal():  # the start of a UUID; a MIG slice has no counter of its own
        named = [each for each in handles if name and nvml.nvmlDeviceGetUUID(each).startswith(name)]
        return named[0] if len(named) == 1 else None
    are_alike = len(set(map(nvml.nvmlDeviceGetName, handles))) == 1
    is_bus_order = are_alike or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return handles[int(name)] if is_bus_order and int(name) < len(handles) else None
