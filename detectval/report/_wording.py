"""Numbers and terms as every kind of report writes them."""

from __future__ import annotations

import math
from numbers import Integral, Real

from detectval._text import printable

UNDEFINED = "-"
ERROR_MEANINGS = {
    "class": "on an object, under another class",
    "localisation": "the right class, placed too loosely",
    "both": "another class, and placed too loosely",
    "duplicate": "on an object that has a hit already",
    "background": "where nothing is labelled",
    "missed": "an object that nothing came near",
}


class Bar(float):
    """A fraction that a page shows with a bar of its length."""


class Threshold(float):
    """A score that is written with all its digits, since rounding would change which detections it keeps."""


def cell(value: object, digits: int = 3) -> str:
    """Format a value. Counts get separators, fractions `digits` places, and undefined values a dash."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return UNDEFINED if value is None else printable(value)
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if math.isnan(value):
        return UNDEFINED
    if isinstance(value, Threshold):
        return padded if float(padded := f"{value:.5f}") == value else repr(float(value))
    return f"{float(value):.{digits}f}"


def signed(change: float, digits: int = 3) -> str:
    return UNDEFINED if math.isnan(change) else f"{round(change, digits) + 0.0:+.{digits}f}"  # never -0.000


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def fps(value: float) -> str:
    return cell(value, 2 if value < 10 else 1)


def milliseconds(value: float) -> str:
    return cell(value, 2 if value < 100 else 0)
