"""A page as plain text. Tables never wrap or cut a cell, so they read the same in a terminal and a log."""

from __future__ import annotations

import textwrap

from detectval._text import printable
from detectval.report._page import Facts, Page, Table
from detectval.report._wording import cell

_PROSE_WIDTH = 110
_PLAIN_SIGNS = {" ≥ ": " >= ", " − ": " - ", " × ": " x "}  # a log's encoding may lack them


def render(page: Page) -> str:
    blocks = (_table(each) if isinstance(each, Table) else _facts(each) for each in page.brief)
    findings = "\n".join(map(_prose, page.findings))
    head = "\n".join(map(_prose, [page.scope, *page.read_as]))
    return "\n\n".join(filter(None, [printable(page.verdict), head, *blocks, findings]))


def _plain(text: str) -> str:
    for sign, spelling in _PLAIN_SIGNS.items():
        text = text.replace(sign, spelling)
    return printable(text)


def _prose(text: str) -> str:
    return textwrap.fill(_plain(text), _PROSE_WIDTH, break_long_words=False, break_on_hyphens=False)


def _titled(title: str, lines: list[str], note: str) -> str:
    return "\n".join(filter(None, [_prose(title), *lines, _prose(note)]))


def _facts(facts: Facts) -> str:
    width = max(map(len, facts.lines))
    lines = [f"{label:<{width}}  {printable(text)}" for label, text in facts.lines.items()]
    return _titled(facts.title, lines, facts.note)


def _table(table: Table) -> str:
    table = table.first_rows(table.terminal_rows)
    lines = [
        list(map(_plain, table.headers)),
        *(list(map(cell, row)) for row in (*table.rows, table.total) if row),
    ]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return _titled(table.title, [_aligned(line, widths, table.text_columns) for line in lines], table.note)


def _aligned(cells: list[str], widths: list[int], text_columns: int) -> str:
    padded = []
    for column, (text, width) in enumerate(zip(cells, widths, strict=True)):
        padding = " " * (width - _width(text))
        padded.append(text + padding if column < text_columns else padding + text)
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
