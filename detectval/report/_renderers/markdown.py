"""A page's summary as Markdown, for a pull request or a job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from detectval._text import printable
from detectval.report._page import Page, Table
from detectval.report._wording import cell

_MOST_ROWS = 20
# Markup, and what GitHub or GitLab would turn into a link, a mention, a reference, an emoji or a formula.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&@#$~!{}]|\b_|_\b|:.*[:/]|www\.|gh-\d|\B%\S", re.IGNORECASE)
_LIST_MARK = re.compile(r"^(\d*)([-+]|(?<=\d)[.)](?= |$))")


def render(page: Page, gates: Mapping[str, bool]) -> str:
    parts = [
        f"### {_inline(page.title)}",
        _paragraph(page.verdict),
        _bullets(
            f"{'Gate passed:' if passed else '**Gate FAILED:**'} {_inline(text)}"
            for text, passed in gates.items()
        ),
        *(f"> **Warning:** {_inline(each.message)} ({_inline(each.code)})" for each in page.warnings),
        _table(Table(page.scope, ["", "value", ""], page.tiles, text_columns=3)) if page.tiles else "",
        *map(_table, page.headline),
        _bullets(map(_paragraph, page.findings)),
        _paragraph(" ".join(page.read_as)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _inline(text: str) -> str:
    """Return text that shows as it is. Only a code span does that: a backslash does not stop a mention."""
    return " ".join(_code(word) if _ACTIVE.search(word) else word for word in printable(text).split())


def _code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"


def _paragraph(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", _inline(text))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _table(table: Table) -> str:
    table = table.first_rows(min(table.terminal_rows or _MOST_ROWS, _MOST_ROWS))
    lines = [
        [_inline(cell(value)).replace("|", r"\|") for value in row]
        for row in (table.headers, *table.rows, table.total)
        if row
    ]
    lines.insert(1, ["---" if at < table.text_columns else "---:" for at in range(len(table.headers))])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [_paragraph(table.title), grid, _paragraph(table.note)]))
