"""Samples as series in time, for the baseline that repeats the last value."""

from __future__ import annotations

import re
import warnings

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array
from detectval._tabular import as_labels, as_values, encode
from detectval.errors import InputError

FIRST = -1
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ].+)?)?")


def as_times(values: ArrayLike) -> Array:
    """Numbers, dates, or ISO 8601 text, as an array that sorts in order of time."""
    times = as_array(values, "time")
    if times.dtype.kind in "iu":
        return as_labels(times, "time")
    if times.dtype.kind == "f":
        return as_values(times, "time")
    names, (codes,) = encode(as_labels(values, "time"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns that it turns offsets into UTC, which is what is wanted
        return np.array([_as_date(str(name)) for name in names])[codes]


def _as_date(text: str) -> np.datetime64:
    try:
        if _ISO_DATE.fullmatch(text):
            return np.datetime64(text, "us")
    except ValueError:
        pass
    raise InputError(
        f"the time {text!r} is neither a number nor a date written like 2024-01-31 or 2024-01-31 18:30"
    )


def previous_rows(count: int, times: Array | None, series: Array | None, groups: Array | None) -> Array:
    """For each sample, the row before it in its series, or FIRST. Without times, rows are in order."""
    codes = np.zeros(count, np.int64) if series is None else encode(series)[1][0]
    times = np.arange(count) if times is None else times
    order = np.lexsort((times, codes))
    before, after = order[:-1], order[1:]
    continues = codes[before] == codes[after]
    if (repeats := continues & (times[before] == times[after])).any():
        if series is None and groups is not None:
            return previous_rows(count, times, groups, None)
        raise InputError(
            f"the time {times[after[repeats.argmax()]]} occurs twice in one series; if there are several "
            "series, name each sample's with series (--series)"
        )
    previous = np.full(count, FIRST)
    previous[after[continues]] = before[continues]
    return previous
