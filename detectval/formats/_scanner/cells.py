"""Scans comma-separated text that has no quotes into cells, and reads those that are numbers on the way."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel, run_parallel
from detectval.formats._scanner import BLOCK_BYTES
from detectval.formats._scanner.numbers import read_number
from detectval.formats._scanner.records import CELL
from detectval.formats._scanner.spellings import distinct_spellings
from detectval.formats._scanner.tokens import COMMA, NEWLINE, PADDING, byte_at, byte_set

_LARGEST_TEXT = 1 << 30  # positions are int32
# After the first two, these may be a quote, another delimiter, another end of a line, or no text at all.
_ENDS_CELL = byte_set(b',\n";|\t\r\0')


class Cells(NamedTuple):
    """The cells below a header. The arrays are indexed [column, row]."""

    text: Array
    starts: Array  # with one more column, for where each row ends; a cell ends just before the next starts
    numbers: Array  # NaN for a cell that JSON would not allow as a number

    def spellings(self, column: int) -> tuple[list[str], Array]:
        """Return a column's distinct cells, and each row's position among them."""
        cells = np.empty(self.starts.shape[1], CELL)
        cells["start"], cells["stop"] = self.starts[column], self.starts[column + 1] - 1
        spellings, codes = distinct_spellings(cells, self.text)
        return [str(spelling, "utf-8") for spelling in spellings], codes

    def row(self, row: int) -> list[str]:
        return str(self.text[self.starts[0, row] : self.starts[-1, row] - 1].data, "utf-8").split(",")


def scan_cells(content: bytes, width: int, block_bytes: int = BLOCK_BYTES) -> Cells | None:
    """Scan all lines but the first, or return None unless each ends in a newline and has `width` cells."""
    if len(content) > _LARGEST_TEXT or not content.endswith(b"\n"):
        return None
    text = np.zeros(len(content) + PADDING, np.uint8)
    text[: len(content)] = np.frombuffer(content, np.uint8)
    cuts = sorted(
        {content.index(b"\n", at) + 1 for at in range(0, len(content), block_bytes)} | {len(content)}
    )
    firsts = np.cumsum(
        [0, *(np.count_nonzero(text[start:stop] == NEWLINE) for start, stop in pairwise(cuts))]
    )
    if firsts[-1] * width > len(content):  # or else a wide header above empty lines could fill the memory
        return None
    cells = Cells(text, np.empty((width + 1, firsts[-1]), np.int32), np.empty((width, firsts[-1])))
    blocks = list(zip(cuts[:-1], pairwise(firsts.tolist()), strict=True))
    return cells if all(run_parallel(lambda block: _scan_cells(cells, block[0], *block[1]), blocks)) else None


@kernel
def _scan_cells(cells: Cells, at: int, first_row: int, end_row: int) -> bool:
    """Fill in the rows that start at `at`, and return whether they are plain."""
    text, width = cells.text, len(cells.numbers)
    for row in range(first_row, end_row):
        for column in range(width):
            cells.starts[column, row] = at
            end, value = read_number(text, at)
            if (byte_at(text, end) != COMMA) & (byte_at(text, end) != NEWLINE):
                end, value = at, np.nan
                while not _ENDS_CELL[byte_at(text, end)]:
                    end += 1
            if byte_at(text, end) != (NEWLINE if column == width - 1 else COMMA):
                return False
            cells.numbers[column, row] = value
            at = end + 1
        cells.starts[width, row] = at
    return True
