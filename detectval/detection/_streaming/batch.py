"""A batch as an Evaluator keeps it: checked columns that no caller can change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import ABSENT, Id, is_text, positions
from detectval.detection._keypoints import _keypoints_of
from detectval.detection._protocols.rules import Rules
from detectval.detection._run_lengths import RunLengths, compress, measure
from detectval.detection._scoping import _all_images, _require_known_images
from detectval.errors import InputError, Notice

# The fields of a GroundTruth or a Detections. Its "image_ids" are positions among the batch's images.
Columns: TypeAlias = dict[str, Array]
ClassNames: TypeAlias = dict[Id, str | None]
Table = TypeVar("Table", GroundTruth, Detections)

_SHAPE_COLUMNS = {"masks": "segm", "keypoints": "keypoints", "keypoint_counts": "keypoints"}  # by IoU type
_ID_ORDERS: WeakKeyDictionary[Images, Array] = WeakKeyDictionary()


class Batch(NamedTuple):
    image_count: int
    image_ids: Array | None  # None if the images came without
    objects: Columns
    detections: Columns
    listed_images: Images | None = None  # all that the truth lists, with rows here or not
    declared_classes: ClassNames | None = None
    warnings: tuple[Notice, ...] = ()


def batch_of_columns(truth: GroundTruth, found: Detections, rules: Rules) -> Batch:
    """The batch's images are those with a row: a slice of a GroundTruth still lists all the others."""
    listed = _all_images(truth, found)
    object_images, found_images = (_rows_in(listed, table.image_ids) for table in (truth, found))
    if found_images.min(initial=0) == ABSENT:
        _require_known_images(found, listed)
    if rules.iou_type == "segm":
        truth = with_run_lengths(truth, listed.sizes[object_images], "object {}")
        found = with_run_lengths(found, listed.sizes[found_images], "detection {}")
    with_rows, places = np.unique(np.concatenate([object_images, found_images]), return_inverse=True)
    return Batch(
        image_count=len(with_rows),
        image_ids=listed.ids[with_rows],
        objects=columns_of(truth, rules) | {"image_ids": places[: len(truth)]},
        detections=columns_of(found, rules) | {"image_ids": places[len(truth) :]},
        listed_images=listed,
        declared_classes=names_by_id(truth.classes) if truth.classes.declared else None,
        warnings=(*truth.warnings, *found.warnings),
    )


def _rows_in(listed: Images, ids: Array) -> Array:
    """`positions`, but the list is sorted once: doing that for each of its slices would be quadratic."""
    if is_text(ids) == is_text(listed.ids) and len(listed):
        if (order := _ID_ORDERS.get(listed)) is None:
            order = _ID_ORDERS[listed] = np.argsort(listed.ids)
        rows = order.take(np.searchsorted(listed.ids, ids, sorter=order), mode="clip")
        return np.where(listed.ids[rows] == ids, rows, ABSENT)
    return positions(ids, listed.ids)


def columns_of(table: GroundTruth | Detections, rules: Rules) -> Columns:
    """The columns that these rules read. What would make scoring fail later is refused now."""
    unread = [name for name, iou_type in _SHAPE_COLUMNS.items() if iou_type != rules.iou_type]
    if rules.iou_type == "keypoints":
        _keypoints_of(table, len(rules.keypoint_sigmas))
    columns = {name: getattr(table, name) for name in table._ROW_FIELDS if name not in unread}
    return {name: column for name, column in columns.items() if column is not None}


def image_lists(batches: Iterable[Batch]) -> list[Images]:
    """The slices of a data set share one list of images, which comes once."""
    return list(dict.fromkeys(batch.listed_images for batch in batches if batch.listed_images is not None))


def names_by_id(classes: Classes) -> ClassNames:
    ids = classes.ids.tolist()
    return dict(zip(ids, classes.names, strict=True)) if classes.named else dict.fromkeys(ids)


def with_run_lengths(table: Table, image_sizes: Array, record_name: str) -> Table:
    if not len(table):
        return table
    if table.masks is None:
        raise InputError(f"there are no masks in {table!r}, and iou_type is 'segm'")
    return table._with(masks=np.fromiter(run_lengths(table.masks, image_sizes, record_name)[0], object))


def run_lengths(masks: Iterable[Any], image_sizes: Array, record_name: str) -> tuple[list[RunLengths], Array]:
    """Checked masks that share no memory with the caller's, and their areas."""
    compressed = [
        dict(compress(mask, record_name.format(row), *size))
        for row, (mask, size) in enumerate(zip(masks, image_sizes.tolist(), strict=True))
    ]
    return compressed, measure(compressed, np.arange(len(compressed)), record_name)[1]
