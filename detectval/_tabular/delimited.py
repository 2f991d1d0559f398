"""Delimited text: finding its header below any titles, and refusing rows that are no samples."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, islice, takewhile
from statistics import mode
from typing import TYPE_CHECKING, Any

from detectval._decisions import stop
from detectval._files import PathLike
from detectval._tabular.cells import (
    SPACES,
    LoadedCells,
    first_value,
    literal,
    sandboxed_database,
    store,
    trimmed,
)
from detectval.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SPLIT_HINT = "; remove any title above the header, and close any open quote"
# Left to the sniffer, a row that starts with # would be dropped as a comment, and 007 would be 7.
_CSV_OPTIONS = (
    """header = false, all_varchar = true, comment = '', quote = '"', escape = '"', sample_size = 100"""
)
_NEVER_IN_A_CELL = "\x01NULL\x01"
_TITLES_WITHIN = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")

LAST_ROWS_SEARCHED = 10
_FEWEST_SUMMED = 3
# A summary's name, and the SQL aggregate that it holds. Sums are also found without a name.
_SUMMARIES = {name: name for name in ("sum", "avg", "mean", "median", "min", "max", "count")}
_SUMMARIES |= {"total": "sum", "all": "sum", "average": "avg", "overall": "avg", "std": "stddev"}


def load_delimited(path: PathLike, text: str, *, sheet_rows: Sequence[int] = ()) -> LoadedCells:
    """Load delimited text into cells.

    With `sheet_rows`, the text was written from a sheet: with commas, and a record for each of these rows.
    """
    is_sheet = bool(sheet_rows)
    with sandboxed_database(path, text.encode()) as (database, file):
        records = _Records(database, file, text, "," if is_sheet else _sniffed_delimiter(database, file))
    if not is_sheet and (lost := records.line()):  # DuckDB says nothing of a quote left open at the end
        raise InputError(f"{path}: from line {lost} on it cannot be read; is a quote left open?")

    def place(record: int) -> str:
        return f"row {sheet_rows[record]}" if is_sheet else f"line {records.line(record)}"

    top = database.execute(f"FROM records WHERE extent > 0 LIMIT {_TITLES_WITHIN}").fetchall()
    if not top:
        raise InputError(f"{path}: is empty")
    header, width, *names = _below_titles(top)
    body = f"FROM records WHERE record > {header} AND extent > 0"
    # A sheet's cells cannot slip into other columns, so whatever stands beside its table is only a note.
    is_ragged = "false" if is_sheet else f"extent > {width} OR c{width - 1} IS NULL"
    if ragged := database.execute(f"{body} AND ({is_ragged}) LIMIT 1").fetchone():
        raise InputError(
            f"{path}: {place(ragged[0])} has {len(records.cells) - ragged.count(None)} cell(s), "
            f"but the header on {place(header)} has {width} (split at {records.delimiter!r})"
            + (SPLIT_HINT if header or width == 1 else "")
        )
    database.execute(f"CREATE TABLE cells AS SELECT record, {', '.join(records.cells[:width])} {body}")

    def locate(row: int) -> str:
        return place(first_value(database, f"SELECT record FROM cells WHERE rowid = {row}"))

    columns = tuple(name.strip(SPACES) for name in names[:width])
    cells = LoadedCells(database, columns, locate, records.delimiter)
    check_rows(path, cells, has_quotes='"' in text and not is_sheet)
    return cells


def _sniffed_delimiter(database: DuckDBPyConnection, file: str) -> str:
    """Return the delimiter of the first line.

    Told to ignore errors, the sniffer goes by the first line. Otherwise it splits 1,5;2,5 at commas.
    """
    sniff = f"SELECT Delimiter FROM sniff_csv({file}, {_CSV_OPTIONS}, ignore_errors = true)"
    return first_value(database, sniff)


class _Records:
    """Delimited text as the view `records`: `record`, `extent` (up to its last filled cell), c0, c1, ..."""

    def __init__(self, database: DuckDBPyConnection, file: str, text: str, delimiter: str) -> None:
        # With padding, no row is skipped for its length. Only padding is NULL, so a short row shows.
        scan = (
            f"read_csv({file}, {_CSV_OPTIONS}, delim = {literal(delimiter)}, null_padding = true, "
            f"nullstr = {literal(_NEVER_IN_A_CELL)}, parallel = false)"
        )
        self.cells = [f"c{index}" for index in range(len(store(database, "split", scan)))]
        backwards = f"[{', '.join(reversed(self.cells))}]"
        filled = f"list_transform({backwards}, lambda cell: {trimmed('cell')} IS NOT NULL)"
        searched = f"{len(self.cells) + 1} - list_position({filled}, true)"
        extent = f"CASE WHEN {trimmed(self.cells[-1])} IS NOT NULL THEN {len(self.cells)} ELSE {searched} END"
        database.execute(f"CREATE VIEW records AS SELECT rowid AS record, {extent} AS extent, * FROM split")
        self.delimiter, self._database, self._text = delimiter, database, text

    def line(self, record: int | None = None) -> int | None:
        """Return where `record` starts. Without one, the first line that no record holds, if there is any."""
        # DuckDB passes over empty lines, and a quoted cell may span several.
        joined = f"concat_ws(',', {', '.join(self.cells)})"
        breaks = f"len(regexp_extract_all({joined}, '\\n+'))" if '"' in self._text else "0"
        above = "true" if record is None else f"rowid < {record}"
        held = f"SELECT coalesce(sum(1 + {breaks}), 0) FROM split WHERE {above} AND c0 IS NOT NULL"
        numbers = compress(count(1), self._text.split("\n"))
        return next(islice(numbers, first_value(self._database, held), None), None)


def _below_titles(top: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Return the header among the first `records`: a title is narrower than the table under it."""
    usual = mode(sorted((row[1] for row in top if row[1] > 1), reverse=True) or [1])
    position = next(position for position, row in enumerate(top) if row[1] >= usual)
    first, above = top[position], top[max(position - 1, 0)]
    is_data_wider_than_header = above[1] > 1 and any(_NUMBER.fullmatch(cell or "") for cell in first[2:])
    return above if is_data_wider_than_header else first


def check_rows(path: PathLike, cells: LoadedCells, *, has_quotes: bool) -> None:
    faults = {"repeats the header; remove it": _repeated_header(cells)}
    if has_quotes:  # after two spaces, DuckDB takes a quote for part of the cell
        padded = _first_with_cell(cells, """starts_with(cell, '  ') AND starts_with(ltrim(cell), '"')""")
        faults["has spaces before a quoted cell; remove them"] = padded
    for fault, row in faults.items():
        if row is not None:
            raise InputError(f"{path}: {cells.locate(row)} {fault}")
    if (row := _first_summary(cells)) is not None:
        stop("row-of-sums", f"{path}: {cells.locate(row)} is a row of totals or other summaries; remove it")
    if has_quotes and (row := _first_with_swallowed_rows(cells)) is not None:
        stop(
            "rows-inside-a-cell",
            f"{path}: a quoted cell on {cells.locate(row)} spans several lines that look like rows, and they "
            'are not scored; if its quotes are stray ones, remove them or write them as ""',
        )


def _first_row(cells: LoadedCells, query: str) -> int | None:
    return first_value(cells.database, f"SELECT min(rowid) FROM {query}")


def _first_with_cell(cells: LoadedCells, condition: str) -> int | None:
    every_cell = ", ".join(f"c{index}" for index in range(len(cells.columns)))
    return _first_row(cells, f"(SELECT rowid, unnest([{every_cell}]) AS cell FROM cells) WHERE {condition}")


def _repeated_header(cells: LoadedCells) -> int | None:
    named = [(f"c{index}", name) for index, name in enumerate(cells.columns) if name]
    (first, first_name), *_ = named
    row = f"list_transform([{', '.join(cell for cell, _ in named)}], lambda cell: trim(cell, '{SPACES}'))"
    is_header = f"{row} = [{', '.join(literal(name) for _, name in named)}]"
    return _first_row(
        cells, f"cells WHERE CASE WHEN contains({first}, {literal(first_name)}) THEN {is_header} END"
    )


def _first_with_swallowed_rows(cells: LoadedCells) -> int | None:
    """Return the first row with a quoted cell that seems to hold further rows.

    Between two stray quotes of one column, each line break comes with a whole row's delimiters.
    """
    if len(cells.columns) < 2:
        return None
    delimiters = f"len(cell) - len(replace(cell, {literal(cells.delimiter)}, ''))"
    expected = f"{len(cells.columns) - 1} * len(regexp_extract_all(cell, '\\n+'))"
    return _first_with_cell(cells, f"CASE WHEN contains(cell, '\n') THEN {delimiters} >= {expected} END")


def _bare(cell: str | None) -> str:
    return (cell or "").strip(SPACES + ":").casefold().removeprefix("grand ")


def summary_name(row: Iterable[str | None]) -> str | None:
    """Return the row's first cell that names a summary, such as "total", in lower case."""
    return next((text for text in map(_bare, row) if text in _SUMMARIES), None)


def _first_summary(cells: LoadedCells) -> int | None:
    """Return a row at either end whose numbers sum up the others. A sample, too, may be called Max."""
    last = first_value(cells.database, "SELECT count(*) - 1 FROM cells")
    ends = f"SELECT rowid, * EXCLUDE record FROM cells WHERE rowid = 0 OR rowid > {last - LAST_ROWS_SEARCHED}"
    for row, *raw in cells.database.execute(ends).fetchall():
        texts = list(map(_bare, raw))
        if name := summary_name(raw):
            fits = list(_are_aggregates(cells, row, texts, _SUMMARIES[name]))
            is_last_total = (
                row == last and next(filter(None, texts)) == "total" and _is_unique(cells, raw, texts)
            )
            if is_last_total or 2 * sum(fits) > len(fits):
                return row
        elif row >= max(last - 1, _FEWEST_SUMMED):
            sums = list(takewhile(bool, _are_aggregates(cells, row, texts, "sum")))
            numbers = list(filter(_NUMBER.fullmatch, texts))
            if len(sums) == len(numbers) > 1 and max(map(len, numbers)) > 1:  # single digits add up by chance
                return row
    return None


def _is_unique(cells: LoadedCells, raw: list[str], texts: list[str]) -> bool:
    """Return whether no other row has the first filled cell of this one, as it would have a class."""
    column = next(index for index, text in enumerate(texts) if text)
    return first_value(
        cells.database, f"SELECT count(*) = 1 FROM cells WHERE c{column} = {literal(raw[column])}"
    )


def _are_aggregates(cells: LoadedCells, row: int, texts: list[str], aggregate: str) -> Iterator[bool]:
    """Yield for each number of `row` whether it is, to the digits shown, this aggregate of the other rows."""
    others = f"rowid < {row}" if row else "rowid > 0"
    for column, text in enumerate(texts):
        if _NUMBER.fullmatch(text):
            numbers = (
                f"SELECT TRY_CAST(replace(c{column}, ',', '.') AS DOUBLE) AS x FROM cells WHERE {others}"
            )
            query = f"SELECT min(x), max(x), {aggregate}(x) FROM ({numbers}) WHERE isfinite(x)"
            low, high, value = cells.database.execute(query).fetchall()[0]
            # Among zeros and ones, such as labels, any value is some aggregate once it is rounded.
            if low != high and not (text in ("0", "1") and (low, high) == (0, 1)):
                whole, _, decimals = text.replace(",", ".").partition(".")
                rounding = 0.5 / 10 ** len(decimals) + 1e-9 * abs(value)
                yield abs(value - float(f"{whole}.{decimals}")) <= rounding
