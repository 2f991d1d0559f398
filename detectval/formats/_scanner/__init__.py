"""Scans a JSON array of objects straight into columns, with no Python object for any value.

The scanner either gives exactly what `json` would, or declines. It declines invalid JSON, a value of another
form than is wanted, a wanted key that is repeated, and a few legal oddities (escaped keys, subnormal numbers,
exact rounding ties). The caller then falls back to `json`, which reports any error.

This file cuts the array into blocks, scans them on threads, and gathers the columns in order. The kernel is
in `records`, which builds on `numbers` and `tokens`.
"""

from __future__ import annotations

import functools
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from enum import Enum
from io import BufferedIOBase
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.data._ids import as_ids, is_text, join_ids, take_ids
from detectval.formats._scanner.records import (
    DECIMAL,
    DECLINED,
    INTEGER,
    LIST_CELL,
    RING,
    TEXT_CELL,
    TRUE_OR_FALSE,
    BlockBuffers,
    key_table,
    scan_records,
)
from detectval.formats._scanner.spellings import distinct_spellings
from detectval.formats._scanner.tokens import PADDING

_HEADROOM = 1.25  # pages that are never written take no memory

BLOCK_BYTES = 1 << 20  # small enough to stay in cache, large enough to dwarf the cost of a call
_LARGEST_BLOCK = 1 << 30  # positions in a block are int32
_SEARCH_BYTES = 1 << 14
_OPENING = re.compile(rb'[ \t\r\n]*\[[ \t\r\n]*(\{\s*("[^"]*"))')

_key_table = functools.cache(key_table)


class Form(Enum):
    """What is wanted under a key. The value holds the forms of the cells that can give it."""

    LABEL = INTEGER | DECIMAL | TEXT_CELL  # an id or a name
    NUMBER = INTEGER | DECIMAL
    FLAG = INTEGER | DECIMAL | TRUE_OR_FALSE
    LIST = LIST_CELL
    RINGS = RING
    TEXT = TEXT_CELL  # as bytes


class Column(NamedTuple):
    """The values that records have under one key. Null and the empty list count as no value."""

    values: Any  # end to end
    lengths: Array | int = 1  # how many of them each cell has, or every cell
    rows: Array | None = None  # the record of each cell; None if every record has exactly one


class Piece(NamedTuple):
    """A block's part of a column. Its values may lie in the notes, and so last only until the next block."""

    form: Form
    cells: int
    column: Column


class Declined(Exception):
    """Raised where the scanner cannot be sure to give what `json` would."""


def pieces_of(
    key: int, forms: Sequence[Form], text: Array, buffers: BlockBuffers, records: int
) -> Iterator[Piece]:
    """Yield what the block holds under a key, for each of the wanted `forms` that occurs."""
    first_cell, first_number, first_byte, *_ = buffers.blank_tallies.item(key)
    last_cell, last_number, last_byte, held, longest, _ = buffers.tallies.item(key)
    if held & ~sum(form.value for form in forms):
        raise Declined
    for form in forms:
        if not (own := held & form.value):
            continue
        cells = buffers.cells[first_cell:last_cell]
        cells = cells if own == held else cells[cells["form"] & own != 0]
        if form is Form.LABEL and own != INTEGER:
            values = _labels(cells, text)
        elif form is Form.TEXT:
            values = buffers.bytes[first_byte:last_byte]
        else:
            values = buffers.numbers[first_number:last_number]
        lengths = longest if len(values) == len(cells) * longest else cells["length"].copy()
        has_one_each = len(cells) == records and form is not Form.RINGS
        rows = None if has_one_each else cells["row"].astype(np.int64)
        yield Piece(form, len(cells), Column(values, lengths, rows))


def _labels(cells: Array, text: Array) -> Array:
    """Return the cells' ids or names."""
    spellings, codes = distinct_spellings(cells, text)
    try:
        return take_ids(as_ids(json.loads(b"[" + b",".join(spellings) + b"]"), ""), codes)
    except ValueError as error:
        raise Declined from error


_DTYPES = {Form.LABEL: np.int64, Form.TEXT: np.uint8}


class _Part(NamedTuple):
    """Where a piece lies. Its `rows` count from `first_row`."""

    first_row: int
    cells: int
    lengths: Array | int
    rows: Array | None
    values: slice | Array  # a span of the buffer, or labels that are text


class GrowingColumn:
    """A column that grows by pieces.

    Values are copied once, into a buffer sized by how far the scan has come.
    """

    def __init__(self, form: Form) -> None:
        self._buffer: Array = np.empty(0, _DTYPES.get(form, np.float64))
        self._size = 0
        self._parts: list[_Part] = []

    def append(self, piece: Piece, first_row: int, progress: float) -> None:
        values, lengths, rows = piece.column
        if not is_text(values):
            span = slice(self._size, self._size + len(values))
            if span.stop > len(self._buffer):
                self._grow(int(span.stop / progress * _HEADROOM))
            self._buffer[span], self._size, values = values, span.stop, span
        self._parts.append(_Part(first_row, piece.cells, lengths, rows, values))

    def _grow(self, size: int) -> None:
        filled, self._buffer = self._buffer[: self._size], np.empty(size, self._buffer.dtype)
        self._buffer[: self._size] = filled

    def finish(self, records: int) -> Column:
        return Column(self._values(), self._lengths(), self._rows(records))

    def _values(self) -> Array:
        values, spans = self._buffer, [part.values for part in self._parts]
        values.resize(self._size, refcheck=False)
        if all(isinstance(span, slice) for span in spans):
            return values
        return join_ids([values[span] if isinstance(span, slice) else span for span in spans])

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


class Field(NamedTuple):
    """A key to read, and the form that its values must have."""

    path: str  # a key, or `a.b` for the member b of the object a
    form: Form


class Scanned(NamedTuple):
    """The columns of a scanned array."""

    records: int
    columns: dict[Field, Column]  # of the fields that occur
    end: int  # the position in the file after the array


def scan(
    file: BinaryIO,
    start: int,
    fields: Sequence[Field],
    threads: int | None = None,
    block_bytes: int = BLOCK_BYTES,
) -> Scanned | None:
    """Scan the array of objects that opens at `start` in a binary file, or return None to decline it."""
    file.seek(start)
    if not (opening := _OPENING.match(file.read(_SEARCH_BYTES))):
        return None
    first, size = start + opening.start(1), file.seek(0, os.SEEK_END)
    cuts = _likely_record_starts(file, opening[2], range(first + block_bytes, size, block_bytes))
    attempt = _Scan(file, fields, [first, *cuts, size])
    if (scanned := attempt.run(threads)) is None and attempt.may_be_cut_wrongly:
        return _Scan(file, fields, [first, size]).run(threads)
    return scanned


def _likely_record_starts(file: BinaryIO, first_key: bytes, offsets: range) -> list[int]:
    """Return offsets at which records seem to start. They may lie inside a string or a nested value.

    A wrong one does no harm: the block before it then fails to end after a whole record, and is declined.
    """
    between_records = re.compile(rb"\}\s*,\s*(\{)\s*" + re.escape(first_key))
    starts = set()
    for offset in offsets:
        file.seek(offset)
        if found := between_records.search(file.read(_SEARCH_BYTES)):
            starts.add(offset + found.start(1))
    return sorted(starts)


class _Block(NamedTuple):
    records: int
    pieces: list[tuple[str, Piece]]  # each with its path
    end: int  # as in BlockBuffers


class _Scan:
    """One pass over the blocks.

    Each is scanned into its thread's scratch space, and waits its turn to be appended.
    """

    def __init__(self, file: BinaryIO, fields: Sequence[Field], cuts: list[int]) -> None:
        # One handle sees one version of a file. BinaryIO does not declare `readinto`.
        self._file, self._file_lock = cast("BufferedIOBase", file), threading.Lock()
        self._cuts = cuts
        paths = tuple(dict.fromkeys(field.path for field in fields))
        self._keys = _key_table(paths, tuple(path for path, form in fields if form is Form.TEXT))
        self._forms = {path: [field.form for field in fields if field.path == path] for path in paths}
        self._scratch = threading.local()
        self._turns = [threading.Event() for _ in cuts]
        self._columns: dict[Field, GrowingColumn] = {}
        self._records = self._end = 0
        self._is_over = False
        self.may_be_cut_wrongly = False

    def run(self, threads: int | None) -> Scanned | None:
        self._turns[0].set()
        run_parallel(self._work_on, range(len(self._cuts) - 1), threads)
        if not self._end:
            return None
        columns = {field: column.finish(self._records) for field, column in self._columns.items()}
        return Scanned(self._records, columns, self._end)

    def _work_on(self, index: int) -> None:
        goes_on = False
        try:
            block = None if self._is_over else self._scan_block(*self._cuts[index : index + 2])
            self._turns[index].wait()
            if not self._is_over:
                self.may_be_cut_wrongly = block is None and index + 2 < len(self._cuts)
                goes_on = block is not None and self._append(block, index)
        finally:
            self._is_over |= not goes_on
            self._turns[index + 1].set()

    def _append(self, block: _Block, index: int) -> bool:
        """Append a block's pieces to the columns, and return whether the array goes on."""
        first, start, stop, size = (self._cuts[position] for position in (0, index, index + 1, -1))
        for path, piece in block.pieces:
            if (field := Field(path, piece.form)) not in self._columns:
                self._columns[field] = GrowingColumn(piece.form)
            self._columns[field].append(piece, self._records, (stop - first) / (size - first))
        self._records += block.records
        self._end = block.end and start + block.end
        return not block.end

    def _scan_block(self, start: int, stop: int) -> _Block | None:
        if stop - start > _LARGEST_BLOCK:
            return None
        try:
            text, buffers = self._read(start, stop)
            if (records := scan_records(text, self._keys, buffers)) == DECLINED:
                return None
            pieces = [
                (path, piece)
                for key, (path, forms) in enumerate(self._forms.items())
                for piece in pieces_of(key, forms, text, buffers, records)
            ]
        except (Declined, MemoryError):  # notes on a file that cannot be cut may not fit under a cap
            return None
        return _Block(records, pieces, int(buffers.end[0]))

    def _read(self, start: int, stop: int) -> tuple[Array, BlockBuffers]:
        scratch = self._scratch
        if not hasattr(scratch, "text"):
            longest = min(max(last - first for first, last in pairwise(self._cuts)), _LARGEST_BLOCK)
            scratch.buffers = BlockBuffers.for_bytes(longest, self._keys)
            scratch.text = np.empty(longest + PADDING, np.uint8)
        scratch.buffers.clear()
        text = scratch.text[: stop - start + PADDING]
        with self._file_lock:
            self._file.seek(start)
            text[self._file.readinto(text[: stop - start].data) :] = 0
        return text, scratch.buffers
