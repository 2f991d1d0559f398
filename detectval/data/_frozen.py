"""What all column types share: they are set once and never change."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

Table = TypeVar("Table", bound="Frozen")


class Frozen:
    """Fields with a default declare it as a class attribute."""

    def _set(self, **fields: Any) -> None:
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        self.__dict__.update(fields)

    @classmethod
    def _trusted(cls: type[Table], **fields: Any) -> Table:
        """An instance made of fields that are valid already, with no check and no copy."""
        table = cls.__new__(cls)
        table._set(**fields)
        return table

    def _with(self: Table, **changes: Any) -> Table:
        """A twin with some fields replaced, with no check and no copy."""
        return self._trusted(**{**self.__dict__, **changes})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)
