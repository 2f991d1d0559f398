"""A result in a terminal and in a notebook. The terminal must not wait for matplotlib or Jinja."""

from __future__ import annotations

from collections.abc import Sequence

from detectval.errors import Decision
from detectval.report._page import without_figures
from detectval.report._renderers import terminal
from detectval.report._sections import page_maker, page_of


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
