"""NVML as nvidia-ml-py offers it, for GPUs that draw a steady power."""

from dataclasses import dataclass, field
from types import SimpleNamespace


class NVMLError(Exception):
    pass


@dataclass
class Card:
    name: str = "NVIDIA T4"
    uuid: str = "GPU-aaaa"
    watts: float | None = 70
    used: int = 900_000_000
    processes: dict = field(default_factory=dict)  # bytes by process id


class Nvml:
    NVMLError = NVMLError

    def __init__(self, clock, *cards):
        self.clock, self.cards, self.users = clock, cards, 0

    def nvmlInit(self):
        if not self.cards:
            raise NVMLError("Driver Not Loaded")
        self.users += 1

    def nvmlShutdown(self):
        self.users -= 1

    def nvmlDeviceGetCount(self):
        return len(self.cards)

    def nvmlDeviceGetHandleByIndex(self, index):
        return self.cards[index]

    def nvmlDeviceGetName(self, card):
        return card.name

    def nvmlDeviceGetUUID(self, card):
        return card.uuid

    def nvmlDeviceGetTotalEnergyConsumption(self, card):
        """In millijoules."""
        if card.watts is None or not self.users:
            raise NVMLError("Not Supported")
        return round(1000 * card.watts * self.clock())

    def nvmlDeviceGetComputeRunningProcesses(self, card):
        return [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in card.processes.items()]

    def nvmlDeviceGetMemoryInfo(self, card):
        return SimpleNamespace(used=card.used)
