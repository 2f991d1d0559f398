"""Rows of a typed or exported file that would pass for one more sample, or hide some."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

from detectval._files import PathLike
from detectval._tabular.loading.cells import SPACES, LoadedCells, literal
from detectval.errors import InputError, warn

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
