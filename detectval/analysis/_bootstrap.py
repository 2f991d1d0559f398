"""Resampling groups of images, and intervals from the resamples."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._groups import Groups
from detectval.analysis._reweighting import SETS_PER_PASS
from detectval.errors import InputError, warn
from detectval.ops._checks import as_count

FEWEST_GROUPS = 5  # with fewer, resamples are so alike that an interval means nothing
FEW_IMAGES = 30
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
    """The other's score less the baseline's, with an interval from scoring both on the same resamples.

    It `is_measurable` if the interval leaves out 0, and would still do so if it were widened to allow for
    the number of classes and pairs of detectors that are tested with it. Unless it `is_testable`, it rests on
    too few independent images for any claim.
    """

    difference: float
    low: float
    high: float
    is_measurable: bool
    is_testable: bool

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"Difference({self.difference:+.3f}, from {self.low:+.3f} to {self.high:+.3f})"


class Resampled(NamedTuple):
    """Some quantities, such as each class's AP, on all images and on each resample."""

    values: Array
    samples: Iterable[Array]  # for each quantity, one value for each resample
    group_counts: Array  # for each quantity, the effective number of groups that it rests on
    is_grouped: bool  # whether any group has more than one image

    def less(self, baseline: Resampled) -> Resampled:
        samples = map(np.subtract, self.samples, baseline.samples)
        return self._replace(values=self.values - baseline.values, samples=samples)


@dataclass(frozen=True)
class Bootstrap:
    """How to draw resamples, and how to turn them into intervals."""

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

    def weights(self, groups: int, batch: int) -> Array:
        """Return how often each group is drawn, as [group, resample]. Each batch has a seed of its own."""
        random, count = np.random.default_rng([self.seed, batch]), min(SETS_PER_PASS, self.resamples - batch)
        draws = [np.bincount(random.integers(groups, size=groups), minlength=groups) for _ in range(count)]
        return np.ascontiguousarray(np.array(draws, np.uint8).T)

    def estimates(self, scores: Resampled) -> list[Estimate]:
        """Return percentile intervals, moved so that their median is the value.

        A resample repeats some images and lacks others, and AP runs high on fewer distinct images. Left
        where they are, the percentiles would lie mostly above the value.
        """
        values, (low, median, high) = scores.values, self._intervals(scores, self._percentiles(scores))
        ends = np.clip([values - (median - low), values + (high - median)], 0, 1)
        return [Estimate(*row) for row in np.column_stack([values, *ends]).tolist()]

    def differences(self, changes: Resampled, tests: int = 1) -> list[Difference]:
        """Return plain percentile intervals, since both sides of a difference run high together.

        Each difference is one of `tests`, which share the risk of a false claim equally (Bonferroni).
        """
        percentiles = self._percentiles(changes)
        low, _, high = self._intervals(changes, percentiles)
        wide_low, _, wide_high = self._intervals(changes, percentiles, tests)
        is_testable = (changes.group_counts >= FEWEST_GROUPS) & ~np.isnan(low)
        columns = changes.values, low, high, is_testable & ((wide_low > 0) | (wide_high < 0)), is_testable
        return list(map(Difference, *(column.tolist() for column in columns)))

    def _percentiles(self, scores: Resampled) -> Array:
        """Return the low end, median and high end, over the resamples in which a quantity is defined."""
        tail, rows = (1 - self.confidence) / 2, np.full((len(scores.values), 3), np.nan)
        for row, samples, groups in zip(rows, scores.samples, scores.group_counts, strict=True):
            if (groups >= FEWEST_GROUPS or not scores.is_grouped) and len(
                defined := samples[~np.isnan(samples)]
            ):
                row[:] = np.quantile(defined, [tail, 0.5, 1 - tail])
        return rows.T

    def _intervals(self, scores: Resampled, percentiles: Array, tests: int = 1) -> Array:
        """Return the percentiles, widened about their median where there are groups or several tests.

        Percentiles act as if the spread were known. That is far off for a few groups, and in the far tails
        that many tests need, so there they are stretched to the width that Student's t gives.
        """
        if not scores.is_grouped and tests <= 1:
            return percentiles
        tail, groups = (1 - self.confidence) / 2, np.maximum(scores.group_counts, FEWEST_GROUPS)
        quantiles = {count: _t_quantile(1 - tail / tests, count - 1) for count in set(groups.tolist())}
        widths = np.array([quantiles[count] for count in groups.tolist()]) * np.sqrt(groups / (groups - 1))
        return percentiles[1] + (percentiles - percentiles[1]) * widths / NormalDist().inv_cdf(1 - tail)

    def describe(self, change: Difference) -> str:
        """Return a difference and its interval, with enough places to show each end's side of 0."""
        if not change.is_testable:
            return f"{change.difference:+.3f}, on too few independent images to tell if that is chance"
        numbers = change.difference, change.low, change.high
        places = next((places for places in (3, 4, 5) if all(round(n, places) for n in numbers if n)), 6)
        difference, low, high = (f"{number:+.{places}f}" for number in numbers)
        is_one_of_many = not change.is_measurable and (change.low > 0 or change.high < 0)
        doubt = ", which chance can give among this many pairs" if is_one_of_many else ""
        return f"{difference}, {100 * self.confidence:g}% interval {low} to {high}{doubt}"


def effective_groups(numbers: Array) -> int:
    """Return how many groups of equal size these images are worth (Kish), given each image's group."""
    sizes = np.unique(numbers, return_counts=True)[1].astype(np.float64)
    return round(float(sizes.sum() ** 2 / (sizes**2).sum())) if len(sizes) else 0


def warn_of_small_sample(groups: Groups, images: str = "images") -> bool:
    """Warn if there are too few images or groups for sound intervals, and return whether that is so."""
    count, worth = len(groups.numbers), effective_groups(groups.numbers)
    if groups.are_single_images and count < FEW_IMAGES:
        effect = (
            "no difference can be told from chance" if count < FEWEST_GROUPS else "intervals are too narrow"
        )
        warn("few-images", f"with so few {images} ({count}), {effect}; use {FEW_IMAGES} or more")
    elif worth < FEWEST_GROUPS:
        warn(
            "few-groups",
            f"the {count:,} {images} come in groups, such as videos, and count as only {worth}; intervals "
            f"need {FEWEST_GROUPS} groups of similar size. If they are independent, pass --group-by none",
        )
    else:
        return False
    return True


def _t_quantile(level: float, degrees: int) -> float:
    """Return a quantile of Student's t. With t = sqrt(degrees) tan(a), a's density is cos(a)^(degrees-1)."""
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 4001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(2 * level - 1, mass / mass[-1], edges[1:]))
