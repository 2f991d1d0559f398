"""Charts and galleries as SVG and PNG."""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from matplotlib import style
from matplotlib.figure import Figure

from detectval.report._fonts import warn_of_missing_font
from detectval.report._names import short_names
from detectval.report._page import Chart, Gallery, Page
from detectval.report._pictures.picture import Picture
from detectval.report._plots import PLOTS
from detectval.report._plots.axes import CHART_WIDTH, literal
from detectval.report._plots.image import draw_key, draw_picture
from detectval.report._style import GREY, INK

_STYLE = {
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "svg.fonttype": "none",  # text stays text, and the reader's browser has a font for it
    "svg.hashsalt": "detectval",
}
_DPI = 160
_GALLERY_DPI = 110
_TITLE_HEIGHT = 0.3  # inches
_PICTURE_SIZE = (4.2, 3.6)
_GALLERY_COLUMNS = {"photos": 3, "crops": 4, "pairs": 2}
_CAPTION_WIDTH = 50
_MISSING_GLYPH = r"Glyph \d+ .*missing from"
_styling = threading.Lock()  # matplotlib's style belongs to the whole process


@contextmanager
def _house_style() -> Iterator[list[warnings.WarningMessage]]:
    """Draw in our style, and yield the list of matplotlib's complaints about glyphs.

    Its other warnings go on.
    """
    missing: list[warnings.WarningMessage] = []
    with _styling, style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        yield missing
    for each in caught:
        if re.match(_MISSING_GLYPH, str(each.message)):
            missing.append(each)
        else:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def svg(chart: Chart) -> str:
    """Return a chart as an SVG element to put inside a page, whose reader's browser supplies the fonts."""
    text = io.StringIO()
    with _house_style():
        figure = _figure(chart, chart.height)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    element = text.getvalue()[text.getvalue().index("<svg") :]
    # Every chart has the same group ids and the same style sheet, which would hold for the whole page.
    element = re.sub(r'<g id="[^"]*"', "<g", element)
    return re.sub(r"<style.*?</style>", "", element, count=1, flags=re.DOTALL)


def png_files(page: Page) -> dict[str, bytes]:
    """Return each chart and gallery, by the name of its file."""
    files = {}
    with _house_style() as missing_glyphs:
        for block in (block for section in page.sections for block in section.blocks):
            if isinstance(block, Chart):
                figure = _figure(block, block.height + _TITLE_HEIGHT)
                files[f"{block.name}.png"] = _png(figure, block.title, _DPI)
            elif isinstance(block, Gallery) and (pictures := block.pictures()):
                files[f"{block.name}.png"] = _png(
                    _contact_sheet(pictures, _GALLERY_COLUMNS[block.layout]), block.title, _GALLERY_DPI
                )
    if missing_glyphs:
        warn_of_missing_font()
    return files


def _png(figure: Figure, title: str, dpi: int) -> bytes:
    data = io.BytesIO()
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", **literal())
    figure.savefig(data, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return data.getvalue()


def _figure(chart: Chart, height: float) -> Figure:
    figure = Figure((CHART_WIDTH, height), layout="constrained")
    PLOTS[chart.plot](chart.subject, ax=figure.add_subplot(), **chart.options)
    return figure


def _contact_sheet(pictures: Sequence[Picture], columns: int) -> Figure:
    rows, (width, height) = math.ceil(len(pictures) / columns), _PICTURE_SIZE
    total = rows * height + 2 * _TITLE_HEIGHT
    figure = Figure((columns * width, total))
    top = 1 - 3 * _TITLE_HEIGHT / total
    grid = figure.add_gridspec(rows, columns, left=0.01, right=0.99, bottom=0.01, top=top, wspace=0.03)
    names = short_names((each.name for each in pictures), _CAPTION_WIDTH)
    for index, (name, picture) in enumerate(zip(names, pictures, strict=True)):
        ax = draw_picture(picture, figure.add_subplot(grid[index]))
        ax.set_title(f"{name}\n{picture.caption}", size="medium", **literal())
    draw_key(figure, pictures)
    return figure
