"""A table as CSV, in which users' names stay text."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from detectval._text import printable

# What a spreadsheet would work out. A signed number, such as the class -1, is harmless.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)\s*[=+\-@＝＋－＠]")


def csv_bytes(headers: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Return a table as CSV. Numbers are unrounded, and undefined ones are empty."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(_field, row) for row in chain([headers], rows)
    )
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads UTF-8


def _field(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if _FORMULA.match(text) else text
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
