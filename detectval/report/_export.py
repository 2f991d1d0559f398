"""A result as a page, as figures and as CSV."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectval._files import PathLike, write_atomically
from detectval.errors import Decision, Notice
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._sections import full_page_of


def html(
    result: Any,
    *,
    title: str | None = None,
    warnings: Iterable[Notice] = (),
    reading: Iterable[Decision] = (),
) -> str:
    """Return a self-contained page, to save as UTF-8. `warnings` and `reading` add to the result's own."""
    from detectval.report._renderers.html import render

    page = full_page_of(result, reading)
    notices = list(dict.fromkeys([*warnings, *page.warnings]))
    return render(replace(page, title=title or page.title, warnings=notices))


def save_plots(result: Any, folder: PathLike) -> list[Path]:
    """Write each figure of the result's page as a PNG file, and return their paths."""
    from detectval.report._renderers.figures import png_files

    files = {Path(folder, name): content for name, content in png_files(full_page_of(result)).items()}
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def save_csv(result: Any, path: PathLike) -> None:
    """Write the main table, which is per class where there are classes, with its numbers unrounded."""
    table = full_page_of(result).export
    write_atomically(path, csv_bytes(table.headers, table.rows))
