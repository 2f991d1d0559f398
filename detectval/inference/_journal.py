"""Finished images, appended to a file as they come, so that an interrupted run can go on."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._files import reading
from detectval.data import Detections
from detectval.errors import InputError


class Finished(NamedTuple):
    """One image's detections, under the model's own class numbers."""

    detections: Detections
    size: tuple[int, int]  # width, height


class Journal:
    """One JSON line an image. A line that a crash cut short is ignored, and that image is run again."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def recall(self, images: list[Path]) -> dict[Path, Finished]:
        """What was finished, of the files that have not changed since."""
        finished: dict[Path, Finished] = {}
        if not self.path.is_file():
            return finished
        wanted = {os.path.abspath(image): image for image in images}
        with reading(self.path), self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, KeyError, TypeError, OSError):
                    row = json.loads(line)
                    if row["stamp"] == _stamp(image := wanted[row["image"]]):
                        finished[image] = _finished(row)
        return finished

    def add(self, image: Path, finished: Finished) -> None:
        found = finished.detections
        try:
            row = {
                "image": os.path.abspath(image),
                "stamp": _stamp(image),
                "size": finished.size,
                "boxes": found.boxes.tolist(),
                "scores": found.scores.tolist(),
                "classes": found.class_ids.tolist(),
            }
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.write(b"\n" + json.dumps(row).encode())  # the break comes first, to end a torn line
        except OSError as error:
            raise InputError(
                f"{self.path}: progress cannot be kept: {error.strerror or error}; --no-resume runs without"
            ) from error


def _stamp(image: Path) -> list[int]:
    status = image.stat()
    return [status.st_size, status.st_mtime_ns]


def _finished(row: dict[str, Any]) -> Finished:
    classes = np.array(row["classes"], np.int64)
    width, height = row["size"]
    return Finished(Detections(row["boxes"], row["scores"], classes, 0, box_format="xywh"), (width, height))
