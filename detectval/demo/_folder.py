"""The demo's folder: images, their COCO ground truth, a copy of the network, its results and their report."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from detectval._files import PathLike, read_text, reading, write_atomically
from detectval.data import Detections
from detectval.demo._scenes import CLASSES, DEMO_SEED, HEIGHT, WIDTH, Scene, compose, paint
from detectval.errors import InputError
from detectval.io import write_detections

_MODEL = "shapes.onnx"
_TRUTH = "instances.json"
_IMAGES = "images"
_RESULTS = "results.json"
_REPORT = "report.html"
_LEDGER = ".detectval-demo"  # the digests of all that the demo has written into a folder, one a line


@dataclass(frozen=True)
class DemoFiles:
    """Where `write` has put the network, the ground truth and the images."""

    model: Path
    truth: Path
    images: Path


def write(folder: PathLike, *, scenes: int = 100, seed: int = DEMO_SEED) -> DemoFiles:
    """Draw scenes into a folder, beside their ground truth and the network that finds the shapes.

    Parameters
    ----------
    folder : path
        Where the files go. A file that the demo did not write is never replaced.
    scenes : int
        How many images to draw.
    seed : int
        Another seed gives other scenes.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from detectval import demo
    >>> with TemporaryDirectory() as folder:
    ...     files = demo.write(folder, scenes=2)
    ...     sorted(path.name for path in files.images.iterdir())
    ['scene-0001.jpg', 'scene-0002.jpg']
    """
    if scenes < 1:
        raise InputError(f"scenes must be at least 1, not {scenes}")
    named = {f"scene-{number:04}.jpg": compose(seed, number) for number in range(1, scenes + 1)}
    contents = {f"{_IMAGES}/{name}": paint(scene) for name, scene in named.items()}
    contents[_TRUTH] = json.dumps(_coco_dataset(named)).encode()
    contents[_MODEL] = files("detectval.demo").joinpath(_MODEL).read_bytes()
    write_own_files(folder, contents)
    return DemoFiles(Path(folder, _MODEL), Path(folder, _TRUTH), Path(folder, _IMAGES))


def write_results(folder: PathLike, detections: Detections) -> None:
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, _RESULTS)
        write_detections(draft, detections)
        write_own_files(folder, {_RESULTS: draft.read_bytes()})


def write_report(folder: PathLike, page: str) -> Path:
    write_own_files(folder, {_REPORT: page.encode()})
    return Path(folder, _REPORT)


def write_own_files(folder: PathLike, contents: Mapping[str, bytes]) -> None:
    """Write these files, or none if one would replace what the demo did not write or has been edited."""
    ledger = Path(folder, _LEDGER)
    own = set(read_text(ledger).split()) if os.path.exists(ledger) else set()
    own.update(map(_digest, contents.values()))
    for name in contents:
        path = Path(folder, name)
        with reading(path):
            if os.path.lexists(path) and not (path.is_file() and _digest(path.read_bytes()) in own):
                raise InputError(
                    f"{path}: is not as the demo wrote it, so it is not replaced; "
                    "move it away or choose another folder"
                )
    # The ledger comes first, so that an interrupted run leaves nothing that the next would take for foreign.
    write_atomically(ledger, "".join(f"{digest}\n" for digest in sorted(own)), update=True)
    for name, content in contents.items():
        write_atomically(Path(folder, name), content, update=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _coco_dataset(scenes: Mapping[str, Scene]) -> dict[str, Any]:
    class_ids = {name: class_id for class_id, name in enumerate(CLASSES, start=1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, scene) in enumerate(scenes.items(), start=1):
        images.append(
            {"id": image_id, "file_name": name, "width": WIDTH, "height": HEIGHT, "lighting": scene.lighting}
        )
        for shape in scene.objects:
            x, y, width, height = (round(value, 2) for value in shape.box)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_ids[shape.name],
                    "bbox": [x, y, width, height],
                    "area": round(width * height, 4),
                    "iscrowd": 0,
                }
            )
    return {
        "info": {"description": "Shapes drawn by detectval demo"},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": class_id, "name": name} for name, class_id in class_ids.items()],
    }
