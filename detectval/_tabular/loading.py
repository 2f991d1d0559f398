"""Loading table files and data frames into cells. A file's suffix chooses its loader."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import signature
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._files import PathLike, decoded, gunzip, json_encoding, reading, require_within_limit
from detectval._tabular.cells import LoadedCells, connect, first_value, literal, sandboxed_database, store
from detectval._tabular.delimited import load_delimited
from detectval.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_JSON_LAYOUTS = (
    "a table is a list of objects, or has one on each line, as pandas writes with orient='records'"
)

_NOT_TABLES = (".zip", ".bz2", ".xz", ".zst", ".npy", ".npz", ".pkl", ".feather", ".numbers")

_VALUE_BYTES = 8  # of a number in memory

_MISSING = ("<NA>", "NaT")  # how pandas prints its own marks


def load_spreadsheet(path: PathLike, content: bytes) -> LoadedCells:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    from detectval._tabular.xlsx import CELL_BYTES, without_gaps

    packed, (content, row_numbers) = len(content), without_gaps(path, content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        # From 0.12 on, which is not made for Python 3.10, calamine warns unless it is given this option.
        options = dict.fromkeys(
            {"load_merged_cells"} & set(signature(book.get_sheet_by_name).parameters), False
        )
        sheets = [sheet for name in visible if (sheet := book.get_sheet_by_name(name, **options)).height]
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error
    if not sheets:
        raise InputError(f"{path}: is empty")
    first, *others = sheets
    if others:
        unread = ", ".join(repr(sheet.name) for sheet in others)
        decide("sheet", first.name, "default", f"{path}: only the first sheet is read, and not {unread}.")
    require_within_limit(path, first.total_height * first.total_width * CELL_BYTES, packed=packed)
    text = io.StringIO()
    rows = first.to_python(skip_empty_area=False)  # so that rows keep their numbers
    csv.writer(text, lineterminator="\n").writerows(map(_sheet_cell_text, row) for row in rows)
    return load_delimited(path, text.getvalue(), sheet_rows=row_numbers or range(1, len(rows) + 1))


def _sheet_cell_text(cell: Any) -> str:
    """Return a cell as the workbook shows it: 7.0 as 7, since it holds every number as a float."""
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).replace("\r", "")


def load_json(path: PathLike, text: str) -> LoadedCells:
    is_list = re.match(r"\s*\[", text) is not None

    def locate(row: int) -> str:
        if is_list:
            return f"record {row + 1}"
        filled = (number for number, line in enumerate(text.split("\n"), 1) if line.strip())
        return f"line {next(islice(filled, row, None), '?')}"

    layout = "format = 'array'" if is_list else "format = 'newline_delimited', ignore_errors = true"
    with sandboxed_database(path, text.encode()) as (database, file):
        # Objects are taken apart here: left to guess types, DuckDB would turn ids into dates and UUIDs.
        database.execute(f"CREATE TABLE objects AS FROM read_json_objects({file}, {layout})")
        wrong = "SELECT min(rowid) FROM objects WHERE json_type(json) IS DISTINCT FROM 'OBJECT'"
        if (row := first_value(database, wrong)) is not None:
            raise InputError(f"{path}: {locate(row)} is not a JSON object; {_JSON_LAYOUTS}")
        if not is_list and _is_one_object_of_columns(database):
            raise InputError(f"{path}: is one object that holds whole columns; {_JSON_LAYOUTS}")
        key_lists = database.execute("SELECT json_keys(json) FROM objects GROUP BY 1 ORDER BY min(rowid)")
        names = list(dict.fromkeys(key for (keys,) in key_lists.fetchall() for key in keys))
        if not names:
            raise InputError(f"{path}: has no columns")
        pointers = ", ".join(literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
        cells = ", ".join(f"fields[{index + 1}] AS c{index}" for index in range(len(names)))
        database.execute(
            f"CREATE TABLE cells AS SELECT {cells} "
            f"FROM (SELECT json_extract_string(json, [{pointers}]) AS fields FROM objects)"
        ).execute("DROP TABLE objects")
    return LoadedCells(database, tuple(name.strip() for name in names), locate)


def _is_one_object_of_columns(database: DuckDBPyConnection) -> bool:
    objects = database.execute("SELECT json_type(json, '$.*') FROM objects LIMIT 2").fetchall()
    return len(objects) == 1 and set(objects[0][0]) in ({"ARRAY"}, {"OBJECT"})


def _load_parquet(path: PathLike, content: bytes) -> LoadedCells:
    with sandboxed_database(path, content) as (database, file):
        scan = f"read_parquet({file}, hive_partitioning = false)"
        footer = f"SELECT sum(greatest(num_values * {_VALUE_BYTES}, total_uncompressed_size))"
        size = first_value(database, f"{footer} FROM parquet_metadata({file})") or 0
        require_within_limit(path, size, packed=len(content))
        # The footer counts a text once, however many rows repeat it.
        kinds = database.sql(f"FROM {scan}").dtypes
        texts = [f"sum(strlen(#{at}))" for at, kind in enumerate(kinds, 1) if str(kind) == "VARCHAR"]
        if texts:
            sums = database.execute(f"SELECT {', '.join(texts)} FROM {scan}").fetchall()[0]
            require_within_limit(path, sum(filter(None, sums)), packed=len(content))
        names = store(database, "cells", scan)
    return LoadedCells(database, tuple(name.strip() for name in names), lambda row: f"row {row + 1}")


_BINARY_LOADERS: dict[str, Callable[[PathLike, bytes], LoadedCells]] = {
    **dict.fromkeys((".parquet", ".pq"), _load_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), load_spreadsheet),
}
_TEXT_LOADERS: dict[str, Callable[[PathLike, str], LoadedCells]] = {
    **dict.fromkeys((".csv", ".tsv"), load_delimited),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), load_json),
}


def load_file(path: PathLike) -> LoadedCells:
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _NOT_TABLES:
        raise InputError(f"{path}: {suffix} files are not read; save it as CSV, Excel, JSON or Parquet")
    with reading(path):
        content = Path(path).read_bytes()
        if name.endswith(".gz"):
            content = gunzip(path, io.BytesIO(content)).getvalue()
        if suffix in _BINARY_LOADERS:
            return _BINARY_LOADERS[suffix](path, content)
        text = decoded(content, json_encoding(content) if _TEXT_LOADERS.get(suffix) is load_json else None)
        del content
        if "\0" in text:  # UTF-16 without its mark, or no text at all
            raise UnicodeError("it holds zero bytes; if it is Parquet or Excel, give it that suffix")
    if not text.strip(' \t\n,;|"'):
        raise InputError(f"{path}: is empty")
    return _TEXT_LOADERS.get(suffix, load_delimited)(path, text)


def load_frame(frame: Any) -> LoadedCells:
    index_names = getattr(getattr(frame, "index", None), "names", ())
    if levels := [name for name in index_names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = (series for _, series in frame.items()) if hasattr(frame, "items") else frame.get_columns()
    names = tuple(str(name).strip() for name in frame.columns)
    return LoadedCells(_database_of(map(_as_cells, columns)), names, lambda row: f"row {row}")


def load_records(
    rows: Sequence[Mapping[str, Any]], locate: Callable[[int], str], delimiter: str
) -> LoadedCells:
    """Load rows that may each have other keys. `delimiter` is that of the text they came from, if any."""
    names = dict.fromkeys(chain.from_iterable(rows))
    columns = (np.array([_frame_cell_text(row.get(name)) for row in rows], object) for name in names)
    return LoadedCells(_database_of(columns), tuple(name.strip() for name in names), locate, delimiter)


def _database_of(columns: Iterable[Array]) -> DuckDBPyConnection:
    database = connect().execute("SET enable_external_access = false")
    arrays = {f"c{index}": column for index, column in enumerate(columns)}
    database.register("frame", arrays or {"c0": np.empty(0)})
    return database.execute("CREATE TABLE cells AS FROM frame").unregister("frame")


def _as_cells(series: Any) -> Array:
    """Return a column of numbers as it is, with its exact values, and any other as text."""
    values = np.asarray(series)
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None)
    return np.array(
        [cell if type(cell) is str else _frame_cell_text(cell) for cell in series.to_list()], object
    )


def _frame_cell_text(cell: Any) -> str:
    cell = _plain(cell)
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, default=lambda item: _plain(item) if hasattr(item, "tolist") else str(item))
    text = str(cell)
    return "" if cell is None or isinstance(cell, bytes) or text in _MISSING or cell != cell else text


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
