"""Checks of the options that box functions share."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from typing import Any

from detectval._arrays import ArrayLike, as_numbers
from detectval.errors import InputError


def _as_float(value: Any) -> float:
    """Return the value as a float, or NaN, which fails every comparison, for what is no number."""
    try:
        return math.nan if isinstance(value, str) else float(value)
    except (TypeError, ValueError):
        return math.nan


def as_fraction(value: Any, name: str) -> float:
    if not 0 <= (number := _as_float(value)) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
    return number


def as_positive(value: Any, name: str) -> float:
    if not 0 < (number := _as_float(value)) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}")
    return number


def as_count(value: Any, name: str, lowest: int = 1, highest: float = math.inf) -> int:
    with suppress(TypeError):
        if lowest <= (count := operator.index(value)) <= highest:
            return count
    upwards = "up" if highest == math.inf else f"to {highest:,}"
    raise InputError(f"{name} must be a whole number from {lowest} {upwards}, not {value!r}")


def as_cap(value: Any, name: str, count: int) -> int:
    """Return how many of `count` rows a limit lets through; None is no limit."""
    try:
        cap = count if value is None else operator.index(value)
    except TypeError:
        cap = -1
    if cap < 0:
        raise InputError(f"{name} must be a whole number from 0 up, or None, not {value!r}")
    return min(cap, count)


def as_size(value: ArrayLike, name: str) -> tuple[int, int]:
    """Return a width and a height in whole pixels; one number is a square."""
    is_pair = type(value) is tuple and len(value) == 2
    if is_pair and type(value[0]) is type(value[1]) is int and min(value) > 0:  # every frame comes this way
        return value[0], value[1]
    sides = as_numbers(value, name).tolist()
    sides = sides if isinstance(sides, list) else [sides, sides]
    if len(sides) != 2 or not all(isinstance(s, float) and s >= 1 and s.is_integer() for s in sides):
        raise InputError(f"{name} must be (width, height) in whole pixels from 1 up, not {value!r}")
    return int(sides[0]), int(sides[1])
