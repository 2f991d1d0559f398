"""detectval regress TABLE"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from detectval._decisions import stop
from detectval.cli._columns import (
    ID,
    PREDICTION,
    TRUTH,
    Columns,
    column_option,
    encoding_option,
    group_option,
)
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._output import Output, output_options
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval._arrays import Array

_SCENARIOS = ("regression", "forecasting")
_TIME = ("timestamp", "datetime", "date", "time", "ds", "step")
_SERIES = ("series series_id unique_id",)


@subcommand("regress")
@click.argument("table")
@column_option("--truth", "The true values.", TRUTH)
@column_option("--prediction", "The predicted values.", PREDICTION)
@column_option("--id", "What to call the samples.", ID)
@group_option
@click.option("--tolerance", type=float, help="Report the share of samples that are off by more than this.")
@column_option("--time", "For forecasts: numbers or ISO dates that put the rows in order.", _TIME)
@column_option("--series", "For forecasts: the series that a row belongs to.", _SERIES)
@click.option(
    "--scenario",
    type=click.Choice(_SCENARIOS),
    help="Which metrics to lead with. Forecasting adds the last value as a baseline.",
)
@encoding_option
@config_option
@output_options
def command(
    table: str,
    truth: str | None,
    prediction: str | None,
    id: str | None,
    group: str | None,
    tolerance: float | None,
    time: str | None,
    series: str | None,
    scenario: str | None,
    encoding: str | None,
    output: Output,
) -> None:
    """Score a regression or a forecast from a table of true and predicted values.

    TABLE is CSV, TSV, Excel, JSON or Parquet, with a row for each sample.
    """
    from detectval.regression import evaluate

    columns = Columns(table, encoding)
    is_series = scenario == "forecasting" or time is not None or series is not None
    result = columns.evaluate(
        evaluate,
        y_true=columns.numbers("y_true", columns.require(TRUTH, truth, "--truth")),
        y_pred=columns.numbers("y_pred", columns.require(PREDICTION, prediction, "--prediction")),
        time=_read_times(columns, time) if is_series else None,
        series=columns.names("series", columns.find(_SERIES, series, "--series")) if is_series else None,
        groups=columns.names("groups", columns.find((), group, "--group")),
        ids=columns.ids(columns.find(ID, id, "--id") or columns.used.get("time")),
        tolerance=tolerance,
        scenario=scenario,
    )
    output.finish(result)


def _read_times(columns: Columns, chosen: str | None) -> Array | None:
    from detectval.regression._evaluate import as_times

    column = columns.find(_TIME, chosen, "--time")
    if column is None:
        return None
    try:
        return columns.numbers("time", column)
    except InputError:
        times = columns.table.text(column)
    if chosen is None:
        try:
            as_times(times)
        except InputError as error:
            del columns.used["time"]
            stop("time-order", f"{columns.table.path}: {column!r} cannot put the rows in order: {error}")
            return None
    return times
