"""Where the header of a delimited file is, and which line a row came from.

DuckDB's sniffer is not asked: to make a file fit, it drops rows as titles or as comments.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_DELIMITERS = "\t;|,"  # on a draw the earlier one wins, as commas also occur inside numbers
_RECORDS_SAMPLED = 100
_CHARACTERS_SAMPLED = 1 << 22
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells, less the empty ones at the end."""
        return max(position for position, cell in enumerate(self.cells, 1) if cell)


def records(text: str, delimiter: str) -> Iterator[Record]:
    """The records that are not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield Record(line, reader.line_num, stripped)
        line = reader.line_num + 1


def find_header(text: str) -> tuple[str, Record]:
    """The delimiter and the header of a text that is not blank."""
    start = text.lstrip("\n")
    head = text[: len(text) - len(start) + _CHARACTERS_SAMPLED]
    samples = {mark: list(islice(records(head, mark), _RECORDS_SAMPLED)) for mark in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lambda mark: _agreement(samples[mark]))
    if not _agreement(samples[delimiter]):
        delimiter = ","
    return delimiter, _first_below_titles(samples[delimiter])


def _agreement(sample: list[Record]) -> int:
    """How many records split into the same number of cells."""
    return max(Counter(len(record.cells) for record in sample if len(record.cells) > 1).values(), default=0)


def _first_below_titles(sample: list[Record]) -> Record:
    """A title is narrower than the table under it."""
    extents = Counter(record.extent for record in sample)
    usual = max(extents, key=lambda extent: (extent > 1, extents[extent], extent))
    position = next(position for position, record in enumerate(sample) if record.extent >= usual)
    first, above = sample[position], sample[max(position - 1, 0)]
    is_data_wider_than_header = above.extent > 1 and any(map(_NUMBER.fullmatch, first.cells))
    return above if is_data_wider_than_header else first
