"""The symbols that an object file needs from outside.

Only the object file knows them all: LLVM adds calls such as `memset` while it generates code. Its JIT writes
Mach-O on macOS, and ELF everywhere else, Windows included.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

_ELF_64, _MACH_O_64 = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe"  # both little-endian
_ELF_SYMBOL_TABLE = _MACH_O_SYMBOL_TABLE = 2
_MACH_O_UNDEFINED_EXTERNAL = 1
_MADE_BY_THE_LINKER = {"", "_GLOBAL_OFFSET_TABLE_"}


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
