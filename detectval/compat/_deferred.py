"""Attributes that are built when first touched, and what tells whether a short cut is safe."""

from __future__ import annotations

from typing import Any

from detectval._jit import collector_paused


class Deferred:
    """Stands in for an attribute until the instance has one of its own, by being read or assigned.

    The instance's method `builder` must set it.
    """

    def __init__(self, builder: str) -> None:
        self._builder = builder

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with collector_paused():
            getattr(instance, self._builder)()
        if self._name not in vars(instance):
            raise AttributeError(f"{type(instance).__name__!r} object has no attribute {self._name!r}")
        return vars(instance)[self._name]


def inherits(instance: Any, *methods: str) -> bool:
    """Whether none of these methods is replaced, by a subclass or by a patch of the class or the instance."""
    homes = (getattr(getattr(instance, name), "__globals__", {}).get("__name__", "") for name in methods)
    return all(home.startswith(("pycocotools.", "detectval.compat.")) for home in homes)
