"""What all column types share: they never change, and are saved as builtins, which no move can break."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError

VERSION = 1
_VERSION_KEY = "version"

AnyFrozen = TypeVar("AnyFrozen", bound="Frozen")


def stamped(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {_VERSION_KEY: VERSION, **fields}


def is_stamped(state: Mapping[str, Any]) -> bool:
    """Return whether the state has a version. The first release saved its attributes as they were."""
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


class Frozen:
    """Fields with a default declare it as a class attribute."""

    def _set(self, **fields: Any) -> None:
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        self.__dict__.update(fields)

    @classmethod
    def make_unchecked(cls: type[AnyFrozen], **fields: Any) -> AnyFrozen:
        """Return an instance made of fields that are valid already, with no check and no copy."""
        table = cls.__new__(cls)
        table._set(**fields)
        return table

    def replace_unchecked(self: AnyFrozen, **changes: Any) -> AnyFrozen:
        """Return a twin with some fields replaced, with no check and no copy."""
        return self.make_unchecked(**{**self.__dict__, **changes})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def _saved(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that are not arrays, as builtins and public types. `_loaded` is the way back."""
        return fields

    def _loaded(self, saved: dict[str, Any]) -> dict[str, Any]:
        return saved

    def __getstate__(self) -> dict[str, Any]:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        others = {name: value for name, value in vars(self).items() if name not in arrays}
        return stamped({"arrays": save_arrays(arrays), "others": self._saved(others)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if is_stamped(state):
            state = load_arrays(state["arrays"]) | self._loaded(dict(state["others"]))
        self._set(**state)
