"""A classifier's report."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from detectval.report._page import Block, Chart, Page, Section, Table
from detectval.report._sections.confusion import confusion_chart, confusion_table
from detectval.report._sections.tabular import tabular_page, worst_table
from detectval.report._selection import MOST_CONFUSED, MOST_CURVES
from detectval.report._wording import Bar, cell, counted

if TYPE_CHECKING:
    from detectval.classification import ClassificationResult

_MOST_CLASSES_LISTED = 30
_WEAKEST_NAMED = 3
_AVERAGES = ("macro", "micro", "weighted")


def classification_page(result: ClassificationResult) -> Page:
    rates = ["precision", "recall", "f1", *["fbeta"] * (result.settings["beta"] != 1)]
    elsewhere = [f"{rate}_{average}" for rate in (*rates, "fbeta") for average in _AVERAGES]
    elsewhere += ["fbeta"] if "fbeta" not in rates else []
    elsewhere += ["roc_auc", "pr_auc"] if result.positive is None else []  # shown as the macro means they are
    mistakes = "Most confident mistakes" if result.curves else "Mistakes, from the most confused pair down"
    page = tabular_page(
        result,
        "Classification",
        _scope(result),
        {f"always {result.majority_class}": result.baseline},
        beside_metrics=[_means(result, rates), _top_k(result)],
        sections=[
            Section("Classes", _shown_classes(result, rates)),
            Section("Confusions", *_confusions(result)),
            Section("Curves", *_curves(result), _thresholds(result)),
        ],
        worst=worst_table(result, mistakes, text_columns=3),
        elsewhere=elsewhere,
    )
    return replace(page, export=_classes(result, rates, result.classes))


def _scope(result: ClassificationResult) -> str:
    settings = result.settings
    parts = [f"{counted(result.count, 'sample')}, {counted(len(result.classes), 'class', 'classes')}"]
    parts += [f"the positive class is {result.positive!r}"] if result.positive is not None else []
    parts += [f"the threshold is {settings['threshold']:g}"] if settings["threshold"] is not None else []
    parts += [f"beta is {settings['beta']:g}"] if settings["beta"] != 1 else []
    parts += ["counts are sums of weights"] if settings["weighted"] else []
    return "; ".join(parts)


def _means(result: ClassificationResult, rates: list[str]) -> Table:
    def beside_baseline(name: str) -> str:
        return f"{cell(result.metrics[name])} ({cell(result.baseline[name])})"

    rows = [[average, *(beside_baseline(f"{rate}_{average}") for rate in rates)] for average in _AVERAGES]
    return Table("Means over classes, with the baseline in brackets", ["mean", *rates], rows)


def _top_k(result: ClassificationResult) -> Table | None:
    if not (split := result.top_k_errors):
        return None
    outcomes = {
        "right at top-1": split["right_at_top_1"],
        f"wrong at top-1, right within top-{split['k']}": split["right_within_top_k"],
        f"wrong at top-{split['k']}": split["wrong_at_top_k"],
    }
    rows = [[name, count, Bar(count / sum(outcomes.values()))] for name, count in outcomes.items()]
    return Table("Top-k errors", ["outcome", "samples", "share"], rows)


def _classes(result: ClassificationResult, rates: list[str], names: Iterable[Any]) -> Table:
    columns = ["support", "tp", "fp", "fn", "tn", *rates, *["roc_auc", "pr_auc"] * (len(result.curves) > 1)]

    def value(name: Any, key: str) -> Any:
        found = getattr(result.per_class[name], key)
        return Bar(found) if key == "f1" else found

    rows = [[str(name), *(value(name, key) for key in columns)] for name in names]
    return Table("Every class, against the rest", ["class", *columns], rows)


def _shown_classes(result: ClassificationResult, rates: list[str]) -> Table:
    lowest = result.lowest_recall
    if len(result.classes) > _MOST_CLASSES_LISTED:
        table = _classes(result, rates, dict.fromkeys([*lowest, *result.classes]))
        return replace(table, note="The classes of lowest recall come first.", terminal_rows=len(lowest))
    named = ", ".join(f"{name} ({cell(result.per_class[name].recall)})" for name in lowest[:_WEAKEST_NAMED])
    note = f"Lowest recall: {named}." if named and len(result.classes) > 2 else ""
    return replace(_classes(result, rates, result.classes), note=note)


def _confusions(result: ClassificationResult) -> list[Block]:
    count = len(result.classes)
    whole = (
        confusion_table(list(map(str, result.classes)), result.confusion) if count <= MOST_CONFUSED else None
    )
    pairs = [
        [str(pair["truth"]), str(pair["predicted"]), pair["count"], Bar(pair["share_of_truth"])]
        for pair in (result.confused_pairs if count > 2 else ())
    ]
    headers = ["truth", "predicted", "samples", "share of the true class"]
    return [
        confusion_chart(result, count, "Counts of samples.", whole),
        Table("Most confused pairs", headers, pairs, text_columns=2),
    ]


def _curves(result: ClassificationResult) -> list[Chart]:
    if not result.curves:
        return []
    which = f" The {MOST_CURVES} largest classes are drawn." if len(result.curves) > MOST_CURVES else ""
    nearer = "The nearer the top right corner, the better."
    return [
        Chart("roc_curves", "ROC", result, f"The diagonal is chance.{which}"),
        Chart("pr_curves", "Precision against recall", result, nearer + which),
    ]


def _thresholds(result: ClassificationResult) -> Table:
    settings = result.settings
    f_name = f"f{settings['beta']:g}"
    points = [("", f"{point.threshold:.6g}", point) for point in result.sweep]
    for goal, point in result.best_thresholds.items():
        label = f"best {f_name}" if goal == "fbeta" else f"{goal} >= {settings[f'target_{goal}']:g}"
        # In full: rounding a score up would unflag its own sample.
        points.append((label, "none" if math.isnan(point.threshold) else repr(point.threshold), point))
    rows = [
        [label, threshold, point.precision, point.recall, Bar(point.fbeta), point.tp, point.fp, point.fn]
        for label, threshold, point in points
    ]
    headers = ["goal", "threshold", "precision", "recall", f_name, "tp", "fp", "fn"]
    return Table(
        f"Thresholds for {result.positive!r}", headers, rows, "A sample is flagged at this score or more."
    )
