"""Files into a private DuckDB database, as the table `cells` with the columns c0, c1, ...

DuckDB reads a copy under a fixed name, so it never takes a user's path for a glob, a URL or a
partition, and it may neither fetch extensions nor open any other file.
"""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Callable
from itertools import compress, count, islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from detectval._files import PathLike, read_text, reading
from detectval.errors import InputError

JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
SPLIT_HINT = "; remove any title above the header, and close any open quote"
_NOT_TABLES = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".npy", ".npz")
_SPACES = " \t\n\u00a0\u200b\ufeff"
# Left to the sniffer, a row that starts with # would be dropped as a comment, and 007 would be 7.
_CSV_OPTIONS = (
    """header = false, all_varchar = true, comment = '', quote = '"', escape = '"', sample_size = 100"""
)
_NEVER_IN_A_CELL = "\x01NULL\x01"
_TITLES_WITHIN = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


class Source(NamedTuple):
    database: Any
    columns: tuple[str, ...]
    locate: Callable[[int], str]  # a row's index to the words that find it in the file
    delimiter: str = ""


def trimmed(expression: str) -> str:
    """SQL for a cell as text without stray spaces, or NULL if nothing is left."""
    text = f"CAST({expression} AS VARCHAR)"
    has_space = " OR ".join(f"contains({text}, '{space}')" for space in _SPACES)  # far quicker than trim
    return f"nullif(CASE WHEN {has_space} THEN trim({text}, '{_SPACES}') ELSE {text} END, '')"


def load(path: PathLike) -> Source:
    import duckdb

    suffix = Path(path).suffix.lower()
    if suffix in _NOT_TABLES:
        raise InputError(f"{path}: {suffix} files are not read; save it as CSV, TSV, JSON Lines or Parquet")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table")
        database = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        database.execute(
            f"SET enable_progress_bar = false; SET temp_directory = ''; "
            f"SET allowed_paths = [{_literal(copy)}]; SET enable_external_access = false"
        )
        try:
            if suffix in PARQUET:
                return _load_parquet(database, path, copy)
            text = read_text(path)
            if not text.strip(' \t\n,;|"'):
                raise InputError(f"{path}: is empty")
            if suffix in (*JSON_LINES, ".json"):
                return _load_json_lines(database, path, copy, text)
            return _load_delimited(database, path, copy, text)
        except duckdb.Error as error:
            cause = _cause(str(error)).replace(str(copy), Path(path).name)
            raise InputError(f"{path}: cannot be read as a table: {cause}") from error


def _cause(message: str) -> str:
    """What DuckDB found, without its advice on options that a user cannot set."""
    if "Error when sniffing" in message:
        return "its lines do not split into cells; is a quote left open, or not doubled within a quoted cell?"
    lines = message.partition("Possible")[0].splitlines()
    return "; ".join(line for line in lines if line and not line.startswith(("Original Line", "LINE", " ")))


def _create(database: Any, table: str, scan: str) -> list[str]:
    """Store `scan` with the columns c0, c1, ..., and return their own names."""
    names = database.sql(f"FROM {scan}").columns
    aliases = ", ".join(f"c{index}" for index in range(len(names)))
    database.execute(f"CREATE TABLE {table} AS FROM {scan} AS file({aliases})")
    return names


def _literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _load_parquet(database: Any, path: PathLike, copy: Path) -> Source:
    with reading(path):
        shutil.copyfile(path, copy)
    names = _create(database, "cells", f"read_parquet({_literal(copy)}, hive_partitioning = false)")
    return Source(database, tuple(name.strip() for name in names), lambda row: f"row {row + 1}")


def _load_json_lines(database: Any, path: PathLike, copy: Path, text: str) -> Source:
    def locate(row: int) -> str:
        filled = (number for number, line in enumerate(text.split("\n"), 1) if line.strip())
        return f"line {next(islice(filled, row, None), '?')}"

    copy.write_bytes(text.encode())
    # Objects are taken apart here: left to guess types, DuckDB would turn ids into dates and UUIDs.
    database.execute(
        f"CREATE TABLE objects AS FROM read_ndjson_objects({_literal(copy)}, ignore_errors = true)"
    )
    wrong = "SELECT min(rowid) FROM objects WHERE json_type(json) IS DISTINCT FROM 'OBJECT'"
    if (row := database.execute(wrong).fetchone()[0]) is not None:
        raise InputError(f"{path}: {locate(row)} is not a JSON object; JSON Lines has one on each line")
    key_lists = database.execute("SELECT json_keys(json) FROM objects GROUP BY 1 ORDER BY min(rowid)")
    names = list(dict.fromkeys(key for (keys,) in key_lists.fetchall() for key in keys))
    if not names:
        raise InputError(f"{path}: has no columns")
    pointers = ", ".join(_literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
    cells = ", ".join(f"fields[{index + 1}] AS c{index}" for index in range(len(names)))
    database.execute(
        f"CREATE TABLE cells AS SELECT {cells} "
        f"FROM (SELECT json_extract_string(json, [{pointers}]) AS fields FROM objects); DROP TABLE objects"
    )
    return Source(database, tuple(name.strip() for name in names), locate)


class _Records:
    """Delimited text as the view `records`: `record`, `extent` (up to its last filled cell), c0, c1, ..."""

    def __init__(self, database: Any, copy: Path, text: str) -> None:
        copy.write_bytes(text.encode())
        file = f"{_literal(copy)}, {_CSV_OPTIONS}"
        # Told to ignore errors, the sniffer goes by the first line. Otherwise it splits 1,5;2,5 at commas.
        sniff = f"SELECT Delimiter FROM sniff_csv({file}, ignore_errors = true)"
        self.delimiter: str = database.execute(sniff).fetchone()[0]
        # With padding, no row is skipped for its length. Only padding is NULL, so a short row shows.
        scan = (
            f"read_csv({file}, delim = {_literal(self.delimiter)}, null_padding = true, "
            f"nullstr = {_literal(_NEVER_IN_A_CELL)}, parallel = false)"
        )
        self.cells = [f"c{index}" for index in range(len(_create(database, "split", scan)))]
        ends = [f"WHEN {trimmed(cell)} IS NOT NULL THEN {end}" for end, cell in enumerate(self.cells, 1)]
        extent = f"CASE {' '.join(reversed(ends))} END"
        database.execute(f"CREATE VIEW records AS SELECT rowid AS record, {extent} AS extent, * FROM split")
        self._database, self._text = database, text

    def line(self, record: int | None = None) -> int | None:
        """Where `record` starts. Without one, the first line that no record holds, if there is any."""
        # DuckDB passes over empty lines, and a quoted cell may span several.
        joined = f"concat_ws(',', {', '.join(self.cells)})"
        breaks = f"len(regexp_extract_all({joined}, '\\n+'))" if '"' in self._text else "0"
        above = "true" if record is None else f"rowid < {record}"
        held = f"SELECT coalesce(sum(1 + {breaks}), 0) FROM split WHERE {above} AND c0 IS NOT NULL"
        numbers = compress(count(1), self._text.split("\n"))
        return next(islice(numbers, self._database.execute(held).fetchone()[0], None), None)


def _load_delimited(database: Any, path: PathLike, copy: Path, text: str) -> Source:
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8 CSV, or name it .parquet if it is one")
    records = _Records(database, copy, text)
    if lost := records.line():  # DuckDB says nothing of a quote that is still open at the end
        raise InputError(f"{path}: from line {lost} on it cannot be read; is a quote left open?")
    top = database.execute(f"FROM records WHERE extent > 0 LIMIT {_TITLES_WITHIN}").fetchall()
    if not top:
        raise InputError(f"{path}: is empty")
    header, width, *names = _below_titles(top)
    body = f"FROM records WHERE record > {header} AND extent > 0"
    if ragged := database.execute(
        f"{body} AND (extent > {width} OR c{width - 1} IS NULL) LIMIT 1"
    ).fetchone():
        raise InputError(
            f"{path}: line {records.line(ragged[0])} has {len(records.cells) - ragged.count(None)} cell(s), "
            f"but the header on line {records.line(header)} has {width} (split at {records.delimiter!r})"
            + (SPLIT_HINT if header or width == 1 else "")
        )
    database.execute(f"CREATE TABLE cells AS SELECT record, {', '.join(records.cells[:width])} {body}")

    def locate(row: int) -> str:
        (record,) = database.execute(f"SELECT record FROM cells WHERE rowid = {row}").fetchone()
        return f"line {records.line(record)}"

    source = Source(database, tuple(name.strip(_SPACES) for name in names[:width]), locate, records.delimiter)
    _refuse_rows_that_are_not_samples(path, source)
    return source


def _below_titles(top: list[Any]) -> Any:
    """The header among the first `records`: a title is narrower than the table under it."""
    usual = mode(sorted((row[1] for row in top if row[1] > 1), reverse=True) or [1])
    position = next(position for position, row in enumerate(top) if row[1] >= usual)
    first, above = top[position], top[max(position - 1, 0)]
    is_data_wider_than_header = above[1] > 1 and any(_NUMBER.fullmatch(cell or "") for cell in first[2:])
    return above if is_data_wider_than_header else first


def _refuse_rows_that_are_not_samples(path: PathLike, source: Source) -> None:
    """Rows that would pass for one more sample, or for another class."""
    named = {f"c{index}": name for index, name in enumerate(source.columns) if name}
    is_last = "rowid = (SELECT max(rowid) FROM cells)"
    is_total = "regexp_full_match(c0, '(?i) *(grand )?totals?:? *')"
    faults = {
        "repeats the header; remove it": " AND ".join(
            f"{trimmed(cell)} = {_literal(name)}" for cell, name in named.items()
        ),
        "is a row of totals; remove it": (
            f"{is_last} AND {is_total} AND (SELECT count(*) FROM cells WHERE {is_total}) = 1"
        ),
        # After two spaces, DuckDB takes a quote for part of the cell.
        "has spaces before a quoted cell; remove them": " OR ".join(
            f"""(starts_with({cell}, '  ') AND starts_with(ltrim({cell}), '"'))""" for cell in named
        ),
    }
    for fault, condition in faults.items():
        if found := source.database.execute(f"SELECT rowid FROM cells WHERE {condition} LIMIT 1").fetchone():
            raise InputError(f"{path}: {source.locate(found[0])} {fault}")
