"""A result as a page, as Markdown, as figures and as CSV."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from detectval._files import PathLike, write_atomically
from detectval.errors import Decision, Notice
from detectval.report._page import Page
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._sections import full_page_of, page_of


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

    return render(_headed(full_page_of(result, reading), title, warnings))


def markdown(
    result: object,
    *,
    title: str | None = None,
    warnings: Iterable[Notice] = (),
    reading: Iterable[Decision] = (),
    gates: Mapping[str, bool] | None = None,
) -> str:
    """Return a short summary of a result for a pull request: the verdict and the headline tables.

    Parameters
    ----------
    result, title, warnings, reading
        As in `html`.
    gates : dict, optional
        Conditions to list under the verdict, each with whether it holds.

    Examples
    --------
    >>> import detectval as dv
    >>> result = dv.evaluate("assets/sample/instances.json", "assets/sample/results.json")
    >>> dv.report.markdown(result, title="Night shift").splitlines()[0]
    '### Night shift'
    """
    from detectval.report._renderers.markdown import render

    return render(_headed(page_of(result, reading), title, warnings), gates or {})


def _headed(page: Page, title: str | None, warnings: Iterable[Notice]) -> Page:
    return replace(page, title=title or page.title, warnings=list(dict.fromkeys([*warnings, *page.warnings])))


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
