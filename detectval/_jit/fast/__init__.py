"""The fast path: Numba compiles a kernel once per machine, and later processes link the cached code.

It rests on undocumented parts of Numba, so nothing is compiled before a self-test has passed. Whatever is in
the cache therefore comes from a toolchain that passed it, and a warm start tests nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from detectval._jit.arguments import Runner, Signature
from detectval._jit.fast import cache, machine_code
from detectval._jit.marks import Marked
from detectval._jit.process import collector_paused


class Unusable(Exception):
    """The fast path does not work with this Numba, or on this platform."""


def load(kernel: Marked, signature: Signature, announce: Callable[[], None]) -> Runner:
    code = cache.read(cache.path_for(kernel, signature))
    if code is None or machine_code.missing_symbols(code):
        announce()
        with collector_paused():
            _pass_self_test()
            code = _compiled(kernel, signature)
    return _linked(kernel, code)


def _compiled(kernel: Marked, signature: Signature) -> machine_code.MachineCode:
    # This import also supplies the functions of Numba's own that cached code may call.
    from detectval._jit.fast.compiler import compile_kernel

    path = cache.path_for(kernel, signature)
    if (code := cache.read(path)) is None:
        code = compile_kernel(kernel, signature, machine_code.target_machine())
        cache.write(path, code)
    return code


def _linked(kernel: Marked, code: machine_code.MachineCode) -> Runner:
    if missing := machine_code.missing_symbols(code):
        name = kernel.function.__name__
        raise Unusable(f"The kernel {name} calls {', '.join(missing)}, which this process lacks")
    return machine_code.link(code)


@functools.cache
def _pass_self_test() -> None:
    from detectval._jit.fast import self_test

    try:
        self_test.run(lambda kernel, signature: _linked(kernel, _compiled(kernel, signature)))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise Unusable(f"The self-test of the kernel compiler failed ({cause})") from error
