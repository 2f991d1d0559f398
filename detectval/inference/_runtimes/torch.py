"""PyTorch: a TorchScript file, or a checkpoint of Ultralytics'."""

from __future__ import annotations

import json
import sys
import warnings
import zipfile
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from detectval._decisions import decide
from detectval._files import reading
from detectval.errors import InputError, warn
from detectval.inference._runtimes._runtime import (
    ANY_IMAGES,
    Header,
    Network,
    Runtime,
    RuntimeConfig,
    as_switch,
    import_library,
)
from detectval.inference._runtimes._torch_files import load_file
from detectval.inference._runtimes._torch_module import torch_device, wrap_module

_END2END = "end2end"


def _library() -> Any:
    return import_library("torch", "torch", "`torch`")


def described_by(module: Any) -> dict[str, Any]:
    """Return what YOLOv5's and Ultralytics' modules say of themselves, under the keys of their exports."""
    names = getattr(module, "names", None)
    metadata: dict[str, Any] = {"names": names} if isinstance(names, dict | list) else {}
    tasks = sys.modules.get("ultralytics.nn.tasks")  # none of its models can exist unless this is imported
    if tasks and isinstance(module, tasks.BaseModel):
        head, heads = module.model[-1], sys.modules["ultralytics.nn.modules.head"]
        kinds = {heads.Segment: "segment", heads.Pose: "pose", heads.OBB: "obb", heads.Classify: "classify"}
        kinds |= {heads.YOLOESegment: "segment"} if hasattr(heads, "YOLOESegment") else {}
        metadata |= {"head": type(head).__name__, "end2end": getattr(head, "end2end", False)}
        metadata |= {"args": {"dynamic": True}, "stride": int(max(getattr(module, "stride", [1])))}
        metadata["task"] = next((task for kind, task in kinds.items() if isinstance(head, kind)), "detect")
        metadata |= {"kpt_shape": head.kpt_shape} if hasattr(head, "kpt_shape") else {}
    return metadata


def _script_metadata(path: Path) -> dict[str, Any] | None:
    """Return what a TorchScript archive says of itself, or None for any other file."""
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


def _open(path: Path, header: Header, config: RuntimeConfig) -> Network:
    torch, device = _library(), torch_device(config)
    if _script_metadata(path) is not None:
        with suppress(ImportError, RuntimeError):  # one built for another torch raises the second
            import_module("torchvision")  # it registers the operator of an export with NMS inside
    with redirect_stdout(sys.stderr):  # Ultralytics prints as it is imported, and as it fuses
        content = _load(path, device, trust=config.trust)
        if isinstance(content, torch.jit.ScriptModule):
            return wrap_module(content.eval(), config, described_by(content))
        options = dict(config.options)
        is_end2end = as_switch(_END2END, options.pop(_END2END, "false"))
        module, metadata = _unpack_checkpoint(path, content, is_end2end=is_end2end)
    config = replace(config, options=options)
    return wrap_module(module.to(device), config, described_by(module) | metadata)


def _load(path: Path, device: Any, *, trust: bool) -> Any:
    with reading(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.load` is deprecated")  # nothing else reads the format
        try:
            return load_file(path, file, device, trust=trust)
        except ImportError as error:
            raise InputError(
                f"{path}: is a PyTorch checkpoint, which needs the code that trained it ({error}); "
                "for a model of Ultralytics' install that package, and export any other to ONNX"
            ) from error


def _unpack_checkpoint(path: Path, checkpoint: Any, *, is_end2end: bool) -> tuple[Any, dict[str, Any]]:
    """Return a checkpoint's network, ready for inference, and its input size as metadata."""
    parts = checkpoint if isinstance(checkpoint, dict) else {"model": checkpoint}
    module = parts.get("ema") or parts.get("model")
    if not callable(module):
        raise InputError(
            f"{path}: holds weights without their network; export the model to ONNX, "
            "or pass the module to load_detector"
        )
    if parts.get("modelopt"):
        message = (
            f"{path.name} was trained for int8, but runs here with its float weights, unlike in yolo val"
        )
        warn("quantisation-not-restored", f"{message}; for the quantised model's AP, run its export")
    module = module.float().eval()
    if any(hasattr(layer, "one2one_cv2") for layer in module.modules()):
        module.end2end = is_end2end  # before fusing, which drops the other head
        note = f"{path.name} has two heads; --backend-option {_END2END}=true runs the one that needs no NMS"
        decide(
            _END2END, str(is_end2end).lower(), "user" if is_end2end else "default", "" if is_end2end else note
        )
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
