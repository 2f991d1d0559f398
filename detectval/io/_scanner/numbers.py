"""JSON numbers to correctly rounded float64, by the methods of Clinger and of Eisel and Lemire."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import (
    bits_to_float,
    helper,
    leading_zeros,
    load_word,
    multiply_high,
    subroutine,
    trailing_zeros,
)
from detectval.io._scanner.tokens import (
    BYTE_BITS,
    BYTE_SHIFT,
    HIGH_BITS,
    LOWER_CASE_BIT,
    LOWER_E,
    MINUS,
    PLUS,
    POINT,
    WORD_BYTES,
    ZERO,
    byte_at,
    each_byte,
    failed,
    is_digit,
)

_ONE, _TEN = np.uint64(1), np.uint64(10)
_WORD_BITS = 64
_WORD_DIGITS = 19  # so many decimal digits always fit a uint64
_FULL_WORD = np.uint64(10 ** (_WORD_DIGITS - 1))
_ALMOST_ALL_ONES = np.uint64(2**_WORD_BITS - 2)
_SIGNIFICAND_BITS = 53
_EXPONENT_BIAS = 1023
_LARGEST_EXACT_INTEGER = np.uint64(2**_SIGNIFICAND_BITS)
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_MAX_POWER = 280  # within it, any 19 digits give a normal, finite float
_EXPONENT_CEILING = 10**9
_WHOLE_POWERS = np.array([10**power for power in range(WORD_BYTES + 1)], np.uint64)
_ZEROS, _LOW_HALVES, _TEN_TO_HIGH_BIT = each_byte(ZERO), each_byte(0x0F), each_byte(0x80 - 10)


def _power_of_ten(power: int) -> tuple[int, int, int]:
    """The first 128 bits of 10**power, rounded down, as two words; and the place of its first bit."""
    place = (10**power).bit_length() - 1 if power >= 0 else -(10**-power).bit_length()
    shift = 2 * _WORD_BITS - 1 - place
    bits = (10 ** max(power, 0) << max(shift, 0)) // (10 ** max(-power, 0) << max(-shift, 0))
    return *divmod(bits, 2**_WORD_BITS), place


_POWERS = [_power_of_ten(power) for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_POWER_WORDS = np.array([power[:2] for power in _POWERS], np.uint64)
_POWER_PLACES = np.array([power[2] for power in _POWERS], np.int64)


@subroutine
def _round_product(digits: Any, power: int) -> float:
    """The float nearest to digits * 10**power, or NaN where 128 bits cannot tell."""
    if not -_MAX_POWER <= power <= _MAX_POWER:
        return math.nan
    zeros = leading_zeros(digits)
    digits <<= np.uint64(zeros)
    power_high, power_low = _POWER_WORDS[power + _MAX_POWER, 0], _POWER_WORDS[power + _MAX_POWER, 1]
    spill = multiply_high(digits, power_low)
    low = digits * power_high + spill
    high = multiply_high(digits, power_high) + np.uint64(low < spill)

    # The true product lies in [high:low, high:low + 2), so only a near tie is in doubt.
    dropped_bits = _WORD_BITS - _SIGNIFICAND_BITS - leading_zeros(high)
    half = _ONE << np.uint64(dropped_bits - 1)
    dropped = high & (half + half - _ONE)
    if (dropped == half and low == 0) or (dropped == half - _ONE and low >= _ALMOST_ALL_ONES):
        return math.nan
    significand = (high >> np.uint64(dropped_bits)) + np.uint64(dropped >= half)
    place = _POWER_PLACES[power + _MAX_POWER] + _WORD_BITS - zeros - leading_zeros(high)
    # Adding the significand's leading bit raises the exponent field by the one that is held back here.
    exponent_field = np.uint64(place + _EXPONENT_BIAS - 1) << np.uint64(_SIGNIFICAND_BITS - 1)
    return bits_to_float(exponent_field + significand)


@helper
def _nearest_float(digits: Any, power: int) -> float:
    if digits <= _LARGEST_EXACT_INTEGER and -len(_EXACT_POWERS) < power < len(_EXACT_POWERS):
        # Both operands are exact, so the one rounding is the right one.
        exact = np.float64(np.int64(digits))
        return exact / _EXACT_POWERS[-power] if power <= 0 else exact * _EXACT_POWERS[power]
    return _round_product(digits, power) if digits else 0.0


@helper
def _nearest_float_of_many_digits(text: Array, start: int, end: int, power: int) -> float:
    """The digits beyond a word's worth put the value between two others, which mostly round alike."""
    digits = np.uint64(0)
    dropped_any = False
    for at in range(start, end):
        byte = byte_at(text, at)
        if byte == POINT:
            continue
        if digits < _FULL_WORD:
            digits = digits * _TEN + np.uint64(byte - ZERO)
        else:
            power += 1
            dropped_any |= byte != ZERO
    below = _nearest_float(digits, power)
    return below if not dropped_any or below == _round_product(digits + _ONE, power) else math.nan


@helper
def _non_digits(word: Any) -> Any:
    """The high bit of each byte that is no digit."""
    values = word ^ _ZEROS
    return ((values & ~HIGH_BITS) + _TEN_TO_HIGH_BIT | values) & HIGH_BITS


@helper
def _value_of_digits(word: Any, count: int) -> Any:
    """The number that the first `count` bytes spell, 1 to 8. Neighbours merge in pairs, three times over."""
    values = (word & _LOW_HALVES) << np.uint64(BYTE_BITS * (WORD_BYTES - count))
    values = (values * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    values = (values * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return values * np.uint64(10_000 << 32 | 1) >> np.uint64(32)


@helper
def _read_digits(text: Array, at: int, digits: Any) -> tuple[int, Any]:
    """Append a run of digits to `digits`, which wraps around if they are too many."""
    count = WORD_BYTES
    while count == WORD_BYTES:
        word = load_word(text, at)
        count = trailing_zeros(_non_digits(word)) >> BYTE_SHIFT
        if count:
            digits = digits * _WHOLE_POWERS[count] + _value_of_digits(word, count)
        at += count
    return at, digits


@helper
def _read_exponent(text: Array, at: int) -> tuple[int, int]:
    sign = byte_at(text, at)
    at += (sign == PLUS) | (sign == MINUS)
    start, exponent = at, 0
    while is_digit(byte_at(text, at)) and exponent < _EXPONENT_CEILING:
        exponent = exponent * 10 + byte_at(text, at) - ZERO
        at += 1
    if at == start or exponent >= _EXPONENT_CEILING:
        return failed(text), 0
    return at, -exponent if sign == MINUS else exponent


@subroutine
def read_any_number(text: Array, at: int) -> tuple[int, float]:
    """The value is NaN if the number is valid but cannot be rounded here with certainty."""
    negative = byte_at(text, at) == MINUS
    start = at + 1 if negative else at
    at, digits = _read_digits(text, start, np.uint64(0))
    count, power = at - start, 0
    if count == 0 or (count > 1 and byte_at(text, start) == ZERO):
        return failed(text), 0.0
    if byte_at(text, at) == POINT:
        fraction_start = at + 1
        at, digits = _read_digits(text, fraction_start, digits)
        power = fraction_start - at
        if power == 0:
            return failed(text), 0.0
        count -= power
    digits_end = at
    if byte_at(text, at) | LOWER_CASE_BIT == LOWER_E:
        at, exponent = _read_exponent(text, at + 1)
        power += exponent
    if count <= _WORD_DIGITS:
        value = _nearest_float(digits, power)
    else:
        value = _nearest_float_of_many_digits(text, start, digits_end, power)
    return at, -value if negative else value


@helper
def read_number(text: Array, at: int) -> tuple[int, float]:
    """Most numbers are plain decimals that fit a word. Those are read with no branch on their length."""
    word = load_word(text, at)
    stops = _non_digits(word)
    whole = trailing_zeros(stops) >> BYTE_SHIFT
    has_point = byte_at(text, at + whole) == POINT
    length = trailing_zeros(stops & (stops - _ONE) if has_point else stops) >> BYTE_SHIFT
    count = length - has_point
    following = byte_at(text, at + length)
    goes_on = is_digit(following) | (following | LOWER_CASE_BIT == LOWER_E)
    is_malformed = (whole == 0) | ((whole > 1) & (byte_at(text, at) == ZERO)) | (has_point & (count <= whole))
    if goes_on | is_malformed:
        at, value = read_any_number(text, at)
        return failed(text) if math.isnan(value) else at, value
    before_point = ((stops & ~(stops - _ONE)) >> np.uint64(BYTE_BITS - 1)) - _ONE
    digits = word & before_point | word >> np.uint64(BYTE_BITS) & ~before_point
    exact = np.float64(np.int64(_value_of_digits(digits, count)))
    return at + length, exact / _EXACT_POWERS[np.uint64(count - whole)]
