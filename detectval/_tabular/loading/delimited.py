"""Text split at commas, semicolons, tabs or bars, with its header found below any titles."""

from __future__ import annotations

import re
from itertools import compress, count, islice
from statistics import mode
from typing import Any

from detectval._files import PathLike
from detectval._tabular.loading.cells import SPACES, LoadedCells, literal, staged, store, trimmed
from detectval._tabular.loading.odd_rows import check_rows
from detectval.errors import InputError

SPLIT_HINT = "; remove any title above the header, and close any open quote"
# Left to the sniffer, a row that starts with # would be dropped as a comment, and 007 would be 7.
_CSV_OPTIONS = (
    """header = false, all_varchar = true, comment = '', quote = '"', escape = '"', sample_size = 100"""
)
_NEVER_IN_A_CELL = "\x01NULL\x01"
_TITLES_WITHIN = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


def load_delimited(path: PathLike, text: str, *, is_sheet: bool = False) -> LoadedCells:
    """With `is_sheet`, the text was written from a sheet: with commas, and a record for each of its rows."""
    with staged(path, text.encode()) as (database, file):
        records = _Records(database, file, text, "," if is_sheet else _sniffed_delimiter(database, file))
    if not is_sheet and (lost := records.line()):  # DuckDB says nothing of a quote left open at the end
        raise InputError(f"{path}: from line {lost} on it cannot be read; is a quote left open?")

    def place(record: int) -> str:
        return f"row {record + 1}" if is_sheet else f"line {records.line(record)}"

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
        return place(database.execute(f"SELECT record FROM cells WHERE rowid = {row}").fetchone()[0])

    columns = tuple(name.strip(SPACES) for name in names[:width])
    cells = LoadedCells(database, columns, locate, records.delimiter)
    check_rows(path, cells, has_quotes='"' in text and not is_sheet)
    return cells


def _sniffed_delimiter(database: Any, file: str) -> str:
    """Told to ignore errors, the sniffer goes by the first line. Otherwise it splits 1,5;2,5 at commas."""
    sniff = f"SELECT Delimiter FROM sniff_csv({file}, {_CSV_OPTIONS}, ignore_errors = true)"
    return database.execute(sniff).fetchone()[0]


class _Records:
    """Delimited text as the view `records`: `record`, `extent` (up to its last filled cell), c0, c1, ..."""

    def __init__(self, database: Any, file: str, text: str, delimiter: str) -> None:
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
        """Where `record` starts. Without one, the first line that no record holds, if there is any."""
        # DuckDB passes over empty lines, and a quoted cell may span several.
        joined = f"concat_ws(',', {', '.join(self.cells)})"
        breaks = f"len(regexp_extract_all({joined}, '\\n+'))" if '"' in self._text else "0"
        above = "true" if record is None else f"rowid < {record}"
        held = f"SELECT coalesce(sum(1 + {breaks}), 0) FROM split WHERE {above} AND c0 IS NOT NULL"
        numbers = compress(count(1), self._text.split("\n"))
        return next(islice(numbers, self._database.execute(held).fetchone()[0], None), None)


def _below_titles(top: list[Any]) -> Any:
    """The header among the first `records`: a title is narrower than the table under it."""
    usual = mode(sorted((row[1] for row in top if row[1] > 1), reverse=True) or [1])
    position = next(position for position, row in enumerate(top) if row[1] >= usual)
    first, above = top[position], top[max(position - 1, 0)]
    is_data_wider_than_header = above[1] > 1 and any(_NUMBER.fullmatch(cell or "") for cell in first[2:])
    return above if is_data_wider_than_header else first
