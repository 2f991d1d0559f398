"""Links a kernel's machine code into this process, and lists the symbols that it needs. Imports no Numba.

Only the object file knows them all: LLVM adds calls such as `memset` while it generates code. Its JIT writes
Mach-O on macOS, and ELF everywhere else, Windows included.
"""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from detectval._jit.arguments import Runner
from detectval._jit.entry import runner_at

ENTRY = "detectval_entry"

_ELF_64, _MACH_O_64 = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe"  # both little-endian
_ELF_SYMBOL_TABLE = _MACH_O_SYMBOL_TABLE = 2
_MACH_O_UNDEFINED_EXTERNAL = 1
_MADE_BY_THE_LINKER = {"", "_GLOBAL_OFFSET_TABLE_"}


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
    return runner_at(engine.get_function_address(ENTRY), code.scalars, code.returns)


def undefined_symbols(object_file: bytes) -> list[str]:
    if object_file.startswith(_ELF_64):
        names = set(_of_elf(object_file))
    elif object_file.startswith(_MACH_O_64):
        names = {name.removeprefix("_") for name in _of_mach_o(object_file)}
    else:
        raise ValueError("the object file is neither 64-bit ELF nor Mach-O")
    return sorted(names - _MADE_BY_THE_LINKER)


def _of_elf(data: bytes) -> Iterator[str]:
    first, header_size, count = struct.unpack_from("<40xQ10xHH", data)
    sections = [struct.unpack_from("<4xI16xQQI", data, first + header_size * index) for index in range(count)]
    for kind, start, size, names_section in sections:
        if kind == _ELF_SYMBOL_TABLE:
            _, names, _, _ = sections[names_section]
            for name, home_section in struct.iter_unpack("<I2xH16x", data[start : start + size]):
                if not home_section:
                    yield _text_at(data, names + name)


def _of_mach_o(data: bytes) -> Iterator[str]:
    (commands,), at = struct.unpack_from("<16xI", data), 32
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", data, at)
        if kind == _MACH_O_SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<8xIII", data, at)
            for name, flags in struct.iter_unpack("<IB11x", data[start : start + 16 * count]):
                if flags == _MACH_O_UNDEFINED_EXTERNAL:
                    yield _text_at(data, names + name)
        at += size


def _text_at(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode()
