"""Reading a column of cells as text, labels, numbers or lists of numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from detectval._arrays import Array, text_array
from detectval._tabular.cells import LoadedCells, trimmed
from detectval.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CHARACTERS_SHOWN = 60

_DECIMAL = r"[-+]?\d*[{0}]\d+([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}"
_GROUPED = r"[-+]?(\d+|[1-9]\d{{0,2}}([{0}]\d{{3}})+)([{1}]\d+)?"
_SURELY_GROUPED = r"[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d+|[{0}]\d{{3}})"
_SPACE = "[ \u00a0\u202f]"
_SPACED = rf"[-+]?[1-9]\d{{0,2}}({_SPACE}\d{{3}})+([.,]\d+)?"

_WHOLE = r"[-+]?(0|[1-9]\d{0,17})([.,]0+)?"  # not 007: leading zeros make it a name
_SCIENTIFIC = r"-?\d\.\d+[eE]\+0\d"  # as numpy.savetxt writes whole numbers
_NO_VALUE = "('nan', '<na>', '#n/a', 'null')"
_NO_NUMBER = "('na', 'n/a', 'none', '-', '?')"  # among text these can be names

_PRINTED_LIST = r"(?s)^\s*[\w.]*[\[(].*\d.*[\])]\s*$"
_WRAPPING = r",\s*\w+=[^,)]*|[A-Za-z][\w.]*\(|[\[\]()]"  # dtype=float32, np.float32( and brackets
_BARE_LIST = r"^\s*([-+.\deE]+((\s+[-+.\deE]+)+|(\s*,\s*[-+.\deE]+)+))\s*$"  # parted by spaces or by commas
WRAPPED = r"^\s*(?:tensor|array|n(?:um)?py?\.\w+)\(\[?\s*([-+.\w]*\w)\.?\s*\]?(?:,\s*\w+=[^)]*)?\)\s*$"
_ROWS_SAMPLED = 100


@dataclass(frozen=True)
class StoredColumn:
    database: DuckDBPyConnection
    relation: str
    raw: str  # SQL for a cell as it is stored
    place: Callable[[int], str]  # a row to the start of a message about its cell

    @property
    def cell(self) -> str:
        """Return SQL for a cell as text without stray spaces, or NULL if it is empty."""
        return trimmed(self.raw)

    def fetch(self, expression: str) -> Array:
        return self.database.execute(f"SELECT {expression} AS v FROM {self.relation}").fetchnumpy()["v"]

    def first(self, condition: str, expression: str = "NULL") -> tuple[Any, ...] | None:
        """Return the first row where `condition` holds, with `expression` there; or None."""
        query = f"SELECT rowid, {expression} FROM {self.relation} WHERE {condition} LIMIT 1"
        return self.database.execute(query).fetchone()  # DuckDB keeps the rows' order

    def always(self, condition: str) -> bool:
        """Return whether `condition` holds for all cells that are not empty."""
        return self.first(f"NOT ({condition})") is None

    def matches(self, pattern: str) -> str:
        return f"regexp_full_match({self.cell}, '{pattern}')"

    def refuse(self, condition: str, cause: str = "") -> None:
        if found := self.first(condition, self.cell):
            row, value = found
            problem = "has no value" if value is None else f"is {value[:CHARACTERS_SHOWN]!r}, {cause}"
            raise InputError(f"{self.place(row)} {problem}")


class NumberLocale:
    """The way a whole table writes numbers. It settles a column that alone could be read in two ways."""

    def __init__(self, cells: LoadedCells) -> None:
        self.delimiter = cells.delimiter
        self._cells = cells
        self._shown: dict[str, bool] = {}

    def shows_decimals(self, mark: str) -> bool:
        """Return whether some cell can only be a number with this decimal mark."""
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


def read_numbers(column: StoredColumn, locale: NumberLocale, missing: float | None = None) -> Array:
    if column.first(f"rowid = 0 AND typeof({column.raw}) IN ('FLOAT', 'DOUBLE')"):
        number = f"CAST({column.raw} AS DOUBLE)"
    else:
        # DuckDB would read 1_0 as 10, and no number with a typographic minus.
        digits = f"replace(replace({_with_decimal_points(column, locale)}, '_', '?'), '\u2212', '-')"
        truth_value = f"CASE lower({column.cell}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
        number = f"coalesce(TRY_CAST({digits} AS DOUBLE), {truth_value})"
    values = np.ma.filled(column.fetch(number), np.nan)
    if not np.isfinite(values).all():
        may_be_empty = "false" if missing is None else f"{column.cell} IS NULL"
        column.refuse(
            f"NOT coalesce(isfinite({number}), false) AND NOT {may_be_empty}", "not a finite number"
        )
        values = np.where(np.isnan(values), missing or 0.0, values)
    return values


def _with_decimal_points(column: StoredColumn, locale: NumberLocale) -> str:
    """Return SQL for cells such as 0,5 or 1,200.5 as plain digits. Refuses 1,234 if it could be either."""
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
        if column.first(has_both) or locale.groups_thousands(group, point):
            return f"replace(replace({cell}, '{group}', ''), ',', '.')"
    if len(marks) == 2:
        column.refuse(f"contains({cell}, ',')", "but the column has points too; use one decimal mark")
    mark, other = ".," if marks == ["."] else ",."
    grouped = f"regexp_full_match({cell}, '{_THOUSANDS.format(mark)}')"
    if column.always(f"{grouped} OR NOT contains({cell}, '{mark}')"):
        usual = (mark == ",") == (locale.delimiter == ";") or locale.shows_decimals(mark)
        if not usual or locale.shows_decimals(other):
            column.refuse(grouped, "which may be thousands or decimals; write 1234 or 1.2340")
    return f"replace({cell}, ',', '.')"


def read_texts(column: StoredColumn, missing: str | None) -> Array:
    if missing is None:
        column.refuse(f"{column.cell} IS NULL")
    return text_array(np.ma.filled(column.fetch(column.cell), missing or ""))


def read_labels(column: StoredColumn, locale: NumberLocale) -> Array:
    cell = column.cell
    column.refuse(f"{cell} IS NULL OR lower({cell}) IN {_NO_VALUE}", "a missing value")
    whole = column.matches(_WHOLE)
    if _are_all(column, whole):
        return column.fetch(f"CAST(regexp_extract({cell}, '[-+]?\\d+') AS BIGINT)")
    if column.always(column.matches(_SCIENTIFIC)):
        numbers = read_numbers(column, locale)
        if (numbers == np.floor(numbers)).all():
            return numbers.astype(np.int64)
    if _are_all(column, f"lower({cell}) IN ('true', 'false')"):
        return column.fetch(f"lower({cell}) = 'true'")
    return text_array(column.fetch(rf"regexp_replace(nfc_normalize({cell}), '^(-?\d+)\.0+$', '\1')"))


def _are_all(column: StoredColumn, of_a_kind: str) -> bool:
    """Return whether the cells are of one kind.

    Among such cells, a word like NA is refused as a missing value.
    """
    if not column.always(f"{of_a_kind} OR lower({column.cell}) IN {_NO_NUMBER}") or not column.first(
        of_a_kind
    ):
        return False
    column.refuse(f"NOT {of_a_kind}", "a missing value")
    return True


def unwrapped(column: StoredColumn) -> StoredColumn:
    """Return the column with `tensor(3.)` and `np.float32(0.5)` as 3 and 0.5, as `.item()` would give."""
    text = f"{column.raw}::VARCHAR"
    if not column.first(f"rowid < {_ROWS_SAMPLED} AND regexp_matches({text}, '{WRAPPED}')"):
        return column
    return replace(column, raw=f"regexp_replace({text}, '{WRAPPED}', '\\1')")


def holds_lists(column: StoredColumn) -> bool:
    """Return whether the first cell is a list. `(5)` is none, since it may be a negative amount."""
    items = _items(column, _PRINTED_LIST)
    is_list = f"len({items}) > 1 OR (len({items}) = 1 AND contains({column.cell}, '['))"
    return column.first(f"CASE WHEN rowid = 0 THEN {is_list} END") is not None


def read_lists(column: StoredColumn, missing: float | None) -> Array:
    items, is_empty = _items(column, f"{_PRINTED_LIST}|{_BARE_LIST}"), f"{column.cell} IS NULL"
    if missing is None:
        column.refuse(is_empty)
    lengths = np.ma.filled(column.fetch(f"CASE WHEN {is_empty} THEN 0 ELSE len({items}) END"), -1)
    values, filled = column.fetch(f"unnest({items})"), lengths > 0
    if (lengths < 0).any() or not np.isfinite(values).all():
        finite = f"len([item FOR item IN {items} IF isfinite(item)])"
        column.refuse(f"NOT coalesce({finite} = len({items}), {is_empty})", "not a list of finite numbers")
    width = int(lengths[filled.argmax()]) if filled.any() else 0
    if (odd := (lengths != width) & (filled | (missing is None))).any():
        column.refuse(f"rowid = {odd.argmax()}", f"not a list of {width} numbers like the first")
    matrix = np.full((len(lengths), width), missing or 0.0, np.float64)
    matrix[filled] = values.reshape(filled.sum(), width)
    return matrix


def _items(column: StoredColumn, pattern: str) -> str:
    """Return SQL for a cell as a flat list of numbers, or NULL.

    Only what DuckDB cannot cast is taken apart.
    """
    text = f"{column.raw}::VARCHAR"
    bare = f"trim(regexp_replace({text}, '{_WRAPPING}', ' ', 'g'), ' ,\t\n')"
    words = rf"regexp_split_to_array({bare}, '\s*,\s*|\s+')"
    printed = f"CASE WHEN regexp_matches({text}, '{pattern}') THEN {_as_numbers(words)} END"
    return f"coalesce({_as_numbers(column.raw)}, {printed})"


def _as_numbers(expression: str) -> str:
    items = f"TRY_CAST({expression} AS DOUBLE[])"  # an item that is no number becomes NULL
    return f"CASE WHEN NOT list_contains(list_transform({items}, lambda x: x IS NULL), true) THEN {items} END"
