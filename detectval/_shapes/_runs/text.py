"""COCO's compressed run lengths, and their IoU with other masks by pycocotools' arithmetic.

A text is unpacked only if a pair may reach the floor.

The text holds each run in groups of five bits, low ones first, as the characters from "0" on. From the
fourth run on, it holds the difference from the last run of the same colour.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, load_word, run_parallel, subroutine
from detectval._shapes._ragged import Ragged, batches
from detectval._shapes._runs.spans import area_within, shared_by
from detectval.ops._geometry import share

AREA, FIRST_PIXEL, END_PIXEL = range(3)  # the columns of a survey
DAMAGED = -1

_FIRST_CHARACTER, _CHARACTERS = ord("0"), 64
_GROUP_BITS, _MOST_GROUPS = 5, 7
_VALUE, _SIGN, _CONTINUES = 0x1F, 0x10, 0x20
_PLAIN_RUNS = 3
_WORD = 8  # characters that are read at once
_FIRST_CHARACTERS, _NOT_SHORT = np.uint64(0x3030303030303030), np.uint64(0xE0E0E0E0E0E0E0E0)
_TOP_GROUP = 64 - _GROUP_BITS  # shifting a group up to here and back gives it its sign
_CHARACTERS_PER_TASK = 1 << 20

_OTHER_SIZE = -1.0  # pycocotools' IoU for masks that differ in size


def encode(spans: Ragged, totals: Array) -> Ragged:
    """Return spans as compressed text.

    They may be empty, touch or overlap, as long as their starts are in order and their ends too.
    """
    text = np.empty((spans.lengths.sum() + len(totals)) * _MOST_GROUPS, np.uint8)
    edges = np.zeros(len(totals) + 1, np.int64)
    _encode(spans, totals, np.empty(spans.lengths.max(initial=0) + 1, np.int64), text, edges)
    return Ragged(text[: edges[-1]].copy(), edges[:-1], edges[1:])


def decode(text: Ragged) -> Ragged:
    """Return the spans of texts that a survey has found sound."""
    room = Ragged.of_lengths(np.empty(text.lengths.sum(), np.int32), text.lengths)
    spans = room._replace(ends=np.empty_like(room.ends))
    _decode(text, spans)
    return spans


def survey(text: Ragged, totals: Array, threads: int | None = None) -> Array:
    """Return each mask's area and the range of pixels that holds it.

    The area is DAMAGED unless the runs add up.
    """
    findings, lengths = np.empty((len(totals), 3), np.int32), text.lengths

    def look(rows: slice) -> None:
        _survey(
            text.take(rows), totals[rows], np.empty(lengths[rows].max(initial=0), np.int32), findings[rows]
        )

    run_parallel(look, batches(lengths, _CHARACTERS_PER_TASK), threads)
    return findings


@helper
def _group_at(text: Array, at: int) -> Any:
    return np.int64(np.uint8(text[np.uint64(at)] - _FIRST_CHARACTER))


@helper
def _number(text: Array, start: int) -> tuple[int, int]:
    """Return the number that starts here, and where the next does, which is DAMAGED if this one is."""
    value = 0
    for position in range(min(_MOST_GROUPS, len(text) - start)):
        group = _group_at(text, start + position)
        if group >= _CHARACTERS:
            break
        value |= (group & _VALUE) << (position * _GROUP_BITS)
        if group < _CONTINUES:
            return value - ((group & _SIGN) << (position * _GROUP_BITS + 1)), start + position + 1
    return 0, DAMAGED


@helper
def _short_numbers(text: Array, at: int) -> Any:
    """Return the next eight characters less the first of the alphabet, or a word that has _NOT_SHORT set."""
    return load_word(text, at) - _FIRST_CHARACTERS if at + _WORD <= len(text) else _NOT_SHORT


@helper
def _short_number(word: Any, position: int) -> Any:
    return np.int64(word << np.uint64(_TOP_GROUP - 8 * position)) >> _TOP_GROUP


@subroutine
def read_runs(text: Array, run_ends: Array) -> tuple[int, int]:
    """Read a text's runs. Return the number of runs and their sum, which is DAMAGED if the text is."""
    at = count = total = before_last = last = signs = 0
    while at < len(text):
        word = _short_numbers(text, at)
        if count >= _PLAIN_RUNS and not word & _NOT_SHORT:  # as along most of an outline
            for position in range(_WORD):
                run = before_last + _short_number(word, position)
                before_last, last, total, signs = last, run, total + run, signs | run
                run_ends[np.uint64(count + position)] = total
            at, count = at + _WORD, count + _WORD
            continue
        value, at = _number(text, at)
        if at == DAMAGED:
            return 0, DAMAGED
        run = before_last + value
        before_last, last, total, signs = last * (count >= _PLAIN_RUNS - 1), run, total + run, signs | run
        run_ends[np.uint64(count)] = total
        count += 1
    return count, DAMAGED if signs < 0 else total


@kernel
def _decode(text: Ragged, spans: Ragged) -> None:
    for row in range(len(text.starts)):
        count, _ = read_runs(
            text.values[text.starts[row] : text.ends[row]], spans.values[spans.starts[row] :]
        )
        spans.ends[row] = spans.starts[row] + (count & ~1)


@kernel
def _survey(text: Ragged, totals: Array, run_ends: Array, findings: Array) -> None:
    for row in range(len(totals)):
        count, total = read_runs(text.values[text.starts[row] : text.ends[row]], run_ends)
        findings[row, AREA] = area_within(run_ends[:count]) if total == totals[row] else DAMAGED
        findings[row, FIRST_PIXEL] = run_ends[0] if count > 1 else 0
        findings[row, END_PIXEL] = run_ends[(count & ~1) - 1] if count > 1 else 0


@helper
def _fill_runs(edges: Array, total: int, runs: Array) -> int:
    """Write the lengths of background and mask in turn, of which only the first may be 0."""
    count = reached = 0
    for at in range(0, len(edges), 2):
        start, end = edges[at], edges[at + 1]
        if start == end:
            continue
        if count and start <= reached:
            runs[count - 1] += end - reached
        else:
            runs[count], runs[count + 1] = start - reached, end - start
            count += 2
        reached = end
    runs[count] = total - reached
    return count + (reached < total)


@helper
def _write_number(value: int, text: Array, at: int) -> int:
    while not -_SIGN <= value < _SIGN:
        text[at] = _FIRST_CHARACTER + (value & _VALUE | _CONTINUES)
        value, at = value >> _GROUP_BITS, at + 1
    text[at] = _FIRST_CHARACTER + (value & _VALUE)
    return at + 1


@kernel
def _encode(spans: Ragged, totals: Array, runs: Array, text: Array, edges: Array) -> None:
    at = 0
    for row in range(len(totals)):
        for run in range(_fill_runs(spans.values[spans.starts[row] : spans.ends[row]], totals[row], runs)):
            at = _write_number(runs[run] - (runs[run - 2] if run >= _PLAIN_RUNS else 0), text, at)
        edges[row + 1] = at


class Compressed(NamedTuple):
    text: Ragged
    sizes: Array
    findings: Array  # the survey of the text


class Unpacked(NamedTuple):
    spans: Ragged
    sizes: Array
    areas: Array


def paired_ious(
    found: Compressed, objects: Unpacked, rows: Array, other_rows: Array, is_region: Array, floor: float
) -> Array:
    longest = (found.text.ends[rows] - found.text.starts[rows]).max(initial=0)
    ious = np.zeros(len(rows))
    _fill_ious(found, objects, rows, other_rows, is_region, float(floor), np.empty(longest, np.int32), ious)
    return ious


@helper
def _may_touch(finding: Array, edges: Array) -> bool:
    return len(edges) > 0 and finding[FIRST_PIXEL] < edges[-1] and edges[0] < finding[END_PIXEL]


@kernel
def _fill_ious(
    found: Compressed,
    objects: Unpacked,
    rows: Array,
    other_rows: Array,
    is_region: Array,
    floor: float,
    run_ends: Array,
    ious: Array,
) -> None:
    """Write the IoU of each pair.

    A detection's pairs usually follow each other, so the last one to be unpacked is kept.
    """
    text, spans = found.text, objects.spans
    unpacked_row, runs = -1, 0
    for pair in range(len(ious)):
        row, other = rows[pair], other_rows[pair]
        area, other_area = np.float64(found.findings[row, AREA]), np.float64(objects.areas[other])
        edges = spans.values[spans.starts[other] : spans.ends[other]]
        at_most = share(min(area, other_area), area, other_area, is_region[pair])
        if found.sizes[row, 0] != objects.sizes[other, 0] or found.sizes[row, 1] != objects.sizes[other, 1]:
            ious[pair] = _OTHER_SIZE
        elif at_most >= floor and _may_touch(found.findings[row], edges):
            if row != unpacked_row:
                unpacked_row, runs = (
                    row,
                    read_runs(text.values[text.starts[row] : text.ends[row]], run_ends)[0],
                )
            shared = np.float64(shared_by(run_ends[: runs & ~1], edges))
            ious[pair] = share(shared, area, other_area, is_region[pair])
