"""What all column types share: they are set once and never change."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from detectval.data._saving import is_stamped, load_arrays, save_arrays, stamped

AnyFrozen = TypeVar("AnyFrozen", bound="Frozen")


class Frozen:
    """Fields with a default declare it as a class attribute."""

    def _set(self, **fields: Any) -> None:
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        self.__dict__.update(fields)

    @classmethod
    def make_unchecked(cls: type[AnyFrozen], **fields: Any) -> AnyFrozen:
        """An instance made of fields that are valid already, with no check and no copy."""
        table = cls.__new__(cls)
        table._set(**fields)
        return table

    def replace_unchecked(self: AnyFrozen, **changes: Any) -> AnyFrozen:
        """A twin with some fields replaced, with no check and no copy."""
        return self.make_unchecked(**{**self.__dict__, **changes})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def _saved(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields that are not arrays, as builtins and public types. `_loaded` is the way back."""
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
