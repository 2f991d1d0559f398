"""Lines of text that hold a class and numbers, however they are separated."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from detectval._files import PathLike, read_text

_BOX_VALUES = 4
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_SEPARATOR = re.compile(r"\s*;\s*|\s*,\s+|\s+,\s*|[,;]$")


def lines_of(file: str) -> list[str]:
    return read_text(file).split("\n")


def rows_of(lines: list[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#"))


def settings_in(file: PathLike) -> dict[str, str]:
    """Lines of `key = value`, by their keys in lower case."""
    pairs = (line.partition("=") for _, line in rows_of(lines_of(str(file))))
    return {key.strip().lower(): value.strip() for key, _, value in pairs if value.strip()}


def starts_with_a_row(file: str) -> bool:
    _, line = next(rows_of(lines_of(file)), (0, ""))
    return sum(number_in(word) is not None for word in words_of(line)) >= _BOX_VALUES


def words_of(line: str) -> list[str]:
    if "," not in line and ";" not in line:
        return line.split()
    words = _SEPARATOR.sub(" ", line.strip()).split()
    # A comma that is left in a row of enough words is a decimal comma.
    return (words if len(words) > _BOX_VALUES else " ".join(words).replace(",", " ").split()) or [line]


def number_in(word: str) -> float | None:
    if "," in word and _THOUSANDS.fullmatch(word):
        return math.inf  # thousands or decimals: refused with the other numbers that cannot be used
    try:
        return None if "_" in word else float(word.replace(",", "."))
    except ValueError:
        return None
