"""Resampling images, and intervals from the resamples."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._reweighting import SETS_PER_PASS
from detectval.errors import InputError
from detectval.ops.internal import as_count

_MAX_RESAMPLES = 100_000


@dataclass(frozen=True)
class Estimate(Tabulated):
    """One detector's score, with its interval."""

    value: float
    low: float
    high: float

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"Estimate({self.value:.3f}, from {self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Difference(Tabulated):
    """The other's score less the baseline's, with an interval from scoring both on the same resamples."""

    difference: float
    low: float
    high: float

    @property
    def is_measurable(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.low > 0 or self.high < 0

    def to_dict(self) -> dict[str, Any]:
        return plain({**vars(self), "is_measurable": self.is_measurable})

    def __repr__(self) -> str:
        return f"Difference({self.difference:+.3f}, from {self.low:+.3f} to {self.high:+.3f})"


@dataclass(frozen=True)
class Bootstrap:
    resamples: int = 1000
    seed: int = 0
    confidence: float = 0.95

    def __post_init__(self) -> None:
        as_count(self.resamples, "resamples", 1, _MAX_RESAMPLES)
        as_count(self.seed, "seed", 0)
        if not isinstance(self.confidence, Real) or not 0 < float(self.confidence) < 1:
            raise InputError(f"confidence is a fraction between 0 and 1, not {self.confidence!r}")

    @property
    def batches(self) -> range:
        return range(0, self.resamples, SETS_PER_PASS)

    def weights(self, images: int, batch: int) -> Array:
        """How often each image is drawn, as [image, resample]. Batches are seeded apart, for any thread."""
        random, count = np.random.default_rng([self.seed, batch]), min(SETS_PER_PASS, self.resamples - batch)
        draws = [np.bincount(random.integers(images, size=images), minlength=images) for _ in range(count)]
        return np.ascontiguousarray(np.array(draws, np.uint8).T)

    def estimates(self, values: Array, samples: Iterable[Array]) -> list[Estimate]:
        """Percentile intervals of samples [quantity, resample], moved so that their median is the value.

        A resample repeats some images and lacks others, and AP runs high on fewer distinct images. Left
        where they are, the percentiles would lie mostly above the value.
        """
        low, median, high = self._quantiles(samples)
        ends = np.clip([values - (median - low), values + (high - median)], 0, 1)
        return [Estimate(*row) for row in np.column_stack([values, *ends]).tolist()]

    def differences(self, values: Array, samples: Iterable[Array]) -> list[Difference]:
        """Plain percentile intervals, since both sides of a difference run high together."""
        low, _, high = self._quantiles(samples)
        return [Difference(*row) for row in np.column_stack([values, low, high]).tolist()]

    def _quantiles(self, samples: Iterable[Array]) -> Array:
        """Low, median and high, over the resamples in which a quantity is defined."""
        tail, undefined = (1 - self.confidence) / 2, np.full(3, np.nan)
        defined = (values[~np.isnan(values)] for values in samples)
        rows = [np.quantile(each, [tail, 0.5, 1 - tail]) if len(each) else undefined for each in defined]
        return np.array(rows).T

    def describe(self, change: Difference) -> str:
        """With as many places as it takes to show which side of 0 each end is on."""
        numbers = change.difference, change.low, change.high
        places = next((places for places in (3, 4, 5) if all(round(n, places) for n in numbers if n)), 6)
        difference, low, high = (f"{number:+.{places}f}" for number in numbers)
        return f"{difference}, {100 * self.confidence:g}% interval {low} to {high}"
