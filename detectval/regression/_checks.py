"""Warnings for errors that one number does not describe."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval._tabular import WORST_SHOWN, Metrics, ids_at, warn_not_beaten, warn_undefined
from detectval._text import listing
from detectval.errors import warn
from detectval.regression._errors import CONSTANT_TARGETS, Errors

_HEAVY_TAIL = 1.3  # RMSE over MAE; Gaussian errors give sqrt(pi / 2), which is 1.25
_NEAR_ZERO = 0.1  # of the targets' mean size
_MAPE_INFLATION = 1.5


def outliers(errors: Errors) -> Array:
    """The fewest samples without which RMSE is within 30% of MAE, worst first."""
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
