"""The annotations of a large COCO file, handed to msgspec a batch at a time.

Decoded at once, they become more Python objects than the processor's cache holds, and making, reading and
freeing those takes longer than the parsing. Where a batch ends is only a guess: every byte is
checked, and whatever is unusual is left to the general reader.
"""

from __future__ import annotations

import math
import re
import struct
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.io._coco_json import Box, Category
from detectval.io._scanner.polygons import copy_without_polygons

BATCH_BYTES = 1 << 19
_OPENING = re.compile(rb'"annotations"\s*:\s*\[\s*(\{\s*("[^"\\]*"))')

_LARGEST_EXACT_ID = 2**53 - 1


class _Plain(msgspec.Struct, gc=False):
    """All are floats, so that every annotation has the same size in MessagePack."""

    bbox: Box
    area: float
    image_id: float
    category_id: float
    id: float
    iscrowd: float = 0.0
    ignore: float = 0.0


class Numbers(NamedTuple):
    """_Plain's, as columns."""

    boxes: Array
    areas: Array
    image_ids: Array
    class_ids: Array
    ids: Array
    crowd: Array
    ignore: Array


class Rest(msgspec.Struct):
    images: list[dict[str, Any]]
    annotations: list[_Plain]
    categories: list[Category]


# Stands in for the batches: if it does not come back first, they were cut from some other list.
_MARKS = [-math.pi * place for place in range(1, 11)]
_MARKER = _Plain(tuple(_MARKS[:4]), *_MARKS[4:])  # type: ignore[arg-type]
# It also shows where MessagePack puts each number.
_PACKED_MARKER = msgspec.msgpack.encode(_MARKER)
_OFFSETS = [_PACKED_MARKER.index(struct.pack(">d", mark)) for mark in _MARKS]

_decode_batch = msgspec.json.Decoder(list[_Plain]).decode


def read_in_batches(
    content: bytes | memoryview, batch_bytes: int = BATCH_BYTES
) -> tuple[Numbers, Rest] | None:
    """The annotations, and the rest of the file; None unless all annotations are plain."""
    if not (opening := _OPENING.search(content)):
        return None
    try:
        batches, end = _leading_batches(content, opening, batch_bytes)
        parts = content[: opening.start(1)], msgspec.json.encode(_MARKER), b",", content[end:]
        rest = msgspec.json.decode(b"".join(parts), type=Rest)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if rest.annotations[:1] != [_MARKER]:
        return None
    table = np.concatenate([*batches, _table(rest.annotations[1:])], axis=1, dtype=np.float64)
    numbers = Numbers(table[:4].T, *table[4:])
    ids_are_exact = all(map(_are_exact_integers, (numbers.image_ids, numbers.class_ids, numbers.crowd)))
    return (numbers, rest) if ids_are_exact else None


def _leading_batches(
    content: bytes | memoryview, opening: re.Match[bytes], batch_bytes: int
) -> tuple[list[Array], int]:
    """As many as end between two annotations, and where the next annotation starts."""
    between_records = re.compile(rb"(\})\s*,\s*(\{)\s*" + re.escape(opening[2]))
    text, texts, starts = np.frombuffer(content, np.uint8), [], [opening.start(1)]
    while cut := between_records.search(content, starts[-1] + batch_bytes):
        texts.append(text[starts[-1] : cut.end(1)])
        starts.append(cut.start(2))
    batches = []
    for batch in run_parallel(_read_batch, texts):
        if batch is None:
            break
        batches.append(batch)
    return batches, starts[len(batches)]


def _read_batch(text: Array) -> Array | None:
    """msgspec holds the GIL, so meanwhile another thread takes the polygons out of its batch."""
    listed = np.empty(len(text) + len("[]"), np.uint8)
    end = 1 + copy_without_polygons(text, listed[1:])
    listed[0], listed[end] = b"[]"
    try:
        return _table(_decode_batch(listed[: end + 1].data))
    except msgspec.DecodeError:  # a cut is inside an annotation or past the last, or a string was changed
        return None


def _table(annotations: list[_Plain]) -> Array:
    """[number, annotation]. Encoding reads the objects several times faster than a Python loop can."""
    packed, size = msgspec.msgpack.encode(annotations), len(_PACKED_MARKER)
    header = len(packed) - size * len(annotations)
    shape = (_OFFSETS[-1] + 1, len(annotations))
    from_each_byte = np.ndarray(shape, ">f8", packed, header, strides=(1, size))
    return from_each_byte[_OFFSETS]


def _are_exact_integers(column: Array) -> bool:
    return bool(((column == np.floor(column)) & (np.abs(column) <= _LARGEST_EXACT_ID)).all())
