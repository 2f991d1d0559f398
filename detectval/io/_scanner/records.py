"""A run of result records, to columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.io._scanner.numbers import read_digits, read_number
from detectval.io._scanner.tokens import (
    CLOSE_LIST,
    CLOSE_MAP,
    COLON,
    COMMA,
    MINUS,
    OPEN_LIST,
    OPEN_MAP,
    PADDING,
    POINT,
    QUOTE,
    ZERO,
    byte_at,
    expect,
    failed,
    is_at,
    length_of,
    literal,
    skip_space,
    skip_string,
    skip_value,
)

DECLINED = -1
SHORTEST_RECORD = len('{"image_id":0,"category_id":0,"bbox":[0,0,0,0],"score":0}')

IMAGE, CLASS, _BOX, _SCORE, _OTHER = range(5)
_REQUIRED_FIELDS = 1 << IMAGE | 1 << CLASS | 1 << _BOX | 1 << _SCORE
_IMAGE_KEY, _CLASS_KEY = literal(b'"image_id"'), literal(b'"category_id"')
_BOX_KEY, _SCORE_KEY = literal(b'"bbox"'), literal(b'"score"')
_BOX_SIDES = 4
_INT64_DIGITS = 18


class Rows(NamedTuple):
    boxes: Array
    scores: Array
    ids: Array  # [IMAGE or CLASS, row]; for a text id, where it starts
    text_lengths: Array  # [IMAGE or CLASS, row]; 0 for a number

    @classmethod
    def for_bytes(cls, size: int) -> Rows:
        """Room for all the records that fit in `size` bytes, and for one that fails halfway."""
        rows = size // SHORTEST_RECORD + 1
        ids, text_lengths = np.empty((2, 2, rows), np.int64)
        return cls(np.empty((rows, _BOX_SIDES)), np.empty(rows), ids, text_lengths)


@helper
def _read_key(text: Array, at: int) -> tuple[int, int]:
    if is_at(text, at, _IMAGE_KEY):
        return at + length_of(_IMAGE_KEY), IMAGE
    if is_at(text, at, _CLASS_KEY):
        return at + length_of(_CLASS_KEY), CLASS
    if is_at(text, at, _BOX_KEY):
        return at + length_of(_BOX_KEY), _BOX
    if is_at(text, at, _SCORE_KEY):
        return at + length_of(_SCORE_KEY), _SCORE
    return skip_string(text, at, escapes_allowed=False), _OTHER  # an escape could spell one of the above


@helper
def _read_integer(text: Array, at: int) -> tuple[int, int]:
    """A whole number, which may end in ".0", as ids taken from a float tensor do."""
    negative = byte_at(text, at) == MINUS
    start = at + 1 if negative else at
    at, digits = read_digits(text, start, np.uint64(0))
    count, value = at - start, np.int64(digits)
    if count == 0 or count > _INT64_DIGITS or (count > 1 and byte_at(text, start) == ZERO):
        return failed(text), 0
    if byte_at(text, at) == POINT and byte_at(text, at + 1) == ZERO and value < 2**53:
        at += 2
    return at, int(-value if negative else value)


@helper
def _repeats_previous_text(text: Array, rows: Rows, field: int, row: int) -> bool:
    length = rows.text_lengths[field, row]
    if row == 0 or rows.text_lengths[field, row - 1] != length:
        return False
    differences = 0
    for offset in range(length):
        differences |= text[rows.ids[field, row] + offset] ^ text[rows.ids[field, row - 1] + offset]
    return differences == 0


@helper
def _read_id(text: Array, at: int, rows: Rows, field: int, row: int) -> int:
    if byte_at(text, at) != QUOTE:
        rows.text_lengths[field, row] = 0
        at, rows.ids[field, row] = _read_integer(text, at)
        return at
    end = skip_string(text, at, escapes_allowed=True)
    rows.ids[field, row], rows.text_lengths[field, row] = at, end - at
    if _repeats_previous_text(text, rows, field, row):  # so that Python decodes it only once
        rows.ids[field, row] = rows.ids[field, row - 1]
    return end


@helper
def _read_box(text: Array, at: int, box: Array) -> int:
    for side in range(_BOX_SIDES):
        at, box[side] = read_number(text, expect(text, at, COMMA if side else OPEN_LIST))
        at = skip_space(text, at)
    return expect(text, at, CLOSE_LIST)


@helper
def _read_record(text: Array, at: int, rows: Rows, row: int) -> int:
    seen = 0
    at = expect(text, at, OPEN_MAP)
    while True:
        at, field = _read_key(text, at)
        at = expect(text, skip_space(text, at), COLON)
        if field <= CLASS:
            at = _read_id(text, at, rows, field, row)
        elif field == _BOX:
            at = _read_box(text, at, rows.boxes[row])
        elif field == _SCORE:
            at, rows.scores[row] = read_number(text, at)
        else:
            at = skip_value(text, at)
        seen |= 1 << field
        at = skip_space(text, at)
        if byte_at(text, at) != COMMA:
            break
        at = skip_space(text, at + 1)
    return expect(text, at, CLOSE_MAP) if seen & _REQUIRED_FIELDS == _REQUIRED_FIELDS else failed(text)


@kernel
def scan_records(text: Array, closes_array: bool, rows: Rows) -> int:
    """Read records that are each followed by a comma, or the last by "]". Returns how many, or DECLINED."""
    end = len(text) - PADDING
    at = 0
    for row in range(len(rows.scores)):
        at = _read_record(text, at, rows, row)
        is_last = closes_array and byte_at(text, at) == CLOSE_LIST
        at = expect(text, at, CLOSE_LIST if is_last else COMMA)
        if is_last or at >= end:
            return row + 1 if at == end and is_last == closes_array else DECLINED
    return DECLINED
