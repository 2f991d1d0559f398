"""What a pickled Evaluator holds. It ends up in checkpoints, so every later release must open it.

The state is made of Python's own types, under keys that are spelt out here and follow no class's fields. An
array is its type, its shape and its bytes, since NumPy's own pickles change between releases. To change
the layout, raise VERSION and have `decode` bring older states up to date. Keys that only some evaluators
need are left out of the others.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from detectval._document import plain
from detectval._shapes import OPTIONAL_SHAPES, Keypoints, Shape
from detectval.data import Classes, GroundTruth, Images
from detectval.data._frozen import load_array, save_array
from detectval.data._lists import FileImages, has_nominal_sizes
from detectval.detection._streaming.batch import Batch, Columns, image_lists
from detectval.errors import Decision, InputError, Notice

VERSION = 1

# The columns of a Batch that are saved under another name.
_SAVED_NAMES = {"image_ids": "image_positions", "class_ids": "labels", "boxes": "boxes_xywh"}
_COLUMN_NAMES = {saved: name for name, saved in _SAVED_NAMES.items()}


class State(NamedTuple):
    options: dict[str, Any]  # the Evaluator's public arguments, but for class_names
    classes: Classes | None
    batches: list[Batch]
    truth: GroundTruth | None = None


def encode(state: State) -> dict[str, Any]:
    lists = image_lists(state.batches)
    described = list(dict.fromkeys(filter(None, (batch.described_classes for batch in state.batches))))
    places: dict[Any, int] = {
        each: place for shared in (lists, described) for place, each in enumerate(shared)
    }
    return {
        "version": VERSION,
        "options": {name: plain(value, for_json=False) for name, value in state.options.items()},
        "classes": None if state.classes is None else _encode_classes(state.classes),
        "image_lists": [_encode_images(images) for images in lists],
        "batches": [_encode_batch(batch, places) for batch in state.batches],
    } | _if_any(class_lists=list(map(_encode_classes, described)) or None, truth=state.truth)


def decode(saved: dict[str, Any]) -> State:
    if saved["version"] > VERSION:
        raise InputError("this Evaluator was saved by a later release of detectval; upgrade to load it")
    lists = list(map(_decode_images, saved["image_lists"]))
    described = list(map(_decode_classes, saved.get("class_lists", ())))
    return State(
        options=saved["options"],
        classes=None if saved["classes"] is None else _decode_classes(saved["classes"]),
        batches=[_decode_batch(batch, lists, described) for batch in saved["batches"]],
        truth=saved.get("truth"),
    )


def _if_any(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _encode_classes(classes: Classes) -> dict[str, Any]:
    names = list(classes.names) if classes.named else None
    return {"ids": classes.ids.tolist(), "names": names} | _if_any(
        fields=plain(classes.fields, for_json=False) or None
    )


def _decode_classes(saved: dict[str, Any]) -> Classes:
    return Classes(saved["ids"], names=saved["names"], **_if_any(fields=saved.get("fields")))


def _encode_images(images: Images) -> dict[str, Any]:
    return {
        "ids": save_array(images.ids),
        "sizes": save_array(images.sizes),
        "file_names": plain(images.file_names, for_json=False),
        "folder": None if images.folder is None else str(images.folder),
        "fields": plain(images.fields, for_json=False),
        "complete": images.declared,
    } | _if_any(nominal=has_nominal_sizes(images) or None)


def _decode_images(saved: dict[str, Any]) -> Images:
    images = Images(
        load_array(saved["ids"]),
        sizes=load_array(saved["sizes"]),
        file_names=saved["file_names"],
        folder=saved["folder"],
        fields=saved["fields"],
    )
    if saved.get("nominal"):
        images = FileImages.make_unchecked(**vars(images), nominal=True)
    return images.replace_unchecked(declared=saved["complete"])


def _encode_batch(batch: Batch, places: dict[Any, int]) -> dict[str, Any]:
    return {
        "image_count": batch.image_count,
        "image_ids": None if batch.image_ids is None else save_array(batch.image_ids),
        "image_list": places.get(batch.listed_images),
        "objects": _encode_columns(batch.objects),
        "detections": _encode_columns(batch.detections),
        "class_names": batch.declared_classes,
        "warnings": [[notice.code, notice.message] for notice in batch.warnings],
    } | _if_any(
        class_list=places.get(batch.described_classes),
        keypoint_sigmas=batch.keypoint_sigmas or None,
        hides_bare_images=batch.hides_bare_images or None,
        reading=list(map(tuple, batch.reading)) or None,
        implied_iou_types=batch.implied_iou_types or None,
        box_formats=batch.box_formats or None,
    )


def _decode_batch(saved: dict[str, Any], lists: list[Images], described: list[Classes]) -> Batch:
    return Batch(
        image_count=saved["image_count"],
        image_ids=None if saved["image_ids"] is None else load_array(saved["image_ids"]),
        listed_images=None if saved["image_list"] is None else lists[saved["image_list"]],
        objects=_decode_columns(saved["objects"]),
        detections=_decode_columns(saved["detections"]),
        declared_classes=saved["class_names"],
        warnings=tuple(Notice(code, message) for code, message in saved["warnings"]),
        described_classes=described[saved["class_list"]] if "class_list" in saved else None,
        keypoint_sigmas=saved.get("keypoint_sigmas", ()),
        hides_bare_images=saved.get("hides_bare_images", False),
        reading=tuple(Decision(*each) for each in saved.get("reading", ())),
        implied_iou_types=saved.get("implied_iou_types", ()),
        box_formats=saved.get("box_formats", ()),
    )


def _encode_columns(columns: Columns) -> dict[str, Any]:
    arrays = {name: each.public() if isinstance(each, Shape) else each for name, each in columns.items()}
    arrays |= _if_any(keypoint_counts=getattr(columns.get("keypoints"), "stated_counts", None))
    return {
        _SAVED_NAMES.get(name, name): array.tolist() if name == "masks" else save_array(array)
        for name, array in arrays.items()
    }


def _decode_columns(saved: dict[str, Any]) -> Columns:
    columns = {
        _COLUMN_NAMES.get(name, name): each if name == "masks" else load_array(each)
        for name, each in saved.items()
    }
    if "keypoint_counts" in columns:
        columns["keypoints"] = Keypoints(columns["keypoints"], columns.pop("keypoint_counts"))
    return {
        name: OPTIONAL_SHAPES[name].of(each)
        if name in OPTIONAL_SHAPES and not isinstance(each, Shape)
        else each
        for name, each in columns.items()
    }
