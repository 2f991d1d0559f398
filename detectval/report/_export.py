"""A result as a page, as figures and as CSV."""

from __future__ import annotations

import csv
import io
import math
import re
import warnings as python_warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectval._files import PathLike, write_atomically
from detectval._text import printable
from detectval.analysis import Analysis, Comparison, Tuning
from detectval.analysis.internal import AnalyzedRun
from detectval.classification import ClassificationResult
from detectval.detection import Evaluation, ProtocolComparison
from detectval.errors import InputError, Notice, warn
from detectval.inference import Run, Speed
from detectval.ranking import RankingResult
from detectval.regression import RegressionResult
from detectval.report._figures import MISSING_GLYPH, png
from detectval.report._html import render
from detectval.report._page import Chart, Gallery, Page
from detectval.report._page_decision import comparison_page, tuning_page
from detectval.report._page_detection import detection_page, protocols_page
from detectval.report._page_speed import run_page, speed_page
from detectval.report._page_tabular import classification_page, ranking_page, regression_page

_PAGES: dict[type, Callable[[Any], Page]] = {
    Evaluation: detection_page,
    Analysis: detection_page,
    ProtocolComparison: protocols_page,
    Run: run_page,
    AnalyzedRun: lambda both: replace(run_page(both.run, both.analysis), warnings=both.warnings),
    Speed: speed_page,
    Comparison: comparison_page,
    Tuning: tuning_page,
    ClassificationResult: classification_page,
    RankingResult: ranking_page,
    RegressionResult: regression_page,
}
# What a spreadsheet would work out. A signed number, such as the class -1, is harmless.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)\s*[=+\-@＝＋－＠]")


def _page_of(result: Any) -> Page:
    for kind, build in _PAGES.items():
        if isinstance(result, kind):
            return build(result)
    known = ", ".join(kind.__name__ for kind in _PAGES if kind is not AnalyzedRun)
    raise InputError(f"there is no report for {type(result).__name__}, only for {known}")


def html(result: Any, *, title: str | None = None, warnings: Iterable[Notice] = ()) -> str:
    """One self-contained page, to be saved as UTF-8. `warnings` are shown along with the result's own."""
    page = _page_of(result)
    notices = list(dict.fromkeys([*warnings, *page.warnings]))
    return render(replace(page, title=title or page.title, warnings=notices))


def save_plots(result: Any, folder: PathLike) -> list[Path]:
    """Write each figure of the result's page as a PNG file, and return their paths."""
    blocks = [block for section in _page_of(result).sections for block in section.blocks]
    with python_warnings.catch_warnings(record=True) as caught:
        python_warnings.filterwarnings("always", MISSING_GLYPH)
        files = {
            Path(folder, f"{each.name}.png"): png(each)
            for each in blocks
            if isinstance(each, Chart | Gallery)
        }
    others = [each for each in caught if not re.match(MISSING_GLYPH, str(each.message))]
    for each in others:
        python_warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    if len(others) < len(caught):
        warn(
            "plot-font-missing",
            "some characters of names are drawn as boxes, for lack of a font; the HTML report shows them. "
            "For Chinese, Japanese or Korean, install Noto Sans CJK and delete matplotlib's font cache",
        )
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def save_csv(result: Any, path: PathLike) -> None:
    """Write the main table, which is per class where there are classes, with its numbers unrounded."""
    table, text = _page_of(result).export, io.StringIO()
    rows = ([_field(value) for value in row] for row in (table.headers, *table.rows))
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    write_atomically(path, f"\ufeff{text.getvalue()}")  # without the mark, Excel misreads UTF-8


def _field(value: Any) -> Any:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if _FORMULA.match(text) else text
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
