"""Files into a private DuckDB database, as the table `cells` with the columns c0, c1, ...

DuckDB reads a copy under a fixed name, so it never takes a user's path for a glob, a URL or a
partition, and it may neither fetch extensions nor open any other file.
"""

from __future__ import annotations

import csv
import re
import shutil
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from detectval._files import PathLike, read_text, reading
from detectval._tabular.layout import Record, find_header, records
from detectval.errors import InputError

JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
_NOT_TABLES = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".npy", ".npz")
_SPACES = " \t\n\u00a0\u200b\ufeff"
_EMPTY_ROW = re.compile(r'\n(?:[ \t,;|]|"")+(?=\n)')
_SPACE_BESIDE_QUOTE = r'(?<={0}) +(?=")|(?<=") +(?={0}|\n)'
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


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
        except (duckdb.Error, csv.Error) as error:
            cause = str(error).partition("\n")[0].replace(str(copy), Path(path).name)
            raise InputError(f"{path}: cannot be read as a table: {cause}") from error


def _literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _load_parquet(database: Any, path: PathLike, copy: Path) -> Source:
    with reading(path):
        shutil.copyfile(path, copy)
    scan = f"read_parquet({_literal(copy)}, hive_partitioning = false)"
    names = database.sql(f"FROM {scan}").columns
    aliases = ", ".join(f"c{index}" for index in range(len(names)))
    database.execute(f"CREATE TABLE cells AS FROM {scan} AS file({aliases})")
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


def _load_delimited(database: Any, path: PathLike, copy: Path, text: str) -> Source:
    import duckdb

    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8 CSV, or name it .parquet if it is one")
    text = _EMPTY_ROW.sub("\n", f"\n{text}\n")[1:]
    delimiter, header = find_header(text)
    body = text.split("\n", header.last_line)[-1]
    if '"' in body:
        body = re.sub(_SPACE_BESIDE_QUOTE.format(re.escape(delimiter)), "", body)
    copy.write_bytes(body.encode())

    def locate(row: int) -> str:
        lines = (record.line for record in records(text, delimiter) if record.line > header.line)
        try:
            return f"line {next(islice(lines, row, None))}"
        except (csv.Error, StopIteration):
            return f"row {row + 1}"

    names = [f"c{index}" for index in range(header.extent)]
    try:
        database.execute(
            f"CREATE TABLE cells AS FROM read_csv({_literal(copy)}, auto_detect = false, header = false, "
            f"""delim = '{delimiter}', quote = '"', escape = '"', new_line = '\\n', """
            f"columns = {dict.fromkeys(names, 'VARCHAR')}) "
            f"WHERE coalesce({', '.join(map(trimmed, names))}) IS NOT NULL"
        )
    except duckdb.Error:
        _explain_broken_row(path, text, delimiter, header)
        raise
    source = Source(database, tuple(header.cells[: header.extent]), locate, delimiter)
    _refuse_rows_that_are_not_samples(path, source)
    return source


def _explain_broken_row(path: PathLike, text: str, delimiter: str, header: Record) -> None:
    for record in records(text, delimiter):
        if record.line > header.line and not record.extent <= header.extent <= len(record.cells):
            hint = "; is a quote left open?" if record.last_line > record.line else ""
            raise InputError(
                f"{path}: line {record.line} has {len(record.cells)} cell(s), but the header on line "
                f"{header.line} has {header.extent} (split at {delimiter!r}){hint}"
            )


def _refuse_rows_that_are_not_samples(path: PathLike, source: Source) -> None:
    """A second header or a row of totals would pass for one more sample."""
    named = [(index, name) for index, name in enumerate(source.columns) if name]
    same = " AND ".join(f"{trimmed(f'c{index}')} = {_literal(name)}" for index, name in named)
    if (
        row := source.database.execute(f"SELECT min(rowid) FROM cells WHERE {same}").fetchone()[0]
    ) is not None:
        raise InputError(f"{path}: {source.locate(row)} repeats the header; remove it")
    last = source.database.execute("SELECT rowid, c0 FROM cells ORDER BY rowid DESC LIMIT 1").fetchone()
    if last and _TOTAL.fullmatch((last[1] or "").strip()):
        alike = source.database.execute(f"SELECT count(*) FROM cells WHERE c0 = {_literal(last[1])}")
        if alike.fetchone()[0] == 1:
            raise InputError(f"{path}: {source.locate(last[0])} is a row of totals; remove it")
