"""The marks on functions that kernels call, and how a mode gives a function its own callees."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Marked:
    """A Python function written by the rules for kernels."""

    def __init__(self, function: Callable[..., Any], *, inlined: bool = False) -> None:
        self.function = function
        self.inlined = inlined
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def globals_used(self) -> Iterator[tuple[str, Any]]:
        scope = self.function.__globals__
        return ((name, scope[name]) for name in self.function.__code__.co_names if name in scope)

    def calling(self, version_of: Callable[[Marked], Any]) -> Callable[..., Any]:
        """Return a copy of the function that calls `version_of(callee)` in place of each marked callee."""
        callees = {name: version_of(each) for name, each in self.globals_used() if isinstance(each, Marked)}
        function = self.function
        return FunctionType(function.__code__, function.__globals__ | callees, argdefs=function.__defaults__)


class Primitive(Marked):
    """A machine instruction that Python cannot spell; `lowering` holds its code under the same name."""


def helper(function: Function) -> Function:
    """Mark a function that only kernels call. It is copied into each place that calls it."""
    return cast(Function, Marked(function, inlined=True))


def subroutine(function: Function) -> Function:
    """Mark a helper that is large or rarely reached. Its callers share one copy, which compiles faster."""
    return cast(Function, Marked(function))


def primitive(function: Function) -> Function:
    return cast(Function, Primitive(function))
