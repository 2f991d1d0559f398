"""Scans text files that hold only rows of numbers, such as YOLO's and MOT's, straight into columns.

It either gives exactly what `str.split` and `float` would, or declines all the files: for a name, a comment,
a number that JSON would not allow, or a file that cannot be read. The caller then parses them line by line,
and reports any error.
"""

from __future__ import annotations

import codecs
import os
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._files import READ_FLAGS, PathLike, protect, text_encoding
from detectval._jit import helper, kernel, run_parallel
from detectval.formats._scanner.numbers import read_number
from detectval.formats._scanner.tokens import COMMA, NEWLINE, PADDING, RETURN, SPACE, TAB, byte_at

_BLOCKS = 64  # so that one thread scans while another reads, in memory that is used again
_READ_BYTES = 1 << 16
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
    turn, size = threading.Lock(), len(files) // _BLOCKS + 1

    def scan_block(first: int) -> TextRows | None:
        with turn:  # threads that all read small files mostly wait for the interpreter's lock
            contents = [_content(file) if file else b"" for file in files[first : first + size]]
        return scan_contents(contents, commas=commas)

    try:
        blocks = [block for block in run_parallel(scan_block, range(0, len(files), size)) if block]
    except OSError:
        return None
    if sum(len(block.counts) for block in blocks) < len(files):
        return None
    return blocks[0] if len(blocks) == 1 else TextRows(*map(np.concatenate, zip(*blocks, strict=True)))


def _content(file: PathLike) -> bytes:
    """Return a file's bytes. For a small file, `open` alone takes longer than all of this."""
    protect(file)
    descriptor, chunks = os.open(file, READ_FLAGS), []
    try:
        while chunk := os.read(descriptor, _READ_BYTES):
            chunks.append(chunk)
    finally:
        os.close(descriptor)
    return b"".join(chunks)


def scan_contents(contents: Sequence[bytes], *, commas: bool = False) -> TextRows | None:
    """Scan the contents of files in UTF-8, as `scan_files` does."""
    contents = [content.removeprefix(codecs.BOM_UTF8) for content in contents]
    joined = b"\n".join([*contents, bytes(PADDING)])
    text, stops = (
        np.frombuffer(joined, np.uint8),
        np.cumsum([len(each) + 1 for each in contents], dtype=np.int64),
    )
    # A separator follows each number, and all of them come before the comma in ASCII.
    most_numbers, most_rows = np.count_nonzero(text <= COMMA), np.count_nonzero(text <= RETURN)
    rows = TextRows(np.empty(most_numbers), *np.empty((2, most_rows), np.int64), np.zeros_like(stops))
    total = _scan_rows(text, stops, commas and b"," in joined, rows)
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
