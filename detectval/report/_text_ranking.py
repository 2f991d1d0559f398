"""The ranking report, for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from detectval.report._text_tabular import by_group, heading, overall, page, worst

if TYPE_CHECKING:
    from detectval.ranking import RankingResult


def describe(result: RankingResult) -> str:
    summary = f"Ranking: {result.count:,} queries"
    if result.empty_queries:
        fate = "left out" if result.settings["empty_queries"] == "skip" else "scored 0"
        summary += f"; {result.empty_queries:,} with nothing relevant are {fate}"
    return page(
        heading(result, summary),
        overall(result, {"random order": result.baseline}),
        by_group(result, "queries"),
        worst(result, "Worst queries", "query"),
    )
