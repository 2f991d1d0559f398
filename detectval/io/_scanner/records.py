"""The kernel: it reads a run of JSON objects, and notes a cell for each value under a wanted key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, load_word, subroutine
from detectval.io._scanner.numbers import read_number
from detectval.io._scanner.skipping import skip_value
from detectval.io._scanner.tokens import (
    CLOSE_LIST,
    CLOSE_MAP,
    COLON,
    COMMA,
    LOWER_F,
    LOWER_N,
    LOWER_T,
    OPEN_LIST,
    OPEN_MAP,
    PADDING,
    QUOTE,
    WORD_BYTES,
    byte_at,
    expect,
    failed,
    skip_space,
    skip_string,
    skip_word,
)

DECLINED = -1
# What a cell holds, as bits. A list of lists has a cell for each RING; null and [] have none.
_NOTHING, NUMBER, TRUE_OR_FALSE, TEXT, LIST, RING, _MISFIT = 0, 1, 2, 4, 8, 16, 32
# Its value is text[start:stop], and the numbers in that are numbers[first:last].
CELL = np.dtype([(name, np.int32) for name in ("row", "form", "start", "stop", "first", "last")])

_TOP_LEVEL = _UNWANTED = -1
_SHORT_RECORD = 32  # bytes; no real file has more cells under one key than this allows
_SPARE_CELLS = 64
_ESCAPE_OF_ASCII, _ESCAPE_MASK = np.frombuffer(
    b"\\u000\0\0\0" + b"\xff\xff\xff\xff\xf8\0\0\0", "<u8"
)  # \u000 to 7
_KEY = np.dtype(
    [(name, np.uint64) for name in ("head", "tail", "head_mask", "tail_mask")]
    + [(name, np.int64) for name in ("length", "parent", "has_members", "has_values")]
)


def key_table(paths: Sequence[str]) -> Array:
    """The keys as the kernel compares them, in the order given. `a.b` is the member b of the object a."""
    parents = dict.fromkeys(path.partition(".")[0] for path in paths if "." in path)
    names = [*paths, *(parent for parent in parents if parent not in paths)]
    keys = np.empty(len(names), _KEY)
    for row, path in enumerate(names):
        parent, _, name = path.rpartition(".")
        quoted = f'"{name}"'.encode()
        padded = (part.ljust(2 * WORD_BYTES, b"\0") for part in (quoted, b"\xff" * len(quoted)))
        words = np.frombuffer(b"".join(padded), "<u8").tolist()
        place = names.index(parent) if parent else _TOP_LEVEL
        keys[row] = (*words, len(quoted), place, path in parents, path in paths)
    return keys


class Notes(NamedTuple):
    """What the kernel writes down about one block."""

    cells: Array  # [key, cell]
    counts: Array  # by key: how many cells
    forms: Array  # by key: the forms that occur
    numbers: Array
    end: Array  # one number: the place after the bracket that closes the array, or 0 if that is still open

    @classmethod
    def for_bytes(cls, size: int, keys: Array) -> Notes:
        cells = np.empty((len(keys), size // _SHORT_RECORD + _SPARE_CELLS), CELL)
        counts, forms = np.zeros((2, len(keys)), np.int64)
        return cls(cells, counts, forms, np.empty(size // len("0,") + 1), np.zeros(1, np.int64))


@subroutine
def _skip_key(text: Array, at: int) -> int:
    """Fails at an escaped ASCII character, with which the key might spell a wanted one."""
    end = skip_string(text, at)
    while at < end and load_word(text, at) & _ESCAPE_MASK != _ESCAPE_OF_ASCII:
        at += 1
    return end if at == end else failed(text)


@helper
def _read_key(text: Array, at: int, keys: Array, parent: int) -> tuple[int, int]:
    head, tail = load_word(text, at), load_word(text, at + WORD_BYTES)
    for key in range(len(keys)):
        known = keys[key]
        if head & known["head_mask"] == known["head"]:  # noqa: SIM102 (the first test is nearly always enough)
            if (tail & known["tail_mask"] == known["tail"]) & (known["parent"] == parent):
                return at + known["length"], key
    return _skip_key(text, at), _UNWANTED


@helper
def _read_cell(text: Array, at: int, numbers: Array, used: int) -> tuple[int, int, int]:
    """A single value or a list of numbers. Also gives how many `numbers` are now used, and the form."""
    byte = byte_at(text, at)
    if byte == QUOTE:
        return skip_string(text, at), used, TEXT
    if byte >= LOWER_F:
        numbers[np.uint64(used)] = byte == LOWER_T
        return skip_word(text, at), used + 1, _NOTHING if byte == LOWER_N else TRUE_OR_FALSE
    is_list = byte == OPEN_LIST
    if is_list:
        at = skip_space(text, at + 1)
        if byte_at(text, at) == CLOSE_LIST:
            return at + 1, used, _NOTHING
    while True:
        at, numbers[np.uint64(used)] = read_number(text, at)
        used += 1
        if not is_list:
            return at, used, NUMBER
        at = skip_space(text, at)
        if byte_at(text, at) != COMMA:
            return at + 1 if byte_at(text, at) == CLOSE_LIST else failed(text), used, LIST
        at = skip_space(text, at + 1)


@helper
def _read_value(text: Array, at: int, notes: Notes, used: int, key: int, row: int) -> tuple[int, int]:
    has_rings = byte_at(text, at) == OPEN_LIST and byte_at(text, skip_space(text, at + 1)) == OPEN_LIST
    if has_rings:
        at = skip_space(text, at + 1)
    while True:
        start, first, place = at, used, np.uint64(key)
        at, used, form = _read_cell(text, at, notes.numbers, used)
        if has_rings:
            form = RING if form == LIST else _MISFIT
        if form != _NOTHING:
            if notes.counts[place] == notes.cells.shape[1]:
                return failed(text), used
            cell = notes.cells[place, np.uint64(notes.counts[place])]
            cell["row"], cell["form"], cell["start"], cell["stop"] = row, form, start, at
            cell["first"], cell["last"] = first, used
            notes.counts[place] += 1
            notes.forms[place] |= form
        at = skip_space(text, at)
        if not has_rings:
            return at, used
        if byte_at(text, at) != COMMA:
            return expect(text, at, CLOSE_LIST), used
        at = skip_space(text, at + 1)


@helper
def _read_record(text: Array, at: int, keys: Array, notes: Notes, used: int, row: int) -> tuple[int, int]:
    seen, parent = 0, _TOP_LEVEL
    at = expect(text, at, OPEN_MAP)
    while True:
        at, key = _read_key(text, at, keys, parent)
        at = expect(text, skip_space(text, at), COLON)
        is_wanted = key != _UNWANTED
        if is_wanted:
            if seen >> key & 1:
                return failed(text), used
            seen |= 1 << key
            if byte_at(text, at) == OPEN_MAP and keys[key]["has_members"]:
                if byte_at(text, skip_space(text, at + 1)) != CLOSE_MAP:
                    at, parent = skip_space(text, at + 1), key
                    continue
                is_wanted = False
        if is_wanted and keys[np.uint64(key)]["has_values"]:
            at, used = _read_value(text, at, notes, used, key, row)
        else:
            at = skip_value(text, at)
        if parent != _TOP_LEVEL and byte_at(text, at) == CLOSE_MAP:
            at, parent = skip_space(text, at + 1), _TOP_LEVEL
        if byte_at(text, at) != COMMA:
            return expect(text, at, CLOSE_MAP), used
        at = skip_space(text, at + 1)


@kernel
def scan_records(text: Array, keys: Array, notes: Notes) -> int:
    """Read records that are each followed by a comma, or the last by "]". Returns how many, or DECLINED."""
    at = used = rows = 0
    while at < len(text) - PADDING:
        at, used = _read_record(text, at, keys, notes, used, rows)
        rows += 1
        if byte_at(text, at) == CLOSE_LIST:
            notes.end[0] = at + 1
            return rows
        at = expect(text, at, COMMA)
    return DECLINED if at == failed(text) else rows
