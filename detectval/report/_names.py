"""Users' names, made short enough for a figure."""

from __future__ import annotations

from rich.cells import cell_len, set_cell_size

from detectval._text import printable

NAME_WIDTH = 22


def short(name: object, width: int = NAME_WIDTH) -> str:
    """Cut in the middle, since names such as paths often differ only at their end."""
    text = printable(name)
    if cell_len(text) <= width:
        return text
    half = (width - 1) // 2
    return f"{set_cell_size(text, half).rstrip()}…{set_cell_size(text[::-1], half)[::-1].lstrip()}"
