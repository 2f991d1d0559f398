"""Kernels that group and sort rows. All are stable, since ties decide AP."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import float_to_bits, helper, kernel, leading_zeros

DROPPED = -1
_SIGN_PLACE = 63
_ALL_BUT_SIGN = np.uint64(2**_SIGN_PLACE - 1)
_ALL_BITS = np.uint64(2**64 - 1)


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """Rows in order of key, and where each key's rows start. Rows with a negative key are left out."""
    rows, starts = np.empty(len(keys), np.int32), np.zeros(count + 2, np.int64)
    _counting_sort(keys, rows, starts)
    return rows[: starts[count]], starts[: count + 1]


def group_twice(keys: Array, count: int, inner_keys: Array, inner_count: int) -> tuple[Array, Array]:
    """As `group`, with each key's rows in order of their inner keys."""
    by_inner, _ = group(inner_keys, inner_count)
    order, starts = group(keys.take(by_inner), count)
    return by_inner.take(order), starts


def spread(firsts: Array, counts: Array) -> Array:
    """The ranges of `counts` numbers from each of `firsts`, end to end."""
    return np.arange(counts.sum()) + np.repeat(firsts - (counts.cumsum() - counts), counts)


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
    """A mask of the rows that are not among the `cap` best of their key. Of equal scores the earlier wins."""
    beyond = np.zeros(len(keys), bool)
    rows, starts = group(keys, count)
    for key in np.flatnonzero(np.diff(starts) > cap).tolist():
        own = rows[starts[key] : starts[key + 1]]
        beyond[own[np.argsort(-scores[own], kind="stable")[cap:]]] = True
    return beyond


def sort_classes(entries: Array, starts: Array) -> None:
    """Sort entries[starts[i]:starts[i + 1]] by falling score, for each i, in place.

    NumPy sorts plain words with SIMD, several times faster than it sorts indices. So each key holds the
    leading bits of the score above the entry's position, and scores that agree that far are settled after.
    """
    entries, starts = entries[starts[0] : starts[-1]], starts - starts[0]
    keys, scores = np.empty(len(entries), np.uint64), np.empty(len(entries))
    _pack_keys(entries, starts, scores, keys)
    for start, end in pairwise(starts.tolist()):
        keys[start:end].sort()
    longest = int(np.diff(starts).max())
    order, scratch = np.empty((2, longest), np.int32)
    _apply_keys(entries, starts, scores, keys, order, scratch, np.empty(longest, entries.dtype))


@helper
def _position_mask(count: int) -> Any:
    return _ALL_BITS >> np.uint64(leading_zeros(np.uint64(count | 1)))


@helper
def _falling_key(score: float) -> Any:
    bits = float_to_bits(score + 0.0)  # adding zero turns -0.0 into 0.0
    return bits if bits >> np.uint64(_SIGN_PLACE) else bits ^ _ALL_BUT_SIGN


@kernel
def _pack_keys(entries: Array, starts: Array, scores: Array, keys: Array) -> None:
    for label in range(len(starts) - 1):
        score_mask = ~_position_mask(starts[label + 1] - starts[label])
        for place in range(starts[label], starts[label + 1]):
            scores[place] = entries[place].score
            keys[place] = _falling_key(scores[place]) & score_mask | np.uint64(place - starts[label])


@helper
def _unpack_order(keys: Array, scores: Array, order: Array, scratch: Array) -> None:
    mask = _position_mask(len(keys))
    rises = False
    for place in range(len(keys)):
        order[place] = keys[place] & mask
        rises |= scores[order[place]] > scores[order[max(place - 1, 0)]]
    if not rises:
        return
    run_start = 0
    for place in range(1, len(keys) + 1):
        if place == len(keys) or keys[place] ^ keys[run_start] > mask:
            _sort_by_falling_score(order[run_start:place], scores, scratch)
            run_start = place


@kernel
def _apply_keys(
    entries: Array, starts: Array, scores: Array, keys: Array, order: Array, scratch: Array, unsorted: Array
) -> None:
    for label in range(len(starts) - 1):
        start, end = starts[label], starts[label + 1]
        _unpack_order(keys[start:end], scores[start:end], order, scratch)
        own = entries[start:end]
        for place in range(len(own)):
            unsorted[place] = own[place]
        for place in range(len(own)):
            own[place] = unsorted[order[place]]
