"""A page as one HTML file."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from detectval._document import plain
from detectval._text import printable
from detectval._version import __version__
from detectval.report._page import Block, Chart, Facts, Gallery, Page, Readout, Table
from detectval.report._pictures.picture import CANVAS, STYLES, Picture, PictureMark, is_region
from detectval.report._wording import UNDEFINED, Bar, cell

if TYPE_CHECKING:
    from PIL import Image

    from detectval.detection import PRCurve

_JPEG_QUALITY = 72
_VALUES_SHOWN = 20
_NOTEBOOK_ROWS = 300  # a notebook saves its output
_SPARKLINE_SIZE = (50, 16)
_SPARKLINE_STEP = 4
_MOST_READ_OUT = 1500  # classes, each of which adds half a kilobyte
_HALF_CARD_CHARACTERS = 66
_WRAPPED_CHARACTERS = 28  # a longer cell takes more lines
_COLUMN_PADDING = 2  # in characters
_BAR_CHARACTERS = 8


class Card(NamedTuple):
    block: Block
    is_wide: bool
    pictures: Sequence[Picture] = ()


def render(page: Page) -> str:
    from detectval.report._renderers.figures import svg

    script = _asset("page.js")
    sections = {
        section.title: _cards(section.blocks) for section in page.sections if section.only_in != "terminal"
    }
    return (
        _environment()
        .get_template("page.html.jinja")
        .render(
            page=page,
            sections={title: cards for title, cards in sections.items() if cards},
            settings=Facts("", dict(_flat(plain(page.settings)))),
            svg=lambda chart: Markup(svg(chart)),
            style=Markup(_asset("page.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
        )
    )


def fragment(blocks: Sequence[Table | Facts], page: Page | None = None) -> str:
    """Return HTML for a notebook's cell. It has no script, and its style reaches nothing else."""
    shown = [_first_rows(each) if isinstance(each, Table) else each for each in blocks]
    return _environment().get_template("notebook.html.jinja").render(shown=shown, page=page)


def _first_rows(table: Table) -> Table:
    if len(table.rows) <= _NOTEBOOK_ROWS:
        return table
    note = f"These are the first {_NOTEBOOK_ROWS} of {len(table.rows):,} rows. {table.note}"
    return replace(table, rows=table.rows[:_NOTEBOOK_ROWS], note=note)


def _cards(blocks: Sequence[Block]) -> list[Card]:
    cards = []
    for block in blocks:
        if isinstance(block, Gallery) and (pictures := block.pictures()):
            cards.append(Card(block, True, pictures))
        elif isinstance(block, Chart | Facts | Readout):
            cards.append(Card(block, isinstance(block, Readout)))
        elif (table := block.stand_in if isinstance(block, Gallery) else block).rows:
            cards.append(Card(table, _is_wide(table)))
    return cards


def _is_wide(table: Table) -> bool:
    """Return whether it needs more than half of the page. A header may wrap, but only between its words."""
    width = 0
    for header, column in zip(
        table.headers, zip(*filter(None, [*table.rows, table.total]), strict=True), strict=True
    ):
        longest = min(max(map(len, [*header.split(), *map(cell, column)])), _WRAPPED_CHARACTERS)
        width += longest + _COLUMN_PADDING + _BAR_CHARACTERS * isinstance(column[0], Bar)
    return width > _HALF_CARD_CHARACTERS


def _asset(name: str) -> str:
    return files(__package__).joinpath(f"web/{name}").read_text(encoding="utf-8")


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.globals |= {"styles": STYLES, "canvas": CANVAS}
    environment.filters |= {
        "cell": _cell,
        "sparkline": _sparkline,
        "jpeg": _jpeg,
        "kind": lambda block: type(block).__name__,
        "largest_first": _largest_first,
        "paths": _paths,
        "readout": _readout,
        "g": "{:.6g}".format,
    }
    return environment


def _cell(value: Any) -> str:
    if isinstance(value, Bar) and not math.isnan(value):
        return Markup(f'<i class="bar" style="--part:{value:.0%}"></i>{cell(value)}')
    return cell(value)


def _sparkline(curve: PRCurve | None) -> str:
    if curve is None:
        return ""
    width, height = _SPARKLINE_SIZE
    points = zip((curve.recall * width).tolist(), ((1 - curve.precision) * height).tolist(), strict=True)
    line = " ".join(f"{x:.3g},{y:.1f}" for x, y in list(points)[::_SPARKLINE_STEP])
    return Markup(f'<svg viewBox="0 0 {width} {height}"><path d="M0,{height} {line} V{height}z"/></svg>')


def _largest_first(picture: Picture) -> list[tuple[str, PictureMark]]:
    """Return the marks with their styles, in an order that leaves each one open to the pointer."""
    marks = [(style, mark) for style, own in picture.marks.items() for mark in own]
    return sorted(marks, key=lambda each: -each[1].bounds.width * each[1].bounds.height)


def _paths(mark: PictureMark) -> dict[str, str]:
    """Return SVG's path data, by the class that styles it. A dot is a line of no length with a round cap."""
    paths: dict[str, str] = defaultdict(str)
    strokes = "region" if is_region(mark.lines) else "line"
    for line in mark.lines:
        points = " ".join(f"{x:.5g},{y:.5g}" for x, y in line.tolist())
        paths["dot" if len(line) == 1 else strokes] += f"M{points}h0"
    return paths


def _readout(block: Readout) -> str:
    """Return the counts as JSON for the page's script: all classes together, and then the commonest."""
    counts = block.counts()
    columns = counts.objects, counts.tp, counts.fp
    commonest = [at for at in (-counts.objects).argsort(kind="stable")[:_MOST_READ_OUT] if counts.objects[at]]
    rows = [["all classes", *(column.sum(axis=0).tolist() for column in columns)]]
    rows += [[printable(counts.names[at]), *(column[at].tolist() for column in columns)] for at in commonest]
    content = {"scores": counts.scores.tolist(), "start": block.score_threshold, "rows": rows}
    return json.dumps(content, separators=(",", ":"))


def _jpeg(pixels: Image.Image) -> Markup:
    data = io.BytesIO()
    pixels.save(data, "JPEG", quality=_JPEG_QUALITY)
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}")


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", _setting(value)


def _setting(value: Any) -> str:
    if isinstance(value, list):
        parts = [
            f"({_setting(each)})" if isinstance(each, list) else _setting(each)
            for each in value[:_VALUES_SHOWN]
        ]
        return ", ".join(parts) + (
            f" and {len(value) - len(parts):,} more" if len(value) > len(parts) else ""
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return UNDEFINED if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
