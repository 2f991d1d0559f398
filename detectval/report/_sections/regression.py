"""A regression's report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from detectval.report._page import Chart, Page, Table
from detectval.report._sections.tabular import tabular_page, worst_table
from detectval.report._wording import cell, counted

if TYPE_CHECKING:
    from detectval.regression import RegressionResult

_WITHOUT_UNIT = ("r2", "mape", "smape", "beyond_tolerance", "mae_over_last_value")
_BAR_WIDTH = 40
_SIGNIFICANT_DIGITS = 4
_MOST_PLACES = 8
_LARGEST_SPELT_OUT = 1e12


def regression_page(result: RegressionResult) -> Page:
    def show(name: str, value: float | None) -> str:
        if name in _WITHOUT_UNIT and not (value and abs(value) >= _LARGEST_SPELT_OUT):
            return cell(value)
        return _measure(value, result.metrics["mse" if name == "mse" else "mae"])

    scope = f"{counted(result.count, 'sample')}; an error is the prediction less the truth"
    if (tolerance := result.settings["tolerance"]) is not None:
        scope += f"; the tolerance is {tolerance:g}"
    baselines = {"always the mean": result.baseline}
    if result.last_value_baseline:
        baselines["last value"] = {**result.last_value_baseline, "mae_over_last_value": 1.0}
    histogram = _histogram(result)
    charts = [
        Chart("error_histogram", histogram.title, result, stand_in=histogram),
        Chart("predictions", "Predicted against true", result),
    ]
    worst = worst_table(result, "Worst samples", show=show)
    return tabular_page(result, "Regression", scope, baselines, beside_metrics=charts, worst=worst, show=show)


def _measure(value: float | None, typical: float) -> str:
    """Return a value in the targets' unit, to as many places as a `typical` one needs."""
    if value is None or math.isnan(value):
        return cell(value)
    places = max(_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(typical or 1)), 0)
    if places > _MOST_PLACES or abs(value) >= _LARGEST_SPELT_OUT:
        return f"{value:.{_SIGNIFICANT_DIGITS}g}"
    return f"{round(value, places) + 0.0:,.{places}f}"  # adding 0 turns -0 into 0


def _histogram(result: RegressionResult) -> Table:
    edges, counts = result.histogram["edges"].tolist(), result.histogram["counts"].tolist()
    rows = [
        [f"{low:g} to {high:g}", "#" * math.ceil(_BAR_WIDTH * count / max(counts)), count]
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
    ]
    return Table("How the errors are spread", ["error", "", "samples"], rows, text_columns=2)
