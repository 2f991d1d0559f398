"""What to say about each kind of result, once for all renderers.

A section only describes: it imports neither matplotlib nor Jinja, and reads no photo. To report a new kind of
result, write a function from it to a `Page`, and add a line to `_PAGES`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from typing import Any

from detectval.errors import Decision, InputError
from detectval.report._page import Page

# By the name of the result's class, so that showing one kind does not import the packages of the others.
_PAGES = {
    "Evaluation": "evaluation.evaluation_page",
    "Analysis": "analysis.analysis_page",
    "ProtocolComparison": "protocols.protocols_page",
    "Run": "run.run_page",
    "AnalyzedRun": "run.analysed_run_page",
    "ClassifierRun": "run.classifier_run_page",
    "Sightings": "sightings.sightings_page",
    "Speed": "speed.speed_page",
    "Comparison": "comparison.comparison_page",
    "Tuning": "tuning.tuning_page",
    "ClassificationResult": "classification.classification_page",
    "RankingResult": "ranking.ranking_page",
    "RegressionResult": "regression.regression_page",
}


def has_page(result: Any) -> bool:
    return _kind(result) is not None


def page_of(result: Any, reading: Iterable[Decision] = ()) -> Page:
    """Describe what the result holds already. `reading` adds decisions that were made on the way to it."""
    if not (kind := _kind(result)):
        raise InputError(f"there is no report for {type(result).__name__}, only for {', '.join(_PAGES)}")
    decisions = dict.fromkeys([*reading, *getattr(result, "reading", ())])
    return replace(_describe(_PAGES[kind], result), reading=list(decisions))


def full_page_of(result: Any, reading: Iterable[Decision] = ()) -> Page:
    """With the analyses of a detector's mistakes, which are run if the result lacks them."""
    page = page_of(result, reading)
    return _describe("analysis.analysed", page) if page.unanalysed else page


def _kind(result: Any) -> str | None:
    ours = (each.__name__ for each in type(result).__mro__ if each.__module__.startswith("detectval."))
    return next((name for name in ours if name in _PAGES), None)


def _describe(function: str, subject: Any) -> Page:
    module, name = function.split(".")
    page: Page = getattr(import_module(f"{__name__}.{module}"), name)(subject)
    return page
