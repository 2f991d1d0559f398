# mypy: allow-untyped-decorators
"""LLVM code for the primitives in `marks`, under the same names."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_DOUBLE_WORD = ir.IntType(128)
_ZERO_IS_DEFINED = ir.Constant(ir.IntType(1), 0)


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, values: builder.cttz(values[0], _ZERO_IS_DEFINED)


@intrinsic
def leading_zeros(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, values: builder.ctlz(values[0], _ZERO_IS_DEFINED)


@intrinsic
def multiply_high(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _DOUBLE_WORD) for value in values))
        return builder.trunc(builder.lshr(product, _DOUBLE_WORD(_WORD.width)), _WORD)

    return types.uint64(types.uint64, types.uint64), emit


def _word_address(context: Any, builder: Any, array_type: Any, values: Any) -> Any:
    array, start = context.make_array(array_type)(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        for byte in (start, builder.add(start, _WORD(7))):
            cgutils.do_boundscheck(context, builder, byte, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), _WORD.as_pointer())


@intrinsic
def load_word(typing: Any, data: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_word_address(context, builder, data, values), align=1)

    return types.uint64(data, types.int64), emit


@intrinsic
def store_word(typing: Any, data: Any, position: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _word_address(context, builder, data, values), align=1)
        return context.get_dummy_value()

    return types.none(data, types.int64, types.uint64), emit


@intrinsic
def bits_to_float(typing: Any, word: Any) -> Any:
    return types.float64(types.uint64), lambda _, builder, __, values: builder.bitcast(
        values[0], ir.DoubleType()
    )


@intrinsic
def float_to_bits(typing: Any, value: Any) -> Any:
    return types.uint64(types.float64), lambda _, builder, __, values: builder.bitcast(values[0], _WORD)


@intrinsic
def read_file(typing: Any, name: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def call(function: str, returns: Any, *arguments: Any) -> Any:
            kind = ir.FunctionType(returns, [each.type for each in arguments])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, function), arguments)

        path, room = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        file = call("fopen", cgutils.voidptr_t, path.data, context.insert_const_string(builder.module, "rb"))
        outcome = cgutils.alloca_once_value(builder, _WORD(-1))
        with builder.if_then(cgutils.is_not_null(builder, file)):
            count = call("fread", _WORD, room.data, _WORD(1), room.nitems, file)
            with builder.if_then(cgutils.is_null(builder, call("ferror", cgutils.int32_t, file))):
                builder.store(count, outcome)
            call("fclose", cgutils.int32_t, file)
        return builder.load(outcome)

    return types.int64(name, target), emit
