"""Links a kernel's machine code into this process. Needs llvmlite, but not Numba."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from detectval._jit.arguments import Runner

ENTRY = "detectval_entry"

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_engines: list[Any] = []  # each owns the memory that its kernel runs from


class MachineCode(NamedTuple):
    object_file: bytes
    scalars: list[str]  # the dtypes of the arguments that are no arrays, with NamedTuples flattened
    returns: str | None
    imports: list[str]  # C functions that it calls, such as exp and memset


@functools.cache
def processor() -> tuple[str, str]:
    """Return the name and features of the processor to compile for; Numba's own overrides apply."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    detected = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", detected)


def target_machine() -> Any:
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu=name, features=features, opt=3, reloc=relocation, jit=True)


def _new_engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def missing_symbols(code: MachineCode) -> list[str]:
    """Return the functions that `code` calls and this process lacks.

    LLVM would abort on the first of them.
    """
    if not _engines:
        _engines.append(_new_engine())  # the first engine makes the process's own symbols searchable
    return [name for name in code.imports if not llvm.address_of_symbol(name)]


def link(code: MachineCode) -> Runner:
    engine = _new_engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    _engines.append(engine)

    result_type, *scalar_types = map(np.ctypeslib.as_ctypes_type, [code.returns or "int64", *code.scalars])
    prototype = ctypes.CFUNCTYPE(
        ctypes.c_void_p, ctypes.POINTER(result_type), ctypes.py_object, *scalar_types
    )
    entry = prototype(engine.get_function_address(ENTRY))  # ctypes releases the GIL for the call

    def run(arguments: tuple[Any, ...], arrays: list[Any], scalars: list[Any]) -> Any:
        result = result_type()
        if raised := entry(result, tuple(arrays), *scalars):
            raise _exception_at(raised)
        return result.value if code.returns else None

    return run


class _Raised(ctypes.Structure):
    """How Numba describes an exception: a constant of the kernel, which holds its class and arguments."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


def _exception_at(address: int) -> BaseException:
    import pickle

    raised = _Raised.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(raised.pickled, raised.size))
    return kind(*arguments or ())
