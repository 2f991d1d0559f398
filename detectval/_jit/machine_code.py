"""Links a kernel's machine code into this process. Needs llvmlite, but not Numba."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

ENTRY = "detectval_entry"

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_engines: list[Any] = []  # each owns the memory that its kernel runs from


class MachineCode(NamedTuple):
    object_file: bytes
    scalars: list[str]  # the dtypes of the arguments that are no arrays, with NamedTuples flattened
    returns: str | None
    imports: list[str]  # C functions that it calls, such as exp


@functools.cache
def processor() -> tuple[str, str]:
    """The name and features of the processor to compile for; Numba's own overrides apply."""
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


def can_link(code: MachineCode) -> bool:
    """Whether this process has every function that `code` calls; LLVM would abort on a missing one."""
    if not _engines:
        _engines.append(_new_engine())  # the first engine makes the process's own symbols searchable
    return all(llvm.address_of_symbol(name) for name in code.imports)


def link(code: MachineCode, name: str) -> Callable[..., Any]:
    if not can_link(code):
        raise RuntimeError(f"kernel {name} calls functions that this process lacks, among {code.imports}")
    engine = _new_engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    _engines.append(engine)

    result_type, *scalar_types = map(np.ctypeslib.as_ctypes_type, [code.returns or "int64", *code.scalars])
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(result_type), ctypes.py_object, *scalar_types)
    entry = prototype(engine.get_function_address(ENTRY))  # ctypes releases the GIL for the call

    def call(arrays: tuple[Any, ...], scalars: list[Any]) -> Any:
        result = result_type()
        if entry(result, arrays, *scalars):
            raise IndexError(f"kernel {name} failed a bounds check")
        return result.value if code.returns else None

    return call
