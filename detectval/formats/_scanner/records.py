"""The kernel: it reads a run of JSON objects, notes a cell for each wanted value, and skips the others."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, load_word, subroutine
from detectval.formats._scanner.numbers import read_any_number, read_number
from detectval.formats._scanner.tokens import (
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
    copy_string,
    expect,
    failed,
    skip_space,
    skip_string,
    skip_word,
)

DECLINED = -1
# What a cell holds, as bits. A list of lists has a cell for each RING; null and [] have none.
_NOTHING, INTEGER, DECIMAL, TRUE_OR_FALSE, TEXT_CELL, LIST_CELL, RING, _MISFIT = 0, 1, 2, 4, 8, 16, 32, 64
# Its value is spelt text[start:stop], and has `length` numbers or, if it is text that is copied, bytes.
CELL = np.dtype([(name, np.int32) for name in ("row", "form", "start", "stop", "length")])
# How far a key's stretch of each array of BlockBuffers is filled, and what its cells are like.
_TALLY = np.dtype([(name, np.int64) for name in ("cells", "numbers", "bytes", "forms", "longest", "room")])

_TOP_LEVEL = _UNWANTED = -1
_SHORT_RECORD = 32  # bytes; no real file has more cells under one key than this allows
_SPARE_CELLS = 64
_LARGEST_EXACT_INTEGER = 2.0**53
_ESCAPE_OF_ASCII, _ESCAPE_MASK = np.frombuffer(b"\\u000\0\0\0\xff\xff\xff\xff\xf8\0\0\0", "<u8")  # \u000 to 7
_KEY = np.dtype(
    [(name, np.uint64) for name in ("head", "tail", "head_mask", "tail_mask")]
    + [(name, np.int64) for name in ("length", "parent", "has_members", "has_values", "copies_text")]
)


def key_table(paths: Sequence[str], copied: Collection[str]) -> Array:
    """Return the keys, in order, as the kernel compares them. `a.b` is the member b of the object a."""
    parents = dict.fromkeys(path.partition(".")[0] for path in paths if "." in path)
    names = [*paths, *(parent for parent in parents if parent not in paths)]
    keys = np.empty(len(names), _KEY)
    for row, path in enumerate(names):
        parent, _, name = path.rpartition(".")
        quoted = f'"{name}"'.encode()
        padded = (part.ljust(2 * WORD_BYTES, b"\0") for part in (quoted, b"\xff" * len(quoted)))
        words = np.frombuffer(b"".join(padded), "<u8").tolist()
        position = names.index(parent) if parent else _TOP_LEVEL
        keys[row] = (*words, len(quoted), position, path in parents, path in paths, path in copied)
    return keys


class BlockBuffers(NamedTuple):
    """The arrays that the kernel fills for one block. Each key has a stretch of the first three."""

    cells: Array
    numbers: Array
    bytes: Array
    tallies: Array  # by key
    blank_tallies: Array
    end: Array  # one number: the position after the bracket that closes the array, or 0 if that is still open

    @classmethod
    def for_bytes(cls, size: int, keys: Array) -> BlockBuffers:
        """Allocate the arrays for a block of this size.

        Any key may fill the block, but pages that are never written take no memory.
        """
        cells, numbers = size // _SHORT_RECORD + _SPARE_CELLS, size // len("0,") + 2
        rooms = np.array([cells, numbers, size + PADDING]) * np.column_stack(
            [keys["has_values"], keys["has_values"], keys["copies_text"]]
        )
        blank = np.zeros(len(keys), _TALLY)
        blank["cells"], blank["numbers"], blank["bytes"] = (rooms.cumsum(axis=0) - rooms).T
        blank["room"] = blank["cells"] + cells
        cells, numbers, size = rooms.sum(axis=0)
        arrays = np.empty(cells, CELL), np.empty(numbers), np.empty(size, np.uint8)
        return cls(*arrays, blank.copy(), blank, np.zeros(1, np.int64))

    def clear(self) -> None:
        self.tallies[:], self.end[0] = self.blank_tallies, 0


@subroutine
def _skip_key(text: Array, at: int) -> int:
    """Skip an unwanted key. Fail at an escaped ASCII character, with which it might spell a wanted one."""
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
def _read_numbers(text: Array, at: int, numbers: Array, first: int) -> tuple[int, int, int]:
    """Read one number or a list into `numbers` from `first` on.

    Return the position, their count and the form.
    """
    is_list, position = byte_at(text, at) == OPEN_LIST, first
    if is_list:
        at = skip_space(text, at + 1)
        if byte_at(text, at) == CLOSE_LIST:
            return at + 1, 0, _NOTHING
    while True:
        at, value = read_number(text, at)
        numbers[np.uint64(position)] = value
        position += 1
        if not is_list:
            is_integer = (np.floor(value) == value) & (abs(value) < _LARGEST_EXACT_INTEGER)
            return at, 1, INTEGER if is_integer else DECIMAL
        if byte_at(text, at) != COMMA:
            at = skip_space(text, at)
            if byte_at(text, at) != COMMA:
                return (
                    at + 1 if byte_at(text, at) == CLOSE_LIST else failed(text),
                    position - first,
                    LIST_CELL,
                )
        at = skip_space(text, at + 1)


@helper
def _read_cell(
    text: Array, at: int, buffers: BlockBuffers, tally: Any, copies_text: bool
) -> tuple[int, int, int]:
    """Read a single value or a list of numbers. Return the position, its length and its form."""
    byte = byte_at(text, at)
    if byte == QUOTE:
        if not copies_text:
            return skip_string(text, at), 1, TEXT_CELL
        at, length = copy_string(text, at, buffers.bytes, tally["bytes"])
        tally["bytes"] += length
        return at, length, TEXT_CELL
    if byte < LOWER_F:
        at, length, form = _read_numbers(text, at, buffers.numbers, tally["numbers"])
    else:
        buffers.numbers[np.uint64(tally["numbers"])] = byte == LOWER_T
        at, length, form = skip_word(text, at), 1, TRUE_OR_FALSE
        if byte == LOWER_N:
            return at, 0, _NOTHING
    tally["numbers"] += length
    return at, length, form


@helper
def _read_value(text: Array, at: int, buffers: BlockBuffers, tally: Any, copies_text: bool, row: int) -> int:
    has_rings = byte_at(text, at) == OPEN_LIST and byte_at(text, skip_space(text, at + 1)) == OPEN_LIST
    if has_rings:
        at = skip_space(text, at + 1)
    while tally["cells"] < tally["room"]:
        start = at
        at, length, form = _read_cell(text, at, buffers, tally, copies_text)
        if has_rings:
            form = RING if form == LIST_CELL else _MISFIT
        if form != _NOTHING:
            cell = buffers.cells[np.uint64(tally["cells"])]
            cell["row"], cell["form"], cell["length"] = row, form, length
            cell["start"], cell["stop"] = start, at
            tally["cells"] += 1
            tally["forms"] |= form
            if length > tally["longest"]:
                tally["longest"] = length
        at = skip_space(text, at)
        if not has_rings:
            return at
        if byte_at(text, at) != COMMA:
            return expect(text, at, CLOSE_LIST)
        at = skip_space(text, at + 1)
    return failed(text)


@helper
def _read_record(text: Array, at: int, keys: Array, buffers: BlockBuffers, row: int) -> int:
    seen, parent = 0, _TOP_LEVEL
    at = expect(text, at, OPEN_MAP)
    while True:
        at, key = _read_key(text, at, keys, parent)
        at = expect(text, skip_space(text, at), COLON)
        is_wanted = key != _UNWANTED
        if is_wanted:
            if seen >> key & 1:
                return failed(text)
            seen |= 1 << key
            if byte_at(text, at) == OPEN_MAP and keys[np.uint64(key)]["has_members"]:
                if byte_at(text, skip_space(text, at + 1)) != CLOSE_MAP:
                    at, parent = skip_space(text, at + 1), key
                    continue
                is_wanted = False
        if is_wanted and keys[np.uint64(key)]["has_values"]:
            tally, copies_text = buffers.tallies[np.uint64(key)], keys[np.uint64(key)]["copies_text"]
            at = _read_value(text, at, buffers, tally, copies_text, row)
        else:
            at = skip_value(text, at)
        if parent != _TOP_LEVEL and byte_at(text, at) == CLOSE_MAP:
            at, parent = skip_space(text, at + 1), _TOP_LEVEL
        if byte_at(text, at) != COMMA:
            return expect(text, at, CLOSE_MAP)
        at = skip_space(text, at + 1)


@kernel
def scan_records(text: Array, keys: Array, buffers: BlockBuffers) -> int:
    """Read records that are each followed by a comma, or the last by "]". Return how many, or DECLINED."""
    at = rows = 0
    while at < len(text) - PADDING:
        at = _read_record(text, at, keys, buffers, rows)
        rows += 1
        if byte_at(text, at) == CLOSE_LIST:
            buffers.end[0] = at + 1
            return rows
        at = expect(text, at, COMMA)
    return DECLINED if at == failed(text) else rows


_MAX_DEPTH = 62  # open brackets are bits of one word

# Polygons are most of a COCO file, and scoring boxes reads none of them. So lists of plain decimals are
# checked by a state machine, as branches on the lengths of numbers are mispredicted all the time.
# A byte has one word, which holds the next state for every state; a state is its own place in that word.
_STATE_BITS = 6
_STATE_MASK = (1 << _STATE_BITS) - 1
_STATES = range(0, 9 * _STATE_BITS, _STATE_BITS)
_BEFORE, _SIGN, _ZERO, _WHOLE, _POINT, _FRACTION, _AFTER, _CLOSED, _REJECTED = _STATES
_STRIDE = 8  # bytes between tests for the end of the list

_DIGIT_BYTES, _WHITE_SPACE = b"0123456789", b" \t\n\r"
_FIRST_DIGIT = {b"0": _ZERO, b"123456789": _WHOLE}
_NUMBER_END = {b",": _BEFORE, b"]": _CLOSED, _WHITE_SPACE: _AFTER}
_GRAMMAR = {
    _BEFORE: {_WHITE_SPACE: _BEFORE, b"-": _SIGN, **_FIRST_DIGIT},
    _SIGN: _FIRST_DIGIT,
    _ZERO: {b".": _POINT, **_NUMBER_END},
    _WHOLE: {_DIGIT_BYTES: _WHOLE, b".": _POINT, **_NUMBER_END},
    _POINT: {_DIGIT_BYTES: _FRACTION},
    _FRACTION: {_DIGIT_BYTES: _FRACTION, **_NUMBER_END},
    _AFTER: _NUMBER_END,
}


def _words_of_next_states() -> Array:
    words = np.zeros(256, np.int64)
    for state in _STATES:
        following = np.full(256, _REJECTED, np.int64)
        for members, next_state in _GRAMMAR.get(state, {}).items():
            following[list(members)] = next_state
        words |= following << state
    return words


_NEXT_STATES = _words_of_next_states()


@helper
def _skip_decimals(text: Array, start: int) -> int:
    """Skip from just inside a list to its closing bracket; stay at `start` unless it holds plain decimals."""
    at, state = start, _BEFORE
    while True:
        ahead = state
        for offset in range(_STRIDE):
            # The bits above the state's are left in: masking them costs nothing, as part of the shift.
            ahead = _NEXT_STATES[byte_at(text, at + offset)] >> (ahead & _STATE_MASK)
        if ahead & _STATE_MASK >= _CLOSED:
            break
        at, state = at + _STRIDE, ahead
    while state & _STATE_MASK < _CLOSED:
        at, state = at + 1, _NEXT_STATES[byte_at(text, at)] >> (state & _STATE_MASK)
    return at - 1 if state & _STATE_MASK == _CLOSED else start


@helper
def _skip_scalar(text: Array, at: int) -> int:
    byte = byte_at(text, at)
    if byte == QUOTE:
        return skip_string(text, at)
    return skip_word(text, at) if byte >= LOWER_F else read_any_number(text, at)[0]


@subroutine
def skip_value(text: Array, at: int) -> int:
    """Skip any value and the space after it, checking that it is valid JSON."""
    depth, in_map = 0, 0  # bit 0 of in_map is the innermost bracket
    while at != failed(text):
        if in_map & 1:
            at = expect(text, skip_space(text, skip_string(text, at)), COLON)
        byte = byte_at(text, at)
        if byte == OPEN_LIST or byte == OPEN_MAP:  # noqa: SIM109 (Numba loops over a tuple)
            if depth == _MAX_DEPTH:
                break
            depth, in_map = depth + 1, in_map << 1 | (byte == OPEN_MAP)
            at = skip_space(text, at + 1 if in_map & 1 else _skip_decimals(text, at + 1))
            if byte_at(text, at) != (CLOSE_MAP if in_map & 1 else CLOSE_LIST):
                continue
        else:
            at = skip_space(text, _skip_scalar(text, at))
        while depth and byte_at(text, at) == (CLOSE_MAP if in_map & 1 else CLOSE_LIST):
            depth, in_map = depth - 1, in_map >> 1
            at = skip_space(text, at + 1)
        if depth == 0:
            return at
        at = expect(text, at, COMMA)
    return failed(text)
