"""A table file's columns, found by name and read as numbers, labels or text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, overload

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._tabular.loading import JSON_LINES, PARQUET, SPLIT_HINT, Source, load, trimmed
from detectval.errors import InputError

SUFFIXES = (".csv", ".tsv", *JSON_LINES, *PARQUET)

_COLUMNS_SHOWN = 20
_CHARACTERS_SHOWN = 60
_ROWS_SEARCHED = 10
_DELIMITER = re.compile("[,;|\t]")
_WHOLE = r"[-+]?(0|[1-9]\d{0,17})([.,]0+)?"  # not 007: leading zeros make it a name
_SCIENTIFIC = r"-?\d\.\d+[eE]\+0\d"  # as numpy.savetxt writes whole numbers
_DECIMAL = r"[-+]?\d*[{0}]\d+([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}"
_GROUPED = r"[-+]?(\d+|[1-9]\d{{0,2}}([{0}]\d{{3}})+)([{1}]\d+)?"
_SPACE = "[ \u00a0\u202f]"
_SPACED = rf"[-+]?[1-9]\d{{0,2}}({_SPACE}\d{{3}})+([.,]\d+)?"
_NO_VALUE = "('nan', '<na>', '#n/a', 'null')"
_NO_NUMBER = "('na', 'n/a', 'none', '-', '?')"  # among text these can be names


def read_table(path: PathLike) -> Table:
    """CSV, TSV, JSON Lines or Parquet, told apart by suffix. Any other suffix is delimited text."""
    return Table(path, load(path))


def name_key(name: str) -> str:
    """A column's name without its case, spaces and separators: `Y True` is `y_true`."""
    # numpy.savetxt starts its header with #.
    return re.sub(r"^# |[\s_.\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


class Table:
    """Rows are counted from 0 and leave out empty ones; `place` says where one is in the file."""

    def __init__(self, path: PathLike, source: Source) -> None:
        self.path = path
        self.columns = source.columns
        self._source = source
        self._length: int = self._value("count(*)")

    def __len__(self) -> int:
        return self._length

    def place(self, row: int) -> str:
        """The start of a message about a row, such as `scores.csv: line 12`."""
        return f"{self.path}: {self._source.locate(row)}"

    @overload
    def find(
        self,
        usual: Iterable[str],
        chosen: str | None = ...,
        *,
        flag: str = ...,
        required: Literal[True] = ...,
    ) -> str: ...
    @overload
    def find(
        self, usual: Iterable[str], chosen: str | None = ..., *, flag: str = ..., required: bool
    ) -> str | None: ...
    def find(
        self, usual: Iterable[str], chosen: str | None = None, *, flag: str = "", required: bool = True
    ) -> str | None:
        """The column that the user has `chosen` with `flag`, or else the only one with a `usual` name."""
        if chosen in self.columns:
            return chosen
        wanted = list(usual) if chosen is None else [chosen]
        keys = set(map(name_key, wanted))
        found = [column for column in self.columns if name_key(column) in keys]
        if len(found) > 1:
            fix = f"choose one with {flag}" if flag and len(set(found)) > 1 else "rename or remove one"
            raise InputError(f"{self.path}: the columns {found[0]!r} and {found[1]!r} both fit; {fix}")
        if not found and (required or chosen is not None):
            names = " or ".join(map(repr, wanted[:4]))
            fix = f"; name one with {flag}" if flag and chosen is None else ""
            hint = SPLIT_HINT if self._source.delimiter and self._header_seems_missed(keys) else ""
            raise InputError(
                f"{self.path}: has no column {names}{fix}. Its columns are {self.listing()}{hint}"
            )
        return found[0] if found else None

    def listing(self) -> str:
        shown = ", ".join(repr(column[:_CHARACTERS_SHOWN]) for column in self.columns[:_COLUMNS_SHOWN])
        return shown + (", ..." if len(self.columns) > _COLUMNS_SHOWN else "")

    def text(self, column: str, *, missing: str | None = None) -> Array:
        """Cells as written, without stray spaces. An empty one is an error, or else `missing`."""
        cell = trimmed(self._name(column))
        if missing is None:
            self._refuse(column, f"{cell} IS NULL", "")
        return np.ma.filled(self._fetch(cell), missing or "").astype(str)

    def labels(self, column: str) -> Array:
        """Classes or ids: int64 if all are whole numbers (2.0 is 2), bool if true or false, else text."""
        cell = trimmed(self._name(column))
        self._refuse(column, f"{cell} IS NULL OR lower({cell}) IN {_NO_VALUE}", "a missing value")
        whole = f"regexp_full_match({cell}, '{_WHOLE}')"
        if self._all(f"{whole} OR lower({cell}) IN {_NO_NUMBER}") and not self._all(f"NOT {whole}"):
            self._refuse(column, f"NOT {whole}", "a missing value")
            return self._fetch(f"CAST(regexp_extract({cell}, '[-+]?\\d+') AS BIGINT)")
        if self._all(f"regexp_full_match({cell}, '{_SCIENTIFIC}')"):
            numbers = self.numbers(column)
            if (numbers == np.floor(numbers)).all():
                return numbers.astype(np.int64)
        truth_value = f"lower({cell}) IN ('true', 'false')"
        if self._all(f"{truth_value} OR lower({cell}) IN {_NO_NUMBER}") and self._first_where(truth_value):
            self._refuse(column, f"NOT {truth_value}", "a missing value")
            return self._fetch(f"lower({cell}) = 'true'")
        return self._fetch(rf"regexp_replace(nfc_normalize({cell}), '^(-?\d+)\.0+$', '\1')").astype(str)

    def numbers(self, column: str, *, missing: float | None = None) -> Array:
        """Finite float64. An empty cell is an error, or else `missing`. True is 1 and false is 0."""
        name = self._name(column)
        cell = trimmed(name)
        if self._value(f"any_value(typeof({name}))") in ("FLOAT", "DOUBLE"):
            number = f"CAST({name} AS DOUBLE)"
        else:
            # DuckDB would read 1_0 as 10, and no number with a typographic minus.
            digits = f"replace(replace({self._with_decimal_points(column)}, '_', '?'), '\u2212', '-')"
            truth_value = f"CASE lower({cell}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
            number = f"coalesce(TRY_CAST({digits} AS DOUBLE), {truth_value})"
        values = np.ma.filled(self._fetch(number), np.nan)
        if not np.isfinite(values).all():
            wrong = f"NOT coalesce(isfinite({number}), false)"
            excused = "false" if missing is None else f"{cell} IS NULL"
            self._refuse(column, f"{wrong} AND NOT {excused}", "not a finite number")
            values = np.where(np.isnan(values), missing or 0.0, values)
        return values

    def holds_lists(self, column: str) -> bool:
        items = f"TRY_CAST({self._name(column)} AS DOUBLE[])"
        return self._first_where(f"rowid = 0 AND {items}[1] IS NOT NULL") is not None

    def vectors(self, column: str) -> Array:
        """A column of equally long lists of finite numbers, as a float64 matrix."""
        items = f"TRY_CAST({self._name(column)} AS DOUBLE[])"
        finite = f"len([item FOR item IN {items} IF isfinite(item)])"
        self._refuse(column, f"NOT coalesce({finite} = len({items}), false)", "not a list of finite numbers")
        width = self._value(f"first(len({items}) ORDER BY rowid)") or 0
        self._refuse(column, f"len({items}) != {width}", f"not a list of {width} numbers like the first")
        return self._fetch(f"unnest({items})").reshape(len(self), width)

    def _with_decimal_points(self, column: str) -> str:
        """SQL for cells such as 0,5 or 1,200.5 as plain digits. Refuses 1,234 if it could be either."""
        name = self._name(column)
        cell = trimmed(name)
        if self._first_where(f"regexp_matches({name}::VARCHAR, '{_SPACE}')"):
            is_spaced = f"regexp_full_match({cell}, '{_SPACED}')"
            cell = f"CASE WHEN {is_spaced} THEN regexp_replace({cell}, '{_SPACE}', '', 'g') ELSE {cell} END"
        marks = [mark for mark in ".," if self._first_where(f"contains({name}::VARCHAR, '{mark}')")]
        if not marks:
            return cell
        if len(marks) == 2:
            for group, point in (",.", ".,"):
                if self._all(f"regexp_full_match({cell}, '{_GROUPED.format(group, point)}')") and (
                    self._first_where(f"contains({cell}, ',') AND contains({cell}, '.')")
                ):
                    return f"replace(replace({cell}, '{group}', ''), ',', '.')"
            self._refuse(
                column, f"contains({cell}, ',')", "but the column has points too; use one decimal mark"
            )
        mark, other = ".," if marks == ["."] else ",."
        grouped = f"regexp_full_match({cell}, '{_THOUSANDS.format(mark)}')"
        if self._all(f"{grouped} OR NOT contains({cell}, '{mark}')"):
            usual = (mark == ",") == (self._source.delimiter == ";") or self._shows_decimals(mark)
            if not usual or self._shows_decimals(other):
                self._refuse(column, grouped, "which may be thousands or decimals; write 1234 or 1.2340")
        return f"replace({cell}, ',', '.')"

    def _shows_decimals(self, mark: str) -> bool:
        """Whether some cell of the table can only be a number with this decimal mark."""
        cells = [trimmed(f"c{index}") for index in range(len(self.columns))]
        return not all(
            self._all(
                f"NOT regexp_full_match({cell}, '{_DECIMAL.format(mark)}') "
                f"OR regexp_full_match({cell}, '{_THOUSANDS.format(mark)}')"
            )
            for cell in cells
        )

    def _header_seems_missed(self, keys: set[str]) -> bool:
        """Whether the real header seems to lie further down, or not to have been split."""
        rows = self._source.database.execute(f"FROM cells LIMIT {_ROWS_SEARCHED}").fetchall()
        words = (word for row in rows for cell in row for word in _DELIMITER.split(str(cell)))
        return any(map(_DELIMITER.search, self.columns)) or not keys.isdisjoint(map(name_key, words))

    def _name(self, column: str) -> str:
        if self.columns.count(column) > 1:
            raise InputError(f"{self.path}: has two columns named {column!r}; rename or remove one")
        return f"c{self.columns.index(column)}"

    def _value(self, aggregate: str) -> Any:
        return self._source.database.execute(f"SELECT {aggregate} FROM cells").fetchone()[0]

    def _first_where(self, condition: str, cell: str = "NULL") -> Any:
        query = f"SELECT rowid, {cell} FROM cells WHERE {condition} LIMIT 1"  # DuckDB keeps the rows' order
        return self._source.database.execute(query).fetchone()

    def _all(self, condition: str) -> bool:
        """Whether `condition` holds for all cells that are not empty."""
        return self._first_where(f"NOT ({condition})") is None

    def _fetch(self, expression: str) -> Array:
        return self._source.database.execute(f"SELECT {expression} AS v FROM cells").fetchnumpy()["v"]

    def _refuse(self, column: str, condition: str, cause: str) -> None:
        if found := self._first_where(condition, trimmed(self._name(column))):
            row, value = found
            problem = "has no value" if value is None else f"is {value[:_CHARACTERS_SHOWN]!r}, {cause}"
            raise InputError(f"{self.place(row)}: {column!r} {problem}")
