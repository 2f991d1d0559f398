"""A table's columns, found by name and read as numbers, labels or text."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._tabular.cells import LoadedCells, first_value
from detectval._tabular.columns import (
    CHARACTERS_SHOWN,
    NumberLocale,
    StoredColumn,
    holds_lists,
    read_labels,
    read_lists,
    read_numbers,
    read_texts,
    unwrapped,
)
from detectval._tabular.delimited import SPLIT_HINT
from detectval._tabular.loading import load_file, load_frame
from detectval._text import listing
from detectval.errors import InputError

_COLUMNS_SHOWN = 20
_ROWS_SEARCHED = 10
_COLUMNS_AT_ONCE = 1000  # DuckDB plans a list in a time that grows with the square of its length
_DELIMITER = re.compile("[,;|\t]")


def read_table(source: PathLike | Any) -> InputTable:
    """Read a data frame, or a file whose suffix tells its format. An unknown suffix means delimited text."""
    if hasattr(source, "columns"):
        return InputTable("the data frame", load_frame(source))
    return InputTable(source, load_file(source))


@functools.lru_cache(maxsize=1 << 15)
def name_key(name: str) -> str:
    """Return a column's name without its case, spaces and separators: `Y True` is `y_true`."""
    # numpy.savetxt starts its header with #.
    return re.sub(r"^# |[\s_.\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


class InputTable:
    """A loaded table, whose columns are found by name and read on request.

    Rows are counted from 0 and leave out empty ones; `place` says where one is in the file.
    """

    def __init__(self, path: PathLike, source: LoadedCells) -> None:
        self.path = path
        self.columns = source.columns
        self._source = source
        self._length: int = first_value(source.database, "SELECT count(*) FROM cells")

    @functools.cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.columns):
            indices.setdefault(name, []).append(index)
        return indices

    @functools.cached_property
    def _locale(self) -> NumberLocale:
        return NumberLocale(self._source)

    def __len__(self) -> int:
        return self._length

    def place(self, row: int) -> str:
        """Return the start of a message about a row, such as `scores.csv: line 12`."""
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
        """Return the column that is `chosen` with `flag`, or else the only one with a `usual` name."""
        if chosen in self._indices:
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

    def renamed(self, columns: Sequence[str]) -> InputTable:
        """Return the same cells under other names."""
        is_same = tuple(columns) == self.columns
        return self if is_same else InputTable(self.path, self._source._replace(columns=tuple(columns)))

    def records(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Return the first rows, or all, with each cell as it is stored."""
        cells = ", ".join(f"c{index}" for index in range(len(self.columns))) or "NULL"
        query = f"SELECT {cells} FROM cells LIMIT {len(self) if limit is None else limit}"
        rows = self._source.database.execute(query).fetchall()
        return [dict(zip(self.columns, row, strict=False)) for row in rows]

    def listing(self) -> str:
        return listing(self.columns, lambda column: repr(column[:CHARACTERS_SHOWN]), most=_COLUMNS_SHOWN)

    def text(self, column: str, *, missing: str | None = None) -> Array:
        """Return cells as written, without stray spaces. An empty one is an error, or else `missing`."""
        return read_texts(unwrapped(self._stored(column)), missing)

    def labels(self, column: str) -> Array:
        """Return classes or ids: int64 if all are whole (2.0 is 2), bool if true or false, else text."""
        return read_labels(unwrapped(self._stored(column)), self._locale)

    def numbers(self, column: str, *, missing: float | None = None) -> Array:
        """Return finite float64. An empty cell is an error, or else `missing`. True is 1 and false is 0."""
        return read_numbers(unwrapped(self._stored(column)), self._locale, missing)

    def matrix(self, columns: Sequence[str]) -> Array:
        """Return the `numbers` of these columns side by side, read as one to save queries."""
        stored = list(map(self._stored, columns))
        described = self._source.database.execute("SELECT column_name, column_type FROM (DESCRIBE cells)")
        types = dict(described.fetchall())
        if len({types[column.raw] for column in stored}) > 1:
            return np.column_stack(list(map(self.numbers, columns)))
        starts = range(0, len(stored), _COLUMNS_AT_ONCE)
        return np.hstack([self._as_one_column(stored[start : start + _COLUMNS_AT_ONCE]) for start in starts])

    def _as_one_column(self, stored: list[StoredColumn]) -> Array:
        database = self._source.database
        row = ", ".join(column.raw for column in stored)
        database.execute(f"CREATE OR REPLACE TABLE stacked AS SELECT unnest([{row}]) AS c FROM cells")
        width = len(stored)
        stacked = StoredColumn(database, "stacked", "c", lambda at: stored[at % width].place(at // width))
        return read_numbers(unwrapped(stacked), self._locale).reshape(len(self), width)

    def holds_lists(self, column: str) -> bool:
        return holds_lists(self._stored(column))

    def vectors(self, column: str, *, missing: float | None = None) -> Array:
        """Return equally long lists of finite numbers, as a matrix.

        An empty cell is an error, or else `missing`.
        """
        return read_lists(self._stored(column), missing)

    def _header_seems_missed(self, keys: set[str]) -> bool:
        """Return whether the real header seems to lie further down, or not to have been split."""
        rows = self._source.database.execute(f"FROM cells LIMIT {_ROWS_SEARCHED}").fetchall()
        words = (word for row in rows for cell in row for word in _DELIMITER.split(str(cell)))
        return any(map(_DELIMITER.search, self.columns)) or not keys.isdisjoint(map(name_key, words))

    def _index(self, column: str) -> int:
        index, *others = self._indices[column]
        if others:
            raise InputError(f"{self.path}: has two columns named {column!r}; rename or remove one")
        return index

    def _stored(self, column: str) -> StoredColumn:
        raw = f"c{self._index(column)}"
        return StoredColumn(self._source.database, "cells", raw, lambda row: f"{self.place(row)}: {column!r}")
