"""The `kernel` and `helper` decorators."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Called before each compilation, so that a command can explain the pause.
compile_listeners: list[Callable[[], None]] = []

_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit LLVM's locks, held for ever.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Compiled:
    """A Python function that runs only as machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def globals_used(self) -> Iterator[tuple[str, Any]]:
        scope = self.function.__globals__
        return ((name, scope[name]) for name in self.function.__code__.co_names if name in scope)


class Primitive(Compiled):
    """A machine instruction that Python cannot spell; `lowering` holds its code under the same name."""


class Kernel(Compiled):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._loaded: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays: list[Any] = []
        scalars: list[Any] = []
        signature = _describe(arguments, arrays, scalars)
        return (self._loaded.get(signature) or self._load(signature))(tuple(arrays), scalars)

    def _load(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        with _loading:
            from detectval._jit import cache, machine_code

            if signature not in self._loaded:
                path = cache.path_for(self, signature)
                code = cache.read(path)
                if code is None or not machine_code.can_link(code):
                    for listener in compile_listeners:
                        listener()
                    from detectval._jit.compiler import compile_kernel

                    code = compile_kernel(self, signature)
                    cache.write(path, code)
                self._loaded[signature] = machine_code.link(code, self.function.__name__)
            return self._loaded[signature]

    def assembly(self, *arguments: Any) -> str:
        """The machine code for these arguments as text, to check that a loop is vectorised."""
        from detectval._jit.compiler import assembly

        return assembly(self, _describe(arguments, [], []))


def _describe(arguments: tuple[Any, ...], arrays: list[Any], scalars: list[Any]) -> tuple[Any, ...]:
    """The arguments' types; their values are appended to `arrays` and `scalars`.

    An array is (dtype, dimensions), a NamedTuple is (class, fields) and a scalar is its class.
    """
    signature: list[Any] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            flags = value.flags
            if not flags.c_contiguous:
                raise TypeError("kernels take C-contiguous arrays")
            signature.append((value.dtype, value.ndim))
            arrays.append(value if flags.aligned else value.copy())
        elif isinstance(value, tuple):
            signature.append((type(value), _describe(value, arrays, scalars)))
        else:
            signature.append(type(value))
            scalars.append(value)
    return tuple(signature)


def kernel(function: Function) -> Function:
    """Mark a function that Python calls and Numba compiles. Other kernels may call it too."""
    return cast(Function, Kernel(function))


def helper(function: Function) -> Function:
    """Mark a function that only kernels call. It is inlined into them."""
    return cast(Function, Compiled(function))


def primitive(function: Function) -> Function:
    return cast(Function, Primitive(function))
