"""Lists, NumPy arrays and torch tensors in; NumPy arrays out."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from detectval.errors import InputError

Array: TypeAlias = NDArray[Any]
ArrayLike: TypeAlias = Any  # torch is optional, so its tensors cannot be named here

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
LARGEST_VALUE = 1e140  # sums of squares stay finite
LARGEST_EXACT_FLOAT = 2**53
_ALWAYS_PADDED = 32  # characters


def as_array(values: ArrayLike, name: str) -> Array:
    """Return `values` in its own dtype, without a copy where possible."""
    if type(values) is np.ndarray:
        return values
    refuse_masked(values, name)
    if (
        isinstance(values, list | tuple)
        and values
        and (hasattr(values[0], "detach") or _may_be_masked(values[0]))
    ):
        values = [as_array(item, name) for item in values]
    elif hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16; float32 holds it exactly.
        return (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length") from error


def _may_be_masked(values: ArrayLike) -> bool:
    return isinstance(values, np.ndarray) and type(values) is not np.ndarray  # which spares importing np.ma


def refuse_masked(values: ArrayLike, name: str) -> None:
    """Fail on a masked array. NumPy would drop the mask, and what lies under it would be scored."""
    if _may_be_masked(values) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; leave those rows out of every column, or fill them in")


def text_array(texts: Collection[str]) -> Array:
    """Return NumPy's text, which pads all to the longest; or, where one is far longer than most, Python's."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    longest = int(lengths.max(initial=1))
    is_wasteful = longest > _ALWAYS_PADDED and longest > 2 * lengths.mean()
    return np.array(texts, object if is_wasteful else f"U{longest}")


def as_numbers(values: ArrayLike, name: str, dtype: DTypeLike = np.float64) -> Array:
    """Return `values` as a C-contiguous array of `dtype`, without a copy where possible."""
    array = as_array(values, name)
    if array.dtype.kind not in "biufO":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name}")
    try:
        return np.asarray(array, dtype=dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from error


def as_boxes(values: ArrayLike, name: str, dtype: DTypeLike = np.float64) -> Array:
    """Return `values` with shape (N, 4). An empty list is no boxes, and four numbers are one box."""
    boxes = as_numbers(values, name, dtype)
    if boxes.shape in ((0,), (4,)):
        return boxes.reshape(-1, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"{name} must have shape (N, 4), not {boxes.shape}")
    return boxes


def are_exact_integers(numbers: Array) -> bool:
    """Return whether all are whole, and small enough that no other integer rounds to the same float."""
    wide = numbers.astype(np.float64, copy=False)
    return bool(((np.abs(wide) < LARGEST_EXACT_FLOAT) & (wide == np.floor(wide))).all())


def require_finite(array: Array, name: str, row_name: Callable[[int], str] | None = None) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        row = int(np.argwhere(~np.atleast_1d(finite))[0, 0])
        where = f"{row_name(row)}: one of the {name}" if row_name else f"{name}[{row}]"
        raise InputError(f"{where} is not finite: {np.atleast_1d(array)[row].tolist()}")


def require_moderate(array: Array, name: str, row_name: Callable[[int], str] | None = None) -> None:
    """Fail if a number is so large that products and sums of its like would overflow."""
    if array.size and max(array.max(), -array.min()) > LARGEST_VALUE:
        row = int(np.argwhere(np.abs(array) > LARGEST_VALUE)[0, 0])
        where = f"{row_name(row)}: one of the {name}" if row_name else f"{name}[{row}]"
        raise InputError(f"{where} is too large to compute with: {array[row].tolist()}")


def require_choice(value: object, name: str, choices: Any) -> None:
    if isinstance(value, np.ndarray) or value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def require_kind(value: object, name: str, kind: Any, wanted: str) -> None:
    """Fail unless the value is of this kind. `wanted` is the kind in words."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not {type(value).__name__}")


def require_path(value: object, name: str) -> None:
    require_kind(value, name, str | os.PathLike, "a path")


def concat_ranges(firsts: Array, counts: Array) -> Array:
    """Return the ranges of `counts` numbers from each of `firsts`, end to end."""
    return np.arange(counts.sum()) + np.repeat(firsts - (counts.cumsum() - counts), counts)
