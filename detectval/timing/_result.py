"""How long to measure, what was measured, and which figures the samples can support."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, document, plain
from detectval.errors import InputError, Notice, warn

_TAIL_RISK = 0.01
_BLOCKS = 10
_STUDENT_T = 2.262157  # two-sided 95%, with _BLOCKS - 1 degrees of freedom
_FEWEST_TO_JUDGE = 30
_DRIFT_LIMIT = 0.10
_NOISE_LIMIT = 0.05

_PERCENTILES = (50, 90, 95, 99)
_MS = 1e3
_MEGABYTE = 1e6


def supports_percentile(samples: int, percent: float) -> bool:
    """Return whether it is 99% sure that two samples lie beyond the percentile: 64 for p90, 662 for p99."""
    tail = min(percent, 100 - percent) / 100
    none_beyond = (1 - tail) ** samples
    one_beyond = samples * tail * (1 - tail) ** (samples - 1)
    return none_beyond + one_beyond <= _TAIL_RISK


def relative_margin(latencies: Array) -> float:
    """Return half the width of a 95% interval on the mean, as a share of the mean.

    Neighbouring calls share a clock speed and a background load, so single samples would give too
    narrow an interval. The means of long blocks are close to independent.
    """
    if len(latencies) < _BLOCKS or not latencies.any():
        return math.nan
    means = np.array([block.mean() for block in np.array_split(latencies, _BLOCKS)])
    return float(_STUDENT_T * means.std(ddof=1) / math.sqrt(_BLOCKS) / latencies.mean())


def warn_if_unsteady(latencies: Array, name: str) -> None:
    if len(latencies) < _FEWEST_TO_JUDGE:
        return
    prefix = f"{name}: " if name else ""
    first, _, last = np.array_split(latencies, 3)
    early, late = first.mean(), last.mean()
    # One stall moves a mean, and inputs of unequal cost can flip a median; drift moves both.
    if _differ(early, late) and _differ(np.median(first), np.median(last)):
        cause = "heat or other work on the machine" if late > early else "too short a warm-up"
        message = f"latency drifted from {early * 1e3:.3g} to {late * 1e3:.3g} ms during the run"
        warn("timing-drift", f"{prefix}{message}; suspect {cause}")
    elif (margin := relative_margin(latencies)) > _NOISE_LIMIT:
        message = f"timings are noisy, so FPS is known only to {margin:.0%}"
        warn("timing-noise", f"{prefix}{message}; stop other work, or measure for longer")


def _differ(early: float, late: float) -> bool:
    return abs(late - early) > _DRIFT_LIMIT * early


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Warm-up and measurement each last until both their count and their time are reached."""

    warmup_calls: int = 5
    warmup_seconds: float = 0.5
    min_calls: int = 130  # enough for p95
    min_seconds: float = 2.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            least = 1 if name == "min_calls" else 0
            if not least <= value < math.inf:
                raise InputError(f"{name} must be a finite number from {least} up, not {value!r}")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Timing(Tabulated):
    """Every timed call, in order. Times are in seconds, except under keys that end in `_ms`."""

    latencies: Array
    stages: Mapping[str, Array]  # each stage's share of every call; empty for a plain function
    batch_size: int
    first_call: float
    load_time: float
    peak_memory: float  # bytes, of the whole process
    synchronized: bool
    schedule: Schedule
    machine: Mapping[str, Any]
    warnings: tuple[Notice, ...]
    readings: Mapping[str, float] | None = None  # further metrics, such as a model's `network_ms`

    @property
    def fps(self) -> float:
        """Items over the wall time of all timed calls."""
        seconds = float(self.latencies.sum())
        return len(self.latencies) * self.batch_size / seconds if seconds else math.nan

    @property
    def fps_interval(self) -> tuple[float, float]:
        """A 95% interval, which covers the variation within this run only."""
        margin = relative_margin(self.latencies)
        return self.fps / (1 + margin), math.inf if margin >= 1 else self.fps / (1 - margin)

    def percentile(self, percent: float) -> float:
        """Return the latency of a call, or NaN if there are too few samples.

        0 and 100 are the extremes seen.
        """
        if not 0 <= percent <= 100:
            raise InputError(f"a percentile lies between 0 and 100, not at {percent!r}")
        if percent in (0, 100) or supports_percentile(len(self.latencies), percent):
            return float(np.percentile(self.latencies, percent))
        return math.nan

    @property
    def metrics(self) -> dict[str, float]:
        low, high = self.fps_interval
        return {
            "fps": self.fps,
            "fps_low": low,
            "fps_high": high,
            "mean_ms": float(self.latencies.mean()) * _MS,
            **{f"p{percent}_ms": self.percentile(percent) * _MS for percent in _PERCENTILES},
            **{f"{name}_ms": float(seconds.mean()) * _MS for name, seconds in self.stages.items()},
            "load_ms": self.load_time * _MS,
            "first_call_ms": self.first_call * _MS,
            "peak_memory_mb": self.peak_memory / _MEGABYTE,
            **(self.readings or {}),
        }

    def record(self) -> dict[str, Any]:
        """Return the `timing` section of a JSON document."""
        return plain(
            {
                **self.metrics,
                "calls": len(self.latencies),
                "batch_size": self.batch_size,
                "synchronized": self.synchronized,
                "schedule": asdict(self.schedule),
                "machine": self.machine,
                "latencies_ms": np.round(self.latencies * _MS, 6),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        settings = asdict(self.schedule)
        return document(metrics=self.metrics, warnings=self.warnings, settings=settings, timing=self.record())

    def __repr__(self) -> str:
        mean = self.latencies.mean() * _MS
        return f"Timing({self.fps:,.1f} FPS, {mean:.3g} ms a call, {len(self.latencies):,} calls)"
