"""A plain CSV file, read by the scanner in a tenth of the time that the general reader of tables takes.

It gives exactly what that reader would. A file or a column about which that reader might have to decide or
report anything is left to it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array, text_array
from detectval._files import reading, text_encoding
from detectval._tabular import InputTable
from detectval._tabular.cells import SPACES, LoadedCells
from detectval._tabular.columns import WRAPPED
from detectval._tabular.delimited import LAST_ROWS_SEARCHED, summary_name
from detectval._tabular.loading import load_file
from detectval.data._file_names import composed, suffix_of
from detectval.data._ids import take_ids
from detectval.formats._scanner.cells import Cells, scan_cells

_HEADER = re.compile(r'[^\n\r\0",;|\t]+(,[^\n\r\0",;|\t]+)+(?=\n)')
_SURELY_DECIMAL, _SURELY_GROUPED = re.compile(rb",0\.[0-9]+[,\n]"), re.compile(rb"\.[0-9]{3}\.[0-9]{3}")
_WHOLE = re.compile(r"0|[1-9][0-9]{0,17}")
# Too long for a word such as "false" or "null", and with a letter that no number has, or a leading zero.
_NAME = re.compile(r"(?=.{6})(?!.*\)$)(.*[a-df-zA-DF-Z].*|0[0-9]+)")
_LONGEST_HEADER = 1 << 16


def read_plain_table(path: Path) -> InputTable | None:
    """Return the table, or None unless it is commas between unquoted cells, with a column of numbers."""
    if suffix_of(path) != ".csv" or not text_encoding().startswith("utf-8") or not path.is_file():
        return None
    with reading(path):
        content = path.read_bytes()
    if not content.isascii() and content.decode(errors="ignore").encode() != content:
        return None
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    content = content if content.endswith(b"\n") else content + b"\n"
    if not (header := _HEADER.match(content[:_LONGEST_HEADER].decode(text_encoding(), "ignore"))):
        return None
    columns = tuple(name.strip(SPACES) for name in header[0].split(","))
    if not all(columns) or not (_SURELY_DECIMAL.search(content) or not _SURELY_GROUPED.search(content)):
        return None
    cells = scan_cells(content, len(columns))
    return (
        None if cells is None or _may_hold_other_rows(cells, columns) else _PlainTable(path, columns, cells)
    )


def _may_hold_other_rows(cells: Cells, columns: Sequence[str]) -> bool:
    """Return whether a row may be blank, repeat the header, or sum up the others."""
    count = cells.numbers.shape[1]
    full = {
        name: column
        for name, column in zip(columns, cells.numbers, strict=True)
        if not np.isnan(column).any()
    }
    if not count or not any(name[0].isalpha() for name in full):
        return True
    if any(summary_name(cells.row(row)) for row in (0, *range(max(count - LAST_ROWS_SEARCHED, 0), count))):
        return True
    with np.errstate(all="ignore"):
        return any(
            np.isclose(column[row], column[:row].sum(), atol=1) and column[:row].min() < column[:row].max()
            for column in full.values()
            for row in range(max(count - 2, 1), count)
        )


class _PlainTable(InputTable):
    def __init__(self, path: Path, columns: tuple[str, ...], cells: Cells) -> None:
        self.path, self.columns, self._cells = path, columns, cells
        self._length = cells.numbers.shape[1]
        self._spelt: dict[str, tuple[list[str], Array]] = {}

    @cached_property
    def _source(self) -> LoadedCells:  # type: ignore[override]
        return load_file(self.path)._replace(columns=self.columns)

    def place(self, row: int) -> str:
        return f"{self.path}: line {row + 2}"

    def renamed(self, columns: Sequence[str]) -> InputTable:
        return _PlainTable(Path(self.path), tuple(columns), self._cells)

    def records(self, limit: int | None = None) -> list[dict[str, Any]]:
        rows = map(self._cells.row, range(len(self))[:limit])
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def text(self, column: str, *, missing: str | None = None) -> Array:
        texts, codes = self._spellings(column)
        if (missing is None and "" in texts) or any(re.match(WRAPPED, text) for text in texts if "(" in text):
            return super().text(column, missing=missing)
        return take_ids(text_array([text or missing or "" for text in texts]), codes)

    def labels(self, column: str) -> Array:
        texts, codes = self._spellings(column)
        if all(map(_WHOLE.fullmatch, texts)):
            return np.array(list(map(int, texts)), np.int64)[codes]
        if all(_NAME.fullmatch(text) and text == composed(text) for text in texts):
            return self.text(column)
        return super().labels(column)

    def numbers(self, column: str, *, missing: float | None = None) -> Array:
        index = self._index(column)
        numbers, starts = self._cells.numbers[index], self._cells.starts
        if not (is_other := np.isnan(numbers)).any():
            return numbers.copy()
        if missing is None or (starts[index + 1] - starts[index] > 1)[is_other].any():
            return super().numbers(column, missing=missing)
        return np.where(is_other, missing, numbers)

    def _spellings(self, column: str) -> tuple[list[str], Array]:
        if column not in self._spelt:
            texts, codes = self._cells.spellings(self._index(column))
            self._spelt[column] = [text.strip(SPACES) for text in texts], codes
        return self._spelt[column]
