"""The reports of `classify`, `rank` and `regress`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from detectval._tabular import Report
from detectval.classification import ClassificationResult
from detectval.ranking import RankingResult
from detectval.regression import RegressionResult
from detectval.report._page import Bar, Chart, Page, Section, Table, Tile, counted
from detectval.report._page_mistakes import confusion_chart
from detectval.report._plots_curves import MOST_CURVES, plot_pr_curves, plot_roc_curves
from detectval.report._plots_tabular import plot_cutoffs, plot_error_histogram, plot_predictions
from detectval.report._text import cell
from detectval.report._text_regression import _WITHOUT_UNIT, _measure
from detectval.report._text_tabular import Format, fraction, id_header

_MOST_GROUPS = 2000
_NARROW_COLUMNS = 5
_NAME_KEYS = ("id", "top_item")


def classification_page(result: ClassificationResult) -> Page:
    rates = ["precision", "recall", "f1", *["fbeta"] * (result.settings["beta"] != 1)]
    columns = ["support", "tp", "fp", "fn", "tn", *rates, *["roc_auc", "pr_auc"] * (len(result.curves) > 1)]
    rows = [
        [str(name), *(Bar(each.f1) if key == "f1" else getattr(each, key) for key in columns)]
        for name, each in result.per_class.items()
    ]
    classes = Table("Every class, against the rest", ["class", *columns], rows, wide=True)
    pairs = [
        [str(pair["truth"]), str(pair["predicted"]), pair["count"], Bar(pair["share_of_truth"])]
        for pair in result.confused_pairs
    ]
    scope = [counted(result.count, "sample"), counted(len(result.classes), "class", "classes")]
    scope += [f"the positive class is “{result.positive}”"] if result.positive is not None else []
    scope += ["counts are sums of weights"] if result.settings["weighted"] else []
    sections = [
        Section(
            "Confusions",
            confusion_chart(result, len(result.classes), "Right answers lie on the diagonal."),
            Table("Most confused classes", ["truth", "predicted", "samples", "share of truth"], pairs, "", 2),
        ),
        Section("Curves", *_curves(result), _thresholds(result)),
        Section("Classes", classes),
    ]
    worst = _worst(result, "Most confident mistakes" if result.curves else "Mistakes", id_header(result), 3)
    baselines = {f"always “{result.majority_class}”": result.baseline}
    return _page(result, "Classification", ", ".join(scope), baselines, sections, worst, export=classes)


def _curves(result: ClassificationResult) -> list[Chart]:
    if not result.curves:
        return []
    which = f" The {MOST_CURVES} largest classes are drawn." if len(result.curves) > MOST_CURVES else ""
    return [
        Chart("roc_curves", "ROC", partial(plot_roc_curves, result), f"The diagonal is chance.{which}"),
        Chart(
            "pr_curves",
            "Precision against recall",
            partial(plot_pr_curves, result),
            f"The nearer the top right corner, the better.{which}",
        ),
    ]


def _thresholds(result: ClassificationResult) -> Table:
    settings, f_name = result.settings, f"F{result.settings['beta']:g}"
    points = [
        (f"best {f_name}" if goal == "fbeta" else f"{goal} ≥ {settings[f'target_{goal}']:g}", point)
        for goal, point in result.best_thresholds.items()
    ]
    rows = [
        # In full: rounding a score up would unflag its own sample.
        [
            goal,
            None if math.isnan(at.threshold) else repr(at.threshold) if goal else f"{at.threshold:.6g}",
            at.precision,
            at.recall,
            Bar(at.fbeta),
            at.tp,
            at.fp,
            at.fn,
        ]
        for goal, at in (*points, *(("", point) for point in result.sweep))
    ]
    headers = ["goal", "threshold", "precision", "recall", f_name, "tp", "fp", "fn"]
    note = "A sample is flagged at this score or more."
    return Table(f"Thresholds for “{result.positive}”", headers, rows, note, wide=True)


def regression_page(result: RegressionResult) -> Page:
    def show(name: str, value: float | None) -> str:
        if name in _WITHOUT_UNIT:
            return cell(value)
        return _measure(value, result.metrics["mse" if name == "mse" else "mae"])

    baselines = {"always the mean": result.baseline}
    baselines |= {"last value": result.last_value_baseline} if result.last_value_baseline else {}
    errors = Section(
        "Errors",
        Chart("error_histogram", "How the errors are spread", partial(plot_error_histogram, result)),
        Chart("predictions", "Predicted against true", partial(plot_predictions, result)),
    )
    scope = f"{counted(result.count, 'sample')}; an error is the prediction less the truth"
    worst = _worst(result, "Largest errors", id_header(result), show=show)
    return _page(result, "Regression", scope, baselines, [errors], worst, show)


def ranking_page(result: RankingResult) -> Page:
    scope = counted(result.count, "query", "queries")
    if result.empty_queries:
        fate = "left out" if result.settings["empty_queries"] == "skip" else "scored 0"
        scope += f"; {result.empty_queries:,} with nothing relevant are {fate}"
    chart = Chart(
        "cutoffs", "The top k results", partial(plot_cutoffs, result), "Dotted lines are a random order."
    )
    worst = _worst(result, "Worst queries", "query")
    return _page(
        result, "Ranking", scope, {"random order": result.baseline}, [Section("Cut-offs", chart)], worst
    )


def _page(
    result: Report,
    task: str,
    scope: str,
    baselines: Mapping[str, Mapping[str, float]],
    sections: Sequence[Section],
    worst: Table,
    show: Format = fraction,
    export: Table | None = None,
) -> Page:
    headers, columns = ["metric", "model", *baselines], [result.metrics, *baselines.values()]
    metrics = [[name, *(each.get(name) for each in columns)] for name in result.metrics]
    shown = [[name, *(show(str(name), value) for value in values)] for name, *values in metrics]
    baseline = next(iter(baselines))
    return Page(
        kind=f"{task} report",
        title="How good is the model?",
        scope=scope,
        tiles=[
            Tile(
                name, show(name, result.metrics[name]), f"{baseline}: {show(name, result.baseline.get(name))}"
            )
            for name in result.headline
        ],
        sections=[
            *sections,
            Section("Metrics", Table("Beside a model that has learnt nothing", headers, shown), worst),
            Section("Groups", _groups(result, show)),
        ],
        export=export or Table("", headers, metrics),
        settings=result.settings,
        warnings=result.warnings,
    )


def _groups(result: Report, show: Format) -> Table:
    groups = sorted(result.groups.items(), key=lambda item: -item[1].count)[:_MOST_GROUPS]
    rows = [
        [str(name), group.count]
        + [
            f"{show(key, group.metrics[key])} ({show(key, group.baseline.get(key))})"
            for key in result.headline
        ]
        for name, group in groups
    ]
    note = "Each group's own baseline is in brackets."
    note += (
        f" These are the largest of {len(result.groups):,} groups." if len(rows) < len(result.groups) else ""
    )
    return Table("By group", ["group", "count", *result.headline], rows, note, wide=True)


def _worst(result: Report, title: str, first: str, text_columns: int = 1, show: Format = fraction) -> Table:
    keys = list(result.worst[0]) if result.worst else []

    def text(key: str, value: Any) -> str:
        return str(value) if key in (*keys[:text_columns], *_NAME_KEYS) else show(key, value)

    rows = [[text(key, row[key]) for key in keys] for row in result.worst]
    return Table(
        title,
        [first, *(key.replace("_", " ") for key in keys[1:])],
        rows,
        "",
        text_columns,
        wide=len(keys) > _NARROW_COLUMNS,
    )
