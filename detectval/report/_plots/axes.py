"""What the plots share: colours, tidy axes, and users' names as plain text."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, cast

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from rich.cells import cell_len

from detectval.errors import InputError
from detectval.report._fonts import cjk_fonts, drawable
from detectval.report._names import NAME_WIDTH, short_names
from detectval.report._page import CHART_HEIGHT
from detectval.report._style import GREY

CHART_WIDTH = 5.2  # inches: at this width, 9-point text can still be read on a phone
UNIT_RANGE = (-0.01, 1.02)  # so that a line along 0 or 1 is not cut in half
_NOTEBOOK_DPI = 110
_SUFFIXES = {0: "", 6: "M", 9: "B"}
_LEGEND_WIDTH = 60  # in characters
_LEGEND_KEY_WIDTH = 7


def require(result: object, kinds: type | tuple[type, ...], what: str) -> None:
    if not isinstance(result, kinds):
        raise InputError(f"this plot takes {what}, not {type(result).__name__}")


class _WholeNumbers(ScalarFormatter):
    """Each tick says its whole value. Matplotlib would put a factor such as 1e7 where the legend is."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_scientific(False)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        reach = max(map(abs, values), default=0)
        exponent = 0 if not reach or 1e-4 <= reach < 1e6 else 3 * math.floor(math.log10(reach) / 3)
        labels = super().format_ticks([value / 10.0**exponent for value in values])
        suffix = _SUFFIXES.get(exponent, f"e{exponent}")
        return [label + suffix if value else label for label, value in zip(labels, values, strict=True)]


class _NotebookFigure(Figure):
    """A notebook shows it without pyplot, and so without `%matplotlib inline`."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        data = io.BytesIO()
        self.savefig(data, format="png", dpi=2 * _NOTEBOOK_DPI)  # twice, for sharp screens
        return data.getvalue(), {"width": round(self.get_figwidth() * _NOTEBOOK_DPI)}


class _NotebookAxes(Axes):
    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return cast(_NotebookFigure, self.figure)._repr_png_()


def axes(ax: Axes | None, xlabel: str = "", ylabel: str = "", *, grid: str | None = "both") -> Axes:
    if ax is None:
        figure = _NotebookFigure((CHART_WIDTH, CHART_HEIGHT), layout="constrained")
        ax = figure.add_subplot(axes_class=_NotebookAxes)
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_WholeNumbers())
    if grid:
        ax.grid(axis=grid, color=GREY, alpha=0.15, linewidth=0.7)  # type: ignore[arg-type]
    return ax


def say_empty(ax: Axes, message: str) -> Axes:
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=GREY)
    return ax


LegendEntry: TypeAlias = tuple[Artist | Container, str]


def literal() -> dict[str, Any]:
    """Return text properties under which `$x$` is no formula and Chinese has its glyphs."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *cjk_fonts()]}


def name_rows(
    ax: Axes, names: Iterable[object], width: int = NAME_WIDTH, among: Iterable[object] = ()
) -> range:
    """Label rows from the top down, and return their positions."""
    labels = short_names(names, width, among)
    ax.set_yticks(range(len(labels)), list(map(drawable, labels)), **literal())
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return range(len(labels))


def legend(ax: Axes, entries: Sequence[LegendEntry], *, right: bool = False) -> None:
    """Put the legend above the axes, where it hides nothing.

    From the `right`, it can reach over long row names.
    """
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    widths = [cell_len(label) + _LEGEND_KEY_WIDTH for label in labels]
    columns = len(widths) if sum(widths) <= _LEGEND_WIDTH else max(_LEGEND_WIDTH // max(widths), 1)
    # The labels are set afterwards, because matplotlib drops those that start with an underscore.
    box = ax.legend(
        handles,
        [""] * len(labels),
        loc="lower right" if right else "lower left",
        bbox_to_anchor=(int(right), 1),
        ncols=columns,
        frameon=False,
        borderaxespad=0.2,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.6,
        handletextpad=0.5,
        labelspacing=0.3,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=drawable(label), **literal())
