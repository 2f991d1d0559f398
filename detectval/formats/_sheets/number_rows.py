"""Text whose rows are a fixed count of numbers, perhaps after a name, as benchmarks write it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._shapes import RowName
from detectval.errors import InputError
from detectval.formats._disk.text_lines import lines_of, number_in, words_of

Block: TypeAlias = tuple[PathLike, Sequence[tuple[int, str]]]  # a file, and some of its lines by number
# Only separators, or a comment. A spreadsheet's #DIV/0! is none.
_NO_ROW = re.compile(r"[\s,;]*$|\s*#(\s|[^0-9]*$)")


class NumberRows(NamedTuple):
    numbers: Array  # NaN past the end of a row
    names: list[str]
    blocks: Array  # the position of each row's block
    place: RowName

    def whole(self, column: int, name: str, low: int, high: int = 2**53) -> Array:
        values = self.numbers[:, column]
        if (wrong := ~((values >= low) & (values <= high) & (values % 1 == 0))).any():
            row, upper = int(wrong.argmax()), "up" if high == 2**53 else f"to {high}"
            raise InputError(
                f"{self.place(row)}: {name} must be a whole number from {low} {upper}, not {values[row]:g}"
            )
        return values.astype(np.int64)


class RowShape(NamedTuple):
    description: str  # completes "a row must be"
    widths: Sequence[int]  # how many numbers it may have; the rows of one block all have the same
    named: bool = False  # whether a name comes first, which may hold spaces

    def read_files(self, files: Iterable[PathLike]) -> NumberRows:
        return self.read((file, numbered_rows(lines_of(str(file)))) for file in files)

    def read(self, blocks: Iterable[Block]) -> NumberRows:
        files, line_numbers, names, parts = [], [], [], [np.empty((0, max(self.widths)))]
        for file, lines in blocks:
            files.append(file)
            line_numbers.append(np.array([number for number, _ in lines], np.int64))
            if lines:
                own_names, numbers = self._parse(file, lines)
                names += own_names
                parts.append(np.full((len(lines), max(self.widths)), np.nan))
                parts[-1][:, : numbers.shape[1]] = numbers
        owners = np.repeat(np.arange(len(files)), np.array(list(map(len, line_numbers)), np.intp))
        at = np.concatenate([np.empty(0, np.int64), *line_numbers])
        return NumberRows(
            np.concatenate(parts), names, owners, lambda row: f"{files[owners[row]]}: line {at[row]}"
        )

    def split(self, line: str) -> tuple[str, list[float]] | None:
        """The name and the numbers, if the line has this shape."""
        words = cells_of(line)
        for width in sorted(self.widths, reverse=True):
            if len(words) > width if self.named else len(words) == width:
                numbers = [n for n in map(number_in, words[-width:]) if n is not None and np.isfinite(n)]
                name = words[:-width]
                if len(numbers) == width and (len(name) < 2 or number_in(name[-1]) is None or self._is_fixed):
                    return " ".join(name).strip('"'), numbers
        return None

    @property
    def _is_fixed(self) -> bool:
        """Only then can a number at the end of a name be told from the row's own."""
        return len(self.widths) == 1

    def _parse(self, file: PathLike, lines: Sequence[tuple[int, str]]) -> tuple[list[str], Array]:
        with suppress(ValueError):  # names with spaces, decimal commas and faults are taken row by row
            return self._parse_plain([line.rstrip(", \t") for _, line in lines])
        found: list[tuple[str, list[float]]] = []
        for line_number, line in lines:
            place, shown = f"{file}: line {line_number}", line.strip()[:120]
            if (row := self.split(line)) is None:
                raise InputError(f"{place}: a row must be {self.description}, not {shown!r}")
            if found and len(row[1]) != len(found[0][1]):
                raise InputError(
                    f"{place}: has {len(row[1])} numbers, but those above have {len(found[0][1])}"
                )
            found.append(row)
        return [name for name, _ in found if self.named], np.array([numbers for _, numbers in found])

    def _parse_plain(self, lines: list[str]) -> tuple[list[str], Array]:
        names = []
        if self.named:
            names, lines = map(list, zip(*(line.split(maxsplit=1) for line in lines), strict=True))
        is_spaced = self.named or "," not in lines[0]
        numbers = np.loadtxt(lines, delimiter=None if is_spaced else ",", comments=None, ndmin=2)
        if numbers.shape[1] not in self.widths or len(numbers) != len(lines):
            raise ValueError
        return [name.strip('",;') for name in names], np.asarray_chkfinite(numbers)


def cells_of(line: str) -> list[str]:
    """An empty cell between commas is kept, so that it cannot shift the others."""
    words = line.split()
    return words[0].rstrip(",").split(",") if len(words) == 1 and ";" not in line else words_of(line)


def numbered_rows(lines: list[str]) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(lines, 1) if not _NO_ROW.match(line)]


def first_row(lines: list[str]) -> str:
    return next((line for line in lines if not _NO_ROW.match(line)), "")
