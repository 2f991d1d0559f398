"""One metric at a time. Undefined is NaN, with a warning."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import ArrayLike
from detectval._tabular import checked, require_between
from detectval.regression._checks import check_percentages
from detectval.regression._errors import CONSTANT_TARGETS, Errors


def mae(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean absolute error."""
    return Errors.checked(y_true, y_pred).mae()


def mse(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean squared error."""
    return Errors.checked(y_true, y_pred).mse()


def rmse(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The root of the mean squared error."""
    return math.sqrt(mse(y_true, y_pred))


def r2(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The share of the targets' variance that is explained: 1 is perfect, 0 is as good as their mean."""
    return checked(Errors.checked(y_true, y_pred).r2(), "R2", CONSTANT_TARGETS)


def mape(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean of |error| / |target|, as a fraction; undefined if a target is 0."""
    errors = Errors.checked(y_true, y_pred)
    check_percentages(errors, None)
    return float(errors.relative().mean())


def smape(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean of 2 |error| / (|target| + |prediction|), from 0 to 2. Predicting 0 for 0 is no error."""
    return Errors.checked(y_true, y_pred).smape()


def bias(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean of prediction less target: positive if predictions run high."""
    return float(Errors.checked(y_true, y_pred).signed.mean())


def error_quantile(y_true: ArrayLike, y_pred: ArrayLike, *, q: float) -> float:
    """The absolute error that the share `q` of the samples stays within, interpolated linearly."""
    require_between(q, "q", 0, 1)
    return float(np.quantile(Errors.checked(y_true, y_pred).absolute, q))


def share_beyond(y_true: ArrayLike, y_pred: ArrayLike, *, tolerance: float) -> float:
    """The share of samples that are off by more than `tolerance`."""
    require_between(tolerance, "tolerance", 0)
    return Errors.checked(y_true, y_pred).share_beyond(tolerance)
