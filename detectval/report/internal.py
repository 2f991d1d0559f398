"""What `report` offers the other packages of detectval. None of it is public."""

from __future__ import annotations

from typing import Any

from detectval.report._page import without_figures
from detectval.report._renderers import terminal
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._sections import has_page, page_of

__all__ = ["csv_bytes", "notebook_html", "text_of"]


def text_of(result: Any) -> str:
    """Any result, as a terminal shows it."""
    return terminal.render(page_of(result))


def notebook_html(result: Any) -> str | None:
    """The terminal's tables, for `_repr_html_`. With None, a notebook falls back on `repr`."""
    from detectval.report._renderers.html import fragment

    if has_page(result):
        page = page_of(result)
        return fragment(page.brief, page)
    from detectval.report._sections.parts import PARTS

    describe = PARTS.get(type(result).__name__)
    shown = without_figures(describe(result)) if describe else []
    return fragment(shown) if shown else None


# The commands that do not call `text_of` yet.
analysis_text = classification_text = comparison_text = evaluation_text = protocols_text = text_of
ranking_text = regression_text = run_text = speed_text = tuning_text = text_of
