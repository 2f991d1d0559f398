"""One image as other libraries hold it, turned into the dict that an Evaluator reads. None is imported."""

from __future__ import annotations

from collections.abc import Mapping
from types import GeneratorType
from typing import Any

import numpy as np

from detectval._arrays import as_array, as_boxes, as_numbers
from detectval._shapes import Masks
from detectval.data.internal import from_xywh, to_xywh
from detectval.errors import InputError

_LARGEST_FRACTION = 1.001


class Converted(dict[str, Any]):
    """A dict whose boxes are corners, whatever the Evaluator's `box_format` is."""

    path: str | None = None  # of the image
    class_names: tuple[str, ...] | None = None  # the model's, for its labels from 0
    label_names: Any = None  # one for each row


def as_image_dict(image: Any, field: str) -> Any:
    """`field` is the column of shapes that will be scored. Whatever is not recognised is left as it is."""
    if isinstance(image, Mapping):
        return _from_hugging_face(image) if "class_labels" in image and "labels" not in image else image
    if is_ultralytics(image):
        return _from_ultralytics(image, field)
    return _from_supervision(image) if _is_supervision(image) else image


def as_images(given: Any) -> Any:
    """One image of a library, or a stream of images, as a list. Anything else is left as it is."""
    if is_ultralytics(given) or _is_supervision(given):
        return [given]
    return list(given) if isinstance(given, GeneratorType) else given


def is_ultralytics(image: Any) -> bool:
    return hasattr(image, "orig_shape") and hasattr(image, "boxes")


def _is_supervision(image: Any) -> bool:
    """A data frame may have columns of these names."""
    return hasattr(image, "class_id") and hasattr(image, "confidence") and not hasattr(image, "columns")


def _from_hugging_face(target: Mapping[str, Any]) -> Mapping[str, Any]:
    """Its image processors give centres and sizes as fractions, and areas at the network's scale."""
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
    """Unless `retina_masks` was set, masks are in the network's frame, where the image is centred."""
    masks, frame, size = Masks.from_pixels(pixels), np.array(pixels.shape[:0:-1]), np.array([width, height])
    if (frame == size).all():
        return masks
    content = np.maximum(np.rint(size * (frame / size).min()), 1)
    return masks.mapped(size / content, -((frame - content) // 2) * size / content, size)


def _from_supervision(found: Any) -> Converted:
    """As truth, it has no confidences."""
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
