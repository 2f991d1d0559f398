"""What `report` offers the other packages of detectval. None of it is public."""

from __future__ import annotations

from typing import Any

from detectval.report._renderers import terminal
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._sections import page_of

__all__ = ["csv_bytes", "text_of"]


def text_of(result: Any) -> str:
    """Any result, as a terminal shows it."""
    return terminal.render(page_of(result))


# The commands that do not call `text_of` yet.
analysis_text = classification_text = comparison_text = evaluation_text = protocols_text = text_of
ranking_text = regression_text = run_text = speed_text = tuning_text = text_of
