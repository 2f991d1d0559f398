"""Preparing an .xlsx file for calamine, which copies a shared text into each cell and fills every gap."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections import Counter

from detectval._files import PathLike, require_within_limit
from detectval.errors import InputError

_CELL = re.compile(rb'(<(?:\w+:)?c\s[^>]*?\br=")([A-Z]{1,3})([0-9]{1,7})"')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
_USE_OF_TEXT = re.compile(rb"""\bt=["']s["'][^>]*>\s*<(?:\w+:)?v>\s*([0-9]{1,9})""")
CELL_BYTES = 32  # what calamine takes for each place in a sheet
_SPARSE = 16  # places in the sheet for each cell


def without_gaps(path: PathLike, content: bytes) -> tuple[bytes, list[int] | None]:
    """Return the workbook with far-off cells moved in, and then the old number of each row.

    Fail if it expands beyond the limit. Workbooks of other kinds are returned as they are.
    """
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content, None
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            size = sum(each.file_size for each in book.infolist())
            require_within_limit(path, size, packed=len(content))
            parts = {name: book.read(name) for name in book.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error
    sheets = [name for name in parts if "worksheets/" in name.lower() and name.lower().endswith(".xml")]
    require_within_limit(path, size + _size_of_texts(parts, sheets), packed=len(content))

    cells = [found.group(2, 3) for name in sheets for found in _CELL.finditer(parts[name])]
    columns = sorted({column for column, _ in cells}, key=lambda letters: (len(letters), letters))
    rows = sorted({int(row) for _, row in cells})
    if not cells or _column_number(columns[-1]) * rows[-1] < _SPARSE * len(cells):
        return content, None
    require_within_limit(path, len(columns) * len(rows) * CELL_BYTES, packed=len(content))
    new_columns = {old: _column_letters(number) for number, old in enumerate(columns, 1)}
    new_rows = {old: number for number, old in enumerate(rows, 1)}
    for name in sheets:
        parts[name] = _CELL.sub(
            lambda cell: b'%s%s%d"' % (cell[1], new_columns[cell[2]], new_rows[int(cell[3])]), parts[name]
        )
    with zipfile.ZipFile(moved := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, part)
    return moved.getvalue(), rows


def _size_of_texts(parts: dict[str, bytes], sheets: list[str]) -> int:
    """Return the bytes that the shared texts take, once each cell has its own copy."""
    shared = b"".join(part for name, part in parts.items() if name.lower().endswith("sharedstrings.xml"))
    lengths = dict(enumerate(map(len, _SHARED_TEXT.split(shared)[1:])))
    uses = Counter(index for name in sheets for index in _USE_OF_TEXT.findall(parts[name]))
    return sum(lengths.get(int(index), 0) * count for index, count in uses.items())


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> bytes:
    rest, last = divmod(number - 1, 26)
    return (_column_letters(rest) if rest else b"") + bytes([ord("A") + last])
