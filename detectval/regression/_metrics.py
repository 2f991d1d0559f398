"""The errors of predictions: their metrics, warnings about them, and each metric as a function."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import LARGEST_VALUE, Array, ArrayLike
from detectval._tabular import (
    WORST_SHOWN,
    Metrics,
    as_values,
    checked,
    ids_at,
    ratio,
    require_between,
    require_same_length,
    warn_not_beaten,
    warn_undefined,
)
from detectval._text import listing
from detectval.errors import InputError, warn

PERCENTILES = (50, 90, 95, 99)
CONSTANT_TARGETS = "the targets are all the same, so there is no variance to explain"
_MOST_BINS = 20

_HEAVY_TAIL = 1.3  # RMSE over MAE; Gaussian errors give sqrt(pi / 2), which is 1.25
_NEAR_ZERO = 0.1  # of the targets' mean size
_MAPE_INFLATION = 1.5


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
            if (huge := np.abs(values) > LARGEST_VALUE).any():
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
        """Return counts of signed errors, in bins of a round width with an edge at 0."""
        low, high = min(self.signed.min(), 0.0), max(self.signed.max(), 0.0)
        least = max((high - low) / _MOST_BINS, np.finfo(np.float64).tiny) if high > low else 1.0
        decade = 10.0 ** math.floor(math.log10(least))
        width = next(step * decade for step in (1, 2, 5, 10, 20) if step * decade >= least)
        edges = np.arange(math.floor(low / width), math.floor(high / width) + 2) * width
        return {"edges": edges, "counts": np.histogram(np.clip(self.signed, edges[0], edges[-1]), edges)[0]}


def mae(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the mean absolute error."""
    return Errors.checked(y_true, y_pred).mae()


def mse(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the mean squared error."""
    return Errors.checked(y_true, y_pred).mse()


def rmse(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the root of the mean squared error."""
    return math.sqrt(mse(y_true, y_pred))


def r2(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the share of the targets' variance that is explained: 1 is perfect, 0 equals their mean."""
    return checked(Errors.checked(y_true, y_pred).r2(), "R2", CONSTANT_TARGETS)


def mape(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the mean of |error| / |target|, as a fraction; undefined if a target is 0."""
    errors = Errors.checked(y_true, y_pred)
    check_percentages(errors, None)
    return float(errors.relative().mean())


def smape(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the mean of 2 |error| / (|target| + |prediction|), from 0 to 2.

    Predicting 0 for 0 is no error.
    """
    return Errors.checked(y_true, y_pred).smape()


def bias(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the mean of prediction less target: positive if predictions run high."""
    return float(Errors.checked(y_true, y_pred).signed.mean())


def error_quantile(y_true: ArrayLike, y_pred: ArrayLike, *, q: float) -> float:
    """Return the absolute error that the share `q` of the samples stays within, interpolated linearly."""
    require_between(q, "q", 0, 1)
    return float(np.quantile(Errors.checked(y_true, y_pred).absolute, q))


def share_beyond(y_true: ArrayLike, y_pred: ArrayLike, *, tolerance: float) -> float:
    """Return the share of samples that are off by more than `tolerance`."""
    require_between(tolerance, "tolerance", 0)
    return Errors.checked(y_true, y_pred).share_beyond(tolerance)


def outliers(errors: Errors) -> Array:
    """Return the fewest samples without which RMSE is within 30% of MAE, worst first."""
    if math.sqrt(errors.mse()) <= _HEAVY_TAIL * errors.mae():
        return np.empty(0, np.int64)
    order = np.argsort(-errors.absolute, kind="stable")
    rising, kept = errors.absolute[order[::-1]], np.arange(1, len(order) + 1)
    is_light = np.sqrt(np.cumsum(rising**2) / kept) <= _HEAVY_TAIL * np.cumsum(rising) / kept
    return order[: max(is_light[::-1].argmax(), 1)]


def _named(ids: Array | None, rows: Array) -> str:
    names = listing(ids_at(ids, rows[:WORST_SHOWN]), repr, total=len(rows))
    return f"id {names}" if len(rows) == 1 else f"ids {names}"


def check_tail(errors: Errors, rows: Array, metrics: Metrics, ids: Array | None) -> None:
    if len(rows):
        share = np.square(errors.signed[rows]).sum() / np.square(errors.signed).sum()
        warn(
            "heavy-tailed-errors",
            f"RMSE exceeds MAE by {metrics['rmse'] / metrics['mae'] - 1:.0%} (Gaussian errors give 25%): "
            f"{share:.0%} of the squared error comes from {len(rows):,} of {len(errors.truth):,} samples, "
            f"namely {_named(ids, rows)}",
        )


def check_percentages(errors: Errors, ids: Array | None) -> None:
    size, relative = np.abs(errors.truth), errors.relative()
    if len(zeros := np.flatnonzero(size == 0)):
        warn(
            "targets-near-zero",
            f"MAPE is undefined, and SMAPE unreliable: the target is zero for {len(zeros):,} of "
            f"{len(size):,} samples, namely {_named(ids, zeros)}. Read MAE instead",
        )
        return
    is_small = size < _NEAR_ZERO * size.mean()
    if relative.mean() > _MAPE_INFLATION * (rest := relative[~is_small].mean()):
        small = np.flatnonzero(is_small)
        warn(
            "targets-near-zero",
            f"targets near zero make percentage errors meaningless: MAPE is {relative.mean():.3g}, but "
            f"{rest:.3g} without {len(small):,} of {len(size):,} samples, namely "
            f"{_named(ids, small[np.argsort(-relative[small], kind='stable')])}. Read MAE instead",
        )


def check_baselines(metrics: Metrics, baseline: Metrics, last_value: Metrics) -> None:
    if math.isnan(metrics["r2"]):
        warn_undefined("R2", CONSTANT_TARGETS)
    elif metrics["rmse"] >= baseline["rmse"]:
        warn_not_beaten("RMSE", metrics["rmse"], baseline["rmse"], "always predicting the mean")
    relative = metrics.get("mae_over_last_value", 0.0)
    if math.isnan(relative):
        warn_undefined("mae_over_last_value", "no series has two different values")
    elif relative >= 1:
        mae = last_value["mae"]
        warn_not_beaten("MAE after the first step", relative * mae, mae, "repeating the last value")
