"""Cuts an array of records into blocks, scans them on threads, and gathers the columns in order."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.formats._scanner.cells import Column, Declined, Form, Piece, pieces_of
from detectval.formats._scanner.columns import GrowingColumn
from detectval.formats._scanner.records import DECLINED, Notes, key_table, scan_records
from detectval.formats._scanner.tokens import PADDING

BLOCK_BYTES = 1 << 20  # small enough to stay in cache, large enough to dwarf the cost of a call
_LARGEST_BLOCK = 1 << 30  # places in a block are int32
_SEARCH_BYTES = 1 << 14
_OPENING = re.compile(rb'[ \t\r\n]*\[[ \t\r\n]*(\{\s*("[^"]*"))')

_key_table = functools.cache(key_table)


class Field(NamedTuple):
    path: str  # a key, or `a.b` for the member b of the object a
    form: Form


class Scanned(NamedTuple):
    records: int
    columns: dict[Field, Column]  # of the fields that occur
    end: int  # the place in the file after the array


def scan(
    file: Any, start: int, fields: Sequence[Field], threads: int | None = None, block_bytes: int = BLOCK_BYTES
) -> Scanned | None:
    """The array of objects that opens at `start` in a binary file, or None if the scanner declines it."""
    file.seek(start)
    if not (opening := _OPENING.match(file.read(_SEARCH_BYTES))):
        return None
    first, size = start + opening.start(1), file.seek(0, os.SEEK_END)
    cuts = _likely_record_starts(file, opening[2], range(first + block_bytes, size, block_bytes))
    attempt = _Scan(file, fields, [first, *cuts, size])
    if (scanned := attempt.run(threads)) is None and attempt.may_be_cut_wrongly:
        return _Scan(file, fields, [first, size]).run(threads)
    return scanned


def _likely_record_starts(file: Any, first_key: bytes, offsets: range) -> list[int]:
    """Guesses, which may lie inside a string or a nested value.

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
    end: int  # as in Notes


class _Scan:
    """Each block is scanned into its thread's scratch space, and then waits its turn to be appended."""

    def __init__(self, file: Any, fields: Sequence[Field], cuts: list[int]) -> None:
        self._file, self._file_lock = file, threading.Lock()  # one handle sees one version of a file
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
        """Returns whether the array goes on."""
        first, start, stop, size = (self._cuts[place] for place in (0, index, index + 1, -1))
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
            text, notes = self._read(start, stop)
            if (records := scan_records(text, self._keys, notes)) == DECLINED:
                return None
            pieces = [
                (path, piece)
                for key, (path, forms) in enumerate(self._forms.items())
                for piece in pieces_of(key, forms, text, notes, records)
            ]
        except (Declined, MemoryError):  # notes on a file that cannot be cut may not fit under a cap
            return None
        return _Block(records, pieces, int(notes.end[0]))

    def _read(self, start: int, stop: int) -> tuple[Array, Notes]:
        scratch = self._scratch
        if not hasattr(scratch, "text"):
            longest = min(max(last - first for first, last in pairwise(self._cuts)), _LARGEST_BLOCK)
            scratch.notes = Notes.for_bytes(longest, self._keys)
            scratch.text = np.empty(longest + PADDING, np.uint8)
        scratch.notes.clear()
        text = scratch.text[: stop - start + PADDING]
        with self._file_lock:
            self._file.seek(start)
            text[self._file.readinto(text[: stop - start]) :] = 0
        return text, scratch.notes
