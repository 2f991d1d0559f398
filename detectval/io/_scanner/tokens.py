"""JSON tokens. Each step takes a position in the text and returns the position after what it read.

The text ends in PADDING zero bytes. JSON allows a zero byte nowhere, so every loop stops at the
first of them, and no step needs a bounds check. A step that fails returns a position inside the
padding, where all later steps fail too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, load_word

PADDING = 32  # more than any step looks ahead
MAX_DEPTH = 63  # open brackets are bits of one word
WORD_BYTES = 8

QUOTE, BACKSLASH, COMMA, COLON = b'"\\,:'
OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP = b"[]{}"
MINUS, PLUS, POINT, ZERO, LOWER_E, LOWER_U = b"-+.0eu"
SPACE, TAB, NEWLINE, RETURN = b" \t\n\r"
LOWER_CASE_BIT = 0x20
_UNICODE_ESCAPE_DIGITS = 4


def _byte_set(members: bytes) -> Array:
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def literal(text: bytes) -> tuple[Any, ...]:
    """Up to 16 bytes in the form that `is_at` compares: two words, their masks, and the length."""
    words = np.frombuffer(text.ljust(2 * WORD_BYTES, b"\0"), "<u8")
    masks = np.frombuffer((b"\xff" * len(text)).ljust(2 * WORD_BYTES, b"\0"), "<u8")
    return (*words, *masks, len(text))


_IS_SHORT_ESCAPE = _byte_set(b'"\\/bfnrt')
_IS_HEX = _byte_set(b"0123456789abcdefABCDEF")
_TRUE, _FALSE, _NULL = literal(b"true"), literal(b"false"), literal(b"null")


@helper
def failed(text: Array) -> int:
    return len(text) - PADDING + 1


@helper
def byte_at(text: Array, at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # an unsigned index spares the check for negative ones


@helper
def is_digit(byte: int) -> Any:
    return np.uint64(byte - ZERO) < np.uint64(10)


@helper
def is_at(text: Array, at: int, wanted: tuple[Any, ...]) -> bool:
    head, tail, head_mask, tail_mask, _ = wanted
    return (load_word(text, at) & head_mask == head) & (load_word(text, at + WORD_BYTES) & tail_mask == tail)


@helper
def length_of(wanted: tuple[Any, ...]) -> int:
    return wanted[4]


@helper
def skip_space(text: Array, at: int) -> int:
    while True:
        byte = byte_at(text, at)
        if byte > SPACE or not ((byte == SPACE) | (byte == NEWLINE) | (byte == TAB) | (byte == RETURN)):
            return at
        at += 1


@helper
def expect(text: Array, at: int, byte: int) -> int:
    """Past `byte` and the space after it."""
    return skip_space(text, at + 1) if byte_at(text, at) == byte else failed(text)


@helper
def _skip_escape(text: Array, at: int) -> int:
    if _IS_SHORT_ESCAPE[byte_at(text, at)]:
        return at + 1
    if byte_at(text, at) != LOWER_U:
        return failed(text)
    for digit in range(_UNICODE_ESCAPE_DIGITS):
        if not _IS_HEX[byte_at(text, at + 1 + digit)]:
            return failed(text)
    return at + 1 + _UNICODE_ESCAPE_DIGITS


@helper
def skip_string(text: Array, at: int, escapes_allowed: bool) -> int:
    if byte_at(text, at) != QUOTE:
        return failed(text)
    at += 1
    while True:
        byte = byte_at(text, at)
        if byte == QUOTE:
            return at + 1
        if byte < SPACE or (byte == BACKSLASH and not escapes_allowed):
            return failed(text)
        at = _skip_escape(text, at + 1) if byte == BACKSLASH else at + 1


@helper
def _skip_digits(text: Array, at: int) -> int:
    """Past one or more digits."""
    start = at
    while is_digit(byte_at(text, at)):
        at += 1
    return at if at > start else failed(text)


@helper
def _skip_number(text: Array, at: int) -> int:
    at += byte_at(text, at) == MINUS
    at = at + 1 if byte_at(text, at) == ZERO else _skip_digits(text, at)
    if byte_at(text, at) == POINT:
        at = _skip_digits(text, at + 1)
    if byte_at(text, at) | LOWER_CASE_BIT == LOWER_E:
        sign = byte_at(text, at + 1)
        at = _skip_digits(text, at + 1 + ((sign == PLUS) | (sign == MINUS)))
    return at


@helper
def _skip_scalar(text: Array, at: int) -> int:
    byte = byte_at(text, at)
    if is_digit(byte) or byte == MINUS:
        return _skip_number(text, at)
    if is_at(text, at, _TRUE) or is_at(text, at, _NULL):
        return at + length_of(_TRUE)
    if is_at(text, at, _FALSE):
        return at + length_of(_FALSE)
    return skip_string(text, at, escapes_allowed=True)


@helper
def skip_value(text: Array, at: int) -> int:
    """Past any value and the space after it, checking its grammar."""
    depth, in_map = 0, 0  # bit 0 of in_map is the innermost bracket
    while at != failed(text):
        if in_map & 1:
            at = expect(text, skip_space(text, skip_string(text, at, escapes_allowed=True)), COLON)
        byte = byte_at(text, at)
        if byte == OPEN_LIST or byte == OPEN_MAP:  # noqa: SIM109 (Numba loops over a tuple)
            if depth == MAX_DEPTH:
                break
            depth, in_map = depth + 1, in_map << 1 | (byte == OPEN_MAP)
            at = skip_space(text, at + 1)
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
