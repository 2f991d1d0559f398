"""Kernels that group and sort rows. All are stable, since ties decide AP."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import float_to_bits, helper, kernel, subroutine

DROPPED = -1
_SIGN_PLACE = 63
_ALL_BUT_SIGN = np.uint64(2**_SIGN_PLACE - 1)
_POSITION_BITS, _DIGIT_BITS = 32, 8
_POSITION_MASK, _DIGITS = np.uint64(2**_POSITION_BITS - 1), 2**_DIGIT_BITS
_FEWEST_FOR_RADIX = 32


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """Return rows in order of key, and where each key's rows start. Rows with a negative key are left out."""
    rows, starts = np.empty(len(keys), np.int32), np.zeros(count + 2, np.int64)
    _counting_sort(keys, rows, starts)
    return rows[: starts[count]], starts[: count + 1]


def group_twice(keys: Array, count: int, inner_keys: Array, inner_count: int) -> tuple[Array, Array]:
    """Group as `group` does, with each key's rows in order of their inner keys."""
    by_inner, _ = group(inner_keys, inner_count)
    order, starts = group(keys.take(by_inner), count)
    return by_inner.take(order), starts


@helper
def _end_of_run(keys: Array, start: int) -> int:
    end = start + 1
    while end < len(keys) and keys[end] == keys[start]:
        end += 1
    return end


@kernel
def _counting_sort(keys: Array, rows: Array, starts: Array) -> None:
    # Files list an image's rows together, so work goes by runs. Counts sit two places up: the sum turns
    # starts[key + 1] into that key's cursor, which ends as the start of the next key.
    start = 0
    while start < len(keys):
        end = _end_of_run(keys, start)
        if keys[start] >= 0:
            starts[keys[start] + 2] += end - start
        start = end
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    start = 0
    while start < len(keys):
        end = _end_of_run(keys, start)
        if keys[start] >= 0:
            cursor = starts[keys[start] + 1]
            for offset in range(end - start):
                rows[cursor + offset] = start + offset
            starts[keys[start] + 1] = cursor + end - start
        start = end


@helper
def _merge(source: Array, target: Array, scores: Array, left: int, middle: int, end: int) -> None:
    right = middle
    for place in range(left, end):
        takes_right = left == middle or (right < end and scores[source[right]] > scores[source[left]])
        target[place] = source[right if takes_right else left]
        right += takes_right
        left += not takes_right


@kernel
def _sort_by_falling_score(rows: Array, scores: Array, scratch: Array) -> None:
    count, rises = len(rows), False
    for place in range(1, count):
        rises |= scores[rows[place]] > scores[rows[place - 1]]
    width = 1
    while rises and width < count:
        for start in range(0, count, 2 * width):
            _merge(rows, scratch, scores, start, min(start + width, count), min(start + 2 * width, count))
        for place in range(count):
            rows[place] = scratch[place]
        width *= 2


@kernel
def rank_in_images(
    rows: Array,
    starts: Array,
    scores: Array,
    classes: Array,
    cap: int,
    caps_whole_image: bool,
    scratch: Array,
    seen: Array,
    ranks: Array,
    kept: Array,
) -> None:
    """Sort each image's rows by score, rank them (DROPPED past the cap), and count what each class keeps."""
    for image in range(len(starts) - 1):
        own_rows, own_ranks = (
            rows[starts[image] : starts[image + 1]],
            ranks[starts[image] : starts[image + 1]],
        )
        _sort_by_falling_score(own_rows, scores, scratch)
        for place in range(len(own_rows)):
            label = classes[own_rows[place]]
            rank = place if caps_whole_image else seen[label]
            seen[label] += 1
            kept[label] += rank < cap
            own_ranks[place] = rank if rank < cap else DROPPED
        for row in own_rows:
            seen[classes[row]] = 0


def beyond_cap(keys: Array, count: int, scores: Array, cap: int) -> Array:
    """Return a mask of the rows that are not among the `cap` best of their key.

    Of equal scores the earlier wins.
    """
    beyond = np.zeros(len(keys), bool)
    rows, starts = group(keys, count)
    for key in np.flatnonzero(np.diff(starts) > cap).tolist():
        own = rows[starts[key] : starts[key + 1]]
        beyond[own[np.argsort(-scores[own], kind="stable")[cap:]]] = True
    return beyond


class _Sorting(NamedTuple):
    """Scratch space, with room for the largest class."""

    unsorted: Array
    scores: Array
    keys: Array
    spare_keys: Array
    order: Array
    spare_order: Array
    cursors: Array  # by digit


def sort_classes(entries: Array, starts: Array) -> None:
    """Sort entries[starts[i]:starts[i + 1]] by falling score, for each i, in place.

    A key holds the leading half of the score above the entry's position. The keys are sorted by radix, and
    scores that agree that far are settled after.
    """
    most = int(np.diff(starts).max())
    (keys, spare_keys), (order, spare_order) = np.empty((2, most), np.uint64), np.empty((2, most), np.int32)
    cursors = np.empty(_DIGITS + 1, np.int32)
    _sort_classes(
        entries,
        starts,
        _Sorting(
            np.empty(most, entries.dtype), np.empty(most), keys, spare_keys, order, spare_order, cursors
        ),
    )


@helper
def _falling_key(score: float) -> Any:
    bits = float_to_bits(score + 0.0)  # adding zero turns -0.0 into 0.0
    return bits if bits >> np.uint64(_SIGN_PLACE) else bits ^ _ALL_BUT_SIGN


@subroutine
def _sort_by_digit(keys: Array, target: Array, place_of_digit: int, cursors: Array) -> None:
    shift, mask = np.uint64(place_of_digit), np.uint64(_DIGITS - 1)
    for digit in range(len(cursors)):
        cursors[digit] = 0
    for key in keys:
        cursors[(key >> shift & mask) + np.uint64(1)] += 1
    for digit in range(1, _DIGITS):
        cursors[digit] += cursors[digit - 1]
    for key in keys:
        target[np.uint64(cursors[key >> shift & mask])] = key
        cursors[key >> shift & mask] += 1


@helper
def _settle_runs(keys: Array, sorting: _Sorting) -> None:
    """Put the positions in `order`, and sort each run of keys that agree on the score."""
    run_start = 0
    for place in range(len(keys)):
        sorting.order[place] = keys[place] & _POSITION_MASK
        if place + 1 == len(keys) or keys[place] ^ keys[place + 1] > _POSITION_MASK:
            if run_start < place:
                _sort_by_falling_score(
                    sorting.order[run_start : place + 1], sorting.scores, sorting.spare_order
                )
            run_start = place + 1


@kernel
def _sort_classes(entries: Array, starts: Array, sorting: _Sorting) -> None:
    for label in range(len(starts) - 1):
        own = entries[starts[label] : starts[label + 1]]
        keys, spare = sorting.keys[: len(own)], sorting.spare_keys[: len(own)]
        # A small class is left as one run.
        score_mask = ~_POSITION_MASK if len(own) >= _FEWEST_FOR_RADIX else np.uint64(0)
        for place in range(len(own)):
            sorting.unsorted[place], sorting.scores[place] = own[place], own[place].score
            keys[place] = _falling_key(own[place].score) & score_mask | np.uint64(place)
        for place_of_digit in range(_POSITION_BITS, _SIGN_PLACE if score_mask else 0, 2 * _DIGIT_BITS):
            _sort_by_digit(keys, spare, place_of_digit, sorting.cursors)
            _sort_by_digit(spare, keys, place_of_digit + _DIGIT_BITS, sorting.cursors)
        _settle_runs(keys, sorting)
        for place in range(len(own)):
            own[place] = sorting.unsorted[sorting.order[place]]
