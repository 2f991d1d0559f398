"""Plain-text tables. They never wrap or cut a cell, so they read the same in a terminal and a log."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

from detectval._text import printable

UNDEFINED = "-"


def cell(value: object, digits: int = 3) -> str:
    """Counts get separators, fractions `digits` places, and undefined values a dash."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        return UNDEFINED if math.isnan(value) else f"{float(value):.{digits}f}"
    return UNDEFINED if value is None else printable(value)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> str:
    """The first `text_columns` are aligned left, the rest right."""
    lines = [[cell(value) for value in row] for row in (headers, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(_aligned(line, widths, text_columns) for line in lines)


def _aligned(cells: list[str], widths: list[int], text_columns: int) -> str:
    padded = []
    for column, (text, width) in enumerate(zip(cells, widths, strict=True)):
        padding = " " * (width - _width(text))
        padded.append(text + padding if column < text_columns else padding + text)
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
