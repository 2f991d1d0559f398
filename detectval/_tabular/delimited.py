"""Delimited text: finding its header below any titles, and refusing rows that are no samples."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import compress, count, islice, takewhile
from statistics import mode
from typing import Any

from detectval._files import PathLike
from detectval._tabular.cells import SPACES, LoadedCells, literal, sandboxed_database, store, trimmed
from detectval.errors import InputError, warn

SPLIT_HINT = "; remove any title above the header, and close any open quote"
# Left to the sniffer, a row that starts with # would be dropped as a comment, and 007 would be 7.
_CSV_OPTIONS = (
    """header = false, all_varchar = true, comment = '', quote = '"', escape = '"', sample_size = 100"""
)
_NEVER_IN_A_CELL = "\x01NULL\x01"
_TITLES_WITHIN = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")

_LAST_ROWS_SEARCHED = 10
_FEWEST_SUMMED, _COLUMNS_SUMMED = 3, 8
_TOTAL = r"(grand |sub-?)?totals?"
_SUMMARIES = {  # the SQL aggregates that a row with such a word may hold
    rf"(.* )?({_TOTAL}|sum|σ|∑|summe|gesamt|totale|totaal|somme|suma|итого|[合总總][计計])": ("sum",),
    r"average|avg|mean|mittelwert|moyenne|promedio|media|平均值?": ("avg",),
    r"overall|all": ("sum", "avg"),
    r"count": ("count",),
    r"median": ("median",),
    r"min(imum)?": ("min",),
    r"max(imum)?": ("max",),
    r"std|st\.? ?dev|sd": ("stddev_samp", "stddev_pop"),
}


def load_delimited(path: PathLike, text: str, *, is_sheet: bool = False) -> LoadedCells:
    """With `is_sheet`, the text was written from a sheet: with commas, and a record for each of its rows."""
    with sandboxed_database(path, text.encode()) as (database, file):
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


def check_rows(path: PathLike, cells: LoadedCells, *, has_quotes: bool) -> None:
    faults = {"repeats the header; remove it": _repeated_header(cells)}
    if has_quotes:  # after two spaces, DuckDB takes a quote for part of the cell
        padded = _first_with_cell(cells, """starts_with(cell, '  ') AND starts_with(ltrim(cell), '"')""")
        faults["has spaces before a quoted cell; remove them"] = padded
    faults["is a row of totals or other summaries; remove it"] = _first_summary(cells)
    for fault, row in faults.items():
        if row is not None:
            raise InputError(f"{path}: {cells.locate(row)} {fault}")
    if (row := _unnamed_sum(cells)) is not None:
        warn(
            "row-of-sums", f"{path}: {cells.locate(row)} adds up the rows above; if it is a total, remove it"
        )
    if has_quotes and (row := _first_with_swallowed_rows(cells)) is not None:
        warn(
            "rows-inside-a-cell",
            f"{path}: a quoted cell on {cells.locate(row)} spans several lines that look like rows, and they "
            'are not scored; if its quotes are stray ones, remove them or write them as ""',
        )


def _first_row(cells: LoadedCells, query: str) -> int | None:
    return cells.database.execute(f"SELECT min(rowid) FROM {query}").fetchone()[0]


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
    """Between two stray quotes of one column, each line break comes with a whole row's delimiters."""
    if len(cells.columns) < 2:
        return None
    delimiters = f"len(cell) - len(replace(cell, {literal(cells.delimiter)}, ''))"
    expected = f"{len(cells.columns) - 1} * len(regexp_extract_all(cell, '\\n+'))"
    return _first_with_cell(cells, f"CASE WHEN contains(cell, '\n') THEN {delimiters} >= {expected} END")


def _first_summary(cells: LoadedCells) -> int | None:
    """A word alone is not enough, since a class or a sample may be called Average."""
    last = f"rowid >= (SELECT count(*) FROM cells) - {_LAST_ROWS_SEARCHED}"
    rows = cells.database.execute(
        f"SELECT rowid, * EXCLUDE record FROM cells WHERE rowid = 0 OR {last}"
    ).fetchall()
    for row, *texts in rows:
        for column, text in enumerate(texts):
            word = (text or "").strip(SPACES + ":.").casefold()
            word = word.partition(" (")[0]  # as in "Total (3 rows)"
            if not (aggregates := _aggregates_named(word)) or not _is_unique(cells, column, text):
                continue
            leads_last_row = row == rows[-1][0] and not "".join(texts[:column]).strip(SPACES)
            if (leads_last_row and re.fullmatch(_TOTAL, word)) or _mostly(
                _verdicts(cells, row, texts, aggregates)
            ):
                return row
    return None


def _aggregates_named(word: str) -> tuple[str, ...]:
    if word[-1:].isdigit():
        return ()
    return next((names for words, names in _SUMMARIES.items() if re.fullmatch(words, word)), ())


def _is_unique(cells: LoadedCells, column: int, text: str) -> bool:
    query = f"SELECT count(*) FROM cells WHERE c{column} = {literal(text)}"
    return cells.database.execute(query).fetchone()[0] == 1


def _unnamed_sum(cells: LoadedCells) -> int | None:
    """The last row, if it has only numbers, and they add up the rows above."""
    first_cells = ", ".join(f"c{index}" for index in range(min(len(cells.columns), _COLUMNS_SUMMED)))
    query = f"SELECT rowid, {first_cells} FROM cells WHERE rowid = (SELECT count(*) - 1 FROM cells)"
    row, *texts = cells.database.execute(query).fetchone() or (0,)
    if row < _FEWEST_SUMMED or any(char.isalpha() for text in texts for char in text or ""):
        return None
    verdicts = list(takewhile(bool, _verdicts(cells, row, texts, ("sum",))))
    return row if len(verdicts) == sum(map(bool, texts)) > 1 else None


def _mostly(verdicts: Iterable[bool]) -> bool:
    return sum(1 if each else -1 for each in verdicts) > 0


def _verdicts(cells: LoadedCells, row: int, texts: list[Any], aggregates: tuple[str, ...]) -> Iterator[bool]:
    """For each number of `row`, whether it is, to the digits shown, an aggregate of the other rows."""
    others = f"rowid < {row}" if row else "rowid > 0"
    for column, text in enumerate(texts):
        if shown := re.fullmatch(r"-?\d+(?:[.,](\d+))?", (text or "").strip(SPACES)):
            numbers = (
                f"SELECT TRY_CAST(replace(c{column}, ',', '.') AS DOUBLE) AS x FROM cells WHERE {others}"
            )
            wanted = ", ".join(f"{name}(x)" for name in aggregates)
            query = f"SELECT min(x), max(x), count(x), {wanted} FROM ({numbers}) WHERE isfinite(x)"
            low, high, count, *values = cells.database.execute(query).fetchone()
            # Among zeros and ones, such as labels, any value is some aggregate once it is rounded.
            if count > 1 and low < high and not (shown[0] in ("0", "1") and (low, high) == (0, 1)):
                number, rounding = float(shown[0].replace(",", ".")), 0.5 / 10 ** len(shown[1] or "")
                yield any(abs(value - number) <= rounding + 1e-9 * abs(value) for value in values)
