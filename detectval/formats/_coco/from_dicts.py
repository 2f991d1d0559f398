"""Annotations from Python's dicts. This reader takes whatever has a clear meaning, and words the errors."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._shapes import Masks
from detectval.data.internal import as_ids
from detectval.errors import InputError
from detectval.formats._coco.annotations import SCHEMA, Annotations
from detectval.formats._scanner import Column, Form

_RECORDS_AT_ONCE = 2048  # their objects stay in cache from one key to the next
_NOT_PLAIN = (LookupError, TypeError, ValueError, RuntimeError, struct.error)  # torch raises RuntimeError
_POINT_KEYS = ("keypoints", "poly")  # a bbox as two pairs might be corners, or a corner and a size
_FLAG_WORDS = {"false": 0, "no": 0, "": 0, "true": 1, "yes": 1}


class NotFiniteError(InputError):
    """A number under `key` is NaN or infinite."""

    key = ""


def annotations_of(records: Sequence[Any], keys: Iterable[str], record_name: str) -> Annotations:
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


def with_unasked(annotations: Annotations, records: Sequence[Any], keys: Iterable[str]) -> Annotations:
    """Adds those of the keys that hold what the schema says. Other tools give such keys other meanings."""
    columns = dict(annotations.columns)
    for key in keys:
        with suppress(InputError):
            columns |= annotations_of(records, [key], annotations.record_name).columns
    return replace(annotations, columns=columns)


def _packed(code: str, values: Sequence[Any]) -> Array:
    """Quicker than NumPy's own conversion, and strict about what a number is."""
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
    """The quick way, for the keys under which every record has a number, or equally many numbers."""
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


def _is_nothing(value: Any) -> bool:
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
        place = int(is_finite.argmin())
        cell = place // lengths if isinstance(lengths, int) else (lengths.cumsum() > place).argmax()
        name = annotations.name(int(cell if rows is None else rows[cell]))
        error = NotFiniteError(f"{name}: {key} must be finite, with no NaN, but holds {values[place]}")
        error.key = key
        raise error
