"""Finds the distinct texts among scanned cells, so that Python decodes each of them once."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, load_word
from detectval.data._ids import ABSENT, FIBONACCI_MULTIPLIER
from detectval.formats._scanner.tokens import BYTE_BITS, WORD_BYTES


def distinct_spellings(cells: Array, text: Array) -> tuple[list[memoryview], Array]:
    """Return the cells' distinct texts, and each cell's position among them."""
    slots = np.full(2 << len(cells).bit_length(), ABSENT, np.int64)
    firsts, codes = np.empty((2, len(cells)), np.int64)
    distinct = cells[firsts[: _number_spellings(cells, text, slots, firsts, codes)]]
    spans = zip(distinct["start"].tolist(), distinct["stop"].tolist(), strict=True)
    return [text[start:stop].data for start, stop in spans], codes


@helper
def _word_before(text: Array, at: Any, stop: Any) -> Any:
    """Return the word at `at`, less what lies beyond `stop`."""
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
    """Give each cell the code of its spelling, and each code its first cell. Return the count of codes."""
    count = 0
    for index in range(len(cells)):
        cell, digest = cells[index], np.uint64(0)
        at, stop = np.int64(cell["start"]), np.int64(cell["stop"])
        while at < stop:
            digest = (digest ^ _word_before(text, at, stop)) * FIBONACCI_MULTIPLIER
            digest, at = digest ^ digest >> np.uint64(32), at + WORD_BYTES
        slot = np.int64(digest * FIBONACCI_MULTIPLIER >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] != ABSENT and not _are_spelt_alike(text, cell, cells[firsts[slots[slot]]]):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] == ABSENT:
            slots[slot], firsts[count] = count, index
            count += 1
        codes[index] = slots[slot]
    return count
