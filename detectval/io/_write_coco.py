"""COCO results. The text is ASCII, since pycocotools reads it in the locale's encoding."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from detectval._files import PathLike, write_atomically
from detectval.data import Detections
from detectval.data.joining import suffix_of

_ROWS_AT_ONCE = 10_000  # a dict a row takes many times the memory of its text


def write_detections(path: PathLike, detections: Detections) -> None:
    """Write COCO results: one list, or one record a line for .jsonl; compressed if the name ends in .gz."""
    lines = map(_encode, _records(detections))
    if suffix_of(str(path).lower().removesuffix(".gz")) in (".jsonl", ".ndjson") and len(detections):
        write_json(path, "\n".join(lines))
    else:
        write_json(path, "[" + ",\n".join(lines) + "]")


def write_json(path: PathLike, text: str) -> None:
    content = f"{text}\n".encode()
    if suffix_of(path) == ".gz":
        import gzip

        content = gzip.compress(content, compresslevel=6, mtime=0)
    write_atomically(path, content)


def _records(detections: Detections) -> Iterator[dict[str, Any]]:
    for start in range(0, len(detections), _ROWS_AT_ONCE):
        part = detections[start : start + _ROWS_AT_ONCE]
        columns = {
            "image_id": part.image_ids,
            "category_id": part.class_ids,
            "bbox": part.boxes,
            "score": part.scores,
            "segmentation": part.masks,
            "keypoints": None if part.keypoints is None else part.keypoints.reshape(len(part), -1),
        }
        present = {name: column.tolist() for name, column in columns.items() if column is not None}
        yield from (dict(zip(present, row, strict=True)) for row in zip(*present.values(), strict=True))


def _plain(value: Any) -> Any:
    """Masks come with run lengths as bytes, or with NumPy's numbers."""
    return value.decode("ascii") if isinstance(value, bytes) else value.tolist()


_encode = json.JSONEncoder(default=_plain).encode
