"""The saved form of a table's fields. It is made of builtins, so no move here or in NumPy can break it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError

VERSION = 1
_VERSION_KEY = "version"


def stamped(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {_VERSION_KEY: VERSION, **fields}


def is_stamped(state: Mapping[str, Any]) -> bool:
    """The first release saved its attributes as they were."""
    if state.get(_VERSION_KEY, VERSION) > VERSION:
        raise InputError("this table was saved by a later release of detectval; upgrade to load it")
    return _VERSION_KEY in state


def save_array(array: Array) -> list[Any]:
    # torch.load(weights_only=True) refuses the way that empty bytes are pickled.
    content = array.ravel().tolist() if array.dtype == object else array.tobytes() or None
    return [array.dtype.str, list(array.shape), content]


def load_array(saved: list[Any]) -> Array:
    dtype, shape, content = saved
    array = (
        np.fromiter(content, object) if isinstance(content, list) else np.frombuffer(content or b"", dtype)
    )
    return array.reshape(shape).astype(array.dtype.newbyteorder("="), copy=False)


def save_arrays(arrays: Mapping[str, Array | None]) -> dict[str, list[Any]]:
    return {name: save_array(array) for name, array in arrays.items() if array is not None}


def load_arrays(saved: Mapping[str, list[Any]]) -> dict[str, Array]:
    return {name: load_array(each) for name, each in saved.items()}
