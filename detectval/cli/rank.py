"""detectval rank TABLE"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from detectval.cli._columns import (
    PREDICTION,
    SCORE,
    TRUTH,
    Columns,
    column_option,
    encoding_option,
    group_option,
)
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._output import Output, output_options
from detectval.cli._types import CommaList
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval._arrays import Array

_SCENARIOS = ("search", "recommendation", "video-retrieval")
_RELEVANCE = ("relevance relevant is_relevant rel grade", *TRUTH, "clicked click")
_QUERY = ("query_id qid", "query queries", "user_id", "user", "topic")
_RANK = ("rank", "position")
_ITEM = ("item_id", "item", "doc_id", "doc", "document_id", "document", "video_id", "video", "id")


@subcommand("rank")
@click.argument("table")
@column_option("--query", "The query that a row answers.", _QUERY)
@column_option("--relevance", "0 for irrelevant, more for relevant.", _RELEVANCE)
@column_option("--score", "The model's scores; the highest comes first.", SCORE)
@column_option("--rank", "Instead of scores: ranks or distances; the lowest comes first.")
@column_option("--id", "What to call the items.", _ITEM)
@group_option
@click.option("-k", "--k", type=CommaList(click.INT), help="Cut-offs of the lists.  [default: 1,5,10]")
@click.option(
    "--empty-queries",
    type=click.Choice(["skip", "zero"]),
    default="skip",
    show_default=True,
    help="Leave queries with nothing relevant out of the means, or score them 0.",
)
@click.option("--scenario", type=click.Choice(_SCENARIOS), help="Which metrics to lead with.")
@encoding_option
@config_option
@output_options
def command(
    table: str,
    query: str | None,
    relevance: str | None,
    score: str | None,
    rank: str | None,
    id: str | None,
    group: str | None,
    encoding: str | None,
    output: Output,
    **options: Any,
) -> None:
    """Score search, recommendation or retrieval from a table of queries, relevance and scores.

    TABLE is CSV, TSV, Excel, JSON or Parquet, with a row for each pair of a query and an item.
    """
    from detectval.ranking import evaluate

    columns = Columns(table, encoding)
    result = columns.evaluate(
        evaluate,
        relevance=columns.numbers("relevance", columns.require(_RELEVANCE, relevance, "--relevance")),
        scores=_read_scores(columns, score, rank),
        queries=columns.names("queries", columns.require(_QUERY, query, "--query")),
        groups=columns.names("groups", columns.find((), group, "--group")),
        ids=columns.names("ids", columns.find(_ITEM, id, "--id")),
        **options,
    )
    output.finish(result)


def _read_scores(columns: Columns, score: str | None, rank: str | None) -> Array | None:
    if score is not None and rank is not None:
        raise InputError("give --score or --rank, not both")
    if rank is None and (found := columns.find((*SCORE, *PREDICTION), score, "--score")):
        return columns.numbers("scores", found)
    found = columns.find((*_RANK, "distance"), rank, "--rank") or columns.require(SCORE, None, "--score")
    columns.used["ranks"] = found
    return -columns.table.numbers(found)
