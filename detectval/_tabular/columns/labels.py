"""Cells as text, and as classes or ids."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array, text_array
from detectval._tabular.columns.numbers import NumberHabits, read_numbers
from detectval._tabular.columns.queries import StoredColumn

_WHOLE = r"[-+]?(0|[1-9]\d{0,17})([.,]0+)?"  # not 007: leading zeros make it a name
_SCIENTIFIC = r"-?\d\.\d+[eE]\+0\d"  # as numpy.savetxt writes whole numbers
_NO_VALUE = "('nan', '<na>', '#n/a', 'null')"
_NO_NUMBER = "('na', 'n/a', 'none', '-', '?')"  # among text these can be names


def read_texts(column: StoredColumn, missing: str | None) -> Array:
    if missing is None:
        column.refuse(f"{column.cell} IS NULL")
    return text_array(np.ma.filled(column.fetch(column.cell), missing or ""))


def read_labels(column: StoredColumn, habits: NumberHabits) -> Array:
    cell = column.cell
    column.refuse(f"{cell} IS NULL OR lower({cell}) IN {_NO_VALUE}", "a missing value")
    whole = column.matches(_WHOLE)
    if _are_all(column, whole):
        return column.fetch(f"CAST(regexp_extract({cell}, '[-+]?\\d+') AS BIGINT)")
    if column.always(column.matches(_SCIENTIFIC)):
        numbers = read_numbers(column, habits)
        if (numbers == np.floor(numbers)).all():
            return numbers.astype(np.int64)
    if _are_all(column, f"lower({cell}) IN ('true', 'false')"):
        return column.fetch(f"lower({cell}) = 'true'")
    return text_array(column.fetch(rf"regexp_replace(nfc_normalize({cell}), '^(-?\d+)\.0+$', '\1')"))


def _are_all(column: StoredColumn, of_a_kind: str) -> bool:
    """Whether the cells are of one kind. Among such cells, a word like NA is refused as a missing value."""
    if not column.always(f"{of_a_kind} OR lower({column.cell}) IN {_NO_NUMBER}") or not column.first(
        of_a_kind
    ):
        return False
    column.refuse(f"NOT {of_a_kind}", "a missing value")
    return True
