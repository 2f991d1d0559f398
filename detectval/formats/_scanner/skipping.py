"""Passing over the values that nobody asked for, while checking that they are valid JSON."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, subroutine
from detectval.formats._scanner.numbers import read_any_number
from detectval.formats._scanner.tokens import (
    CLOSE_LIST,
    CLOSE_MAP,
    COLON,
    COMMA,
    LOWER_F,
    OPEN_LIST,
    OPEN_MAP,
    QUOTE,
    byte_at,
    expect,
    failed,
    skip_space,
    skip_string,
    skip_word,
)

_MAX_DEPTH = 62  # open brackets are bits of one word

# Polygons are most of a COCO file, and scoring boxes reads none of them. So lists of plain decimals are
# checked by a state machine, as branches on the lengths of numbers are mispredicted all the time.
# A byte has one word, which holds the next state for every state; a state is its own place in that word.
_STATE_BITS = 6
_STATE_MASK = (1 << _STATE_BITS) - 1
_STATES = range(0, 9 * _STATE_BITS, _STATE_BITS)
_BEFORE, _SIGN, _ZERO, _WHOLE, _POINT, _FRACTION, _AFTER, _CLOSED, _REJECTED = _STATES
_STRIDE = 8  # bytes between tests for the end of the list

_DIGITS, _SPACES = b"0123456789", b" \t\n\r"
_FIRST_DIGIT = {b"0": _ZERO, b"123456789": _WHOLE}
_NUMBER_END = {b",": _BEFORE, b"]": _CLOSED, _SPACES: _AFTER}
_GRAMMAR = {
    _BEFORE: {_SPACES: _BEFORE, b"-": _SIGN, **_FIRST_DIGIT},
    _SIGN: _FIRST_DIGIT,
    _ZERO: {b".": _POINT, **_NUMBER_END},
    _WHOLE: {_DIGITS: _WHOLE, b".": _POINT, **_NUMBER_END},
    _POINT: {_DIGITS: _FRACTION},
    _FRACTION: {_DIGITS: _FRACTION, **_NUMBER_END},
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
    """From just inside a list to its closing bracket; `start` if it holds anything but plain decimals."""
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
    """Past any value and the space after it."""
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
