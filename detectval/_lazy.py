"""Imports a package's public names on first use, so that start-up pays only for what is needed."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_exports(package: str, *sources: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` of a package.

    A name in its `__all__` is a subpackage, or comes from the first of the modules `sources` that has it.
    The package also imports these names under `TYPE_CHECKING`, for type checkers and editors.
    """

    def names() -> list[str]:
        return import_module(package).__all__

    def load(name: str) -> Any:
        if name in names():
            if find_spec(f"{package}.{name}"):
                return import_module(f"{package}.{name}")
            for source in sources:
                if hasattr(module := import_module(source, package), name):
                    setattr(import_module(package), name, value := getattr(module, name))
                    return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load, names
