"""Annotations as columns, from the dicts that users hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval.errors import warn

Columns: TypeAlias = dict[str, Array]  # named as the fields of GroundTruth and Detections
Field: TypeAlias = Callable[[str], list[Any]]  # gives every annotation's value under a key


class Unusual(Exception):
    """The matcher does not take this input, so pycocotools' own code must decide what it means."""


def fields_of(records: Sequence[Any]) -> Field:
    def field(key: str) -> list[Any]:
        try:
            return list(map(itemgetter(key), records))
        except KeyError as error:
            raise Unusual from error

    return field


def object_columns(field: Field, iou_type: str) -> Columns:
    crowd = numbers(field("iscrowd"), "iscrowd") != 0
    columns = {"areas": numbers(field("area"), "area"), "crowd": crowd}
    boxes = np.zeros((len(crowd), 4)) if iou_type == "segm" else numbers(field("bbox"), "bbox", 4)
    return columns | {"boxes": boxes} | object_shapes(field, iou_type)


def object_shapes(field: Field, iou_type: str) -> Columns:
    if iou_type != "keypoints":
        return _shapes(field, iou_type)
    return _shapes(field, iou_type) | {"keypoint_counts": numbers(field("num_keypoints"), "num_keypoints")}


def detection_columns(field: Field, iou_type: str) -> Columns:
    scores = numbers(field("score"), "score")
    boxes = numbers(field("bbox"), "bbox", 4) if iou_type == "bbox" else np.zeros((len(scores), 4))
    columns = {"scores": scores, "boxes": boxes, "areas": numbers(field("area"), "area")}
    return columns | _shapes(field, iou_type)


def _shapes(field: Field, iou_type: str) -> Columns:
    if iou_type == "segm":
        return {"masks": as_objects(field("segmentation"))}
    if iou_type == "keypoints":
        poses = field("keypoints")
        points = len(poses[0]) // 3 if poses and hasattr(poses[0], "__len__") else 0
        return {"keypoints": numbers(poses, "keypoints", 3 * points).reshape(len(poses), points, 3)}
    return {}


def as_objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def numbers(values: Any, name: str, *row_shape: int) -> Array:
    """Finite float64, with this shape for each value."""
    try:
        column = np.array(values) if len(values) else np.empty((0, *row_shape))
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises the last
        raise Unusual from error
    if column.dtype.kind not in "biuf" or column.shape[1:] != row_shape:
        raise Unusual
    if not np.isfinite(column).all():
        message = (
            f"{name} holds NaN or infinity, so pycocotools' own, slower code does the scoring. Do not trust "
            "the result: it counts a NaN box as a hit."
        )
        warn("not-finite", message)
        raise Unusual
    return column.astype(np.float64, copy=False)
