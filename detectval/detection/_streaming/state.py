"""What a pickled Evaluator holds. It ends up in checkpoints, so every later release must open it.

The state is made of Python's own types, under keys that are spelt out here and follow no class's fields. An
array is its type, its shape and its bytes, since NumPy's own pickles change between releases. To change
the layout, raise VERSION and have `decode` bring older states up to date.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Images
from detectval.detection._streaming.batch import Batch, Columns, image_lists
from detectval.errors import InputError, Notice

VERSION = 1

# From a Batch's column to its saved name.
_SAVED_NAMES = {
    "image_ids": "image_positions",
    "class_ids": "labels",
    "boxes": "boxes_xywh",
    "scores": "scores",
    "areas": "areas",
    "crowd": "crowd",
    "difficult": "difficult",
    "masks": "masks",
    "keypoints": "keypoints",
    "keypoint_counts": "keypoint_counts",
}
_COLUMN_NAMES = {saved: name for name, saved in _SAVED_NAMES.items()}


class State(NamedTuple):
    options: dict[str, Any]  # the Evaluator's public arguments, but for class_names
    classes: Classes | None
    batches: list[Batch]


def encode(state: State) -> dict[str, Any]:
    lists = image_lists(state.batches)
    places: dict[Images | None, int] = {images: place for place, images in enumerate(lists)}
    return {
        "version": VERSION,
        "options": _builtin(state.options),
        "classes": None if state.classes is None else _encode_classes(state.classes),
        "image_lists": [_encode_images(images) for images in lists],
        "batches": [_encode_batch(batch, places.get(batch.listed_images)) for batch in state.batches],
    }


def decode(saved: dict[str, Any]) -> State:
    if saved["version"] > VERSION:
        raise InputError("this Evaluator was saved by a later release of detectval; upgrade to load it")
    lists, classes = [_decode_images(images) for images in saved["image_lists"]], saved["classes"]
    return State(
        options=saved["options"],
        classes=None if classes is None else Classes(classes["ids"], names=classes["names"]),
        batches=[_decode_batch(batch, lists) for batch in saved["batches"]],
    )


def _encode_classes(classes: Classes) -> dict[str, Any]:
    return {"ids": classes.ids.tolist(), "names": list(classes.names) if classes.named else None}


def _encode_images(images: Images) -> dict[str, Any]:
    return {
        "ids": _encode_array(images.ids),
        "sizes": _encode_array(images.sizes),
        "file_names": _builtin(images.file_names),
        "folder": None if images.folder is None else str(images.folder),
        "fields": _builtin(images.fields),
        "complete": images.declared,
    }


def _decode_images(saved: dict[str, Any]) -> Images:
    images = Images(
        _decode_array(saved["ids"]),
        sizes=_decode_array(saved["sizes"]),
        file_names=saved["file_names"],
        folder=saved["folder"],
        fields=saved["fields"],
    )
    return images._with(declared=saved["complete"])


def _encode_batch(batch: Batch, image_list: int | None) -> dict[str, Any]:
    return {
        "image_count": batch.image_count,
        "image_ids": None if batch.image_ids is None else _encode_array(batch.image_ids),
        "image_list": image_list,
        "objects": _encode_columns(batch.objects),
        "detections": _encode_columns(batch.detections),
        "class_names": batch.declared_classes,
        "warnings": [[notice.code, notice.message] for notice in batch.warnings],
    }


def _decode_batch(saved: dict[str, Any], lists: list[Images]) -> Batch:
    return Batch(
        image_count=saved["image_count"],
        image_ids=None if saved["image_ids"] is None else _decode_array(saved["image_ids"]),
        listed_images=None if saved["image_list"] is None else lists[saved["image_list"]],
        objects=_decode_columns(saved["objects"]),
        detections=_decode_columns(saved["detections"]),
        declared_classes=saved["class_names"],
        warnings=tuple(Notice(code, message) for code, message in saved["warnings"]),
    )


def _encode_columns(columns: Columns) -> dict[str, Any]:
    return {
        _SAVED_NAMES[name]: column.tolist() if name == "masks" else _encode_array(column)
        for name, column in columns.items()
    }


def _decode_columns(saved: dict[str, Any]) -> Columns:
    return {
        _COLUMN_NAMES[name]: np.fromiter(column, object) if name == "masks" else _decode_array(column)
        for name, column in saved.items()
    }


def _encode_array(array: Array) -> list[Any]:
    # torch.load(weights_only=True) refuses the way that empty bytes are pickled.
    return [array.dtype.str, list(array.shape), array.tobytes() or None]


def _decode_array(saved: list[Any]) -> Array:
    dtype, shape, content = saved
    array = np.frombuffer(content or b"", dtype).reshape(shape)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _builtin(value: Any) -> Any:
    """The arrays, tensors and containers that users give, as lists and dicts."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_builtin(key): _builtin(item) for key, item in value.items()}
    return [_builtin(item) for item in value] if isinstance(value, list | tuple | range) else value
