"""The confusion matrix of a detector or a classifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from detectval.report._page import Chart, Table
from detectval.report._selection import MOST_CONFUSED

if TYPE_CHECKING:
    from detectval._arrays import Array

_TITLE = "Confusion matrix"


def confusion_chart(result: Any, classes: int, note: str, stand_in: Table | None) -> Chart:
    note += " Blue is right and orange is wrong; shades are shares of a row."
    if classes > MOST_CONFUSED:
        note += " The largest and most confused classes are shown; the others share a row, and two columns."
    return Chart("confusion", _TITLE, result, note, height=min(2.4 + 0.3 * classes, 4.6), stand_in=stand_in)


def confusion_table(names: Sequence[str], matrix: Array, note: str = "") -> Table:
    rows = [[name, *counts] for name, counts in zip(names, matrix.tolist(), strict=True)]
    return Table(_TITLE, ["truth / predicted", *names], rows, note)
