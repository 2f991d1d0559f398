"""Targets beside predictions, and the metrics of their differences."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._tabular import Metrics, as_values, ratio, require_same_length
from detectval.errors import InputError

PERCENTILES = (50, 90, 95, 99)
CONSTANT_TARGETS = "the targets are all the same, so there is no variance to explain"
_LARGEST_VALUE = 1e140  # sums of squares stay finite
_MOST_BINS = 20


class Errors:
    """An error is the prediction less the target, so a positive one is too high."""

    def __init__(self, truth: Array, predicted: Array) -> None:
        self.truth, self.predicted = truth, predicted
        self.signed = predicted - truth
        self.absolute = np.abs(self.signed)

    @classmethod
    def checked(cls, y_true: ArrayLike, y_pred: ArrayLike) -> Errors:
        columns = {"y_true": as_values(y_true, "y_true"), "y_pred": as_values(y_pred, "y_pred")}
        require_same_length(**columns)
        for name, values in columns.items():
            if (huge := np.abs(values) > _LARGEST_VALUE).any():
                raise InputError(f"{name}[{huge.argmax()}] is too large to square: {values[huge.argmax()]:g}")
        return cls(*columns.values())

    def take(self, rows: Array) -> Errors:
        return Errors(self.truth[rows], self.predicted[rows])

    def of_the_mean(self) -> Errors:
        mean = np.clip(self.truth.mean(), self.truth.min(), self.truth.max())  # exact for constant targets
        return Errors(self.truth, np.full(len(self.truth), mean))

    def mae(self) -> float:
        return float(self.absolute.mean())

    def mse(self) -> float:
        return float(np.square(self.signed).mean())

    def r2(self) -> float:
        return float(1 - ratio(self.mse(), self.of_the_mean().mse()))

    def relative(self) -> Array:
        with np.errstate(over="ignore"):
            return ratio(self.absolute, np.abs(self.truth))

    def smape(self) -> float:
        size = np.abs(self.truth) + np.abs(self.predicted)
        return float(2 * (self.absolute / np.where(size == 0, 1, size)).mean())

    def share_beyond(self, tolerance: float) -> float:
        # As floats, 16.1 - 8.1 is a hair over 8.
        rounding = np.finfo(np.float64).eps * (np.abs(self.truth) + np.abs(self.predicted)) * (tolerance > 0)
        return float((self.absolute > tolerance + rounding).mean())

    def metrics(self, tolerance: float | None) -> Metrics:
        mse = self.mse()
        quantiles = np.percentile(self.absolute, PERCENTILES).tolist()
        return {
            "mae": self.mae(),
            "mse": mse,
            "rmse": math.sqrt(mse),
            "r2": self.r2(),
            "mape": float(self.relative().mean()),
            "smape": self.smape(),
            "bias": float(self.signed.mean()),
            **{f"error_p{level}": value for level, value in zip(PERCENTILES, quantiles, strict=True)},
            "max_error": float(self.absolute.max()),
            **({} if tolerance is None else {"beyond_tolerance": self.share_beyond(tolerance)}),
        }

    def histogram(self) -> dict[str, Array]:
        """Counts of signed errors, in bins of a round width with an edge at 0."""
        low, high = min(self.signed.min(), 0.0), max(self.signed.max(), 0.0)
        least = max((high - low) / _MOST_BINS, np.finfo(np.float64).tiny) if high > low else 1.0
        decade = 10.0 ** math.floor(math.log10(least))
        width = next(step * decade for step in (1, 2, 5, 10, 20) if step * decade >= least)
        edges = np.arange(math.floor(low / width), math.floor(high / width) + 2) * width
        return {"edges": edges, "counts": np.histogram(np.clip(self.signed, edges[0], edges[-1]), edges)[0]}
