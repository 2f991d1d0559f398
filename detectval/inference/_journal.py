"""Finished images, appended to a file as they come, so that an interrupted run can go on."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from detectval._files import reading
from detectval.data import Detections
from detectval.data._rows import shapes_of
from detectval.errors import warn
from detectval.formats._video import file_of

_FORMAT = 3  # raise it when the same settings come to detect something else
# The keys of a detector's record that cannot change its detections.
_NO_EFFECT = (
    *("model", "name", "sources", "threads", "backend_settings", "class_names", "preset", "needs_nms"),
    *("precision", "threads_confirmed", "file_size_mb", "parameters", "trust", "settled_by_labels"),
)


class ImageResult(NamedTuple):
    """One image's detections, under the model's own class numbers."""

    detections: Detections
    size: tuple[int, int]  # width, height


def journal_name(record: Mapping[str, Any], files: list[Path]) -> str:
    """Return a file name that is the same for the same model, settings and list of images."""
    settings = {key: value for key, value in record.items() if key not in _NO_EFFECT}
    identity = json.dumps([_FORMAT, settings, [str(path.absolute()) for path in files]], sort_keys=True)
    return f"detectval-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.partial"


class Journal:
    """One JSON line an image. A line that a crash cut short is ignored, and that image is run again."""

    def __init__(self, path: Path) -> None:
        self.path, self._is_kept = path, True

    def recall(self, images: list[Path]) -> dict[Path, ImageResult]:
        """Return what was finished, of the files that have not changed since."""
        finished: dict[Path, ImageResult] = {}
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

    def add(self, image: Path, finished: ImageResult) -> None:
        """Append an image's result. If that fails, the run goes on without the file."""
        if not self._is_kept:
            return
        found = finished.detections
        try:
            row = {
                "image": os.path.abspath(image),
                "stamp": _stamp(image),
                "size": finished.size,
                "boxes": found.boxes.tolist(),
                "scores": found.scores.tolist(),
                "classes": found.class_ids.tolist(),
                "shapes": {
                    field: shapes.public().tolist()
                    for field, shapes in shapes_of(found).items()
                    if len(found)
                },
            }
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(self.path, "ab", opener=_open_private) as file:
                file.write(b"\n" + json.dumps(row).encode())  # the break comes first, to end a torn line
        except OSError as error:
            warn(
                "progress-not-kept",
                f"{self.path}: cannot be written ({error.strerror or error}), so this run cannot be resumed",
            )
            self._is_kept = False
            with suppress(OSError):
                self.path.unlink()


def _open_private(path: str, flags: int) -> int:
    """Open a file that only its user can read, and never through a link that another has put in its place."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)


def _stamp(image: Path) -> list[int]:
    status = file_of(image).stat()
    return [status.st_size, status.st_mtime_ns]


def _finished(row: dict[str, Any]) -> ImageResult:
    width, height = row["size"]
    found = Detections(
        row["boxes"], row["scores"], row["classes"], 0, box_format="xywh", **row.get("shapes", {})
    )
    return ImageResult(found, (width, height))
