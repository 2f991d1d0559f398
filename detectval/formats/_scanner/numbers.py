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
from detectval.formats._scanner.tokens import (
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
    byte_set,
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
_ONES, _ZEROS, _POINTS, _LOW_HALVES = map(each_byte, (1, ZERO, POINT, 0x0F))
_PAST_NINE_TO_HIGH_BIT = each_byte(0x7F - ord("9"))
_DIGIT_BIT = np.uint64(4)  # set in the digits, and clear in "." and "/"
_LAST_BYTE = np.uint64(0xFF << 56)
_ZERO_AND_DIGIT, _ZERO_AND_DIGIT_MASK = np.frombuffer(b"00\0\0\0\0\0\0\xff\xf0\0\0\0\0\0\0", "<u8")
_GOES_ON = byte_set(b"0123456789.eE")


def _power_of_ten(power: int) -> tuple[int, int, int]:
    """Return the first 128 bits of 10**power, rounded down, as two words; and the place of its first bit."""
    bit = (10**power).bit_length() - 1 if power >= 0 else -(10**-power).bit_length()
    shift = 2 * _WORD_BITS - 1 - bit
    bits = (10 ** max(power, 0) << max(shift, 0)) // (10 ** max(-power, 0) << max(-shift, 0))
    return *divmod(bits, 2**_WORD_BITS), bit


_POWERS = [_power_of_ten(power) for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_POWER_WORDS = np.array([power[:2] for power in _POWERS], np.uint64)
_POWER_PLACES = np.array([power[2] for power in _POWERS], np.int64)


@subroutine
def _round_product(digits: Any, power: int) -> float:
    """Return the float nearest to digits * 10**power, or NaN where 128 bits cannot tell."""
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
    bit = _POWER_PLACES[power + _MAX_POWER] + _WORD_BITS - zeros - leading_zeros(high)
    # Adding the significand's leading bit raises the exponent field by the one that is held back here.
    exponent_field = np.uint64(bit + _EXPONENT_BIAS - 1) << np.uint64(_SIGNIFICAND_BITS - 1)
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
    """Round a number that has more digits than a word holds, or return NaN.

    The digits beyond a word's worth put the value between two others, which mostly round alike.
    """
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
def _outside(word: Any, lowest: Any) -> Any:
    """Return a word whose lowest set bit is in the first byte that is below `lowest` or above "9"."""
    return (word - lowest | word + _PAST_NINE_TO_HIGH_BIT) & HIGH_BITS


@helper
def _value_of_digits(word: Any) -> Any:
    """Return the number that eight digits spell, with zero bytes as "0". Neighbours merge in three rounds."""
    values = word & _LOW_HALVES
    values = (values * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    values = (values * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return values * np.uint64(10_000 << 32 | 1) >> np.uint64(32)


@helper
def _read_digits(text: Array, at: int, digits: Any) -> tuple[int, Any]:
    """Append a run of digits to `digits`, which wraps around if they are too many."""
    count = WORD_BYTES
    while count == WORD_BYTES:
        word = load_word(text, at)
        count = trailing_zeros(_outside(word, _ZEROS)) >> BYTE_SHIFT
        if count:
            spelling = word << np.uint64(_WORD_BITS - BYTE_BITS * count)
            digits = digits * _WHOLE_POWERS[count] + _value_of_digits(spelling)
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
    """Read any JSON number. The value is NaN if it is valid but cannot be rounded here with certainty."""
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
    """Read a number. Most are plain decimals that fit a word, and take no branch on their length."""
    word = load_word(text, at)
    length = trailing_zeros(_outside(word, _POINTS)) >> BYTE_SHIFT  # "." and "/" come just before the digits
    spare_bits = np.uint64(_WORD_BITS - BYTE_BITS * length & _WORD_BITS - 1)
    spelling = word << spare_bits
    point = (~word >> _DIGIT_BIT & _ONES) << spare_bits
    # One point is allowed, but not in the last place, and "/" differs from it in the lowest bit.
    has_odd_point = point & (point - _ONE | spelling | _LAST_BYTE) != 0
    has_odd_start = (not is_digit(byte_at(text, at))) | (word & _ZERO_AND_DIGIT_MASK == _ZERO_AND_DIGIT)
    if has_odd_point | has_odd_start | _GOES_ON[byte_at(text, at + length)]:
        at, value = read_any_number(text, at)
        return failed(text) if math.isnan(value) else at, value
    before_point, after_point = spelling & point - _ONE, spelling & ~((point << np.uint64(BYTE_BITS)) - _ONE)
    digits = before_point << np.uint64(BYTE_BITS) | after_point if point else spelling
    decimals = leading_zeros(point) >> BYTE_SHIFT & WORD_BYTES - 1
    return at + length, np.float64(np.int64(_value_of_digits(digits))) / _EXACT_POWERS[np.uint64(decimals)]
