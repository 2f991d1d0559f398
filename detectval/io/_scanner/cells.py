"""From the cells that the kernel noted in a block, to that block's piece of each column."""

from __future__ import annotations

import json
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, load_word, store_word
from detectval.data.internal import as_ids
from detectval.io._scanner import records
from detectval.io._scanner.records import DECLINED
from detectval.io._scanner.tokens import BACKSLASH, BYTE_BITS, WORD_BYTES, byte_at, plain_bytes

_LARGEST_EXACT_INTEGER = 2.0**53
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FREE = -1


class Form(Enum):
    """What is wanted under a key. The value holds the forms of the cells that can give it."""

    LABEL = records.NUMBER | records.TEXT  # an id or a name
    NUMBER = records.NUMBER
    FLAG = records.NUMBER | records.TRUE_OR_FALSE
    LIST = records.LIST
    RINGS = records.RING
    TEXT = records.TEXT  # as bytes


class Column(NamedTuple):
    """The values that records have under one key. Null and the empty list count as no value."""

    values: Any  # end to end
    lengths: Array | int = 1  # how many of them each cell has, or every cell
    rows: Array | None = None  # the record of each cell; None if every record has exactly one


class Declined(Exception):
    """The scanner cannot vouch for this text."""


def piece_of(form: Form, cells: Array, forms: int, text: Array, numbers: Array) -> tuple[Array, Array | int]:
    """The values and the lengths of `cells`, among which these `forms` occur."""
    lengths = np.empty(len(cells), np.int32)
    if form is Form.TEXT:
        values = np.empty(cells[-1]["stop"] - cells[0]["start"] + WORD_BYTES, np.uint8)
        if (size := _copy_texts(cells, text, values, lengths)) == DECLINED:
            raise Declined
        return values[:size], lengths
    if form is Form.LABEL and forms & records.TEXT:
        return _labels(cells, text), 1
    values = np.empty(cells[-1]["last"] - cells[0]["first"])
    values = values[: _copy_numbers(cells, numbers, values, lengths)]
    if form is Form.LABEL:
        ids = np.empty(len(values), np.int64)
        return ids if _copy_as_integers(values, ids) else _labels(cells, text), 1
    is_regular = len(values) == len(cells) * int(lengths[0]) == len(cells) * int(lengths.max())
    return values, int(lengths[0]) if is_regular else lengths


def _labels(cells: Array, text: Array) -> Array:
    """Python decodes each distinct spelling once."""
    slots = np.full(2 << len(cells).bit_length(), _FREE, np.int64)
    firsts, codes = np.empty((2, len(cells)), np.int64)
    distinct = cells[firsts[: _number_spellings(cells, text, slots, firsts, codes)]]
    spans = zip(distinct["start"].tolist(), distinct["stop"].tolist(), strict=True)
    try:
        labels = json.loads(b"[" + b",".join(text[start:stop].data for start, stop in spans) + b"]")
        return as_ids(labels, "")[codes]
    except ValueError as error:
        raise Declined from error


@kernel
def _copy_numbers(cells: Array, numbers: Array, values: Array, lengths: Array) -> int:
    size = 0
    for index in range(len(cells)):
        at, last = np.int64(cells[index]["first"]), np.int64(cells[index]["last"])
        lengths[index] = last - at
        while True:  # no cell is empty; most are so short that a vectorised loop would be slower
            values[np.uint64(size)] = numbers[np.uint64(at)]
            at, size = at + 1, size + 1
            if at == last:
                break
    return size


@kernel
def _copy_as_integers(values: Array, ids: Array) -> bool:
    """Whether all are whole, and small enough not to have been rounded."""
    for index in range(len(values)):
        if not -_LARGEST_EXACT_INTEGER < values[index] < _LARGEST_EXACT_INTEGER:
            return False
        ids[index] = np.int64(values[index])
        if ids[index] != values[index]:
            return False
    return True


@kernel
def _copy_texts(cells: Array, text: Array, values: Array, lengths: Array) -> int:
    """Without their quotes. Of the escapes it knows only that of the backslash, which run lengths use."""
    size = 0
    for index in range(len(cells)):
        at, first = np.int64(cells[index]["start"]) + 1, size
        while True:
            word = load_word(text, at)
            store_word(values, size, word)
            plain = plain_bytes(word)
            if plain == WORD_BYTES:
                at, size = at + WORD_BYTES, size + WORD_BYTES
                continue
            at, size = at + plain, size + plain
            if byte_at(text, at) != BACKSLASH:
                break
            if byte_at(text, at + 1) != BACKSLASH:
                return DECLINED
            at, size = at + 2, size + 1
        lengths[index] = size - first
    return size


@helper
def _word_before(text: Array, at: int, stop: int) -> Any:
    """The word at `at`, less what lies beyond `stop`."""
    spare = WORD_BYTES - (stop - at)
    return load_word(text, at) << np.uint64(BYTE_BITS * spare if spare > 0 else 0)


@helper
def _are_spelt_alike(text: Array, cell: Any, other: Any) -> bool:
    at, stop, shift = (
        np.int64(cell["start"]),
        np.int64(cell["stop"]),
        np.int64(other["start"] - cell["start"]),
    )
    if other["stop"] != stop + shift:
        return False
    while at < stop and _word_before(text, at, stop) == _word_before(text, at + shift, stop + shift):
        at += WORD_BYTES
    return at >= stop


@kernel
def _number_spellings(cells: Array, text: Array, slots: Array, firsts: Array, codes: Array) -> int:
    """Give each cell the code of its spelling, and each code its first cell. Returns how many codes."""
    count = 0
    for index in range(len(cells)):
        cell, digest = cells[index], np.uint64(0)
        at, stop = np.int64(cell["start"]), np.int64(cell["stop"])
        while at < stop:
            digest = (digest ^ _word_before(text, at, stop)) * _FIBONACCI_MULTIPLIER
            digest, at = digest ^ digest >> np.uint64(32), at + WORD_BYTES
        slot = np.int64(digest * _FIBONACCI_MULTIPLIER >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] != _FREE and not _are_spelt_alike(text, cell, cells[firsts[slots[slot]]]):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] == _FREE:
            slots[slot], firsts[count] = count, index
            count += 1
        codes[index] = slots[slot]
    return count
