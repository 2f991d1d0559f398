"""`evaluate` and its result: the whole report on a regression or a forecast."""

from __future__ import annotations

import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, require_choice
from detectval._decisions import Accept, decide, settle
from detectval._tabular import (
    WORST_SHOWN,
    Group,
    Label,
    Metrics,
    Report,
    as_labels,
    as_values,
    check_groups,
    encode,
    ids_at,
    largest,
    lead_with,
    optional_labels,
    ratio,
    records_reading,
    require_between,
    require_same_length,
    split,
)
from detectval.errors import InputError
from detectval.regression._metrics import Errors, check_baselines, check_percentages, check_tail, outliers

SCENARIOS = {
    "regression": ("mae", "rmse", "r2", "beyond_tolerance"),
    "forecasting": (
        "mae",
        "rmse",
        "mae_over_last_value",
        "bias",
        "error_p50",
        "error_p90",
        "beyond_tolerance",
    ),
}
_OUTLIERS_KEPT = 100

FIRST = -1
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ].+)?)?")


@dataclass(frozen=True, repr=False, eq=False)
class RegressionResult(Report):
    """The report on a regression or a forecast.

    `baseline` predicts the targets' mean; for series, `last_value_baseline` repeats the target before.

    `histogram` has the `edges` and `counts` of `y_pred - y_true`. `outliers` names the samples that push RMSE
    more than 30% above MAE, up to a hundred.
    """

    last_value_baseline: Metrics
    histogram: dict[str, Array]
    outliers: tuple[Label, ...]
    y_true: Array
    y_pred: Array

    def to_dict(self) -> dict[str, Any]:
        return self._document(
            task="regression",
            last_value_baseline=self.last_value_baseline,
            histogram=self.histogram,
            outliers=self.outliers,
        )


@records_reading
def evaluate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tolerance: float | None = None,
    groups: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    time: ArrayLike | None = None,
    series: ArrayLike | None = None,
    scenario: str | None = None,
    accept: Accept = (),
) -> RegressionResult:
    """Score predictions beside those of the mean, by group, with the ten worst samples.

    Parameters
    ----------
    y_true, y_pred : arrays of shape (N,)
        The targets and the predictions.
    tolerance : float, optional
        Also report the share of samples that are off by more than this.
    groups, ids : arrays of shape (N,), optional
        Each sample's subgroup, and its name in the list of worst samples.
    time : array of shape (N,), optional
        Numbers, dates or ISO 8601 text that put a forecast in order. By default the rows are in order.
    series : array of shape (N,), optional
        The series that each sample of a forecast belongs to.
    scenario : {"regression", "forecasting"}, optional
        Which metrics come first. Forecasting, which `time` and `series` imply, adds the last value as a
        second baseline.
    accept : str or list of str, optional
        Codes of stops to go on despite.

    Examples
    --------
    >>> import detectval as dv
    >>> result = dv.regression.evaluate([10, 20, 30, 40], [11, 19, 32, 38], tolerance=1.5)
    >>> result.metrics["mae"], result.metrics["beyond_tolerance"]
    (1.5, 0.5)
    """
    is_series = time is not None or series is not None or scenario == "forecasting"
    scenario = settle(
        "scenario",
        user=scenario or None,
        evidence=lambda: "forecasting" if is_series else None,
        default="regression",
    )
    require_choice(scenario, "scenario", SCENARIOS)
    require_between(tolerance, "tolerance", 0)
    errors = Errors.checked(y_true, y_pred)
    groups, ids = optional_labels(groups, "groups"), optional_labels(ids, "ids")
    time, series = None if time is None else as_times(time), optional_labels(series, "series")
    require_same_length(y_true=errors.truth, groups=groups, ids=ids, time=time, series=series)
    count = len(errors.truth)
    previous = previous_rows(count, time, series, groups) if is_series else None

    def summarise(rows: Array) -> tuple[Metrics, Metrics, Metrics]:
        """Return the metrics of the model, of the mean and of the last value."""
        own = errors.take(rows)
        mean = own.of_the_mean()
        model, baseline = own.metrics(tolerance), mean.metrics(tolerance)
        if previous is None:
            return model, baseline, {}
        later = previous[rows] != FIRST
        last_value = dict.fromkeys(model, math.nan)
        if later.any():
            last_value = Errors(own.truth[later], errors.truth[previous[rows[later]]]).metrics(tolerance)
        for metrics, scored in ((model, own), (baseline, mean)):
            total = last_value["mae"] * later.sum()
            metrics["mae_over_last_value"] = float(ratio(scored.absolute[later].sum(), total))
        return model, baseline, last_value

    metrics, baseline, last_value = summarise(np.arange(count))
    headline, metrics = lead_with(SCENARIOS[scenario], metrics)
    by_group = {name: Group(len(rows), *summarise(rows)[:2]) for name, rows in split(groups).items()}
    responsible = outliers(errors)
    check_tail(errors, responsible, metrics, ids)
    check_percentages(errors, ids)
    check_baselines(metrics, baseline, last_value)
    check_groups(by_group, headline, metrics)
    return RegressionResult(
        count=count,
        metrics=metrics,
        headline=headline,
        baseline=baseline,
        groups=by_group,
        worst=_worst_samples(errors, ids),
        settings={"scenario": scenario, "tolerance": tolerance},
        warnings=(),
        last_value_baseline=last_value,
        histogram=errors.histogram(),
        outliers=tuple(ids_at(ids, responsible[:_OUTLIERS_KEPT])),
        y_true=errors.truth.copy(),
        y_pred=errors.predicted.copy(),
    )


def _worst_samples(errors: Errors, ids: Array | None) -> tuple[dict[str, Any], ...]:
    rows = largest(errors.absolute, WORST_SHOWN)
    rows = rows[errors.absolute[rows] > 0]
    columns = {"truth": errors.truth, "predicted": errors.predicted, "error": errors.signed}
    return tuple(
        {"id": name, **{key: float(values[row]) for key, values in columns.items()}}
        for name, row in zip(ids_at(ids, rows), rows, strict=True)
    )


def as_times(values: ArrayLike) -> Array:
    """Return numbers, dates, or ISO 8601 text, as an array that sorts in order of time."""
    times = as_array(values, "time")
    if times.dtype.kind in "iu":
        return as_labels(times, "time")
    if times.dtype.kind == "f":
        return as_values(times, "time")
    names, (codes,) = encode(as_labels(values, "time"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns that it turns offsets into UTC, which is what is wanted
        return np.array([_as_date(str(name)) for name in names])[codes]


def _as_date(text: str) -> np.datetime64:
    try:
        if _ISO_DATE.fullmatch(text):
            return np.datetime64(text, "us")
    except ValueError:
        pass
    raise InputError(
        f"the time {text!r} is neither a number nor a date written like 2024-01-31 or 2024-01-31 18:30"
    )


def previous_rows(count: int, times: Array | None, series: Array | None, groups: Array | None) -> Array:
    """Return for each sample the row before it in its series, or FIRST. Without times, rows are in order."""
    codes = np.zeros(count, np.int64) if series is None else encode(series)[1][0]
    times = np.arange(count) if times is None else times
    order = np.lexsort((times, codes))
    before, after = order[:-1], order[1:]
    continues = codes[before] == codes[after]
    if (repeats := continues & (times[before] == times[after])).any():
        if series is None and groups is not None:
            decide("series", "groups", "evidence", "Times repeat, so each group is taken as a series.")
            return previous_rows(count, times, groups, None)
        raise InputError(
            f"the time {times[after[repeats.argmax()]]} occurs twice in one series; if there are several "
            "series, name each sample's with series (--series)"
        )
    previous = np.full(count, FIRST)
    previous[after[continues]] = before[continues]
    return previous
