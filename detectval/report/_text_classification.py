"""The classification report, for a terminal."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from detectval._text import printable
from detectval.report._text import cell
from detectval.report._text_tabular import by_group, heading, id_header, overall, page, section, worst

if TYPE_CHECKING:
    from detectval.classification import ClassificationResult

_LARGEST_MATRIX = 12
_MOST_CLASSES_LISTED = 30
_AVERAGES = ("macro", "micro", "weighted")


def describe(result: ClassificationResult) -> str:
    rates = ["precision", "recall", "f1"] + (["fbeta"] if result.settings["beta"] != 1 else [])
    hidden = [f"{rate}_{average}" for rate in (*rates, "fbeta") for average in _AVERAGES]
    hidden += ["fbeta"] if "fbeta" not in rates else []
    hidden += ["roc_auc", "pr_auc"] if result.positive is None else []  # shown as the macro means they are
    is_small = len(result.classes) <= _LARGEST_MATRIX
    return page(
        heading(result, _summary(result)),
        overall(result, {f"always {result.majority_class}": result.baseline}, hidden),
        _means(result, rates),
        _top_k(result),
        _per_class(result, rates),
        _matrix(result) if is_small else "",
        _pairs(result) if len(result.classes) > 2 else "",
        _thresholds(result),
        by_group(result, "samples"),
        worst(
            result,
            "Most confident mistakes" if result.curves else "Mistakes, from the most confused pair down",
            id_header(result),
            text_columns=3,
        ),
    )


def _summary(result: ClassificationResult) -> str:
    settings = result.settings
    parts = [f"Classification: {result.count:,} samples, {len(result.classes):,} classes"]
    parts += [f"the positive class is {result.positive!r}"] if result.positive is not None else []
    parts += [f"the threshold is {settings['threshold']:g}"] if settings["threshold"] is not None else []
    parts += [f"beta is {settings['beta']:g}"] if settings["beta"] != 1 else []
    parts += ["counts are sums of weights"] if settings["weighted"] else []
    return "; ".join(parts)


def _means(result: ClassificationResult, rates: list[str]) -> str:
    def beside_baseline(name: str) -> str:
        return f"{cell(result.metrics[name])} ({cell(result.baseline[name])})"

    rows = [[average, *(beside_baseline(f"{rate}_{average}") for rate in rates)] for average in _AVERAGES]
    return section("Means over classes (the baseline in brackets)", ["mean", *rates], rows)


def _top_k(result: ClassificationResult) -> str:
    if not (split := result.top_k_errors):
        return ""
    outcomes = {
        "right at top-1": split["right_at_top_1"],
        f"wrong at top-1, right within top-{split['k']}": split["right_within_top_k"],
        f"wrong at top-{split['k']}": split["wrong_at_top_k"],
    }
    rows = [[name, count, count / sum(outcomes.values())] for name, count in outcomes.items()]
    return section("Top-k errors", ["outcome", "samples", "share"], rows)


def _per_class(result: ClassificationResult, rates: list[str]) -> str:
    title, names = "Per class", list(result.classes)
    if len(names) > _MOST_CLASSES_LISTED:
        title = f"Classes of lowest recall (--json and --html have all {len(names):,})"
        names = list(result.lowest_recall)
    columns = ["support", "tp", "fp", "fn", "tn", *rates]
    columns += ["roc_auc", "pr_auc"] if len(result.curves) > 1 else []
    rows = [[str(name), *(getattr(result.per_class[name], column) for column in columns)] for name in names]
    text = section(title, ["class", *columns], rows)
    if 2 < len(result.classes) <= _MOST_CLASSES_LISTED:
        lowest = [f"{name} ({cell(result.per_class[name].recall)})" for name in result.lowest_recall[:3]]
        text += f"\nLowest recall: {printable(', '.join(lowest))}" if lowest else ""
    return text


def _matrix(result: ClassificationResult) -> str:
    names = list(map(str, result.classes))
    rows = [[name, *counts] for name, counts in zip(names, result.confusion.tolist(), strict=True)]
    return section("Confusion matrix (rows are truth, columns are predictions)", ["", *names], rows)


def _pairs(result: ClassificationResult) -> str:
    rows = [
        [str(pair["truth"]), str(pair["predicted"]), pair["count"], pair["share_of_truth"]]
        for pair in result.confused_pairs
    ]
    return section(
        "Most confused pairs", ["truth", "predicted", "samples", "share of the true class"], rows, 2
    )


def _thresholds(result: ClassificationResult) -> str:
    settings = result.settings
    f_name = f"f{settings['beta']:g}"
    points = [("", f"{point.threshold:.6g}", point) for point in result.sweep]
    for goal, point in result.best_thresholds.items():
        label = f"best {f_name}" if goal == "fbeta" else f"{goal} >= {settings[f'target_{goal}']:g}"
        # In full: rounding a score up would unflag its own sample.
        points.append((label, "none" if math.isnan(point.threshold) else repr(point.threshold), point))
    rows = [
        [label, threshold, point.precision, point.recall, point.fbeta, point.tp, point.fp, point.fn]
        for label, threshold, point in points
    ]
    title = f"Thresholds for {result.positive!r} (flagged at this score or more)"
    return section(title, ["goal", "threshold", "precision", "recall", f_name, "tp", "fp", "fn"], rows)
