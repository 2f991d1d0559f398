"""Empties the polygons in JSON text. They are most of a COCO file, and scoring boxes reads none of them.

Only valid lists of plain decimals are emptied, so a damaged polygon is still there for the parser to refuse.
A line break takes their place. No string may hold one, so the parser also refuses a copy in which a string
was changed, and the kernel need not track quotes.
"""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.io._scanner.tokens import COLON, NEWLINE, OPEN_LIST, SPACE, byte_at

# The grammar is a state machine, as branches on the lengths of numbers are mispredicted all the time.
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
def _step(state: int, text: Array, at: int) -> int:
    """The bits above the state's are left in: masking them here costs nothing, as part of the shift."""
    return _NEXT_STATES[byte_at(text, at)] >> (state & _STATE_MASK)


@helper
def _skip_decimals(text: Array, start: int) -> int:
    """From just inside a list to its closing bracket; `start` if it holds anything but plain decimals."""
    at, state = start, _BEFORE
    while at + _STRIDE <= len(text):
        ahead = state
        for offset in range(_STRIDE):
            ahead = _step(ahead, text, at + offset)
        if ahead & _STATE_MASK >= _CLOSED:
            break
        at, state = at + _STRIDE, ahead
    for last in range(at, len(text)):
        state = _step(state, text, last) & _STATE_MASK
        if state >= _CLOSED:
            return last if state == _CLOSED else start
    return start


@helper
def _follows_colon(text: Array, at: int) -> bool:
    for before in range(at - 1, -1, -1):
        if byte_at(text, before) > SPACE:
            return byte_at(text, before) == COLON
    return False


@kernel
def copy_without_polygons(text: Array, copy: Array) -> int:
    """Gives the copy's length. A polygon is a list inside a list; a box follows a colon, and stays."""
    at = length = 0
    while at < len(text):
        copy[np.uint64(length)] = byte = byte_at(text, at)
        is_inner_list = byte == OPEN_LIST and not _follows_colon(text, at)
        at, length = at + 1, length + 1
        closing = _skip_decimals(text, at) if is_inner_list else at
        if closing > at:
            copy[np.uint64(length)] = NEWLINE
            at, length = closing, length + 1
    return length
