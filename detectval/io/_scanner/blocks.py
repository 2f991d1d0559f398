"""Cuts a result file into blocks, scans them on threads, and gathers the columns."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.data import Detections
from detectval.data.internal import join_ids
from detectval.io._scanner.records import CLASS, DECLINED, IMAGE, SHORTEST_RECORD, Rows, scan_records
from detectval.io._scanner.tokens import PADDING

Opener: TypeAlias = Callable[[], Any]  # gives a fresh binary file, so that each thread seeks for itself

BLOCK_BYTES = 1 << 20  # small enough to stay in cache, large enough to dwarf the cost of a call
_SEARCH_BYTES = 1 << 13
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?[ \t\r\n]*\[[ \t\r\n]*(\{\s*("[^"\\]*"))')


def scan(open_file: Opener, threads: int | None = None, block_bytes: int = BLOCK_BYTES) -> Detections | None:
    """The detections in the file, or None if the scanner declines it."""
    with open_file() as file:
        opening = _OPENING.match(file.read(_SEARCH_BYTES))
        if not opening:
            return None
        start, size = opening.start(1), file.seek(0, os.SEEK_END)
        cuts = _likely_record_starts(file, opening[2], range(start + block_bytes, size, block_bytes))
    found = _Scan(open_file, [start, *cuts, size]).run(threads)
    if found is None and cuts:
        found = _Scan(open_file, [start, size]).run(threads)
    return found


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


class _Scan:
    """Each block is scanned into its thread's scratch rows, then copied behind the block before it."""

    def __init__(self, open_file: Opener, cuts: list[int]) -> None:
        self.open_file = open_file
        self.blocks = list(pairwise(cuts))
        self.scratch = threading.local()
        # Sized for the shortest records; pages that are never written take no memory.
        most_rows = cuts[-1] // SHORTEST_RECORD
        self.boxes, self.scores = np.empty((most_rows, 4)), np.empty(most_rows)
        self.number_ids = [np.empty(most_rows, np.int64), np.empty(most_rows, np.int64)]
        self.text_ids: list[dict[int, Array]] = [{}, {}]  # by block, for the blocks that have any
        self.first_rows = [0] * len(cuts)
        self.counted = [threading.Event() for _ in self.blocks]
        self.declined = False

    def run(self, threads: int | None) -> Detections | None:
        run_parallel(self._scan_block, range(len(self.blocks)), threads)
        if self.declined:
            return None
        for column in (self.boxes, self.scores, *self.number_ids):
            column.resize((self.first_rows[-1], *column.shape[1:]), refcheck=False)
        return Detections._trusted(
            boxes=self.boxes, scores=self.scores, class_ids=self._ids(CLASS), image_ids=self._ids(IMAGE)
        )

    def _scan_block(self, block: int) -> None:
        try:
            text, rows = self._read(*self.blocks[block])
            count = DECLINED if self.declined else scan_records(text, block == len(self.blocks) - 1, rows)
            if count == DECLINED:
                self.declined = True
                return
            if block:
                self.counted[block - 1].wait()
            self.first_rows[block + 1] = self.first_rows[block] + count
        finally:
            self.counted[block].set()
        place = slice(self.first_rows[block], self.first_rows[block + 1])
        self.boxes[place], self.scores[place] = rows.boxes[:count], rows.scores[:count]
        for field in (IMAGE, CLASS):
            ids, text_lengths = rows.ids[field, :count], rows.text_lengths[field, :count]
            if not text_lengths.any():
                self.number_ids[field][place] = ids
            elif (decoded := _decode(text, ids, text_lengths)) is not None:
                self.text_ids[field][block] = decoded
            else:
                self.declined = True

    def _read(self, start: int, end: int) -> tuple[Array, Rows]:
        if not hasattr(self.scratch, "text"):
            longest = max(stop - first for first, stop in self.blocks)
            self.scratch.text, self.scratch.rows = (
                np.empty(longest + PADDING, np.uint8),
                Rows.for_bytes(longest),
            )
        text = self.scratch.text[: end - start + PADDING]
        with self.open_file() as file:
            file.seek(start)
            text[file.readinto(text[: end - start]) :] = 0
        return text, self.scratch.rows

    def _ids(self, field: int) -> Array:
        numbers, texts = self.number_ids[field], self.text_ids[field]
        if not texts:
            return numbers
        places = enumerate(pairwise(self.first_rows))
        return join_ids([texts.get(block, numbers[start:end]) for block, (start, end) in places])


def _decode(text: Array, starts: Array, lengths: Array) -> Array | None:
    """The text ids of a block, or None if numbers are mixed in or they are not UTF-8."""
    if not lengths.all():
        return None
    distinct, first_rows, inverse = np.unique(starts, return_index=True, return_inverse=True)
    spans = zip(distinct.tolist(), lengths[first_rows].tolist(), strict=True)
    try:
        labels = json.loads(b"[" + b",".join(text[start : start + size].data for start, size in spans) + b"]")
    except UnicodeDecodeError:
        return None
    return np.array(labels)[inverse]
