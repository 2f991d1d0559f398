"""The reports of classification, ranking and regression.

A detector's analysis shares the confusion matrix.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from detectval.report._page import Block, Chart, KeyFigure, Page, Section, Table
from detectval.report._style import MOST_CONFUSED, MOST_CURVES
from detectval.report._wording import Bar, cell, counted

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval._tabular import Report
    from detectval.classification import ClassificationResult
    from detectval.ranking import RankingResult
    from detectval.regression import RegressionResult

Format = Callable[[str, Any], str]  # from a metric's name and its value

_MOST_GROUPS = 2000
_GROUPS_IN_TERMINAL = 50
# A metric's key, as a tile spells it out. Tables keep the keys, since --require and --json use those.
_SPELLINGS = {
    r"^(.+)_(macro|micro|weighted)$": r"\2 \1",
    r"roc_auc_ovr$": "roc_auc, one against the rest",
    r"roc_auc_ovo$": "roc_auc, one against one",
    r"^top(\d+)": r"top-\1",
    r"^error_p(\d+)$": r"\1% of errors within",
    r"^bias$": "mean error",
    r"^r2$": "R²",
    r"@": " at ",
    r"_": " ",
    r"\bmap\b": "mean average precision",
    r"\bmrr\b": "mean reciprocal rank",
}
_INITIALS = re.compile(r"\b(roc|pr|auc|f1|mae|rmse)\b")

_TITLE = "Confusion matrix"

_MOST_CLASSES_LISTED = 30
_WEAKEST_NAMED = 3
_AVERAGES = ("macro", "micro", "weighted")

_WITHOUT_UNIT = ("r2", "mape", "smape", "beyond_tolerance", "mae_over_last_value")
_BAR_WIDTH = 40
_SIGNIFICANT_DIGITS = 4
_MOST_PLACES = 8
_LARGEST_SPELT_OUT = 1e12


def _fraction(name: str, value: Any) -> str:
    return cell(value)


def tabular_page(
    result: Report,
    task: str,
    scope: str,
    baselines: Mapping[str, Mapping[str, float]],
    *,
    beside_metrics: Sequence[Block | None],
    sections: Sequence[Section] = (),
    worst: Table,
    show: Format = _fraction,
    elsewhere: Collection[str] = (),
) -> Page:
    """Describe a result on a table of samples.

    Metrics named in `elsewhere` stand in another table, and are listed only if they lead.
    """
    headers, columns = ["metric", "model", *baselines], [result.metrics, *baselines.values()]
    metrics = {name: [each.get(name) for each in columns] for name in result.metrics}
    shown = [
        [name, *(show(name, value) for value in values)]
        for name, values in metrics.items()
        if name in result.headline or name not in elsewhere
    ]
    note = f"The metrics for the scenario {result.settings['scenario']!r} come first."
    overall = Table("Overall, beside a model that has learnt nothing", headers, shown, note)
    baseline = next(iter(baselines))
    return Page(
        kind=f"{task} report",
        title="How good is the model?",
        scope=scope,
        tiles=[
            KeyFigure(
                _label(name), show(name, result.metrics[name]), f"{baseline}: {show(name, metrics[name][1])}"
            )
            for name in result.headline
        ],
        sections=[
            Section("Metrics", overall, *beside_metrics),
            *sections,
            Section("Groups", _groups(result, show)),
            Section("Failures", worst),
        ],
        export=Table("", headers, [[name, *values] for name, values in metrics.items()]),
        settings=result.settings,
        warnings=result.warnings,
    )


def _label(key: str) -> str:
    for pattern, spelling in _SPELLINGS.items():
        key = re.sub(pattern, spelling, key)
    words = _INITIALS.sub(lambda found: found[0].upper(), key)
    return words[0].upper() + words[1:]


def _groups(result: Report, show: Format) -> Table:
    groups, note = list(result.groups.items()), "Each group's own baseline is in brackets."
    if len(groups) > _GROUPS_IN_TERMINAL:
        groups = sorted(groups, key=lambda item: -item[1].count)[:_MOST_GROUPS]
        note += f" The largest of the {len(result.groups):,} groups come first; --json has them all."
    rows = [
        [str(name), group.count]
        + [
            f"{show(key, group.metrics[key])} ({show(key, group.baseline.get(key))})"
            for key in result.headline
        ]
        for name, group in groups
    ]
    return Table(
        "By group", ["group", "count", *result.headline], rows, note, terminal_rows=_GROUPS_IN_TERMINAL
    )


def worst_table(
    result: Report, title: str, *, first: str = "", text_columns: int = 1, show: Format = _fraction
) -> Table:
    """Return the table of worst samples. The `first` header is by default the name of the column of ids."""
    keys = list(result.worst[0]) if result.worst else []
    rows = [
        [str(row[key]) if key in (*keys[:text_columns], "top_item") else show(key, row[key]) for key in keys]
        for row in result.worst
    ]
    columns = result.settings.get("columns")
    first = first or ("id" if columns is None else columns.get("ids", "row"))
    return Table(
        title, [first, *(key.replace("_", " ") for key in keys[1:])], rows, text_columns=text_columns
    )


def confusion_chart(result: object, classes: int, note: str, stand_in: Table | None) -> Chart:
    note += " Blue is right and orange is wrong; shades are shares of a row."
    if classes > MOST_CONFUSED:
        note += " The largest and most confused classes are shown; the others share a row, and two columns."
    return Chart("confusion", _TITLE, result, note, height=min(2.4 + 0.3 * classes, 4.6), stand_in=stand_in)


def confusion_table(names: Sequence[str], matrix: Array, note: str = "") -> Table:
    rows = [[name, *counts] for name, counts in zip(names, matrix.tolist(), strict=True)]
    return Table(_TITLE, ["truth / predicted", *names], rows, note)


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
    if math.isnan(result.metrics["accuracy"]):  # there is no threshold
        return []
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


def ranking_page(result: RankingResult) -> Page:
    scope = counted(result.count, "query", "queries")
    if result.empty_queries:
        fate = "left out" if result.settings["empty_queries"] == "skip" else "scored 0"
        scope += f"; {result.empty_queries:,} with nothing relevant are {fate}"
    chart = Chart("cutoffs", "The top k results", result, "Dotted lines are a random order.")
    worst = worst_table(result, "Worst queries", first="query")
    baselines = {"random order": result.baseline}
    return tabular_page(result, "Ranking", scope, baselines, beside_metrics=[chart], worst=worst)


def regression_page(result: RegressionResult) -> Page:
    def show(name: str, value: float | None) -> str:
        if name in _WITHOUT_UNIT and not (value and abs(value) >= _LARGEST_SPELT_OUT):
            return cell(value)
        return _measure(value, result.metrics["mse" if name == "mse" else "mae"])

    scope = f"{counted(result.count, 'sample')}; an error is the prediction less the truth"
    if (tolerance := result.settings["tolerance"]) is not None:
        scope += f"; the tolerance is {tolerance:g}"
    baselines = {"always the mean": result.baseline}
    if result.last_value_baseline:
        baselines["last value"] = {**result.last_value_baseline, "mae_over_last_value": 1.0}
    histogram = _histogram(result)
    charts = [
        Chart("error_histogram", histogram.title, result, stand_in=histogram),
        Chart("predictions", "Predicted against true", result),
    ]
    worst = worst_table(result, "Worst samples", show=show)
    return tabular_page(result, "Regression", scope, baselines, beside_metrics=charts, worst=worst, show=show)


def _measure(value: float | None, typical: float) -> str:
    """Return a value in the targets' unit, to as many places as a `typical` one needs."""
    if value is None or math.isnan(value):
        return cell(value)
    places = max(_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(typical or 1)), 0)
    if places > _MOST_PLACES or abs(value) >= _LARGEST_SPELT_OUT:
        return f"{value:.{_SIGNIFICANT_DIGITS}g}"
    return f"{round(value, places) + 0.0:,.{places}f}"  # adding 0 turns -0 into 0


def _histogram(result: RegressionResult) -> Table:
    edges, counts = result.histogram["edges"].tolist(), result.histogram["counts"].tolist()
    rows = [
        [f"{low:g} to {high:g}", "#" * math.ceil(_BAR_WIDTH * count / max(counts)), count]
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
    ]
    return Table("How the errors are spread", ["error", "", "samples"], rows, text_columns=2)
