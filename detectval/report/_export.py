"""A result as a page, as figures and as CSV."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from detectval._files import PathLike, write_atomically
from detectval.errors import Decision, Notice
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._sections import full_page_of


def html(
    result: object,
    *,
    title: str | None = None,
    warnings: Iterable[Notice] = (),
    reading: Iterable[Decision] = (),
) -> str:
    """Return a result's report as one self-contained page, to save as UTF-8.

    Parameters
    ----------
    result : object
        What a call such as `evaluate`, `analysis.compare` or `inference.run` returns. A detector's mistakes
        are analysed if the result does not hold that already.
    title : str, optional
        The page's heading.
    warnings, reading : iterable, optional
        Warnings and decisions to show beside the result's own.

    Examples
    --------
    >>> import detectval as dv
    >>> result = dv.evaluate("assets/sample/instances.json", "assets/sample/results.json")
    >>> "Night shift" in dv.report.html(result, title="Night shift")
    True
    """
    from detectval.report._renderers.html import render

    page = full_page_of(result, reading)
    notices = list(dict.fromkeys([*warnings, *page.warnings]))
    return render(replace(page, title=title or page.title, warnings=notices))


def save_plots(result: object, folder: PathLike) -> list[Path]:
    """Write each figure of the result's page as a PNG file, and return their paths."""
    from detectval.report._renderers.figures import png_files

    files = {Path(folder, name): content for name, content in png_files(full_page_of(result)).items()}
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def save_csv(result: object, path: PathLike) -> None:
    """Write the main table, which is per class where there are classes, with its numbers unrounded."""
    table = full_page_of(result).export
    write_atomically(path, csv_bytes(table.headers, table.rows))
