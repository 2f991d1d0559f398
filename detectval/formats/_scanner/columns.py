"""Columns that grow piece by piece, as the blocks of a file are scanned."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.data.internal import is_text, join_ids
from detectval.formats._scanner.cells import Column, Form, Piece

_HEADROOM = 1.25  # pages that are never written take no memory
_DTYPES = {Form.LABEL: np.int64, Form.TEXT: np.uint8}


class _Part(NamedTuple):
    """Where a piece lies. Its `rows` count from `first_row`."""

    first_row: int
    cells: int
    lengths: Array | int
    rows: Array | None
    values: slice | Array  # a place in the buffer, or labels that are text


class GrowingColumn:
    """Values are copied once, into a buffer that is sized by how far the scan has come."""

    def __init__(self, form: Form) -> None:
        self._buffer: Array = np.empty(0, _DTYPES.get(form, np.float64))
        self._size = 0
        self._parts: list[_Part] = []

    def append(self, piece: Piece, first_row: int, progress: float) -> None:
        values, lengths, rows = piece.column
        if not is_text(values):
            place = slice(self._size, self._size + len(values))
            if place.stop > len(self._buffer):
                self._grow(int(place.stop / progress * _HEADROOM))
            self._buffer[place], self._size, values = values, place.stop, place
        self._parts.append(_Part(first_row, piece.cells, lengths, rows, values))

    def _grow(self, size: int) -> None:
        filled, self._buffer = self._buffer[: self._size], np.empty(size, self._buffer.dtype)
        self._buffer[: self._size] = filled

    def finish(self, records: int) -> Column:
        return Column(self._values(), self._lengths(), self._rows(records))

    def _values(self) -> Array:
        values, places = self._buffer, [part.values for part in self._parts]
        values.resize(self._size, refcheck=False)
        if all(isinstance(place, slice) for place in places):
            return values
        return join_ids([values[place] if isinstance(place, slice) else place for place in places])

    def _lengths(self) -> Array | int:
        first = self._parts[0].lengths
        if all(isinstance(part.lengths, int) and part.lengths == first for part in self._parts):
            return first
        return np.concatenate([np.broadcast_to(part.lengths, part.cells) for part in self._parts])

    def _rows(self, records: int) -> Array | None:
        parts = self._parts
        if all(part.rows is None for part in parts) and sum(part.cells for part in parts) == records:
            return None
        rows = (np.arange(part.cells) if part.rows is None else part.rows for part in parts)
        return np.concatenate([own + part.first_row for own, part in zip(rows, parts, strict=True)])
