"""Reads a COCO file's records with the scanner, and the rest of it as JSON."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._shapes import Masks, Ragged
from detectval.errors import InputError
from detectval.formats._json import parse
from detectval.formats._scanner import Column, Field, Form, scan
from detectval.formats.coco.records import ANNOTATION, RECORD, SCHEMA, Annotations, Document

# Which keys of the schema to read, given the first record.
KeyChoice: TypeAlias = Callable[[dict[str, Any]], Iterable[str]]

_HEAD_BYTES = 1 << 16
_FIRST_BRACKET = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*([\[{])")
_ANNOTATIONS = re.compile(rb'"annotations"[ \t\r\n]*:[ \t\r\n]*(\[)')
_MASK_KEY = "segmentation"
_POLYGONS, _SIZE = Field(_MASK_KEY, Form.RINGS), Field(f"{_MASK_KEY}.size", Form.LIST)
_RUNS, _RUN_TEXT = (Field(f"{_MASK_KEY}.counts", form) for form in (Form.LIST, Form.TEXT))
_LARGEST_COUNT = 2**31


def scan_document(path: PathLike, file: BinaryIO, keys: KeyChoice, **options: int) -> Document | None:
    """Scan a list of records or a data set, or return None if the scanner declines it.

    `options` are the scanner's.
    """
    if (head := _up_to_the_records(file)) is None:
        return None
    is_dataset = bool(head.removeprefix(codecs.BOM_UTF8).strip())
    first = _first_record(file, len(head))
    fields = [Field(key, SCHEMA[key]) for key in keys(first)]
    fields += [_SIZE, _RUNS, _RUN_TEXT] if _POLYGONS in fields else []
    if not first or (scanned := scan(file, len(head), fields, **options)) is None:
        return None
    file.seek(scanned.end)
    tail = file.read()
    header = _header(path, head, tail) if is_dataset else None
    if header is None and (is_dataset or tail.strip(b" \t\r\n")):
        return None
    columns = {field.path: column for field, column in scanned.columns.items() if field.path in SCHEMA}
    if scanned.columns.keys() & {_POLYGONS, _RUNS, _RUN_TEXT, _SIZE}:
        if (masks := _mask_column(scanned.columns, scanned.records)) is None:
            return None
        columns[_MASK_KEY] = masks
    return Document(
        Annotations(scanned.records, columns, ANNOTATION if is_dataset else RECORD), first, header
    )


def _up_to_the_records(file: BinaryIO) -> bytes | None:
    """Return the text before the array that seems to hold the records."""
    file.seek(0)
    head = bytearray(file.read(_HEAD_BYTES))
    if not (opening := _FIRST_BRACKET.match(head)):
        return None
    searched = 0
    while opening is None or opening[1] != b"[":
        if not (opening := _ANNOTATIONS.search(head, searched)):
            searched = max(len(head) - _HEAD_BYTES, 0)
            if not (more := file.read(len(head))):
                return None
            head += more
    return bytes(head[: opening.start(1)])


def _first_record(file: BinaryIO, start: int) -> dict[str, Any]:
    """Return the first record, or an empty one if it is faulty or enormous."""
    for size in (_HEAD_BYTES, _HEAD_BYTES << 8):
        file.seek(start + len("["))
        with suppress(ValueError, RecursionError):
            record = json.JSONDecoder().raw_decode(file.read(size).decode(errors="replace").lstrip())[0]
            return record if isinstance(record, dict) else {}
    return {}


def _header(path: PathLike, head: bytes, tail: bytes) -> dict[str, Any] | None:
    """Parse all of a data set but its annotations, or return None.

    A mark stands in for the array. If that does not come back as `annotations`, it was another array.
    """
    mark = os.urandom(8).hex()
    try:
        header, *more = parse(path, b'%b"%b"%b' % (head, mark.encode(), tail))
    except InputError:
        return None  # its line and column are not those of the file
    return header if not more and header.pop("annotations", None) == mark else None


def _mask_column(columns: dict[Field, Column], count: int) -> Column | None:
    """Return polygons and both forms of run lengths as one column; None if run lengths are malformed."""

    def rows_of(field: Field) -> Array:
        rows = columns[field].rows if field in columns else np.empty(0, np.int64)
        return np.arange(count) if rows is None else rows

    def lengths_of(field: Field) -> Array:
        return np.broadcast_to(columns[field].lengths, len(rows_of(field)))

    parts, owners = [], []
    if _POLYGONS in columns:
        rows = rows_of(_POLYGONS)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        rings = np.diff(firsts, append=len(rows))
        parts.append(Masks.from_polygons(columns[_POLYGONS].values, lengths_of(_POLYGONS), rings))
        owners.append(rows[firsts])
    sized = rows_of(_SIZE)
    if len(sized) != len(rows_of(_RUNS)) + len(rows_of(_RUN_TEXT)):
        return None
    for field, make in ((_RUNS, Masks.from_counts), (_RUN_TEXT, Masks.from_text)):
        if field not in columns:
            continue
        values = columns[field].values if field is _RUN_TEXT else _counts(columns[field].values)
        sizes, rows = _counts(columns[_SIZE].values), rows_of(field)
        positions = (
            slice(None) if len(rows) == count else np.searchsorted(sized, rows).clip(max=len(sized) - 1)
        )
        if (
            values is None
            or sizes is None
            or (lengths_of(_SIZE) != 2).any()
            or (sized[positions] != rows).any()
        ):
            return None
        parts.append(make(Ragged.of_lengths(values, lengths_of(field)), sizes.reshape(-1, 2)[positions]))
        owners.append(rows)
    masks, rows = parts[0], np.concatenate(owners)
    if len(parts) > 1:
        order = np.argsort(rows, kind="stable")
        masks, rows = Masks.concatenate(parts)[order], rows[order]
    return Column(masks, 1, None if len(rows) == count else rows)


def _counts(numbers: Array) -> Array | None:
    if numbers.min() < 0 or numbers.max() >= _LARGEST_COUNT:
        return None
    whole = numbers.astype(np.int64)
    return whole if (whole == numbers).all() else None
