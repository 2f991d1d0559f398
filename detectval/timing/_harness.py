"""The measuring loops: latency in turns, and throughput and energy over an unbroken stretch of work."""

from __future__ import annotations

import contextvars
import math
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detectval.errors import InputError, collecting
from detectval.timing._hardware import Meter, cuda_synchronizer, describe_machine, peak_memory
from detectval.timing._result import Schedule, Timing, warn_if_unsteady

Stage: TypeAlias = Callable[[Any], Any]
Clock: TypeAlias = Callable[[], float]

_TURNS = 10


@dataclass(frozen=True)
class Job:
    """Something to time. The fields are the arguments of `measure`, and a `load_time` to put on record.

    `network_clock` tells how many seconds the network alone has taken so far, and adds `network_ms`.
    """

    function: Stage | Mapping[str, Stage]
    inputs: Iterable[Any]
    _: KW_ONLY
    batch_size: int = 1
    synchronize: Callable[[], object] | None = None
    load_time: float = math.nan
    network_clock: Clock | None = None


def measure(
    function: Stage | Mapping[str, Stage],
    inputs: Iterable[Any],
    *,
    batch_size: int = 1,
    synchronize: Callable[[], object] | None = None,
    schedule: Schedule | None = None,
    clock: Clock = time.perf_counter,
) -> Timing:
    """Time `function(input)` after a warm-up, and keep the latency of every call.

    Parameters
    ----------
    function : callable, or mapping from names to callables
        What to time. Named stages are timed apart, and each is fed the outcome of the one before.
    inputs : iterable
        They are all loaded first, and then used in a cycle.
    batch_size : int
        The number of items in one input.
    synchronize : callable, optional
        Waits for a device before each reading of the clock. Once torch uses CUDA, it is supplied.
    schedule : Schedule, optional
        How long to warm up and to measure.
    clock : callable
        Returns the time in seconds.

    Examples
    --------
    >>> from detectval.timing import Schedule, measure
    >>> brief = Schedule(warmup_seconds=0, min_calls=20, min_seconds=0)
    >>> timing = measure({"sort": sorted, "add": sum}, [range(1000)], schedule=brief)
    >>> len(timing.latencies), list(timing.stages)
    (20, ['sort', 'add'])
    """
    job = Job(function, inputs, batch_size=batch_size, synchronize=synchronize)
    return measure_interleaved({"": job}, schedule=schedule, clock=clock)[""]


def measure_interleaved(
    jobs: Mapping[str, Job], *, schedule: Schedule | None = None, clock: Clock = time.perf_counter
) -> dict[str, Timing]:
    """Time several jobs in turns, so that a change in the machine's speed hits them all alike."""
    schedule = schedule or Schedule()
    runners = {name: _Runner(job, clock) for name, job in jobs.items()}
    for runner in runners.values():
        runner.warm_up(schedule)
    turns = _TURNS if len(runners) > 1 else 1
    for turn in range(1, turns + 1):
        for runner in runners.values():
            calls = math.ceil(schedule.min_calls * turn / turns) - runner.calls
            seconds = schedule.min_seconds * turn / turns - runner.seconds
            if calls > 0 or seconds > 0:
                runner.take_turn(calls, seconds, refill_caches=turns > 1)
    return {name: runner.timing(name, schedule) for name, runner in runners.items()}


class _Runner:
    def __init__(self, job: Job, clock: Clock) -> None:
        named = job.function if isinstance(job.function, Mapping) else {}
        self.stages: list[Any] = list(named.values()) or [job.function]
        self.stage_names = list(named)
        self.inputs = list(job.inputs)
        if not all(map(callable, self.stages)):
            raise InputError("what is timed must be a function, or a map from stage names to functions")
        if not self.inputs:
            raise InputError("there are no inputs to time")
        if job.batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {job.batch_size!r}")
        self.job, self.clock, self.synchronize = job, clock, job.synchronize
        self.timed_inputs = cycle(self.inputs)
        self.durations = array("d")  # call after call, stage after stage
        self.first_call = math.nan
        self.seconds = self.network_seconds = 0.0

    @property
    def calls(self) -> int:
        return len(self.durations) // len(self.stages)

    def warm_up(self, schedule: Schedule) -> None:
        if earlier_work := self.synchronize or cuda_synchronizer():
            earlier_work()
        start = self.clock()
        value = self.inputs[0]
        for stage in self.stages:
            value = stage(value)
        # Only now is it known whether the function uses CUDA.
        self.synchronize = self.synchronize or cuda_synchronizer()
        if self.synchronize:
            self.synchronize()
        self.first_call = self.clock() - start
        self._run(cycle(self.inputs), schedule.warmup_calls, schedule.warmup_seconds, array("d"))

    def take_turn(self, calls: int, seconds: float, *, refill_caches: bool) -> None:
        if refill_caches:
            self._run(cycle(self.inputs), 1, 0, array("d"))
        network_clock = self.job.network_clock or (lambda: math.nan)
        before = network_clock()
        self.seconds += self._run(self.timed_inputs, calls, seconds, self.durations)
        self.network_seconds += network_clock() - before

    def _run(self, inputs: cycle[Any], calls: int, seconds: float, durations: array[float]) -> float:
        """Time the calls.

        Each reading of the clock ends one stage and starts the next, so no time goes uncounted.
        """
        clock, stages, synchronize, keep = self.clock, self.stages, self.synchronize, durations.append
        start = before = clock()
        while calls > 0 or before - start < seconds:
            value = next(inputs)
            for stage in stages:
                value = stage(value)
                if synchronize is not None:
                    synchronize()
                now = clock()
                keep(now - before)
                before = now
            calls -= 1
        return before - start

    def timing(self, name: str, schedule: Schedule) -> Timing:
        memory = peak_memory()
        durations = np.frombuffer(self.durations).reshape(-1, len(self.stages))
        latencies = durations.sum(axis=1)
        durations.flags.writeable = latencies.flags.writeable = False
        with collecting() as log:
            warn_if_unsteady(latencies, name)
        return Timing(
            latencies=latencies,
            stages=dict(zip(self.stage_names, durations.T, strict=False)),
            batch_size=self.job.batch_size,
            first_call=self.first_call,
            load_time=self.job.load_time,
            peak_memory=memory,
            synchronized=self.synchronize is not None,
            schedule=schedule,
            machine=describe_machine(),
            warnings=log.warnings,
            readings={"network_ms": self.network_seconds / self.calls * 1e3}
            if self.job.network_clock
            else None,
        )


class Overlapped(NamedTuple):
    calls_per_second: float
    latency: float  # the mean of a call, in seconds, with all streams at work


def measure_overlapped(
    streams: Sequence[Stage], inputs: Sequence[Any], schedule: Schedule, clock: Clock
) -> Overlapped:
    """Measure the throughput of several streams.

    Each is a thread that takes its next input as soon as it is done, and none waits for another.
    """
    start: list[float] = []
    latencies: list[float] = []
    warm = threading.Barrier(len(streams), lambda: start.append(clock()))

    def work(function: Stage, values: Iterator[Any]) -> float:
        """Run one stream, and return the time at which its last call ended."""
        _repeat(function, values, schedule.warmup_calls, schedule.warmup_seconds, clock)
        with suppress(threading.BrokenBarrierError):
            warm.wait()
        before = clock()
        while not warm.broken:
            function(next(values))
            latencies.append((now := clock()) - before)
            before = now
            if len(latencies) >= schedule.min_calls and now - start[0] >= schedule.min_seconds:
                break
        return before

    for function in streams:
        function(inputs[0])  # what a first call sets up need not bear company
    with ThreadPoolExecutor(len(streams), "detectval-stream") as pool:
        try:
            futures = [
                pool.submit(contextvars.copy_context().run, work, function, islice(cycle(inputs), at, None))
                for at, function in enumerate(streams)
            ]
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            warm.abort()  # a failure, or Ctrl-C, ends them all
    seconds = max(future.result() for future in futures) - start[0]
    return Overlapped(len(latencies) / seconds if seconds else math.nan, sum(latencies) / len(latencies))


def measure_energy(
    function: Stage, inputs: Sequence[Any], meter: Meter, schedule: Schedule, clock: Clock
) -> float:
    """Return the joules that a call takes.

    A counter lags, so jobs that take short turns would be charged for each other.
    """
    if meter.read() is None:
        return math.nan
    values = cycle(inputs)
    _repeat(function, values, 1, schedule.warmup_seconds, clock)
    before = meter.read()
    calls = _repeat(function, values, 1, max(schedule.min_seconds, meter.least_seconds), clock)
    after = meter.read()
    # A virtual machine may offer a counter that stands still.
    joules = 0 if before is None or after is None else meter.joules(before, after)
    return joules / calls if joules > 0 else math.nan


def _repeat(function: Stage, values: Iterator[Any], calls: int, seconds: float, clock: Clock) -> int:
    start, done = clock(), 0
    while done < calls or clock() - start < seconds:
        function(next(values))
        done += 1
    return done
