"""The C function through which Python calls a kernel. It follows Numba's calling convention."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types

from detectval._jit.fast.machine_code import ENTRY

_POINTER = ir.IntType(8).as_pointer()
_INDEX = ir.IntType(8 * ctypes.sizeof(ctypes.c_ssize_t))
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_FIRST_ITEM_OFFSET = tuple.__basicsize__
# NumPy's PyArrayObject is the object header, then `data`, `nd` and `dimensions`: part of its stable ABI.
_DATA_OFFSET = object.__basicsize__
_SHAPE_OFFSET = _DATA_OFFSET + 2 * _POINTER_BYTES


def _leaves(numba_types: Any) -> Iterator[Any]:
    for numba_type in numba_types:
        if isinstance(numba_type, types.BaseTuple):
            yield from _leaves(numba_type)
        else:
            yield numba_type


def scalar_types(numba_types: Any) -> list[Any]:
    return [leaf for leaf in _leaves(numba_types) if not isinstance(leaf, types.Array)]


def entry_module(compiled: Any) -> Any:
    """Build a C function `exception *entry(result *, arrays, scalars...)`, which gives null if nothing was
    raised.

    The arrays come as one Python tuple, since converting each argument is most of what ctypes costs.
    """
    context, signature = compiled.target_context, compiled.signature
    module = ir.Module()
    callee_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = ir.Function(module, callee_type, compiled.fndesc.mangled_name)
    result_type, exception_type = callee_type.args[:2]

    scalar_arguments = map(context.get_argument_type, scalar_types(signature.args))
    entry = ir.Function(module, ir.FunctionType(_POINTER, [result_type, _POINTER, *scalar_arguments]), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())

    result, array_tuple, *scalars = entry.args
    array_offsets = itertools.count(_FIRST_ITEM_OFFSET, _POINTER_BYTES)
    exception = builder.alloca(exception_type.pointee)
    values = [result, exception]
    for leaf in _leaves(signature.args):
        if isinstance(leaf, types.Array):
            array = _read(builder, array_tuple, next(array_offsets), _POINTER)
            values += _array_fields(context, builder, leaf, array)
        else:
            values.append(scalars.pop(0))
    status = builder.call(callee, values)
    raised = builder.icmp_signed(">", status, status.type(0))
    builder.ret(builder.select(raised, builder.bitcast(builder.load(exception), _POINTER), _POINTER(None)))
    return module


def _read(builder: Any, address: Any, offset: int, field_type: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [_INDEX(offset)]), field_type.as_pointer()))


def _array_fields(context: Any, builder: Any, array_type: Any, array: Any) -> list[Any]:
    """Return an array as Numba passes it: owner, parent, size, item size, data, shape and strides."""
    item = context.get_data_type(array_type.dtype)
    dimensions = _read(builder, array, _SHAPE_OFFSET, _INDEX.as_pointer())
    shape = [builder.load(builder.gep(dimensions, [_INDEX(axis)])) for axis in range(array_type.ndim)]
    item_size = _INDEX(context.get_abi_sizeof(item))
    size, strides = _INDEX(1), list[Any]()
    for length in reversed(shape):
        strides.insert(0, builder.mul(size, item_size))
        size = builder.mul(size, length)
    data = _read(builder, array, _DATA_OFFSET, item.as_pointer())
    return [_POINTER(None), _POINTER(None), size, item_size, data, *shape, *strides]
