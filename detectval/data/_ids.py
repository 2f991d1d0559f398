"""Users' ids, which are all int64 or all text, and their positions in a list of known ids.

Text is a `text_array`, which may hold Python's strings: take one id with `ids.item(row)`.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import LARGEST_EXACT_FLOAT, Array, ArrayLike, are_exact_integers, as_array, text_array
from detectval._jit import helper, kernel
from detectval.errors import InputError

Id: TypeAlias = int | str

ABSENT = -1
COCO_IDS = np.array([id_ for id_ in range(1, 91) if id_ not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)])
_PLAIN_TYPES = {int, float, str}
_INT64 = np.iinfo(np.int64)
_DECIMAL = re.compile(r"(-?[0-9]{1,19})(\.0+)?")  # a column of floats is saved as 7.0
FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio: spreads ids in sequence
_SLOTS_PER_KEY = 4  # a table this empty rarely probes twice
_NARROW_BYTES = 256
_FEW_IDS = 4096  # below this NumPy's binary search is quicker than building a table


def as_ids(values: ArrayLike, name: str) -> Array:
    """Return a fresh 1-D array of int64, or of text if any id is text or too large for int64."""
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else set()
    if str in kinds and kinds <= _PLAIN_TYPES:  # NumPy would pad the text, and spell 2.0 as "2.0"
        return _from_items(values, name)
    ids = as_array(values, name)
    if ids.ndim == 2 and ids.shape[1] == 1:
        ids = ids[:, 0]
    elif ids.ndim > 1:
        raise InputError(f"{name} must be a flat list, not of shape {ids.shape}")
    elif ids.dtype.kind != "i" and kinds and kinds <= _PLAIN_TYPES:
        return _from_items(values, name)  # NumPy has rounded huge integers
    ids = np.atleast_1d(ids)
    if ids.dtype.kind == "U" and ids.size:
        return ids.copy()
    if ids.dtype.kind in "bi" or (ids.dtype.kind in "uf" and are_exact_integers(ids)):
        return ids.astype(np.int64)
    return _from_items(ids.tolist(), name)


def _from_items(items: Any, name: str) -> Array:
    if set(map(type, items)) == {str}:
        return text_array(items)
    ids: list[Id] = []
    for row, item in enumerate(items):
        if isinstance(item, str):
            ids.append(item)
        elif isinstance(item, int | np.integer) or (
            isinstance(item, float) and item.is_integer() and abs(item) < LARGEST_EXACT_FLOAT
        ):
            ids.append(int(item))
        else:
            raise InputError(f"{name}[{row}] must be a whole number or text, not {item!r}")
    if all(isinstance(item, int) and _INT64.min <= item <= _INT64.max for item in ids):
        return np.array(ids, dtype=np.int64)
    return text_array([str(item) for item in ids])


def is_text(ids: Array) -> bool:
    return ids.dtype.kind in "UO"


def join_ids(parts: list[Array]) -> Array:
    """Return the parts end to end; as text if any of them holds text."""
    parts = [part for part in parts if len(part)]
    if any(map(is_text, parts)):
        parts = [part if is_text(part) else part.astype(str) for part in parts]
        if max(part.itemsize for part in parts) * sum(map(len, parts)) > 2 * sum(
            part.nbytes for part in parts
        ):
            return text_array([text for part in parts for text in part.tolist()])
    return np.concatenate(parts) if parts else np.empty(0, np.int64)


def take_ids(ids: Array, rows: Array) -> Array:
    """Return `ids[rows]`, where one long text does not pad many short ones."""
    return ids.take(rows) if ids.itemsize <= _NARROW_BYTES else text_array(ids.astype(object)[rows].tolist())


def first_repeat(ids: Array) -> Id | None:
    ordered = np.sort(ids)
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    return repeats.item(0) if len(repeats) else None


def distinct(ids: Array) -> tuple[Array, Array, Array]:
    """Return what `np.unique` does with first rows and inverse, without sorting all the ids."""
    if ids.dtype.kind == "U" and len(ids) >= _FEW_IDS:
        letters = np.ascontiguousarray(ids).view(np.uint32).reshape(len(ids), -1)
        starts, groups = np.empty(len(ids), np.int64), np.empty(len(ids), np.int64)
        slots = np.full(2 << len(ids).bit_length(), ABSENT, np.int32)
        starts = starts[: _group_texts(letters, slots, starts, groups)]
        values, firsts, inverse = np.unique(ids[starts], return_index=True, return_inverse=True)
        return values, starts[firsts], inverse[groups]
    starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]])[: len(ids)])  # of runs of one id
    values, firsts, inverse = np.unique(ids[starts], return_index=True, return_inverse=True)
    return values, starts[firsts], np.repeat(inverse, np.diff(starts, append=len(ids)))


def positions(ids: Array, known: Array) -> Array:
    """Return each id's place in `known`, as int32, or ABSENT. The text "002" and the number 2 agree."""
    if not len(ids) or not len(known):
        return np.full(len(ids), ABSENT, np.int32)
    if is_text(ids) or is_text(known):
        return _positions_of_text(ids, known)
    if len(ids) < _FEW_IDS:
        order = np.argsort(known)
        nearest = order[np.minimum(np.searchsorted(known, ids, sorter=order), len(known) - 1)]
        return np.where(known[nearest] == ids, nearest, ABSENT).astype(np.int32)
    slot_bits = (len(known) * _SLOTS_PER_KEY).bit_length()
    found = np.empty(len(ids), np.int32)
    _look_up(ids, known, np.full(1 << slot_bits, ABSENT, np.int32), np.uint64(64 - slot_bits), found)
    return found


def _positions_of_text(ids: Array, known: Array) -> Array:
    run_starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]]))
    wanted, keys = ids[run_starts].tolist(), known.tolist()
    if is_text(ids) != is_text(known):
        wanted, keys = list(map(_as_number, wanted)), list(map(_as_number, keys))
    table = {key: position for position, key in enumerate(keys)}
    if len(table) < len(keys):
        # Both "7" and "007" are known, so the number 7 could mean either.
        counts = Counter(keys)
        if clash := [key for key in wanted if counts[key] > 1]:
            spellings = [text for text, key in zip(known.tolist(), keys, strict=True) if key == clash[0]]
            raise InputError(f"the id {clash[0]} could mean any of {spellings}; write it as text")
    run_positions = np.array([table.get(key, ABSENT) for key in wanted], np.int32)
    return np.repeat(run_positions, np.diff(run_starts, append=len(ids)))


def _as_number(value: Id) -> Id:
    return int(match[1]) if isinstance(value, str) and (match := _DECIMAL.fullmatch(value)) else value


@helper
def _slot_of(key: int, known: Array, slots: Array, shift: np.uint64) -> Any:
    """Return the slot that holds `key`, or the free one where it belongs."""
    slot = (np.uint64(key) * FIBONACCI_MULTIPLIER) >> shift  # unsigned indices need no check for their sign
    while slots[slot] != ABSENT and known[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _look_up(ids: Array, known: Array, slots: Array, shift: np.uint64, found: Array) -> None:
    for position in range(len(known)):
        slots[_slot_of(known[position], known, slots, shift)] = position
    for row in range(len(ids)):
        found[row] = slots[_slot_of(ids[row], known, slots, shift)]


@helper
def _are_alike(letters: Array, row: int, other: int) -> bool:
    differences = np.uint32(0)
    for place in range(letters.shape[1]):
        differences |= letters[row, place] ^ letters[other, place]
    return differences == 0


@kernel
def _group_texts(letters: Array, slots: Array, firsts: Array, groups: Array) -> int:
    """Give equal rows of letters one group, and each group its first row. Return the count of groups."""
    count = 0
    for row in range(len(letters)):
        if row and _are_alike(letters, row, row - 1):
            groups[row] = groups[row - 1]
            continue
        digest = np.uint64(0)
        for place in range(letters.shape[1]):
            digest = (digest + np.uint64(letters[row, place])) * FIBONACCI_MULTIPLIER
        slot = np.int64(digest >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] != ABSENT and not _are_alike(letters, row, firsts[slots[slot]]):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] == ABSENT:
            slots[slot], firsts[count] = count, row
            count += 1
        groups[row] = slots[slot]
    return count
