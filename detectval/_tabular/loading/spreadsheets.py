"""Excel and OpenDocument workbooks. A sheet has titles and totals as a CSV file has, so it is read as one."""

from __future__ import annotations

import csv
import io
from typing import Any

from detectval._files import PathLike
from detectval._tabular.loading.cells import LoadedCells
from detectval._tabular.loading.delimited import load_delimited
from detectval.errors import InputError, warn


def load_spreadsheet(path: PathLike, content: bytes) -> LoadedCells:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error
    if not sheets:
        raise InputError(f"{path}: is empty")
    first, *others = sheets
    if others:
        unread = ", ".join(repr(sheet.name) for sheet in others)
        warn("sheet-unused", f"{path}: only the first sheet, {first.name!r}, is read, and not {unread}")
    text = io.StringIO()
    rows = first.to_python(skip_empty_area=False)  # so that rows keep their numbers
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return load_delimited(path, text.getvalue(), is_sheet=True)


def _as_text(cell: Any) -> str:
    """A workbook holds every number as a float, and shows 7.0 as 7."""
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).replace("\r", "")
