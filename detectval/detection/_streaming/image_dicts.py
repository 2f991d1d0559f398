"""One dict for each image, as training loops and other libraries have them, turned into batches."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from types import GeneratorType
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array, as_array, as_boxes, as_numbers
from detectval._shapes import IOU_TYPES, OPTIONAL_SHAPES, Masks
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._ids import as_ids
from detectval.data._rows import from_xywh, to_xywh
from detectval.detection._protocols.rules import Rules
from detectval.detection._streaming.batch import ALWAYS_KEPT, Batch, checked_batch
from detectval.errors import InputError

_LARGEST_FRACTION = 1.001

ImageDict: TypeAlias = Mapping[str, Any]

_OBJECT_OPTIONS = {"area": "areas", "iscrowd": "crowd", "difficult": "difficult"}
_ANY_CLASSES = Classes([]).replace_unchecked(declared=False)


class Converted(dict[str, Any]):
    """A dict whose boxes are corners, whatever the Evaluator's `box_format` is."""

    path: str | None = None  # of the image
    class_names: tuple[str, ...] | None = None  # the model's, for its labels from 0
    label_names: Any = None  # one for each row


def as_image_dict(image: Any, field: str) -> Any:
    """Turn a library's result for an image into a dict, with the shapes of `field`. Others pass."""
    if isinstance(image, Mapping):
        return _from_hugging_face(image) if "class_labels" in image and "labels" not in image else image
    if is_ultralytics(image):
        return _from_ultralytics(image, field)
    return _from_supervision(image) if _is_supervision(image) else image


def as_images(given: Any) -> Any:
    """Return one image of a library, or a stream of images, as a list. Anything else is left as it is."""
    if is_ultralytics(given) or _is_supervision(given):
        return [given]
    return list(given) if isinstance(given, GeneratorType) else given


def is_ultralytics(image: Any) -> bool:
    return hasattr(image, "orig_shape") and hasattr(image, "boxes")


def _is_supervision(image: Any) -> bool:
    """Return whether this is supervision's Detections, and not a data frame with such columns."""
    return hasattr(image, "class_id") and hasattr(image, "confidence") and not hasattr(image, "columns")


def _from_hugging_face(target: Mapping[str, Any]) -> Mapping[str, Any]:
    """Convert a processor's target: centres and sizes as fractions, areas at the network's scale."""
    renamed = {**target, "labels": target["class_labels"]}
    if "orig_size" not in target or "boxes" not in target:
        return renamed
    boxes = as_boxes(target["boxes"], "boxes")
    if boxes.max(initial=0) > _LARGEST_FRACTION:
        return renamed
    size = as_numbers(target["orig_size"], "orig_size").ravel()
    if len(size) != 2:
        raise InputError(f"orig_size must be a height and a width, not {size.tolist()}")
    renamed.pop("area", None)
    return Converted(renamed, boxes=from_xywh(to_xywh(boxes * np.tile(size[::-1], 2), "cxcywh"), "xyxy"))


def _from_ultralytics(results: Any, field: str) -> Converted:
    oriented = getattr(results, "obb", None)
    found = results.boxes if oriented is None else oriented
    if found is None:
        raise InputError("these Results have no boxes; score a classifier with detectval.classification")
    image = Converted(boxes=found.xyxy, scores=found.conf, labels=found.cls)
    image.path = str(results.path)
    image.class_names = tuple(results.names[label] for label in range(len(results.names)))
    if oriented is not None:
        image["corners"] = oriented.xyxyxyxy
    if field == "keypoints" and results.keypoints is not None:
        image["keypoints"] = results.keypoints.data
    if field == "masks" and results.masks is not None:
        image["masks"] = _out_of_letterbox(results.masks.data, *results.orig_shape)
    return image


def _out_of_letterbox(pixels: Any, height: int, width: int) -> Masks:
    """Map masks from the network's frame to the image, unless `retina_masks` has done that."""
    masks, frame, size = Masks.from_pixels(pixels), np.array(pixels.shape[:0:-1]), np.array([width, height])
    if (frame == size).all():
        return masks
    content = np.maximum(np.rint(size * (frame / size).min()), 1)
    return masks.mapped(size / content, -((frame - content) // 2) * size / content, size)


def _from_supervision(found: Any) -> Converted:
    """Convert supervision's Detections. As truth, they have no confidences."""
    if not hasattr(found, "xyxy"):
        raise InputError(f"supervision's {type(found).__name__} has no boxes; give its Detections")
    if found.class_id is None and len(found.xyxy):
        raise InputError("supervision's Detections have no class_id")
    data = getattr(found, "data", {})
    optional = {"scores": found.confidence, "masks": found.mask, "corners": data.get("xyxyxyxy")}
    image = Converted(boxes=found.xyxy, labels=() if found.class_id is None else found.class_id)
    image.update({key: value for key, value in optional.items() if value is not None})
    if "class_name" in data:
        image.label_names = as_array(data["class_name"], "class_name")
    return image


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
    """Return the values' distinct types, which is faster than asking each whether it is a tensor."""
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
        """Return the arguments that GroundTruth and Detections both take."""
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
        """Return the values of the images that have rows. Empty ones come in any shape and type."""
        parts = self._values(key)
        if (lengths := _lengths(parts, key)) != self.counts:
            length, count = next(
                pair for pair in zip(lengths, self.counts, strict=True) if pair[0] != pair[1]
            )
            raise InputError(f"{key} has {length} entries for {count} labels")
        return list(compress(parts, self.counts))

    def _box_format(self, usual: str) -> str:
        """Return the layout of the boxes. torchvision's BoundingBoxes know their own."""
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
