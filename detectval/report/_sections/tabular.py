"""What the reports of classification, ranking and regression have in common."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from detectval.report._page import Block, Page, Section, Table, Tile
from detectval.report._wording import cell

if TYPE_CHECKING:
    from detectval._tabular import Report

Format = Callable[[str, Any], str]  # from a metric's name and its value

_MOST_GROUPS = 2000
_GROUPS_IN_TERMINAL = 50
_ROLES = {"y_true": "truth", "y_pred": "prediction", "sample_weight": "weights"}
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
        scope=scope + _columns_text(result),
        tiles=[
            Tile(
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


def _columns_text(result: Report) -> str:
    columns = [
        f"{_ROLES.get(role, role)} = {name if isinstance(name, str) else f'{name[0]} ... {name[-1]}'}"
        for role, name in result.settings.get("columns", {}).items()
    ]
    return f". Columns: {', '.join(columns)}" if columns else ""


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
