"""A detector at work on frames in memory, and what can be measured of it beside the latency of a call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

from detectval._arrays import Array
from detectval._jit import thread_count
from detectval.errors import suppress_warnings
from detectval.inference._detector import Detector
from detectval.inference._images import use_opencv_threads
from detectval.timing import Job, Schedule
from detectval.timing.internal import measure_energy, measure_overlapped, meter_for

Clock = Callable[[], float]
Figures = tuple[dict[str, float], dict[str, Any]]  # metrics, and what they were measured on

_MEGABYTE, _MS = 1e6, 1e3


class Workload:
    def __init__(self, detector: Detector, frames: list[Array], schedule: Schedule, clock: Clock) -> None:
        self._detector, self._schedule, self._clock = detector, schedule, clock
        size, endless = detector.batch_size, cycle(frames)
        self._batches = [list(islice(endless, size)) for _ in range(math.lcm(len(frames), size) // size)]
        self._threads = thread_count(detector.spec.threads)

    def job(self) -> Job:
        detector, network = self._detector, self._detector._network
        stages, stopwatch = detector.stages(), network.stopwatch
        unlimited = stages["preprocess"]

        def preprocess(images: list[Array]) -> Any:
            use_opencv_threads(self._threads)  # or resizing would take every core, whatever the row says
            return unlimited(images)

        if stopwatch:
            stopwatch.clock = self._clock
        return Job(
            {**stages, "preprocess": preprocess},
            self._batches,
            batch_size=detector.batch_size,
            synchronize=network.resident.wait if network.resident and network.device != "cpu" else None,
            load_time=detector.load_time,
            network_clock=lambda: stopwatch.seconds if stopwatch else math.nan,
        )

    def consumption(self) -> Figures:
        joules, memory, holder, source = math.nan, math.nan, None, None
        use_opencv_threads(self._threads)
        with meter_for(self._detector._network.metered) as meter:
            if meter:
                call = _whole_call(self._detector)
                joules = measure_energy(call, self._batches, meter, self._schedule, self._clock)
                (memory, holder), source = meter.memory(), None if math.isnan(joules) else meter.name
        return (
            {"joules_per_frame": joules / self._detector.batch_size, "device_memory_mb": memory / _MEGABYTE},
            {"energy_of": source, "device_memory_of": holder},
        )

    def throughput(self, streams: int) -> Figures:
        """A file is loaded once for each stream, with its share of the threads, as a server would.

        A module or a function need not bear two calls at once, so only the stages around it overlap.
        """
        detector, threads = self._detector, self._threads
        if is_shared := streams == 1 or callable(detector.spec.model):
            detectors = [detector] * streams
        else:
            threads = max(threads // streams, 1)
            with suppress_warnings():  # its own loading has said all this
                detectors = [detector._load(detector._given.changed(threads=threads)) for _ in range(streams)]
        use_opencv_threads(threads)
        calls = list(map(_whole_call, detectors))
        rate, latency = measure_overlapped(calls, self._batches, self._schedule, self._clock)
        return (
            {"throughput_fps": rate * detector.batch_size, "stream_ms": latency * _MS},
            {"streams": streams, "stream_networks": 1 if is_shared else streams, "stream_threads": threads},
        )


def _whole_call(detector: Detector) -> Callable[[Any], Any]:
    stages = detector.stages().values()
    return lambda images: functools.reduce(lambda value, stage: stage(value), stages, images)
