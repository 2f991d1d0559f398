"""Arrays with one entry per sample: checked once, and turned into dense codes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sized
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import (
    Array,
    ArrayLike,
    are_exact_integers,
    as_array,
    as_numbers,
    require_finite,
    text_array,
)
from detectval.errors import InputError

Label: TypeAlias = int | str

_NARROW_RANGE = 1 << 20  # integers this close together are coded by a look-up table, without sorting


def _flat(array: Array, name: str) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be a flat list with one entry per sample, not of shape {array.shape}")
    if not len(array):
        raise InputError(f"{name} is empty")
    return array


def _refuse_masked(values: ArrayLike, name: str) -> None:
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise InputError(f"{name}[{np.argwhere(values.mask)[0, 0]}] is missing")


def as_finite(values: ArrayLike, name: str) -> Array:
    """Return finite float64, of any shape."""
    _refuse_masked(values, name)
    array = as_numbers(values, name)
    require_finite(array, name)
    return array


def as_values(values: ArrayLike, name: str) -> Array:
    return _flat(as_finite(values, name), name)


def as_labels(values: ArrayLike, name: str) -> Array:
    """Return labels as int64 if all are whole numbers or booleans, or else as text."""
    _refuse_masked(values, name)
    is_listed = isinstance(values, list | tuple)
    if is_listed and set(map(type, values)) == {str}:
        values, is_listed = text_array(values), False
    labels = _flat(as_array(values, name), name)
    if labels.dtype.kind == "U" and is_listed:
        labels = _flat(np.array(values, dtype=object), name)  # NumPy has spelt NaN and 2.0 as text
    if labels.dtype.kind in "bi" or (labels.dtype.kind in "uf" and are_exact_integers(labels)):
        return labels.astype(np.int64, copy=False)
    if labels.dtype.kind == "M" and not np.isnat(labels).any():
        return np.datetime_as_string(labels, unit="auto")
    if labels.dtype.kind != "U":
        items = labels.tolist()
        if set(map(type, items)) != {str}:
            items = [_label(item, name, row) for row, item in enumerate(items)]
        if set(map(type, items)) == {int}:
            return np.array(items, np.int64)
        labels = text_array(list(map(str, items)))
    if (blank := labels == "").any():
        raise InputError(f"{name}[{blank.argmax()}] is missing")
    return labels


def _label(item: Any, name: str, row: int) -> Label:
    if item is None or (isinstance(item, Real) and not math.isfinite(item)) or str(item) in ("<NA>", "NaT"):
        raise InputError(f"{name}[{row}] is missing: {item}")
    if isinstance(item, Real | np.bool_) and float(item).is_integer():
        whole = int(item)  # type: ignore[arg-type]
        return whole if abs(whole) < 2**63 else str(whole)
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)


def as_counts(values: int | Iterable[int], name: str) -> tuple[int, ...]:
    """Return cut-offs such as the K of Precision@K, in order and without repeats."""
    listed = list(values) if isinstance(values, Iterable) and not hasattr(values, "shape") else values
    counts = as_array(listed, name).ravel().tolist()
    if not counts or not all(isinstance(count, int) and 1 <= count < 2**63 for count in counts):
        raise InputError(f"{name} must be whole numbers of at least 1, not {values!r}")
    return tuple(sorted(set(map(int, counts))))


def require_between(value: float | None, name: str, low: float = -math.inf, high: float = math.inf) -> None:
    if value is not None and not (isinstance(value, Real) and math.isfinite(value) and low <= value <= high):
        bounds = (f" from {low:g}" if low > -math.inf else "") + (f" to {high:g}" if high < math.inf else "")
        raise InputError(f"{name} must be a finite number{bounds}, not {value!r}")


def require_not_negative(values: Array, name: str) -> None:
    if (negative := values < 0).any():
        raise InputError(f"{name}[{negative.argmax()}] is negative: {values[negative.argmax()]:g}")


def require_same_length(**columns: Sized | None) -> None:
    lengths = {name: len(column) for name, column in columns.items() if column is not None}
    short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
    if lengths[short] != lengths[long]:
        raise InputError(
            f"{long} has {lengths[long]:,} entries and {short} has {lengths[short]:,}: "
            f"{short}[{lengths[short]}] is missing"
        )


def optional_labels(values: ArrayLike | None, name: str) -> Array | None:
    return None if values is None else as_labels(values, name)


def ids_at(ids: Array | None, rows: Array) -> list[Label]:
    """Return the samples' own ids, or their indices if they have none."""
    return (rows if ids is None else ids[rows]).tolist()


def encode(*columns: Array) -> tuple[list[Label], list[Array]]:
    """Return the sorted distinct labels, and each column as positions among them. Beside text, 2 is "2"."""
    if all(column.dtype.kind == "i" for column in columns):
        return _encode_integers(columns)
    lists = [(column.astype(str) if column.dtype.kind == "i" else column).tolist() for column in columns]
    names = sorted(set().union(*lists))
    position = {name: code for code, name in enumerate(names)}
    return names, [np.fromiter(map(position.__getitem__, items), np.int64, len(items)) for items in lists]


def _encode_integers(columns: tuple[Array, ...]) -> tuple[list[Label], list[Array]]:
    low = min(int(column.min()) for column in columns)
    span = max(int(column.max()) for column in columns) - low + 1
    if span > _NARROW_RANGE:
        names = np.unique(np.concatenate(columns))
        return names.tolist(), [np.searchsorted(names, column) for column in columns]
    offsets = [column - low if low else column for column in columns]
    present = np.zeros(span, bool)
    for offset in offsets:
        present[offset] = True
    positions = np.cumsum(present) - 1
    codes = offsets if present.all() else [positions[offset] for offset in offsets]
    return [low + int(offset) for offset in np.flatnonzero(present)], codes


def split(groups: Array | None) -> dict[Label, Array]:
    """Return the rows of each group, in their own order."""
    if groups is None:
        return {}
    names, (codes,) = encode(groups)
    order = np.argsort(codes, kind="stable")
    return dict(zip(names, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True))


def ratio(part: Any, whole: Any) -> Any:
    """Return `part / whole`, element-wise, and NaN where `whole` is 0."""
    return part / np.where(whole == 0, np.nan, whole)


def largest(values: Array, count: int) -> Array:
    """Return the positions of the `count` largest values, largest first; the earlier one wins a tie."""
    candidates = np.arange(len(values))
    if len(values) > count:
        candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]
