"""Which score threshold to deploy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from detectval._text import listing
from detectval.analysis.internal import threshold_readout
from detectval.report._page import Chart, Readout, Section, Table
from detectval.report._sections.evaluation import COUNT_HEADERS, count_cells, similarity_name
from detectval.report._selection import MOST_CURVES, commonest
from detectval.report._wording import Threshold

if TYPE_CHECKING:
    from detectval.analysis import Analysis, OperatingPoints
    from detectval.analysis.internal import Choice

_NAMED = 10
_PLACES = 10  # so that the hundredths are the numbers that a user would type


def thresholds_section(analysis: Analysis) -> Section:
    result, best = analysis.evaluation, analysis.best_f
    similarity = similarity_name(result)
    at = f"{similarity} ≥ {best.iou_threshold:.2f}"
    which = f" The {MOST_CURVES} commonest classes are drawn." if len(commonest(result)) > MOST_CURVES else ""
    curves = f"At {at}. The nearer the top right corner, the better.{which}"
    trade = f"All classes pooled, at {at}. A higher threshold trades false alarms for misses."
    goals = [each for each in (best, analysis.for_precision, analysis.for_recall) if each]
    return Section(
        "Thresholds",
        Chart("pr_curves", "Precision against recall", result, curves),
        Chart("thresholds", "Precision, recall and F1 against the threshold", best, trade),
        Readout(
            "Try a threshold",
            lambda: threshold_readout(result, best.curve.scores[::2].round(_PLACES), best.iou_threshold),
            result.score_threshold,
            f"Choose a class, then move the threshold or ask for a precision. Counts are at {at}.",
        ),
        *(thresholds_table(each, similarity) for each in goals),
    )


def thresholds_table(points: OperatingPoints, similarity: str) -> Table:
    def row(name: str, choice: Choice) -> list[object]:
        if math.isnan(choice.score_threshold):
            return [name, *[None] * (1 + len(COUNT_HEADERS))]
        return [name, Threshold(choice.score_threshold), *count_cells(choice)[:-1], choice.f_beta]

    present = {name: choice for name, choice in points.per_class.items() if choice.tp + choice.fn}
    rows = [row(name, choice) for name, choice in present.items() if choice.tp]
    total = row("all, with one threshold", points.overall)
    note = f"Each row is counted at its own threshold, and at {similarity} ≥ {points.iou_threshold:.2f}."
    if unreached := [name for name, choice in present.items() if not choice.tp]:
        note += f" No threshold reaches the goal for {listing(unreached, most=_NAMED)}."
    if not rows:  # a table without rows is dropped, and its note with it
        rows, total = [total] * bool(present), []
    headers = ["class", "threshold", *COUNT_HEADERS[:-1], f"F{points.goal.beta:g}"]
    return Table(f"Each class's threshold for {points.goal}", headers, rows, note, total=total)
