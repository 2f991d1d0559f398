"""From the cells that the kernel noted in a block, to that block's piece of each column."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, text_array
from detectval._jit import helper, kernel, load_word
from detectval.data.internal import as_ids
from detectval.formats._scanner import records as notation
from detectval.formats._scanner.records import INTEGER, Notes
from detectval.formats._scanner.tokens import BYTE_BITS, WORD_BYTES

_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FREE = -1
_NARROW_ID_BYTES = 256


class Form(Enum):
    """What is wanted under a key. The value holds the forms of the cells that can give it."""

    LABEL = INTEGER | notation.DECIMAL | notation.TEXT  # an id or a name
    NUMBER = INTEGER | notation.DECIMAL
    FLAG = INTEGER | notation.DECIMAL | notation.TRUE_OR_FALSE
    LIST = notation.LIST
    RINGS = notation.RING
    TEXT = notation.TEXT  # as bytes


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
    """The scanner cannot vouch for this text."""


def pieces_of(key: int, forms: Sequence[Form], text: Array, notes: Notes, records: int) -> Iterator[Piece]:
    """What the block holds under a key, for each of the wanted `forms` that occurs."""
    first_cell, first_number, first_byte, *_ = notes.blank_tallies.item(key)
    last_cell, last_number, last_byte, held, longest, _ = notes.tallies.item(key)
    if held & ~sum(form.value for form in forms):
        raise Declined
    for form in forms:
        if not (own := held & form.value):
            continue
        cells = notes.cells[first_cell:last_cell]
        cells = cells if own == held else cells[cells["form"] & own != 0]
        if form is Form.LABEL and own != INTEGER:
            values = _labels(cells, text)
        elif form is Form.TEXT:
            values = notes.bytes[first_byte:last_byte]
        else:
            values = notes.numbers[first_number:last_number]
        lengths = longest if len(values) == len(cells) * longest else cells["length"].copy()
        has_one_each = len(cells) == records and form is not Form.RINGS
        rows = None if has_one_each else cells["row"].astype(np.int64)
        yield Piece(form, len(cells), Column(values, lengths, rows))


def _labels(cells: Array, text: Array) -> Array:
    """Python decodes each distinct spelling once."""
    slots = np.full(2 << len(cells).bit_length(), _FREE, np.int64)
    firsts, codes = np.empty((2, len(cells)), np.int64)
    distinct = cells[firsts[: _number_spellings(cells, text, slots, firsts, codes)]]
    spans = zip(distinct["start"].tolist(), distinct["stop"].tolist(), strict=True)
    try:
        labels = json.loads(b"[" + b",".join(text[start:stop].data for start, stop in spans) + b"]")
        ids = as_ids(labels, "")
    except ValueError as error:
        raise Declined from error
    if ids.itemsize <= _NARROW_ID_BYTES:
        return ids[codes]
    return text_array(ids.astype(object)[codes].tolist())  # a long id must not pad many short ones


@helper
def _word_before(text: Array, at: Any, stop: Any) -> Any:
    """The word at `at`, less what lies beyond `stop`."""
    spare = WORD_BYTES - (stop - at)
    return load_word(text, at) << np.uint64(BYTE_BITS * spare if spare > 0 else 0)


@helper
def _are_spelt_alike(text: Array, cell: Any, other: Any) -> Any:
    at, stop = np.int64(cell["start"]), np.int64(cell["stop"])
    shift = np.int64(other["start"]) - at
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
