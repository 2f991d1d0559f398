"""Figures that only an unbroken stretch of work can give: throughput, and energy."""

from __future__ import annotations

import contextvars
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, NamedTuple

from detectval.timing._harness import Clock, Stage
from detectval.timing._meters import Meter
from detectval.timing._result import Schedule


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
