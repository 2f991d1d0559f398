"""A ranking's report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from detectval.report._page import Chart, Page
from detectval.report._sections.tabular import tabular_page, worst_table
from detectval.report._wording import counted

if TYPE_CHECKING:
    from detectval.ranking import RankingResult


def ranking_page(result: RankingResult) -> Page:
    scope = counted(result.count, "query", "queries")
    if result.empty_queries:
        fate = "left out" if result.settings["empty_queries"] == "skip" else "scored 0"
        scope += f"; {result.empty_queries:,} with nothing relevant are {fate}"
    chart = Chart("cutoffs", "The top k results", result, "Dotted lines are a random order.")
    worst = worst_table(result, "Worst queries", first="query")
    baselines = {"random order": result.baseline}
    return tabular_page(result, "Ranking", scope, baselines, beside_metrics=[chart], worst=worst)
