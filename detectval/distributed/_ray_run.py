"""`inference.run` on a Ray cluster."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from detectval._document import Tabulated, plain
from detectval._jit import thread_count
from detectval.data import GroundTruth
from detectval.distributed._ray_engine import ray_engine
from detectval.inference import Detector, Run, run


@dataclass(frozen=True)
class Throughput(Tabulated):
    """From sending the model to the last result, so reading, transfer and the workers' start all count."""

    images: int
    seconds: float
    workers: int  # the processes that returned a result
    hosts: int

    @property
    def fps(self) -> float:
        return self.images / self.seconds if self.images else math.nan

    def to_dict(self) -> dict[str, Any]:
        return plain({"fps": self.fps, "mode": "cluster throughput", **asdict(self)})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RayRun(Run):
    """A Run with no `speed`: how long one image takes is a fact about one machine."""

    throughput: Throughput

    @property
    def metrics(self) -> dict[str, float]:
        return {**super().metrics, "fps": self.throughput.fps}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"timing": self.throughput.to_dict()}

    def __repr__(self) -> str:
        rate = f"{self.throughput.fps:,.1f} images a second on {self.throughput.workers:,} workers"
        return f"RayRun({self.model['name']}: AP {self.metrics['AP']:.3f}, {rate})"


def run_on_ray(
    truth: GroundTruth, detector: Detector, *, address: str = "auto", threads: int = 1, **options: Any
) -> RayRun:
    """What `inference.run` gives with these options, with throughput in place of latency.

    `address` is that of a running cluster, as for `ray.init`. Each worker takes `threads` of the cluster's
    CPUs, and one of its GPUs if the detector runs on CUDA or TensorRT.
    """
    threads = thread_count(threads)
    with ray_engine(address, threads) as engine:
        options |= {"timed": False, "engine": engine}
        local = run(truth, detector, **options)
    hosts = {host for host, _ in engine.workers}
    changes: dict[str, Any] = {
        "model": {**local.model, "threads": threads},
        "throughput": Throughput(engine.images, engine.seconds, len(engine.workers), len(hosts)),
    }
    return RayRun(**{field.name: getattr(local, field.name) for field in fields(local)} | changes)
