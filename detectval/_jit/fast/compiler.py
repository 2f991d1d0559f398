"""Compiles a kernel to an object file with a C entry point, which needs nothing of Numba at run time.

The entry point follows Numba's calling convention.

Left alone, Numba optimises every helper and generates machine code for it, and then does both again in each
caller. Here it only translates Python to LLVM's language, and LLVM runs once, on the whole kernel.
"""

from __future__ import annotations

import copy
import ctypes
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.np.numpy_support import as_dtype

from detectval._jit import lowering
from detectval._jit.arguments import Signature
from detectval._jit.fast.machine_code import ENTRY, MachineCode, target_machine, undefined_symbols
from detectval._jit.marks import Marked, Primitive

_POINTER = ir.IntType(8).as_pointer()
_INDEX = ir.IntType(8 * ctypes.sizeof(ctypes.c_ssize_t))
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_FIRST_ITEM_OFFSET = tuple.__basicsize__
# NumPy's PyArrayObject is the object header, then `data`, `nd` and `dimensions`: part of its stable ABI.
_DATA_OFFSET = object.__basicsize__
_SHAPE_OFFSET = _DATA_OFFSET + 2 * _POINTER_BYTES

# Without Numba's runtime (`_nrt`) a kernel can neither allocate nor count references.
_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
# These serve closures, `with` and arithmetic on whole arrays, none of which a kernel has.
_NEEDLESS_PASSES = {"inline_closure_likes", "with_lifting", "nopython_rewrites"}


def _leaves(numba_types: Any) -> Iterator[Any]:
    for numba_type in numba_types:
        if isinstance(numba_type, types.BaseTuple):
            yield from _leaves(numba_type)
        else:
            yield numba_type


def scalar_types(numba_types: Any) -> list[Any]:
    return [leaf for leaf in _leaves(numba_types) if not isinstance(leaf, types.Array)]


def entry_module(compiled: Any, name: str) -> Any:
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
    entry = ir.Function(module, ir.FunctionType(_POINTER, [result_type, _POINTER, *scalar_arguments]), name)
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


def compile_kernel(
    kernel: Marked, signature: Signature, machine: Any, entry_name: str = ENTRY
) -> MachineCode:
    """Return the kernel's object file for `machine`, one of LLVM's target machines."""
    module, typed = _build(kernel, signature, machine, entry_name)
    object_file = machine.emit_object(module)
    return MachineCode(
        object_file=object_file,
        scalars=[as_dtype(leaf).name for leaf in scalar_types(typed.args)],
        returns=None
        if typed.return_type == types.none
        else as_dtype(types.unliteral(typed.return_type)).name,
        imports=undefined_symbols(object_file),
    )


def assembly(kernel: Marked, signature: Signature) -> str:
    machine = target_machine()
    return machine.emit_assembly(_build(kernel, signature, machine, ENTRY)[0])


def _build(kernel: Marked, signature: Signature, machine: Any, entry_name: str) -> tuple[Any, Any]:
    """Return the optimised module, and the kernel's signature in Numba's types."""
    dispatcher = _dispatcher(kernel)
    argument_types = tuple(map(_numba_type, signature))
    dispatcher.compile(argument_types)
    compiled = dispatcher.overloads[argument_types]
    module = _linked(compiled.library)
    entry = entry_module(compiled, entry_name)
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(llvm.parse_assembly(str(entry)))
    _optimise(module, machine, entry_name)
    return module, compiled.signature


def _linked(root: _Translation) -> Any:
    """Return the linked module.

    Callers come before their callees, since LLVM drops a shared function that nothing calls yet.
    """
    callees_first: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in callees_first:
            for callee in library._linking_libraries if isinstance(library, _Translation) else ():
                visit(callee)
            callees_first[library] = None

    visit(root)
    module = root._final_module.clone()
    for library in reversed(list(callees_first)[:-1]):
        module.link_in(library._get_module_for_linking(), preserve=True)
    return module


def _optimise(module: Any, machine: Any, entry_name: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != entry_name:
            value.linkage = "internal"  # so that it is dropped once nothing calls it
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False  # as in Numba
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


class _Translation(JITCodeLibrary):  # type: ignore[misc]
    """One function in LLVM's language. It is neither optimised nor linked with its callees."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class _Translator(Compiler):  # type: ignore[misc]
    """Numba's pipeline on a private copy of its code generator, so that no other user of Numba notices."""

    def __init__(self, typing: Any, target: Any, *others: Any) -> None:
        super().__init__(typing, target, *others)
        generator = copy.copy(target.codegen())
        generator._library_class = _Translation
        generator.set_env = lambda name, environment: None
        self.state.targetctx = self.state.targetctx.subtarget(_internal_codegen=generator)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile a helper once for each type.

        Numba would compile a helper anew for each constant that it is called with.
        """
        plain_keywords = {name: types.unliteral(each) for name, each in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, arguments)), plain_keywords)


@functools.cache
def _dispatcher(marked: Marked) -> Any:
    if isinstance(marked, Primitive):
        return getattr(lowering, marked.function.__name__)
    options = _OPTIONS | {"forceinline": marked.inlined}
    return _Dispatcher(marked.calling(_dispatcher), targetoptions=options, pipeline_class=_Translator)


def _numba_type(description: Any) -> Any:
    if not isinstance(description, tuple):
        return types.int64 if description is int else numba.from_dtype(np.dtype(description))
    kind, detail = description
    if isinstance(kind, np.dtype):
        return types.Array(numba.from_dtype(kind), detail, "C")
    return types.BaseTuple.from_types([_numba_type(field) for field in detail], kind)
