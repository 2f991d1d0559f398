"""Reads the lists of dicts, one for each image, that torchmetrics and torchvision use."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array, as_array
from detectval._shapes import IOU_TYPES, OPTIONAL_SHAPES
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import as_ids
from detectval.detection._protocols.rules import Rules
from detectval.detection._streaming.batch import ALWAYS_KEPT, Batch, checked_batch
from detectval.detection._streaming.libraries import Converted, as_image_dict
from detectval.errors import InputError

ImageDict: TypeAlias = Mapping[str, Any]

_OBJECT_OPTIONS = {"area": "areas", "iscrowd": "crowd", "difficult": "difficult"}
_ANY_CLASSES = Classes([]).replace_unchecked(declared=False)


def batches_of_dicts(
    truth: Sequence[Any], found: Sequence[Any], box_format: str, rules: Rules
) -> list[Batch]:
    field = IOU_TYPES[rules.iou_type].shape.field
    truth, found = ([as_image_dict(image, field) for image in side] for side in (truth, found))
    _require_pairs(truth, found)
    if not truth:
        return []
    try:
        return [_read(truth, found, box_format, rules)]
    except InputError:
        # Either one image is at fault and should be named, or they differ in keys, types or devices.
        return [
            _read_one(place, truth[place], found[place], box_format, rules) for place in range(len(truth))
        ]


def detections_of_image(image: Any, box_format: str, rules: Rules) -> Detections:
    if not isinstance(image, Mapping | Detections):
        raise InputError(f"expected a dict, Ultralytics' Results or a Detections, not {type(image).__name__}")
    return _detections([image], box_format, rules)


def _require_pairs(truth: Sequence[Any], found: Sequence[Any]) -> None:
    if len(truth) != len(found):
        raise InputError(f"the batch has truth for {len(truth)} images and detections for {len(found)}")
    if any(map(_has_scores, truth)) and not any(map(_has_scores, found)):
        raise InputError(
            "the truth comes first: call update(targets, predictions), the reverse of torchmetrics' order"
        )
    for name, side, allowed in (("truth", truth, Mapping), ("detections", found, Mapping | Detections)):
        if wrong := [kind for kind in _types(side) if not issubclass(kind, allowed)]:
            raise InputError(f"the {name} must hold one dict for each image, not {wrong[0].__name__}")


def _types(values: Sequence[Any]) -> Iterable[type]:
    """Asking each value whether it is a Mapping or a Tensor is slow, and a batch has one type or two."""
    return dict.fromkeys(map(type, values))


def _has_scores(image: Any) -> bool:
    return "scores" in image if isinstance(image, Mapping) else isinstance(image, Detections)


def _read_one(place: int, truth: ImageDict, found: Any, box_format: str, rules: Rules) -> Batch:
    try:
        return _read([truth], [found], box_format, rules)
    except InputError as error:
        raise InputError(f"image {place} of the batch: {error}") from None


def _read(truth: Sequence[ImageDict], found: Sequence[Any], box_format: str, rules: Rules) -> Batch:
    try:
        side = "truth"
        objects = _objects(truth, box_format, rules)
        side = "detections"
        detections = _detections(found, box_format, rules)
    except InputError as error:
        raise InputError(f"in the {side}, {error}") from None
    return checked_batch(objects, detections, rules)._replace(image_ids=_image_ids(truth, found))


def _objects(images: Sequence[ImageDict], box_format: str, rules: Rules) -> GroundTruth:
    rows = _Rows(images)
    options = {name: rows.column(key) for key, name in _OBJECT_OPTIONS.items() if rows.has(key)}
    arguments = rows.shared(box_format, rules)
    if not IOU_TYPES[rules.iou_type].shape.gives_size and any(rows.counts):
        arguments |= {"boxes": rows.column("boxes"), "areas": None}
    return GroundTruth(**arguments | options, images=Images(np.arange(len(images))), classes=_ANY_CLASSES)


def _detections(images: Sequence[Any], box_format: str, rules: Rules) -> Detections:
    if all(isinstance(image, Detections) for image in images):
        places = np.repeat(np.arange(len(images)), [len(image) for image in images])
        return Detections.concatenate(images).replace_unchecked(image_ids=places)
    if any(isinstance(image, Detections) for image in images):
        raise InputError("the images are dicts and Detections mixed")
    rows = _Rows(images)
    return Detections(**rows.shared(box_format, rules), scores=rows.column("scores"))


class _Rows:
    """One side of a batch. Each key's values are joined first, so that they are moved and checked once."""

    def __init__(self, images: Sequence[ImageDict]) -> None:
        self.images = images
        self.counts = _lengths(self._values("labels"), "labels")

    def has(self, key: str) -> bool:
        return any(key in image for image in self.images)

    def shared(self, box_format: str, rules: Rules) -> dict[str, Any]:
        """The arguments that GroundTruth and Detections both take."""
        arguments = {
            "class_ids": self.column("labels"),
            "image_ids": np.repeat(np.arange(len(self.images)), self.counts),
            "boxes": None,
        }
        kind = IOU_TYPES[rules.iou_type].shape
        if kind.field in OPTIONAL_SHAPES:
            shapes = kind.of_images(self._filled(kind.field), lambda: self.column(kind.field))
            arguments |= {kind.field: shapes, "areas": shapes.areas()}
        else:
            arguments |= {field: self.column(field) for field in ALWAYS_KEPT if self.has(field)}
        if self.has("boxes") or kind.field not in OPTIONAL_SHAPES:
            arguments |= {"boxes": self.column("boxes"), "box_format": self._box_format(box_format)}
        return arguments

    def column(self, key: str) -> Any:
        parts = self._filled(key)
        if len(parts) < 2:
            return parts[0] if parts else []
        torch = sys.modules.get("torch")
        are_tensors = torch is not None and all(issubclass(kind, torch.Tensor) for kind in _types(parts))
        if not are_tensors:
            parts = [as_array(part, key) for part in parts]
        try:
            if len({part.dtype for part in parts}) == 1:  # promotion could round ids
                return as_array(torch.cat(parts), key) if torch and are_tensors else np.concatenate(parts)
        except (RuntimeError, ValueError):
            pass
        raise InputError(f"the images' {key} differ in type, shape or device")

    def _values(self, key: str) -> list[Any]:
        try:
            return [image[key] for image in self.images]
        except KeyError:
            # Libraries leave out the masks or scores of an image that has no rows.
            counts = [1] * len(self.images) if key == "labels" else self.counts
            if any(count and key not in image for image, count in zip(self.images, counts, strict=True)):
                raise InputError(f"the key {key!r} is missing") from None
            return [image.get(key, ()) for image in self.images]

    def _filled(self, key: str) -> list[Any]:
        """The values of the images that have rows. Empty ones come in any shape and type."""
        parts = self._values(key)
        if (lengths := _lengths(parts, key)) != self.counts:
            length, count = next(
                pair for pair in zip(lengths, self.counts, strict=True) if pair[0] != pair[1]
            )
            raise InputError(f"{key} has {length} entries for {count} labels")
        return list(compress(parts, self.counts))

    def _box_format(self, usual: str) -> str:
        """torchvision's BoundingBoxes know their own format."""
        formats = {
            "xyxy" if isinstance(image, Converted) else getattr(getattr(boxes, "format", None), "name", usual)
            for image, boxes in zip(self.images, self._values("boxes"), strict=True)
        }
        if len(formats) > 1:
            raise InputError("the images' boxes differ in format")
        return formats.pop().lower()


def _lengths(parts: list[Any], key: str) -> list[int]:
    try:
        try:
            return [part.shape[0] for part in parts]  # len() of a tensor is slow
        except AttributeError:
            return list(map(len, parts))
    except (IndexError, TypeError):
        raise InputError(f"{key} must have one entry for each box, not be a single value") from None


def _image_ids(truth: Sequence[ImageDict], found: Sequence[Any]) -> Array | None:
    ids = []
    for pair in zip(truth, found, strict=True):
        given = [
            image_id_of(side["image_id"])
            for side in pair
            if not isinstance(side, Detections) and "image_id" in side
        ]
        if len(given) == 2 and given[0] != given[1] and str(given[0]) != str(given[1]):
            raise InputError(f"the truth has image_id {given[0]!r} and the detections have {given[1]!r}")
        ids += given[:1]
    if 0 < len(ids) < len(truth):
        raise InputError("only some of the images have an image_id")
    return as_ids(ids, "image_id") if ids else None


def image_id_of(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        if len(value) != 1:
            raise InputError(f"image_id must be one id, not {len(value)}")
        return image_id_of(value[0])
    return value
