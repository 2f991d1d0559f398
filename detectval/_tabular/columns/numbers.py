"""Numbers as spreadsheets show them: with either decimal mark, and with thousands set apart."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._tabular.columns.queries import StoredColumn
from detectval._tabular.loading.cells import LoadedCells, trimmed

_DECIMAL = r"[-+]?\d*[{0}]\d+([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}"
_GROUPED = r"[-+]?(\d+|[1-9]\d{{0,2}}([{0}]\d{{3}})+)([{1}]\d+)?"
_SURELY_GROUPED = r"[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d+|[{0}]\d{{3}})"
_SPACE = "[ \u00a0\u202f]"
_SPACED = rf"[-+]?[1-9]\d{{0,2}}({_SPACE}\d{{3}})+([.,]\d+)?"


class NumberHabits:
    """How a whole table writes numbers, which settles a column that alone could be read in two ways."""

    def __init__(self, cells: LoadedCells) -> None:
        self.delimiter = cells.delimiter
        self._cells = cells
        self._shown: dict[str, bool] = {}

    def shows_decimals(self, mark: str) -> bool:
        """Whether some cell can only be a number with this decimal mark."""
        return self._shows(_DECIMAL.format(mark), unless=_THOUSANDS.format(mark))

    def groups_thousands(self, group: str, point: str) -> bool:
        is_english = group == self.delimiter == "," and self.shows_decimals(point)
        is_shown = is_english or self._shows(_SURELY_GROUPED.format(group, point))
        return is_shown and not self.shows_decimals(group)

    def _shows(self, pattern: str, unless: str = "") -> bool:
        if pattern not in self._shown:
            row = ", ".join(f"c{index}::VARCHAR" for index in range(len(self._cells.columns)))
            cells = f"SELECT {trimmed('raw')} AS cell FROM (SELECT unnest([{row}]) AS raw FROM cells)"
            fits = f"regexp_full_match(cell, '{pattern}') AND NOT regexp_full_match(cell, '{unless}')"
            found = self._cells.database.execute(f"FROM ({cells}) WHERE {fits} LIMIT 1").fetchone()
            self._shown[pattern] = found is not None
        return self._shown[pattern]


def read_numbers(column: StoredColumn, habits: NumberHabits, missing: float | None = None) -> Array:
    if column.first(f"rowid = 0 AND typeof({column.raw}) IN ('FLOAT', 'DOUBLE')"):
        number = f"CAST({column.raw} AS DOUBLE)"
    else:
        # DuckDB would read 1_0 as 10, and no number with a typographic minus.
        digits = f"replace(replace({_with_decimal_points(column, habits)}, '_', '?'), '\u2212', '-')"
        truth_value = f"CASE lower({column.cell}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
        number = f"coalesce(TRY_CAST({digits} AS DOUBLE), {truth_value})"
    values = np.ma.filled(column.fetch(number), np.nan)
    if not np.isfinite(values).all():
        excused = "false" if missing is None else f"{column.cell} IS NULL"
        column.refuse(f"NOT coalesce(isfinite({number}), false) AND NOT {excused}", "not a finite number")
        values = np.where(np.isnan(values), missing or 0.0, values)
    return values


def _with_decimal_points(column: StoredColumn, habits: NumberHabits) -> str:
    """SQL for cells such as 0,5 or 1,200.5 as plain digits. Refuses 1,234 if it could be either."""
    cell = column.cell
    if column.first(f"regexp_matches({column.raw}::VARCHAR, '{_SPACE}')"):
        unspaced = f"regexp_replace({cell}, '{_SPACE}', '', 'g')"
        cell = f"CASE WHEN {column.matches(_SPACED)} THEN {unspaced} ELSE {cell} END"
    marks = [mark for mark in ".," if column.first(f"contains({column.raw}::VARCHAR, '{mark}')")]
    if not marks:
        return cell
    has_both = f"contains({cell}, ',') AND contains({cell}, '.')"
    for group, point in (",.", ".,"):
        could_group = f"regexp_full_match({cell}, '{_GROUPED.format(group, point)}')"
        if group not in marks or not column.always(could_group):
            continue
        if column.first(has_both) or habits.groups_thousands(group, point):
            return f"replace(replace({cell}, '{group}', ''), ',', '.')"
    if len(marks) == 2:
        column.refuse(f"contains({cell}, ',')", "but the column has points too; use one decimal mark")
    mark, other = ".," if marks == ["."] else ",."
    grouped = f"regexp_full_match({cell}, '{_THOUSANDS.format(mark)}')"
    if column.always(f"{grouped} OR NOT contains({cell}, '{mark}')"):
        usual = (mark == ",") == (habits.delimiter == ";") or habits.shows_decimals(mark)
        if not usual or habits.shows_decimals(other):
            column.refuse(grouped, "which may be thousands or decimals; write 1234 or 1.2340")
    return f"replace({cell}, ',', '.')"
