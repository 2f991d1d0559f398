"""Lists of numbers in cells, as JSON, Python, NumPy and PyTorch print them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detectval._arrays import Array
from detectval._tabular.columns.queries import StoredColumn

_PRINTED_LIST = r"(?s)^\s*[\w.]*[\[(].*\d.*[\])]\s*$"
_WRAPPING = r",\s*\w+=[^,)]*|[A-Za-z][\w.]*\(|[\[\]()]"  # dtype=float32, np.float32( and brackets
_BARE_LIST = r"^\s*([-+.\deE]+((\s+[-+.\deE]+)+|(\s*,\s*[-+.\deE]+)+))\s*$"  # parted by spaces or by commas
_WRAPPED = r"^\s*(?:tensor|array|n(?:um)?py?\.\w+)\(\[?\s*([-+.\w]*\w)\.?\s*\]?(?:,\s*\w+=[^)]*)?\)\s*$"
_ROWS_GLIMPSED = 100


def unwrapped(column: StoredColumn) -> StoredColumn:
    """With `tensor(3.)` and `np.float32(0.5)` as 3 and 0.5, which is what a forgotten `.item()` leaves."""
    text = f"{column.raw}::VARCHAR"
    if not column.first(f"rowid < {_ROWS_GLIMPSED} AND regexp_matches({text}, '{_WRAPPED}')"):
        return column
    return replace(column, raw=f"regexp_replace({text}, '{_WRAPPED}', '\\1')")


def holds_lists(column: StoredColumn) -> bool:
    """By the first row. `(5)` is no list, since it may be a negative amount."""
    items = _items(column, _PRINTED_LIST)
    is_list = f"len({items}) > 1 OR (len({items}) = 1 AND contains({column.cell}, '['))"
    return column.first(f"CASE WHEN rowid = 0 THEN {is_list} END") is not None


def read_lists(column: StoredColumn, missing: float | None) -> Array:
    items, is_empty = _items(column, f"{_PRINTED_LIST}|{_BARE_LIST}"), f"{column.cell} IS NULL"
    if missing is None:
        column.refuse(is_empty)
    lengths = np.ma.filled(column.fetch(f"CASE WHEN {is_empty} THEN 0 ELSE len({items}) END"), -1)
    values, filled = column.fetch(f"unnest({items})"), lengths > 0
    if (lengths < 0).any() or not np.isfinite(values).all():
        finite = f"len([item FOR item IN {items} IF isfinite(item)])"
        column.refuse(f"NOT coalesce({finite} = len({items}), {is_empty})", "not a list of finite numbers")
    width = int(lengths[filled.argmax()]) if filled.any() else 0
    if (odd := (lengths != width) & (filled | (missing is None))).any():
        column.refuse(f"rowid = {odd.argmax()}", f"not a list of {width} numbers like the first")
    matrix = np.full((len(lengths), width), missing or 0.0, np.float64)
    matrix[filled] = values.reshape(filled.sum(), width)
    return matrix


def _items(column: StoredColumn, pattern: str) -> str:
    """SQL for a cell as a flat list of numbers, or NULL. Only what DuckDB cannot cast is taken apart."""
    text = f"{column.raw}::VARCHAR"
    bare = f"trim(regexp_replace({text}, '{_WRAPPING}', ' ', 'g'), ' ,\t\n')"
    words = rf"regexp_split_to_array({bare}, '\s*,\s*|\s+')"
    printed = f"CASE WHEN regexp_matches({text}, '{pattern}') THEN {_as_numbers(words)} END"
    return f"coalesce({_as_numbers(column.raw)}, {printed})"


def _as_numbers(expression: str) -> str:
    items = f"TRY_CAST({expression} AS DOUBLE[])"  # an item that is no number becomes NULL
    return f"CASE WHEN NOT list_contains(list_transform({items}, lambda x: x IS NULL), true) THEN {items} END"
