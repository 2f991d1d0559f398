"""Table files and data frames into cells. A file's suffix chooses its loader."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path

from detectval._files import PathLike, gunzip, reading, text_encoding
from detectval._tabular.loading.cells import LoadedCells, staged, store
from detectval._tabular.loading.delimited import load_delimited
from detectval._tabular.loading.json_records import load_json
from detectval._tabular.loading.spreadsheets import load_spreadsheet
from detectval.errors import InputError

_NOT_TABLES = (".zip", ".bz2", ".xz", ".zst", ".npy", ".npz", ".pkl", ".feather", ".numbers")


def _load_parquet(path: PathLike, content: bytes) -> LoadedCells:
    with staged(path, content) as (database, file):
        names = store(database, "cells", f"read_parquet({file}, hive_partitioning = false)")
    return LoadedCells(database, tuple(name.strip() for name in names), lambda row: f"row {row + 1}")


_OF_BYTES: dict[str, Callable[[PathLike, bytes], LoadedCells]] = {
    **dict.fromkeys((".parquet", ".pq"), _load_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), load_spreadsheet),
}
_OF_TEXT: dict[str, Callable[[PathLike, str], LoadedCells]] = {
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
        if suffix in _OF_BYTES:
            return _OF_BYTES[suffix](path, content)
        text = io.TextIOWrapper(io.BytesIO(content), text_encoding()).read()
        del content
        if "\0" in text:  # UTF-16 without its mark, or no text at all
            raise UnicodeError("it holds zero bytes; if it is Parquet or Excel, give it that suffix")
    if not text.strip(' \t\n,;|"'):
        raise InputError(f"{path}: is empty")
    return _OF_TEXT.get(suffix, load_delimited)(path, text)
