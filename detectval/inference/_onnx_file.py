"""The inputs and metadata of an ONNX file.

OpenCV reveals neither, and the `onnx` package is a heavy dependency for a few fields, so this walks the
protobuf itself. Field numbers are those of onnx.proto, which never change.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from detectval._files import reading
from detectval.errors import InputError

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_MODEL_GRAPH, _MODEL_METADATA = 7, 14
_GRAPH_NODES, _GRAPH_WEIGHTS, _GRAPH_INPUTS = 1, 5, 11
_NODE_OPERATOR = 4
_WEIGHT_NAME, _WEIGHT_EXTERNAL_DATA = 8, 13
_VALUE_NAME, _VALUE_TYPE, _TYPE_TENSOR = 1, 2, 1
_TENSOR_ELEMENT, _TENSOR_SHAPE, _SHAPE_DIMENSIONS, _DIMENSION_SIZE = 1, 2, 1, 1
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_ELEMENT_TYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 10: "float16", 11: "float64"}
_QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
_NEGATIVE = 1 << 63  # some exporters write -1 for a dynamic size
_CHUNK = 1 << 20


class Input(NamedTuple):
    name: str
    shape: tuple[int | None, ...]  # None where it is dynamic
    dtype: str


class Header(NamedTuple):
    """What a model says of itself."""

    inputs: list[Input]
    metadata: dict[str, Any]
    files: list[Path]  # the model, then the files that hold its weights
    quantised: bool = False


def read_onnx_header(path: Path) -> Header:
    with reading(path):
        content = memoryview(path.read_bytes())
    try:
        model = _fields(content)
        graph = _fields(model[_MODEL_GRAPH][0])
        weights = [_fields(weight) for weight in graph[_GRAPH_WEIGHTS]]
        # Older exporters list the weights among the inputs.
        constants = {_text(weight[_WEIGHT_NAME]) for weight in weights}
        inputs = [entry for entry in map(_input, graph[_GRAPH_INPUTS]) if entry.name not in constants]
        external = {_entries(weight[_WEIGHT_EXTERNAL_DATA]).get("location", "") for weight in weights}
        files = [path, *(path.parent / name for name in sorted(external) if name)]
        operators = {_text(_fields(node)[_NODE_OPERATOR]) for node in graph[_GRAPH_NODES]}
        return Header(inputs, _entries(model[_MODEL_METADATA]), files, bool(operators & _QUANTISERS))
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not an ONNX model, or is cut short") from error


def sha256_of(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in filter(Path.is_file, files):
        with reading(path), path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
    return digest.hexdigest()


def _input(message: memoryview) -> Input:
    value = _fields(message)
    tensor = _child(_child(value, _VALUE_TYPE), _TYPE_TENSOR)
    dimensions = _child(tensor, _TENSOR_SHAPE)[_SHAPE_DIMENSIONS]
    sizes = [sum(_fields(dimension)[_DIMENSION_SIZE]) for dimension in dimensions]
    shape = tuple(size if 0 < size < _NEGATIVE else None for size in sizes)
    return Input(_text(value[_VALUE_NAME]), shape, _ELEMENT_TYPES.get(sum(tensor[_TENSOR_ELEMENT]), "other"))


def _entries(messages: list[memoryview]) -> dict[str, str]:
    return {_text(entry[_ENTRY_KEY]): _text(entry[_ENTRY_VALUE]) for entry in map(_fields, messages)}


def _text(values: list[memoryview]) -> str:
    return b"".join(values).decode(errors="replace")


def _child(fields: dict[int, list[Any]], number: int) -> dict[int, list[Any]]:
    return _fields(memoryview(b"".join(fields[number])))


def _fields(message: memoryview) -> dict[int, list[Any]]:
    """The values under each field number: integers, or views of bytes."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            value, at = _varint(message, at)
            fields[number].append(value)
        elif wire_type == _BYTES:
            length, at = _varint(message, at)
            fields[number].append(message[at : at + length])
            at += length
        elif wire_type in (_FIXED32, _FIXED64):
            at += 4 if wire_type == _FIXED32 else 8
        else:
            raise ValueError("unknown wire type")
    if at > len(message):
        raise ValueError("a field runs past the end")
    return fields


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = message[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ValueError("an integer is too long")
