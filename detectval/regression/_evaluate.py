"""From targets and predictions to the whole report."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, require_choice
from detectval._tabular import (
    WORST_SHOWN,
    Group,
    Label,
    Metrics,
    Report,
    check_groups,
    ids_at,
    keeping_warnings,
    largest,
    lead_with,
    optional_labels,
    ratio,
    require_between,
    require_same_length,
    split,
)
from detectval.regression._checks import check_baselines, check_percentages, check_tail, outliers
from detectval.regression._errors import Errors
from detectval.regression._series import FIRST, as_times, previous_rows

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


@dataclass(frozen=True, repr=False, eq=False)
class RegressionResult(Report):
    """`baseline` predicts the targets' mean; for series, `last_value_baseline` repeats the target before.

    `histogram` has the `edges` and `counts` of `y_pred - y_true`. `outliers` names the samples that
    push RMSE more than 30% above MAE, up to a hundred.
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


@keeping_warnings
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
) -> RegressionResult:
    """Score predictions beside the mean, by group, with the ten worst samples.

    With `time`, `series` or the scenario "forecasting", samples are steps of a series, in order of `time`
    or else of rows, and the last value is a second baseline. `series` names each sample's series.
    """
    is_series = time is not None or series is not None or scenario == "forecasting"
    scenario = scenario or ("forecasting" if is_series else "regression")
    require_choice(scenario, "scenario", SCENARIOS)
    require_between(tolerance, "tolerance", 0)
    errors = Errors.checked(y_true, y_pred)
    groups, ids = optional_labels(groups, "groups"), optional_labels(ids, "ids")
    time, series = None if time is None else as_times(time), optional_labels(series, "series")
    require_same_length(y_true=errors.truth, groups=groups, ids=ids, time=time, series=series)
    count = len(errors.truth)
    previous = previous_rows(count, time, series, groups) if is_series else None

    def summarise(rows: Array) -> tuple[Metrics, Metrics, Metrics]:
        """The metrics of the model, of the mean and of the last value."""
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
