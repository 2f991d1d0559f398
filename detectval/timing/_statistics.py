"""What latency samples can and cannot support."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval.errors import warn

_TAIL_RISK = 0.01
_BLOCKS = 10
_STUDENT_T = 2.262157  # two-sided 95%, with _BLOCKS - 1 degrees of freedom
_FEWEST_TO_JUDGE = 30
_DRIFT_LIMIT = 0.10
_NOISE_LIMIT = 0.05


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
