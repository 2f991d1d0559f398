"""The inputs, outputs and metadata of an ONNX file.

OpenCV reveals none of them, and the `onnx` package is a heavy dependency for a few fields, so this walks the
protobuf itself. Field numbers are those of onnx.proto, which never change.
"""

from __future__ import annotations

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from detectval._files import reading
from detectval.errors import InputError
from detectval.inference._runtimes._runtime import Header, Port, Weights, literal

_Fields: TypeAlias = dict[int, list[Any]]

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_MODEL_GRAPH, _MODEL_METADATA = 7, 14
_GRAPH_NODES, _GRAPH_WEIGHTS, _GRAPH_INPUTS, _GRAPH_OUTPUTS = 1, 5, 11, 12
_NODE_INPUTS, _NODE_OUTPUTS, _NODE_NAME, _NODE_OPERATOR, _NODE_ATTRIBUTES = 1, 2, 3, 4, 5
_ATTRIBUTE_TENSOR = 5
_WEIGHT_SIZES, _WEIGHT_ELEMENT = 1, 2
_WEIGHT_FLOATS, _WEIGHT_NAME, _WEIGHT_RAW, _WEIGHT_EXTERNAL_DATA = 4, 8, 9, 13
_VALUE_NAME, _VALUE_TYPE, _TYPE_TENSOR = 1, 2, 1
_TENSOR_ELEMENT, _TENSOR_SHAPE, _SHAPE_DIMENSIONS, _DIMENSION_SIZE = 1, 2, 1, 1
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_ELEMENT_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
}
_QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
_NEGATIVE = 1 << 63  # some exporters write -1 for a dynamic size
_FLOAT = struct.Struct("<f")
_USUAL_START = b"\x08"  # the key of the IR version, which every exporter writes first


def read_onnx_header(path: Path) -> Header:
    with reading(path):
        content = memoryview(path.read_bytes())
    try:
        model = _fields(content)
        graph = _fields(model[_MODEL_GRAPH][0])
        weights = {_text(weight[_WEIGHT_NAME]): weight for weight in map(_fields, graph[_GRAPH_WEIGHTS])}
        nodes = list(map(_fields, graph[_GRAPH_NODES]))
        external = {
            _entries(weight[_WEIGHT_EXTERNAL_DATA]).get("location", "") for weight in weights.values()
        }
        steps = _steps(nodes, weights)
        # Older exporters list the weights among the inputs.
        inputs = [port for port in map(_port, graph[_GRAPH_INPUTS]) if port.name not in weights]
        on_data, on_shapes = _by_what_they_see(nodes, inputs)
        return Header(
            inputs=inputs,
            outputs=[
                port._replace(step=steps.get(port.name, 0.0)) for port in map(_port, graph[_GRAPH_OUTPUTS])
            ],
            metadata={key: literal(text) for key, text in _entries(model[_MODEL_METADATA]).items()},
            files=[path, *(path.parent / name for name in sorted(external) if name)],
            quantised=any(_text(node[_NODE_OPERATOR]) in _QUANTISERS for node in nodes),
            weights=Weights.of(map(_type_and_size, (*weights.values(), *_constants(nodes)))),
            data_nodes=frozenset(_text(node[_NODE_NAME]) for node in on_data) - {""},
            shape_operators=frozenset(_text(node[_NODE_OPERATOR]) for node in on_shapes),
        )
    except (IndexError, TypeError, ValueError) as error:
        cause = "is cut short" if content[:1] == _USUAL_START else "is not an ONNX model"
        raise InputError(
            f"{path}: {cause}; the models that run are ONNX, OpenVINO (.xml), LiteRT (.tflite), "
            "ncnn (.param), TorchScript and Ultralytics' .pt"
        ) from error


def _by_what_they_see(nodes: list[_Fields], inputs: list[Port]) -> tuple[list[_Fields], list[_Fields]]:
    """Return the nodes that the inputs' values reach, and the others.

    A node is listed after those that feed it.
    """
    reached = {port.name.encode() for port in inputs}
    on_data, on_shapes = [], []
    for node in nodes:
        is_reached = not reached.isdisjoint(map(bytes, node[_NODE_INPUTS]))
        if is_reached and _text(node[_NODE_OPERATOR]) not in ("Shape", "Size"):
            reached.update(bytes(name) for name in node[_NODE_OUTPUTS] if name)
            on_data.append(node)
        else:
            on_shapes.append(node)
    return on_data, on_shapes


def _constants(nodes: list[_Fields]) -> Iterator[_Fields]:
    """Yield the tensors of Constant nodes, where some exporters keep the weights."""
    for node in nodes:
        if _text(node[_NODE_OPERATOR]) == "Constant":
            yield _child(_child(node, _NODE_ATTRIBUTES), _ATTRIBUTE_TENSOR)


def _type_and_size(weight: _Fields) -> tuple[str, int]:
    size = 1
    for sides in weight[_WEIGHT_SIZES]:
        size *= sides if isinstance(sides, int) else math.prod(_varints(sides))
    return _ELEMENT_TYPES.get(sum(weight[_WEIGHT_ELEMENT]), "other"), size


def _varints(packed: memoryview) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield value


def _steps(nodes: list[_Fields], weights: dict[str, _Fields]) -> dict[str, float]:
    """Return the distance between the values of each tensor that is made from integers by one scale."""
    steps = {}
    for node in nodes:
        if _text(node[_NODE_OPERATOR]) == "DequantizeLinear" and (
            scale := weights.get(_text(node[_NODE_INPUTS][1:2]))
        ):
            packed = b"".join(scale[_WEIGHT_FLOATS] + scale[_WEIGHT_RAW])
            if len(packed) == _FLOAT.size:
                (steps[_text(node[_NODE_OUTPUTS])],) = _FLOAT.unpack(packed)
    return steps


def _port(message: memoryview) -> Port:
    value = _fields(message)
    tensor = _child(_child(value, _VALUE_TYPE), _TYPE_TENSOR)
    dimensions = _child(tensor, _TENSOR_SHAPE)[_SHAPE_DIMENSIONS]
    sizes = [sum(_fields(dimension)[_DIMENSION_SIZE]) for dimension in dimensions]
    shape = tuple(size if 0 < size < _NEGATIVE else None for size in sizes)
    return Port(_text(value[_VALUE_NAME]), shape, _ELEMENT_TYPES.get(sum(tensor[_TENSOR_ELEMENT]), "other"))


def _entries(messages: list[memoryview]) -> dict[str, str]:
    return {_text(entry[_ENTRY_KEY]): _text(entry[_ENTRY_VALUE]) for entry in map(_fields, messages)}


def _text(values: list[memoryview]) -> str:
    return b"".join(values).decode(errors="replace")


def _child(fields: _Fields, number: int) -> _Fields:
    return _fields(memoryview(b"".join(fields[number])))


def _fields(message: memoryview) -> _Fields:
    """Return the values under each field number: integers, or views of bytes."""
    fields: _Fields = defaultdict(list)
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
