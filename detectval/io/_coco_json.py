"""What the COCO readers share: decoding JSON against a schema, with errors that name the record."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike, reading
from detectval.data import Classes, Images
from detectval.data.internal import as_ids
from detectval.errors import InputError

MAX_BYTES = 8 << 30
_GZIP_CHUNK = 1 << 24

RawId: TypeAlias = int | float | str
Box: TypeAlias = tuple[float, float, float, float]


class Category(msgspec.Struct):
    id: RawId
    name: RawId | None = None


def require_within_limit(path: PathLike, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES >> 30} GiB of JSON")


def is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def read_bytes(path: PathLike) -> bytes:
    with reading(path):
        require_within_limit(path, os.path.getsize(path))
        return _decompress(path) if is_gzip(path) else Path(path).read_bytes()


def read_buffer(path: PathLike) -> bytes | memoryview:
    """`read_bytes`, several times faster on a large file, since NumPy asks for huge pages."""
    if is_gzip(path) or not os.path.isfile(path):
        return read_bytes(path)
    with reading(path):
        require_within_limit(path, os.path.getsize(path))
        return np.fromfile(path, np.uint8).data


def _decompress(path: PathLike) -> bytes:
    import gzip
    import zlib

    chunks: list[bytes] = []
    try:
        with gzip.open(path) as file:
            while chunk := file.read(_GZIP_CHUNK):
                require_within_limit(path, len(chunks) * _GZIP_CHUNK + len(chunk))
                chunks.append(chunk)
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is truncated or damaged: {error}") from error
    return b"".join(chunks)


def parse(path: PathLike, content: bytes) -> list[Any]:
    """The JSON values in `content`: one, or one a line. Like pycocotools, this takes NaN as a number."""
    with reading(path):
        text = content.decode(json.detect_encoding(content))
    decoder, visible = json.JSONDecoder(), re.compile(r"[^ \t\r\n]")
    values, end = [], 0
    try:
        while start := visible.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: {_syntax_fault(error)}") from error
    except RecursionError as error:
        raise InputError(f"{path}: its brackets are nested too deeply, far past 64 levels") from error
    except ValueError as error:
        raise InputError(f"{path}: holds a number with thousands of digits") from error
    if not values:
        raise InputError(f"{path}: the file is empty")
    return values


def _syntax_fault(error: json.JSONDecodeError) -> str:
    place = f"line {error.lineno}, column {error.colno}"
    if error.msg.startswith("Unterminated string") or re.fullmatch(r"[-+.\w]*\s*", error.doc[error.pos :]):
        return f"is not valid JSON: it seems truncated, as it stops in the middle of a value at {place}"
    excerpt = error.doc[max(error.pos - 30, 0) : error.pos + 30]
    return f"is not valid JSON: {error.msg.removesuffix(' at')} at {place}, near {excerpt!r}"


def convert(path: PathLike, value: Any, schema: Any, within: str = "") -> Any:
    """`value`, found under the key `within`, as a `schema`. Numbers written as text are taken as numbers."""
    try:
        return msgspec.convert(value, schema, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at ")
        place = within + place.strip("`").removeprefix("$")
        place = re.sub(r"^\[(\d+)\]\.?", r"record \1, ", place).strip("., ")
        raise InputError(f"{path}: {place}: {cause}" if place else f"{path}: {cause}") from error
    except UnicodeEncodeError as error:  # half of a surrogate pair
        raise InputError(f"{path}: holds broken text where it cannot stand: {error.object!r:.80}") from error


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the errors of the column types."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def id_column(records: Sequence[Any], field: str) -> Array:
    return as_ids(list(map(attrgetter(field), records)), field)


def box_column(records: Sequence[Any], record_name: str) -> Array:
    sides = chain.from_iterable(map(attrgetter("bbox"), records))
    return finite(np.fromiter(sides, np.float64, 4 * len(records)).reshape(-1, 4), record_name, "bbox")


def finite(column: Array, record_name: str, field: str) -> Array:
    """`column`, if it has no NaN or infinity. `record_name` has {} for the record's number."""
    is_finite = np.isfinite(column)
    if not is_finite.all():
        row = int(np.argwhere(~is_finite)[0, 0])
        raise InputError(
            f"{record_name.format(row)}: {field} must be finite, with no NaN, but is {column[row].tolist()}"
        )
    return column


def to_images(records: list[dict[str, Any]]) -> Images:
    fields = {name: [record.get(name) for record in records] for name in dict.fromkeys(chain(*records))}
    ids = fields.pop("id", [None] * len(records))
    if None in ids:
        raise InputError(f"images[{ids.index(None)}] has no id")
    names = fields.pop("file_name", None)
    sizes = [_sides(fields.get(side, [0] * len(ids)), side) for side in ("width", "height")]
    return Images(
        as_ids(ids, "images"),
        file_names=["" if name is None else name for name in names] if names else None,
        sizes=np.column_stack(sizes),
        fields=fields,
    )


def _sides(values: list[Any], side: str) -> Array:
    try:
        sides = np.array(msgspec.convert([value or 0 for value in values], list[float], strict=False))
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(f"images: {side} must be a number: {error}") from error
    return np.where(np.isfinite(sides) & (sides > 0), sides, 0)  # tools write -1 or NaN for unknown


def to_classes(categories: list[Category]) -> Classes:
    # A category that is listed twice alike is still one category.
    distinct = dict.fromkeys((category.id, category.name) for category in categories)
    names = [str(class_id if name is None else name) for class_id, name in distinct]
    named = any(name is not None for _, name in distinct)
    return Classes([class_id for class_id, _ in distinct], names=names if named else None)
