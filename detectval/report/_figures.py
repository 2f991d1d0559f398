"""Charts and galleries as SVG and PNG."""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import style
from matplotlib.figure import Figure

from detectval.report._axes import CHART_WIDTH, GREY, INK, literal, short
from detectval.report._page import Chart, Gallery
from detectval.report._pictures import draw_key, draw_picture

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
_GALLERY_COLUMNS = 3
_CAPTION_WIDTH = 50
MISSING_GLYPH = r"Glyph \d+ .*missing from"
_styling = threading.Lock()  # matplotlib's style belongs to the whole process


@contextmanager
def _house_style() -> Iterator[None]:
    with _styling, style.context(["default", _STYLE]):
        yield


def svg(chart: Chart) -> str:
    """An element to put inside a page."""
    text = io.StringIO()
    with _house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        figure = Figure((CHART_WIDTH, chart.height), layout="constrained")
        chart.draw(ax=figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    element = text.getvalue()[text.getvalue().index("<svg") :]
    # Every chart has the same group ids and the same style sheet, which would hold for the whole page.
    element = re.sub(r'<g id="[^"]*"', "<g", element)
    return re.sub(r"<style.*?</style>", "", element, count=1, flags=re.DOTALL)


def png(block: Chart | Gallery) -> bytes:
    data, dpi = io.BytesIO(), _DPI if isinstance(block, Chart) else _GALLERY_DPI
    with _house_style():
        figure = _chart(block) if isinstance(block, Chart) else _contact_sheet(block)
        figure.suptitle(block.title, x=0.01, ha="left", fontweight="bold", **literal())
        figure.savefig(data, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return data.getvalue()


def _chart(chart: Chart) -> Figure:
    figure = Figure((CHART_WIDTH, chart.height + _TITLE_HEIGHT), layout="constrained")
    chart.draw(ax=figure.add_subplot())
    return figure


def _contact_sheet(gallery: Gallery) -> Figure:
    rows, (width, height) = math.ceil(len(gallery.pictures) / _GALLERY_COLUMNS), _PICTURE_SIZE
    total = rows * height + 2 * _TITLE_HEIGHT
    figure = Figure((_GALLERY_COLUMNS * width, total))
    top = 1 - 3 * _TITLE_HEIGHT / total
    grid = figure.add_gridspec(
        rows, _GALLERY_COLUMNS, left=0.01, right=0.99, bottom=0.01, top=top, wspace=0.03
    )
    for index, picture in enumerate(gallery.pictures):
        ax = draw_picture(picture, figure.add_subplot(grid[index]))
        ax.set_title(f"{short(picture.name, _CAPTION_WIDTH)}\n{picture.caption}", size="medium", **literal())
    draw_key(figure)
    return figure
