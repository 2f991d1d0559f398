"""What to say about each kind of result, once for all renderers.

A section only describes: it imports neither matplotlib nor Jinja, and reads no photo. To report a new kind of
result, write a function from it to a `Page`, and add it to `_page_makers`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from detectval.errors import Decision, InputError
from detectval.report._page import Page

PageMaker: TypeAlias = Callable[[Any], Page]


def _page_makers() -> Iterator[tuple[type, PageMaker]]:
    """Yield each class of result with the function that describes it.

    A package that is not loaded has made no result, so showing one kind does not import the others.
    """
    if "detectval.detection" in sys.modules:
        from detectval.detection import Evaluation, ProtocolComparison
        from detectval.report._sections.evaluation import evaluation_page, protocols_page

        yield Evaluation, evaluation_page
        yield ProtocolComparison, protocols_page
    if "detectval.inference" in sys.modules:
        from detectval.inference import ClassifierRun, Run, Speed
        from detectval.inference._unlabelled import UnlabelledPredictions
        from detectval.report._sections.run import classifier_run_page, run_page, unlabelled_page
        from detectval.report._sections.speed import speed_page

        yield Run, run_page
        yield ClassifierRun, classifier_run_page
        yield UnlabelledPredictions, unlabelled_page
        yield Speed, speed_page
    if "detectval.analysis" in sys.modules:
        from detectval.analysis import Analysis, Comparison, Tuning
        from detectval.analysis._analyze import AnalyzedRun
        from detectval.report._sections.analysis import analysis_page
        from detectval.report._sections.comparison import comparison_page
        from detectval.report._sections.run import analysed_run_page
        from detectval.report._sections.tuning import tuning_page

        yield Analysis, analysis_page
        yield AnalyzedRun, analysed_run_page
        yield Comparison, comparison_page
        yield Tuning, tuning_page
    if "detectval.tracking" in sys.modules:
        from detectval.report._sections.tracking import tracker_comparison_page, tracking_page
        from detectval.tracking import TrackingResult

        yield TrackingResult, tracking_page
        if "detectval.analysis" in sys.modules:
            from detectval.analysis import TrackerComparison

            yield TrackerComparison, tracker_comparison_page
    if "detectval.analysis._audit" in sys.modules:
        from detectval.analysis import Audit
        from detectval.report._sections.audit import audit_page

        yield Audit, audit_page
    if "detectval.classification" in sys.modules:
        from detectval.classification import ClassificationResult
        from detectval.report._sections.tabular import classification_page

        yield ClassificationResult, classification_page
    if "detectval.ranking" in sys.modules:
        from detectval.ranking import RankingResult
        from detectval.report._sections.tabular import ranking_page

        yield RankingResult, ranking_page
    if "detectval.regression" in sys.modules:
        from detectval.regression import RegressionResult
        from detectval.report._sections.tabular import regression_page

        yield RegressionResult, regression_page


def page_maker(result: object) -> PageMaker | None:
    """Return the function that describes this result, or None if it has no page of its own."""
    return next((make for kind, make in _page_makers() if isinstance(result, kind)), None)


def page_of(result: object, reading: Iterable[Decision] = ()) -> Page:
    """Describe what the result holds already. `reading` adds decisions that were made on the way to it."""
    if not (make := page_maker(result)):
        raise InputError(
            f"there is no report for {type(result).__name__}; pass the whole result of a call such as "
            "evaluate, analyze, compare, tune or run"
        )
    decisions = dict.fromkeys([*reading, *getattr(result, "reading", ())])
    return replace(make(result), reading=list(decisions))


def full_page_of(result: object, reading: Iterable[Decision] = ()) -> Page:
    """Describe the result with the analyses of a detector's mistakes, which are run if it lacks them."""
    page = page_of(result, reading)
    if not page.unanalysed:
        return page
    from detectval.report._sections.analysis import analysed

    return analysed(page)
