"""What a Ray worker does. The model and the images arrive as bytes, so no file system need be shared."""

from __future__ import annotations

import os
import socket
import tempfile
from pathlib import Path
from typing import NamedTuple

from detectval._version import __version__
from detectval.errors import InputError, suppress_warnings
from detectval.inference import Detector, ModelSpec, load_detector
from detectval.inference.internal import Finished, detect_files


class Model(NamedTuple):
    key: str  # new for each run
    spec: ModelSpec
    files: dict[str, bytes]  # by relative path, the model's own first; none for a callable
    version: str = __version__


class Chunk(NamedTuple):
    worker: tuple[str, int]  # host and process
    outcomes: list[Finished | str]  # for each image its detections, or why it cannot be read


_loaded: dict[str, Detector] = {}  # Ray reuses its processes, so each loads a model once


def detect_chunk(model: Model, images: list[bytes]) -> Chunk:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if model.key not in _loaded:
            _loaded.clear()
            _loaded[model.key] = _load(model, Path(folder, "model"))
        paths = [Path(folder, str(place)) for place in range(len(images))]
        for path, content in zip(paths, images, strict=True):
            path.write_bytes(content)
        by_path = dict(detect_files(_loaded[model.key], paths))
    outcomes = [
        outcome if isinstance(outcome := by_path[path], Finished) else str(outcome).removeprefix(f"{path}: ")
        for path in paths
    ]
    return Chunk((socket.gethostname(), os.getpid()), outcomes)


def _load(model: Model, folder: Path) -> Detector:
    if model.version != __version__:
        raise InputError(f"it has detectval {__version__}, and this machine has {model.version}")
    for name, content in model.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    spec = model.spec.changed(model=folder / next(iter(model.files))) if model.files else model.spec
    with suppress_warnings():  # the driver has loaded it too, and has warned
        return load_detector(spec)
