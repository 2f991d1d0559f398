"""JSON tokens. Each step takes a position in the text and returns the position after what it read.

The text ends in PADDING zero bytes. JSON allows a zero byte nowhere, so every loop stops at the
first of them, and no step needs a bounds check. A step that fails returns a position inside the
padding, where all later steps fail too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, load_word, store_word, subroutine, trailing_zeros

PADDING = 32  # more than any step looks ahead
WORD_BYTES, BYTE_BITS, BYTE_SHIFT = 8, 8, 3

QUOTE, BACKSLASH, COMMA, COLON = b'"\\,:'
OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP = b"[]{}"
MINUS, PLUS, POINT, ZERO = b"-+.0"
LOWER_E, LOWER_F, LOWER_N, LOWER_T, LOWER_U = b"efntu"
SPACE, TAB, NEWLINE, RETURN = b" \t\n\r"
LOWER_CASE_BIT = 0x20
_UNICODE_ESCAPE_DIGITS = 4


def byte_set(members: bytes) -> Array:
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def each_byte(byte: int) -> Any:
    """Return a word with this in all its bytes, to test eight of them at once."""
    return np.uint64(byte * 0x0101010101010101)


HIGH_BITS = each_byte(0x80)
_ONES, _SPACES, _QUOTES, _BACKSLASHES = map(each_byte, (1, SPACE, QUOTE, BACKSLASH))
_IS_SHORT_ESCAPE = byte_set(b'"\\/bfnrt')
_IS_HEX = byte_set(b"0123456789abcdefABCDEF")
_TRUE, _NULL, _ALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"alse"))
_FOUR_BYTES = np.uint64(2**32 - 1)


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
def skip_space(text: Array, at: int) -> int:
    while True:
        byte = byte_at(text, at)
        if byte > SPACE or not ((byte == SPACE) | (byte == NEWLINE) | (byte == TAB) | (byte == RETURN)):
            return at
        at += 1


@helper
def expect(text: Array, at: int, byte: int) -> int:
    """Skip `byte` and the space after it, or fail."""
    return skip_space(text, at + 1) if byte_at(text, at) == byte else failed(text)


@helper
def plain_bytes(word: Any) -> int:
    """Return how many bytes come before the first quote, backslash or control character.

    Subtracting makes those bytes negative. The borrow may spoil later ones, but only the first counts.
    """
    negative = (word ^ _QUOTES) - _ONES | (word ^ _BACKSLASHES) - _ONES | word - _SPACES
    return trailing_zeros(negative & ~word & HIGH_BITS) >> BYTE_SHIFT


@subroutine
def skip_string(text: Array, at: int) -> int:
    if byte_at(text, at) != QUOTE:
        return failed(text)
    at += 1
    while True:
        plain = plain_bytes(load_word(text, at))
        if plain == WORD_BYTES:
            at += WORD_BYTES  # not `plain`, for which the next load would have to wait
            continue
        at += plain
        if byte_at(text, at) != BACKSLASH:
            return at + 1 if byte_at(text, at) == QUOTE else failed(text)
        escaped = byte_at(text, at + 1)
        is_valid, at = _IS_SHORT_ESCAPE[escaped] | (escaped == LOWER_U), at + 2
        for digit in range(_UNICODE_ESCAPE_DIGITS if escaped == LOWER_U else 0):
            is_valid &= _IS_HEX[byte_at(text, at + digit)]
        if not is_valid:
            return failed(text)


@subroutine
def copy_string(text: Array, at: int, target: Array, first: int) -> tuple[int, int]:
    """Copy a string, and return the position and its length. The only escape known is the backslash's."""
    at, place = at + 1, first
    while True:
        word = load_word(text, at)
        store_word(target, place, word)
        plain = plain_bytes(word)
        if plain == WORD_BYTES:
            at, place = at + WORD_BYTES, place + WORD_BYTES
            continue
        at, place = at + plain, place + plain
        if byte_at(text, at) != BACKSLASH or byte_at(text, at + 1) != BACKSLASH:
            return at + 1 if byte_at(text, at) == QUOTE else failed(text), place - first
        at, place = at + 2, place + 1


@helper
def skip_word(text: Array, at: int) -> int:
    """Skip true, false or null."""
    is_false = byte_at(text, at) == LOWER_F
    last_four = np.int64(load_word(text, at + is_false) & _FOUR_BYTES)
    is_valid = last_four == _ALSE if is_false else (last_four == _TRUE) | (last_four == _NULL)
    return at + is_false + 4 if is_valid else failed(text)
