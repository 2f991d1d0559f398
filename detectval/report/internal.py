"""What `report` offers the other packages of detectval. None of it is public."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from detectval.report._page import without_figures
from detectval.report._renderers import terminal
from detectval.report._renderers.spreadsheet import csv_bytes
from detectval.report._sections import page_maker, page_of
from detectval.report._wording import ERROR_MEANINGS

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval.data import Detections
    from detectval.data.internal import Id
    from detectval.errors import Decision

__all__ = ["ERROR_MEANINGS", "csv_bytes", "draw_detections", "notebook_html", "text_of"]


def text_of(result: object, reading: Sequence[Decision] = ()) -> str:
    """Return any result as a terminal shows it."""
    return terminal.render(page_of(result, reading))


def notebook_html(result: object) -> str | None:
    """Return the terminal's tables, for `_repr_html_`. With None, a notebook falls back on `repr`."""
    from detectval.report._renderers.html import fragment

    if page_maker(result):
        page = page_of(result)
        return fragment(page.brief, page)
    from detectval.report._sections.parts import blocks_of

    shown = without_figures(blocks_of(result))
    return fragment(shown) if shown else None


def draw_detections(
    frame: Array, detections: Detections, names: Mapping[Id, str] | Sequence[str] = ()
) -> Array:
    """Return a copy of a BGR frame with each detection's shape, class and score. `names` go by class id."""
    from detectval.report._pictures.frames import drawn

    return drawn(frame, detections, names if isinstance(names, Mapping) else dict(enumerate(names)))
