"""JSON objects, one a row: a list of them, or one on each line."""

from __future__ import annotations

import re
from itertools import islice
from typing import Any

from detectval._files import PathLike
from detectval._tabular.loading.cells import LoadedCells, literal, staged
from detectval.errors import InputError

_SHAPES = "a table is a list of objects, or has one on each line, as pandas writes with orient='records'"


def load_json(path: PathLike, text: str) -> LoadedCells:
    is_list = re.match(r"\s*\[", text) is not None

    def locate(row: int) -> str:
        if is_list:
            return f"record {row + 1}"
        filled = (number for number, line in enumerate(text.split("\n"), 1) if line.strip())
        return f"line {next(islice(filled, row, None), '?')}"

    layout = "format = 'array'" if is_list else "format = 'newline_delimited', ignore_errors = true"
    with staged(path, text.encode()) as (database, file):
        # Objects are taken apart here: left to guess types, DuckDB would turn ids into dates and UUIDs.
        database.execute(f"CREATE TABLE objects AS FROM read_json_objects({file}, {layout})")
        wrong = "SELECT min(rowid) FROM objects WHERE json_type(json) IS DISTINCT FROM 'OBJECT'"
        if (row := database.execute(wrong).fetchone()[0]) is not None:
            raise InputError(f"{path}: {locate(row)} is not a JSON object; {_SHAPES}")
        if not is_list and _is_one_object_of_columns(database):
            raise InputError(f"{path}: is one object that holds whole columns; {_SHAPES}")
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


def _is_one_object_of_columns(database: Any) -> bool:
    objects = database.execute("SELECT json_type(json, '$.*') FROM objects LIMIT 2").fetchall()
    return len(objects) == 1 and set(objects[0][0]) in ({"ARRAY"}, {"OBJECT"})
