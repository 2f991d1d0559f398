"""Loading PyTorch's files without running code that they bring, unless the user trusts them.

A checkpoint is a pickle, which may call any function that it names. A list of allowed classes is not enough:
the constructor of Ultralytics' models evaluates text. So a layer is only ever made blank and given its
attributes, and the file never gets hold of its class. TorchScript is a program, whose operators are checked.
"""

from __future__ import annotations

import os
import pickle
import re
import sys
from collections import OrderedDict
from importlib import import_module
from pathlib import Path
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, BinaryIO, NoReturn
from weakref import WeakKeyDictionary

from detectval.errors import InputError

_OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
_ZIP, _FLATBUFFER = b"PK\3\4", b"PTMF"

_LAYER_MODULES = re.compile(r"torch\.nn\.modules\.\w+|ultralytics\.nn\.(tasks|modules(\.\w+)?)")
_TENSOR_BUILDERS = ("_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_parameter")
_ACTIVATIONS = ("relu", "gelu", "silu")
_CONTAINERS = {"collections.OrderedDict": OrderedDict, "__builtin__.set": set, "builtins.set": set}
# What training leaves in a checkpoint and inference does not use: settings, losses, transforms and metrics.
_TRAINING_STATE = re.compile(
    r"ultralytics\.(utils\.IterableSimpleNamespace|(models\.)?utils\.(loss|tal|ops)\.(v\d+)?[A-Z]\w*)"
    r"|(ultralytics\.data\.augment|torchvision\.transforms\.\w+|pathlib(\._local)?)\.[A-Z]\w*"
    r"|numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct))|_codecs\.encode|argparse\.Namespace"
)

# Operators that reach files, and the ways to spell an operator that would hide it from this check.
_UNSAFE_SCRIPT = re.compile(
    r"\b(save|from_file)\b|\"classes\"|\"\"\"|'''|\bgetattr\b(?!\([\w.]+, \"[\w.-]*\"\))"
)
_STRINGS_AND_COMMENTS = re.compile(r"\"(\\.|[^\"\\\n])*\"|'(\\.|[^'\\\n])*'|#.*|\\\n")
_OTHER_LIBRARIES = re.compile(
    r"(?<![\w.])ops\b(?!\.(aten|prim|quantized|torchvision)\.)[\w.]*"
    r"|\.\s*classes\b(?!\.(quantized|xnnpack)\.)[\w.]*"
)


def load_file(path: Path, file: BinaryIO, device: Any, *, trust: bool) -> Any:
    """Return the module of a TorchScript file, on `device`, or the content of a checkpoint, on the CPU.

    Ultralytics' own loader is never used, since it downloads the files whose names it knows.
    """
    torch = sys.modules["torch"]
    os.environ.update(_OFFLINE)
    start = file.read(len(_ZIP + _FLATBUFFER))
    is_archive = start.startswith(_ZIP) and not start.endswith(_FLATBUFFER)
    if not is_archive and not trust:
        _refuse(path, "is damaged, or older than torch 1.6, so that what it would run cannot be checked")
    file.seek(0)
    # By torch's own reader, since another might see other members in the same archive.
    archive = torch._C.PyTorchFileReader(file) if is_archive else None
    members = archive.get_all_records() if archive else []
    is_script = "constants.pkl" in members
    if archive and is_script and not trust:
        for name in members:
            if name.lower().endswith(".py"):
                _check_script(path, archive.get_record(name).decode(errors="replace"))
    file.seek(0)
    if is_script:
        return torch.jit.load(file, map_location=device)
    unpickling = pickle if trust else _restricted_pickle(path)
    return torch.load(file, map_location="cpu", weights_only=False, pickle_module=unpickling)


def _refuse(path: Path, cause: str) -> NoReturn:
    raise InputError(
        f"{path}: {cause}. Such a file can run any code; if you trust its source, pass --trust, "
        "or else export the model to ONNX"
    )


def _check_script(path: Path, source: str) -> None:
    found = _UNSAFE_SCRIPT.search(source) or _OTHER_LIBRARIES.search(_STRINGS_AND_COMMENTS.sub(" ", source))
    if found:
        _refuse(path, f"is TorchScript that uses {found[0]!r:.80}, which is not an operator on tensors")


def _restricted_pickle(path: Path) -> SimpleNamespace:
    """Return what `torch.load` takes in place of the pickle module."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return _allowed(module, name) or _refuse(
                path, f"names {f'{module}.{name}'!r:.80}, which is not a layer of torch's or Ultralytics'"
            )

    return SimpleNamespace(__name__=__name__, Unpickler=Unpickler)


def _allowed(module: str, name: str) -> Any:
    """Return what a checkpoint gets for this name, or None if it may not have it."""
    torch, full_name = sys.modules["torch"], f"{module}.{name}"
    if _LAYER_MODULES.fullmatch(module):
        found = vars(import_module(module)).get(name)
        is_layer = isinstance(found, type) and issubclass(found, torch.nn.Module)
        return _blank_maker(found) if is_layer and _LAYER_MODULES.fullmatch(found.__module__) else None
    if module == "torch._utils" and name in _TENSOR_BUILDERS:
        return getattr(torch._utils, name)
    if module == "torch" and (name in ("Size", "device") or isinstance(vars(torch).get(name), torch.dtype)):
        return getattr(torch, name)
    if module in ("torch.nn.functional", "torch._C._nn") and name in _ACTIVATIONS:
        return getattr(torch.nn.functional, name)
    if full_name in ("__builtin__.getattr", "builtins.getattr"):
        return _forward_method
    if _TRAINING_STATE.fullmatch(full_name):
        return type(name, (_Placeholder,), {})
    return _CONTAINERS.get(full_name)


_LAYER_OF = WeakKeyDictionary[type, type]()  # by the class that stands for it in a checkpoint


def _blank_maker(layer: Any) -> type:
    """Return a class that takes no arguments, and gives an instance of `layer` without initialising it."""
    maker = type(layer.__name__, (), {"__new__": lambda _: object.__new__(layer)})
    _LAYER_OF[maker] = layer
    return maker


def _forward_method(owner: Any, name: str) -> Any:
    """Stand in for `getattr`. Fused layers and older heads keep a forward method as an attribute."""
    layer = _LAYER_OF.get(owner) if isinstance(owner, type) else type(owner)
    method = getattr(layer, name, None) if name in ("forward", "forward_fuse") else None
    if not isinstance(method, FunctionType):
        raise pickle.UnpicklingError(f"it reads the attribute {name!r:.80}, which needs --trust")
    return method if isinstance(owner, type) else MethodType(method, owner)


class _Placeholder:
    """Takes the place of training state. It accepts any content, and fails if inference does use it."""

    def __init__(self, *content: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    def __bool__(self) -> bool:
        raise InputError(f"the model uses its {type(self).__name__}, which is loaded only with --trust")
