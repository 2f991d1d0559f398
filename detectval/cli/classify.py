"""detectval classify TABLE"""

from __future__ import annotations

from typing import Any

import click

from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._output import Output, output_options
from detectval.cli._table import ID, PREDICTION, TRUTH, Columns, column_option, encoding_option, group_option
from detectval.cli._types import CommaList
from detectval.errors import warn

_SCENARIOS = ("balanced", "imbalanced", "screening", "risk", "action-recognition")


@subcommand("classify")
@click.argument("table")
@column_option("--truth", "The true labels.", TRUTH)
@column_option("--prediction", "The predicted labels.", PREDICTION)
@click.option(
    "--score",
    type=CommaList(),
    metavar="COLUMN,...",
    help="The positive class's scores, a column of lists, or a column for each class. "
    "Found by name: score, probability, or score_CLASS, prob_CLASS, ...",
)
@click.option("--score-prefix", metavar="TEXT", help="Scores are in the columns named TEXT and then a class.")
@click.option("--classes", type=CommaList(), help="The classes, in the order of the scores.")
@click.option(
    "--positive", metavar="CLASS", help="The class to find. Of two: 1, yes, true, or else the last."
)
@column_option("--weight", "Sample weights. Found by name: sample_weight.")
@column_option("--id", "What to call the samples.", ID)
@group_option
@click.option(
    "--threshold", type=float, help="Predict the positive class from this score up.  [default: 0.5]"
)
@click.option("--beta", type=float, default=1.0, help="How many times recall outweighs precision in F-beta.")
@click.option("--top-k", type=CommaList(click.INT), help="Cut-offs of top-k accuracy.  [default: 1,5]")
@click.option(
    "--top-n",
    type=CommaList(click.INT),
    help="Precision and recall in the N best scores.  [default: 10,100,1000]",
)
@click.option("--target-precision", type=float, help="Find the threshold of best recall at this precision.")
@click.option("--target-recall", type=float, help="Find the threshold of best precision at this recall.")
@click.option("--scenario", type=click.Choice(_SCENARIOS), help="Which metrics to lead with.")
@encoding_option
@config_option
@output_options
def command(
    table: str,
    truth: str | None,
    prediction: str | None,
    score: tuple[str, ...] | None,
    score_prefix: str | None,
    weight: str | None,
    id: str | None,
    group: str | None,
    encoding: str | None,
    output: Output,
    **options: Any,
) -> None:
    """Score a classifier from a table of true labels, and predicted labels or scores.

    TABLE is CSV, TSV, Excel, JSON or Parquet, with a row for each sample.
    """
    from detectval.classification import evaluate
    from detectval.cli._table_scores import read_outputs

    columns = Columns(table, encoding)
    y_true = columns.labels("y_true", columns.require(TRUTH, truth, "--truth"))
    options |= read_outputs(columns, y_true, prediction, score or (), score_prefix, options)
    weight = columns.find(("sample_weight sample_weights",), weight, "--weight")
    # A column named weight may as well be in kilograms.
    if weight is None and (unused := columns.find(("weight", "weights"), None, "--weight")):
        warn("column-unused", f"{unused!r} is not used; if it holds sample weights, name it with --weight")
    result = columns.evaluate(
        evaluate,
        y_true=y_true,
        sample_weight=columns.numbers("sample_weight", weight),
        groups=columns.names("groups", columns.find((), group, "--group")),
        ids=columns.ids(columns.find(ID, id, "--id")),
        **options,
    )
    output.finish(result)
