"""Compiles a kernel with Numba to an object file that needs nothing of Numba at run time."""

from __future__ import annotations

import ctypes
import functools
import itertools
import types as python_types
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.np.numpy_support import as_dtype

from detectval._jit import lowering
from detectval._jit.functions import Compiled, Kernel, Primitive
from detectval._jit.machine_code import ENTRY, MachineCode, target_machine

# Without Numba's runtime (`_nrt`) a kernel can neither allocate nor count references.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_POINTER = ir.IntType(8).as_pointer()
_STATUS = ir.IntType(32)
_INDEX = ir.IntType(8 * ctypes.sizeof(ctypes.c_ssize_t))
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_FIRST_ITEM_OFFSET = tuple.__basicsize__
# NumPy's PyArrayObject is the object header, then `data`, `nd` and `dimensions`: part of its stable ABI.
_DATA_OFFSET = object.__basicsize__
_SHAPE_OFFSET = _DATA_OFFSET + 2 * _POINTER_BYTES


def compile_kernel(kernel: Kernel, signature: tuple[Any, ...]) -> MachineCode:
    module, compiled = _build(kernel, signature)
    returned = compiled.signature.return_type
    return MachineCode(
        object_file=target_machine().emit_object(module),
        scalars=[as_dtype(leaf).name for leaf in _scalars(compiled.signature.args)],
        returns=None if returned == types.none else as_dtype(types.unliteral(returned)).name,
        imports=[f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")],
    )


def assembly(kernel: Kernel, signature: tuple[Any, ...]) -> str:
    return target_machine().emit_assembly(_build(kernel, signature)[0])


def _build(kernel: Kernel, signature: tuple[Any, ...]) -> tuple[Any, Any]:
    dispatcher = _dispatcher(kernel)
    argument_types = tuple(map(_numba_type, signature))
    dispatcher.compile(argument_types)
    compiled = dispatcher.overloads[argument_types]
    module = llvm.parse_assembly(dispatcher.inspect_llvm(argument_types))
    entry = _entry_module(compiled)
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(llvm.parse_assembly(str(entry)))
    return module, compiled


@functools.cache
def _dispatcher(marked: Compiled) -> Any:
    """Numba's version of a marked function, which sees Numba's versions of its callees."""
    function = marked.function
    if isinstance(marked, Primitive):
        return getattr(lowering, function.__name__)
    scope = {"__name__": function.__module__}
    for name, value in marked.globals_used():
        scope[name] = _dispatcher(value) if isinstance(value, Compiled) else value
    rebound = python_types.FunctionType(function.__code__, scope, argdefs=function.__defaults__)
    return numba.njit(rebound, forceinline=not isinstance(marked, Kernel), **_OPTIONS)


def _numba_type(description: Any) -> Any:
    if not isinstance(description, tuple):
        return types.int64 if description is int else numba.from_dtype(np.dtype(description))
    kind, detail = description
    if isinstance(kind, np.dtype):
        return types.Array(numba.from_dtype(kind), detail, "C")
    return types.BaseTuple.from_types([_numba_type(field) for field in detail], kind)


def _leaves(numba_types: Any) -> Iterator[Any]:
    for numba_type in numba_types:
        if isinstance(numba_type, types.BaseTuple):
            yield from _leaves(numba_type)
        else:
            yield numba_type


def _scalars(numba_types: Any) -> list[Any]:
    return [leaf for leaf in _leaves(numba_types) if not isinstance(leaf, types.Array)]


def _entry_module(compiled: Any) -> Any:
    """A C function `status entry(result *, arrays, scalars...)`.

    The arrays come as one Python tuple, since converting each argument is most of what ctypes costs.
    """
    context, signature = compiled.target_context, compiled.signature
    module = ir.Module()
    callee_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = ir.Function(module, callee_type, compiled.fndesc.mangled_name)
    result_type, exception_type = callee_type.args[:2]

    scalar_types = map(context.get_argument_type, _scalars(signature.args))
    entry = ir.Function(module, ir.FunctionType(_STATUS, [result_type, _POINTER, *scalar_types]), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())

    result, array_tuple, *scalars = entry.args
    array_offsets = itertools.count(_FIRST_ITEM_OFFSET, _POINTER_BYTES)
    values = [result, builder.alloca(exception_type.pointee)]
    for leaf in _leaves(signature.args):
        if isinstance(leaf, types.Array):
            array = _read(builder, array_tuple, next(array_offsets), _POINTER)
            values += _array_fields(context, builder, leaf, array)
        else:
            values.append(scalars.pop(0))
    builder.ret(builder.call(callee, values))
    return module


def _read(builder: Any, address: Any, offset: int, field_type: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [_INDEX(offset)]), field_type.as_pointer()))


def _array_fields(context: Any, builder: Any, array_type: Any, array: Any) -> list[Any]:
    """An array as Numba passes it: owner, parent, size, item size, data, shape and strides."""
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
