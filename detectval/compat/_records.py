"""Annotations as the columns that pycocotools reads, and the means to fall back on its own code."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._jit import collector_paused
from detectval.errors import InputError, warn
from detectval.formats.coco.records import Annotations, NotFiniteError
from detectval.formats.coco.shapes import keys_of

Dicts: TypeAlias = list[dict[str, Any]]  # annotations or results, as JSON has them
Columns: TypeAlias = dict[str, Any]  # "ids", and fields of GroundTruth or Detections

_SHARED_KEYS = ("image_id", "category_id", "area", "id")
# By pycocotools' IoU types: the keys that it compares by, of objects and of results.
COMPARED_KEYS = {
    "bbox": (("bbox",), ("bbox",)),
    "segm": (("segmentation",), ("segmentation",)),
    "keypoints": (("bbox", "keypoints", "num_keypoints"), ("keypoints",)),
}


class Unsupported(Exception):
    """The matcher does not take this input, so pycocotools' own code must decide what it means."""


@contextmanager
def errors_as_unsupported() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if isinstance(error, NotFiniteError):
            _warn_of_nan(error.key)
        raise Unsupported from error


def object_keys(iou_type: str) -> list[str]:
    return [*_SHARED_KEYS, "iscrowd", *COMPARED_KEYS[iou_type][0]]


def detection_keys(iou_type: str) -> list[str]:
    return [*_SHARED_KEYS, "score", *COMPARED_KEYS[iou_type][1]]


def object_columns(records: Annotations, iou_type: str) -> Columns:
    columns = _shared_columns(records, object_keys(iou_type))
    shape, _ = keys_of(iou_type).of_objects(records, columns["boxes"], columns["areas"], None)
    return columns | {"crowd": records.numbers("iscrowd") != 0} | ({shape.field: shape} if shape else {})


def detection_columns(records: Annotations, iou_type: str) -> Columns:
    columns = _shared_columns(records, detection_keys(iou_type))
    shape = keys_of(iou_type).of_results(records, columns["boxes"])
    return columns | {"scores": records.numbers("score")} | ({shape.field: shape} if shape else {})


def _shared_columns(records: Annotations, keys: list[str]) -> Columns:
    values = {key: records.required(key).values for key in keys}
    return {
        "ids": values["id"],
        "image_ids": values["image_id"],
        "class_ids": values["category_id"],
        "areas": values["area"],
        "boxes": records.lists("bbox", 4, default=0),
    }


def numbers(values: Any, name: str) -> Array:
    """Return a flat list of finite numbers, as float64."""
    try:
        column = np.array(values)
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises the last
        raise Unsupported from error
    if column.dtype.kind not in "biuf" or column.ndim != 1:
        raise Unsupported
    if not np.isfinite(column).all():
        _warn_of_nan(name)
        raise Unsupported
    return column.astype(np.float64, copy=False)


def _warn_of_nan(name: str) -> None:
    warn(
        "not-finite",
        f"{name} holds NaN or infinity, so pycocotools' own, slower code does the scoring. "
        "A box or pose with such a value matches nothing.",
    )


def exclude_non_finite(similarities: Array, objects: Dicts, found: Dicts, iou_type: str) -> Array:
    """Return the matrix with -1, which reaches no threshold, for every pair with NaN or infinity in it.

    The inherited code takes NaN for a match, and its C code even gives a box with a NaN corner a finite IoU.
    """
    key = "keypoints" if "keypoints" in iou_type else "bbox"
    if not len(similarities) or not iou_type.startswith(key):
        return similarities

    def are_finite(annotations: Dicts) -> Array:
        return np.array([all(map(math.isfinite, each[key])) for each in annotations])

    order = np.argsort([-each["score"] for each in found], kind="stable")[: len(similarities)]
    is_valid = np.isfinite(similarities) & are_finite(found)[order, None]
    # A pose's unlabelled points count for nothing, whatever their coordinates.
    return np.where(is_valid & are_finite(objects) if key == "bbox" else is_valid, similarities, -1.0)


class Deferred:
    """A descriptor that builds an attribute when it is first read, unless it has been assigned.

    The instance's method `builder` must set it.
    """

    def __init__(self, builder: str) -> None:
        self._builder = builder

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with collector_paused():
            getattr(instance, self._builder)()
        if self._name not in vars(instance):
            raise AttributeError(f"{type(instance).__name__!r} object has no attribute {self._name!r}")
        return vars(instance)[self._name]


def inherits(instance: Any, *methods: str) -> bool:
    """Return whether none of these methods is replaced, by a subclass or by a patch of the class or the
    instance.
    """
    homes = (getattr(getattr(instance, name), "__globals__", {}).get("__name__", "") for name in methods)
    return all(home.startswith(("pycocotools.", "detectval.compat.")) for home in homes)
