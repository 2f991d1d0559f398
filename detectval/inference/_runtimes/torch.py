"""PyTorch: a module in memory, a TorchScript file, or a checkpoint of Ultralytics'.

A checkpoint is a pickle, so loading it runs whatever code it names.
"""

from __future__ import annotations

import json
import os
import sys
import warnings
import zipfile
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from detectval._files import reading
from detectval.errors import InputError
from detectval.inference._runtimes._contract import (
    ANY_IMAGES,
    Header,
    Network,
    Runtime,
    import_library,
)
from detectval.inference._runtimes._engine import Engine
from detectval.inference._runtimes._torch_module import wrap_module

_OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
_TASKS_BY_HEAD = {"Segment": "segment", "Pose": "pose", "OBB": "obb", "Classify": "classify"}


def _library() -> Any:
    return import_library("torch", "torch", "`torch`")


def described_by(module: Any) -> dict[str, Any]:
    """What YOLOv5's and Ultralytics' modules say of themselves, under the keys of their exports."""
    names = getattr(module, "names", None)
    metadata: dict[str, Any] = {"names": names} if isinstance(names, dict | list) else {}
    if type(module).__module__.startswith("ultralytics.nn."):
        head = module.model[-1]
        kind = type(head).__name__
        metadata |= {"head": kind, "end2end": getattr(head, "end2end", False)}
        metadata["task"] = next((task for mark, task in _TASKS_BY_HEAD.items() if mark in kind), "detect")
        metadata |= {"kpt_shape": head.kpt_shape} if hasattr(head, "kpt_shape") else {}
    return metadata


def _script_metadata(path: Path) -> dict[str, Any] | None:
    """What a TorchScript archive says of itself, or None for any other file."""
    with reading(path), suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if "constants.pkl" not in members:
            return None
        with suppress(KeyError, ValueError, TypeError):
            metadata = dict(json.loads(archive.read(members["extra/config.txt"])))
            # YOLOv5 records the whole shape of the input.
            return {"imgsz": metadata["shape"][-2:], **metadata} if "shape" in metadata else metadata
        return {}
    return None


def _read_header(path: Path) -> Header:
    return Header([ANY_IMAGES], metadata=_script_metadata(path) or {}, files=[path])


def _open(path: Path, header: Header, engine: Engine) -> Network:
    torch = _library()
    try:
        torch.zeros(1, device=(device := torch.device(engine.device.lower())))
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"torch has no device {engine.device!r} here") from error
    if path.suffix.lower() != ".torchscript" and _script_metadata(path) is None:
        module, metadata = _load_checkpoint(path)
        return wrap_module(module.to(device), engine, described_by(module) | metadata)
    with suppress(ImportError):
        import_module("torchvision")  # it registers the operator of an export with NMS inside
    with reading(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.load` is deprecated")  # nothing else reads the format
        module = torch.jit.load(file, map_location=device).eval()
    return wrap_module(module, engine, described_by(module))


def _load_checkpoint(path: Path) -> tuple[Any, dict[str, Any]]:
    """By torch itself, since Ultralytics' own loader downloads the files whose names it knows."""
    os.environ.update(_OFFLINE)
    with redirect_stdout(sys.stderr):
        try:
            import_module("ultralytics")
            with reading(path), path.open("rb") as file:
                checkpoint = _library().load(file, map_location="cpu", weights_only=False)
        except ImportError as error:
            raise InputError(
                f"{path}: is a PyTorch checkpoint, which needs the code that trained it ({error}); "
                "for a model of Ultralytics' install that package, and export any other to ONNX"
            ) from error
        parts = checkpoint if isinstance(checkpoint, dict) else {"model": checkpoint}
        module = parts.get("ema") or parts.get("model")
        if not callable(module):
            raise InputError(
                f"{path}: holds weights without their network; export the model to ONNX, "
                "or pass the module to load_detector"
            )
        module = module.float().eval()
        module = module.fuse().eval() if hasattr(module, "fuse") else module
    size = (parts.get("train_args") or {}).get("imgsz")
    return module, {"imgsz": size} if size else {}


RUNTIME = Runtime(
    name="torch",
    module="torch",
    suffixes=(".torchscript", ".pt", ".pth"),
    read_header=_read_header,
    open=_open,
    load_library=_library,
)
