"""COCO's annotations and results as columns, not yet interpreted.

This file makes them from dicts, and reports any error. JSON text goes through `scanning`, unless it declines.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._shapes import Masks
from detectval.data._ids import as_ids, is_text
from detectval.errors import InputError
from detectval.formats._scanner import Column, Form

SCHEMA = {
    "image_id": Form.LABEL,
    "category_id": Form.LABEL,
    "bbox": Form.LIST,
    "score": Form.NUMBER,
    "area": Form.NUMBER,
    "iscrowd": Form.FLAG,
    "id": Form.LABEL,
    "ignore": Form.FLAG,
    "segmentation": Form.RINGS,  # or run lengths; the values of its column are Masks
    "keypoints": Form.LIST,
    "num_keypoints": Form.NUMBER,
    "track_id": Form.LABEL,
    "category_name": Form.LABEL,  # from SAHI
    "poly": Form.LIST,  # from Ultralytics: four corners
    "rbox": Form.LIST,  # from Ultralytics: centre, size and radians
    "attributes.rotation": Form.NUMBER,  # from CVAT: degrees clockwise, by which bbox is yet to be turned
}

_RECORDS_AT_ONCE = 2048  # their objects stay in cache from one key to the next
_NOT_PLAIN = (LookupError, TypeError, ValueError, RuntimeError, struct.error)  # torch raises RuntimeError
_POINT_KEYS = ("keypoints", "poly")  # a bbox as two pairs might be corners, or a corner and a size
_FLAG_WORDS = {"false": 0, "no": 0, "": 0, "true": 1, "yes": 1}

RECORD, ANNOTATION = "record {}", "annotations[{}]"


@dataclass(frozen=True)
class Annotations:
    """COCO records as columns, one for each wanted key that occurs. Errors name the record."""

    count: int
    columns: Mapping[str, Column]
    record_name: str  # has {} for the record's number

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def name(self, row: int) -> str:
        return self.record_name.format(row)

    def located(self, path: PathLike) -> Annotations:
        """Return these records with masks that name their file and record, should they be damaged."""
        if not self.is_complete("segmentation"):
            return self
        column = self.columns["segmentation"]
        masks = column.values.found_at(partial(f"{{0}}: {self.record_name.format('{1}')}".format, path))
        return replace(self, columns={**self.columns, "segmentation": column._replace(values=masks)})

    def has(self, key: str) -> Array:
        """Return for each record whether it has a value under this key."""
        column = self.columns.get(key)
        held = np.zeros(self.count, bool)
        if column is not None:
            held[slice(None) if column.rows is None else column.rows] = True
        return held

    def is_complete(self, key: str) -> bool:
        return key in self.columns and self.columns[key].rows is None

    def required(self, key: str) -> Column:
        """Return a key's column, and fail if a record lacks it."""
        if not self.is_complete(key):
            lacking = np.flatnonzero(~self.has(key))
            raise InputError(
                f"{self.name(lacking[0])} has no {key} (it is missing from {len(lacking):,} of "
                f"{self.count:,})"
            )
        return self.columns[key]

    def numbers(self, key: str, default: float = np.nan) -> Array:
        return self.lists(key, 1, default).reshape(-1)

    def lists(self, key: str, length: int, default: float = np.nan) -> Array:
        """Return a key's values as (records, length), with `default` for a record that lacks it."""
        values, lengths, rows = self.columns.get(key) or (np.empty(0), length, np.empty(0, np.intp))
        if len(values) and len(odd := np.flatnonzero(np.atleast_1d(lengths) != length)):
            row, found = odd[0] if rows is None else rows[odd[0]], np.atleast_1d(lengths)[odd[0]]
            raise InputError(f"{self.name(row)}: {key} must be a list of length {length}, but has {found}")
        if rows is None:
            return values.reshape(self.count, length)
        filled = np.full((self.count, length), default, np.float64)
        filled[rows] = values.reshape(len(rows), length)
        return filled


def track_keys(first: Mapping[str, object]) -> list[str]:
    """Return `track_id` if the first record has a number or null there, so that other files pay nothing."""
    return ["track_id"] * isinstance(first.get("track_id", ""), int | None)


def track_fields_of(records: Annotations) -> dict[str, Array]:
    """Return the field `track_id`, with -1 for a record without one, if the records have such numbers."""
    if "track_id" not in records or is_text(records.columns["track_id"].values):
        return {}
    return {"track_id": records.numbers("track_id", -1).astype(np.int64)}


class NotFiniteError(InputError):
    """A number under `key` is NaN or infinite."""

    key = ""


def annotations_of(records: Sequence[Any], keys: Iterable[str], record_name: str) -> Annotations:
    """Return these keys' columns from dicts. Take whatever has a clear meaning, and fail on the rest."""
    keys = list(keys)
    first = records[0] if records and isinstance(records[0], Mapping) else {}
    columns = _plain_columns(records, [key for key in first if key in keys and SCHEMA[key] in _PACKERS])
    if others := [key for key in keys if key not in columns]:
        require_dicts(records, record_name)
    for key in others:
        if column := _any_column(records, key, record_name):
            columns[key] = column
    annotations = Annotations(len(records), columns, record_name)
    for key in columns:
        if SCHEMA[key] in (Form.NUMBER, Form.LIST):
            _require_finite(annotations, key)
    return annotations


def with_optional_keys(annotations: Annotations, records: Sequence[Any], keys: Iterable[str]) -> Annotations:
    """Add those of the keys that hold what the schema says. Other tools give such keys other meanings."""
    columns = dict(annotations.columns)
    for key in keys:
        with suppress(InputError):
            columns |= annotations_of(records, [key], annotations.record_name).columns
    return replace(annotations, columns=columns)


def _packed(code: str, values: Sequence[Any]) -> Array:
    """Return numbers as an array. This is quicker than NumPy's own conversion, and stricter."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), f"={code}")


def _pack_lists(lists: list[Any]) -> Array:
    (length,) = set(map(len, lists))
    numbers: list[Any] = []
    deque(map(numbers.extend, lists), maxlen=0)  # a third quicker than `chain`
    return _packed("d", numbers).reshape(-1, length)


_PACKERS: dict[Form, Callable[[list[Any]], Array]] = {
    Form.LABEL: lambda labels: _packed("q", labels),
    Form.NUMBER: lambda numbers: _packed("d", numbers),
    Form.FLAG: lambda flags: _packed("d", flags),
    Form.LIST: _pack_lists,
}


def _plain_columns(records: Sequence[Any], keys: list[str]) -> dict[str, Column]:
    """Return quickly the columns in which every record has a number, or equally many numbers."""
    arrays: dict[str, Array] = {}
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        part = records[start : start + _RECORDS_AT_ONCE]
        for key in list(arrays) if start else keys:
            try:
                piece = _PACKERS[SCHEMA[key]](list(map(itemgetter(key), part)))
                if not start:
                    arrays[key] = np.empty((len(records), *piece.shape[1:]), piece.dtype.str)
                arrays[key][start : start + len(part)].reshape(piece.shape)[:] = piece
            except _NOT_PLAIN:
                arrays.pop(key, None)
    return {key: Column(array.reshape(-1), array[0].size) for key, array in arrays.items()}


def require_dicts(records: Sequence[Any], record_name: str) -> None:
    if not all(issubclass(kind, Mapping) for kind in set(map(type, records))):
        row = next(row for row, record in enumerate(records) if not isinstance(record, Mapping))
        raise InputError(f"{record_name.format(row)} must be an object with keys, not {records[row]!r:.60}")


def _any_column(records: Sequence[Any], key: str, record_name: str) -> Column | None:
    """Return a key's column, value by value, or None if no record has it."""
    outer, _, inner = key.partition(".")
    values = [record.get(outer) for record in records]
    if inner:
        values = [value.get(inner) if isinstance(value, Mapping) else None for value in values]
    rows: Sequence[int] = range(len(values))
    if {type(None), list, tuple} & set(map(type, values)):
        rows = [row for row, value in enumerate(values) if not _is_nothing(value)]
        values = [values[row] for row in rows]
    if records and not values:
        return None

    def converted(convert: Callable[[Any], Any], what: str) -> Iterable[Any]:
        for row, value in zip(rows, values, strict=True):
            try:
                yield convert(value)
            except (*_NOT_PLAIN, OverflowError) as error:
                message = f"{record_name.format(row)}: {key} must be {what}, not {value!r:.60}"
                raise InputError(message) from error

    form, held_by = SCHEMA[key], None if len(rows) == len(records) else np.array(rows)
    if form is Form.RINGS:
        return Column(Masks.of(values), 1, held_by)
    if form is Form.LABEL:
        are_plain = set(map(type, values)) <= {int, str}
        labels = values if are_plain else list(converted(_label, "a whole number or text"))
        return Column(as_ids(labels, key), 1, held_by)
    if form is Form.LIST:
        lists = list(
            converted(_list_of_points if key in _POINT_KEYS else _list_of_numbers, "a list of numbers")
        )
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        return Column(np.fromiter(chain.from_iterable(lists), np.float64, lengths.sum()), lengths, held_by)
    numbers = converted(_flag, "0 or 1") if form is Form.FLAG else converted(float, "a number")
    return Column(np.fromiter(numbers, np.float64, len(values)), 1, held_by)


def _is_nothing(value: object) -> bool:
    return value is None or (isinstance(value, list | tuple) and not value)


def _label(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, int | str) and not (isinstance(value, float) and value.is_integer()):
        raise TypeError
    return value


def _flag(value: Any) -> float:
    return float(_FLAG_WORDS.get(value.lower(), value) if isinstance(value, str) else value)


def _list_of_numbers(value: Any) -> list[float]:
    if isinstance(value, str | bytes | Mapping):
        raise TypeError
    return list(map(float, value.reshape(-1) if hasattr(value, "reshape") else value))


def _list_of_points(value: Any) -> list[float]:
    is_nested = isinstance(value, list | tuple) and isinstance(value[0], list | tuple)
    return _list_of_numbers(np.array(value, np.float64) if is_nested else value)


def _require_finite(annotations: Annotations, key: str) -> None:
    values, lengths, rows = annotations.columns[key]
    if not (is_finite := np.isfinite(values)).all():
        position = int(is_finite.argmin())
        cell = position // lengths if isinstance(lengths, int) else (lengths.cumsum() > position).argmax()
        name = annotations.name(int(cell if rows is None else rows[cell]))
        error = NotFiniteError(f"{name}: {key} must be finite, with no NaN, but holds {values[position]}")
        error.key = key
        raise error


class Document(NamedTuple):
    """A parsed COCO file: its records as columns, and the rest as it is."""

    annotations: Annotations
    first_record: dict[str, Any]  # its extra keys tell which tool wrote the file
    header: dict[str, Any] | None  # all of a data set but its annotations; None for a bare list
