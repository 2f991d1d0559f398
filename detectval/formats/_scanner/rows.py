"""Scans text files that hold only rows of numbers, such as YOLO's and MOT's, straight into columns.

It either gives exactly what `str.split` and `float` would, or declines all the files: for a name, a comment,
a number that JSON would not allow, or a file that cannot be read. The caller then parses them line by line,
and reports any error.
"""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike, protect, text_encoding
from detectval._jit import as_file_names, helper, kernel, load_word, read_file, run_parallel
from detectval.formats._scanner.numbers import read_number
from detectval.formats._scanner.tokens import COMMA, NEWLINE, PADDING, RETURN, SPACE, TAB, byte_at

_BLOCKS = 32
_ROOM = 1 << 21  # bytes for a block, at first
_MARK, _MARK_BYTES = int.from_bytes(codecs.BOM_UTF8, "little"), len(codecs.BOM_UTF8)
_MARK_MASK = np.uint64((1 << 8 * _MARK_BYTES) - 1)
_DECLINED = -1


class TextRows(NamedTuple):
    """The lines of some files that are not blank."""

    numbers: Array  # end to end
    lengths: Array  # how many of them each row has
    lines: Array  # each row's number in its file, from 1
    counts: Array  # how many rows each file has


def scan_files(files: Sequence[PathLike | None], *, commas: bool = False) -> TextRows | None:
    """Scan the files, or return None to decline them. None stands for an empty file.

    Spaces and tabs separate the numbers. With `commas`, commas may do so instead.
    """
    # A pipe could not be read a second time.
    if not text_encoding().startswith("utf-8") or not os.path.isfile(next(filter(None, files), "")):
        return None
    size = len(files) // _BLOCKS + 1

    def scan_block(first: int) -> TextRows | None:
        content = _read_together([os.fspath(file or "") for file in files[first : first + size]])
        return content and scan_text(*content, commas=commas)

    blocks = [block for block in run_parallel(scan_block, range(0, len(files), size)) if block]
    if sum(len(block.counts) for block in blocks) < len(files):
        return None
    if len(blocks) == 1:
        return blocks[0]
    return TextRows(*run_parallel(np.concatenate, list(zip(*blocks, strict=True))))


def _read_together(files: list[str]) -> tuple[Array, Array] | None:
    """Return the arguments of `scan_text`, or None if a file cannot be read."""
    (names, starts), stops, done = as_file_names(files), np.zeros(len(files) + 1, np.int64), 0
    for file in filter(None, files):
        protect(file)
    text = np.empty(0, np.uint8)
    while 0 <= done < len(files):
        try:
            size = os.path.getsize(files[done]) if files[done] else 0
        except (OSError, ValueError):
            return None
        filled, text = text[: stops[done]], np.empty(2 * len(text) + size + _ROOM, np.uint8)
        text[: len(filled)] = filled
        done = _read_files(names, starts, done, text[:-PADDING], stops)
    text[stops[-1] : stops[-1] + PADDING] = 0
    return None if done == _DECLINED else (text[: stops[-1] + PADDING], stops[1:])


@kernel
def _read_files(names: Array, starts: Array, first: int, text: Array, stops: Array) -> int:
    """Append files from `first` on, each with a newline. Return the first that lacks room, or _DECLINED."""
    for file in range(first, len(starts)):
        room = text[stops[file] :]
        length = read_file(names[starts[file] :], room) if names[starts[file]] else 0
        if not 0 <= length < len(room):
            return _DECLINED if length < 0 else file
        room[length], stops[file + 1] = NEWLINE, stops[file] + length + 1
    return len(starts)


def scan_text(text: Array, stops: Array, *, commas: bool = False) -> TextRows | None:
    """Scan files that lie end to end before the PADDING. Each ends in a newline, just before its stop."""
    # A separator follows each number, and none of them comes after the comma in ASCII.
    most = np.count_nonzero(text <= COMMA)
    rows = TextRows(np.empty(most), np.empty(most, np.int64), np.empty(most, np.int64), np.zeros_like(stops))
    total = _scan_rows(text, stops, commas and bool((text == COMMA).any()), rows)
    if total == _DECLINED:
        return None
    count = rows.counts.sum()
    return TextRows(rows.numbers[:total], rows.lengths[:count], rows.lines[:count], rows.counts)


@helper
def _skip_blanks(text: Array, at: int) -> int:
    while (byte_at(text, at) == SPACE) | (byte_at(text, at) == TAB):
        at += 1
    return at


@helper
def _ends_line(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == RETURN)


@kernel
def _scan_rows(text: Array, stops: Array, commas: bool, rows: TextRows) -> int:
    """Fill in the rows of the files that end at `stops`. Return how many numbers they hold, or _DECLINED."""
    at = total = row = 0
    for file in range(len(stops)):
        line = 0
        at += _MARK_BYTES if np.int64(load_word(text, at) & _MARK_MASK) == _MARK else 0
        while at < stops[file]:
            at, line, first = _skip_blanks(text, at), line + 1, total
            while not _ends_line(byte_at(text, at)):
                end, value = read_number(text, at)
                rows.numbers[np.uint64(total)] = value
                total += 1
                at = _skip_blanks(text, end)
                if commas and byte_at(text, at) == COMMA:
                    at = _skip_blanks(text, at + 1)
                elif (commas or at == end) and not _ends_line(byte_at(text, at)):
                    return _DECLINED
            at += 2 if byte_at(text, at) == RETURN and byte_at(text, at + 1) == NEWLINE else 1
            if total > first:
                rows.lengths[row], rows.lines[row] = total - first, line
                rows.counts[file] += 1
                row += 1
    return total
