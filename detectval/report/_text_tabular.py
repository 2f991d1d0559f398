"""The parts that the classification, ranking and regression reports have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from detectval._text import printable
from detectval.report._text import cell, table

if TYPE_CHECKING:
    from detectval._tabular import Report

Format = Callable[[str, Any], str]

_GROUPS_SHOWN = 50
_ROLES = {"y_true": "truth", "y_pred": "prediction", "sample_weight": "weights"}


def fraction(name: str, value: Any) -> str:
    return cell(value)


def page(*sections: str) -> str:
    return "\n\n".join(section for section in sections if section)


def section(
    title: str, headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1
) -> str:
    """A titled table, or nothing if it has no rows."""
    rows = list(rows)
    return f"{printable(title)}\n{table(headers, rows, text_columns=text_columns)}" if rows else ""


def heading(result: Report, summary: str) -> str:
    columns = [
        f"{_ROLES.get(role, role)} = {name if isinstance(name, str) else f'{name[0]} ... {name[-1]}'}"
        for role, name in result.settings.get("columns", {}).items()
    ]
    return printable(summary) + (f"\nColumns: {printable(', '.join(columns))}" if columns else "")


def overall(
    result: Report,
    baselines: Mapping[str, Mapping[str, float]],
    hidden: Iterable[str] = (),
    show: Format = fraction,
) -> str:
    """The headline, then the other metrics, each beside the baselines."""

    def rows(names: Iterable[str]) -> list[list[str]]:
        columns = [result.metrics, *baselines.values()]
        return [[name, *(show(name, column.get(name)) for column in columns)] for name in names]

    left_out = {*result.headline, *hidden}
    others = rows(name for name in result.metrics if name not in left_out)
    gap = [[""] * (len(baselines) + 2)]
    title = f"Overall, leading with the metrics for the scenario {result.settings['scenario']!r}"
    return section(title, ["metric", "model", *baselines], rows(result.headline) + gap + others)


def by_group(result: Report, unit: str, show: Format = fraction) -> str:
    groups = list(result.groups.items())
    title = "By group (each group's own baseline in brackets)"
    if len(groups) > _GROUPS_SHOWN:
        groups = sorted(groups, key=lambda item: -item[1].count)[:_GROUPS_SHOWN]
        title += f": the {_GROUPS_SHOWN} largest of {len(result.groups):,}; --json has them all"
    rows = [
        [
            str(name),
            group.count,
            *(
                f"{show(key, group.metrics[key])} ({show(key, group.baseline[key])})"
                for key in result.headline
            ),
        ]
        for name, group in groups
    ]
    return section(title, ["group", unit, *result.headline], rows)


def id_header(result: Report) -> str:
    columns = result.settings.get("columns")
    return "id" if columns is None else columns.get("ids", "row")


def worst(result: Report, title: str, first: str, text_columns: int = 1, show: Format = fraction) -> str:
    if not result.worst:
        return f"{title}: none"
    keys = list(result.worst[0])
    rows = [
        [str(row[key]) if key in (*keys[:text_columns], "top_item") else show(key, row[key]) for key in keys]
        for row in result.worst
    ]
    return section(title, [first, *(key.replace("_", " ") for key in keys[1:])], rows, text_columns)
