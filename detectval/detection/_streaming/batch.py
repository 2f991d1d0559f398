"""A batch as an Evaluator keeps it: checked columns that no caller can change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from detectval._arrays import Array
from detectval._shapes import IOU_TYPES, OPTIONAL_SHAPES, Shape
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import ABSENT, Id, columns_of, is_text, positions
from detectval.detection._matching.similarity import PairSimilarity
from detectval.detection._protocols import adapted
from detectval.detection._protocols.rules import Rules
from detectval.detection._scoping import images_of, require_known_images, scope_of
from detectval.errors import Decision, Notice
from detectval.reading._iou_type import implied_iou_type, iou_types_of

# The arrays and shapes of a GroundTruth or a Detections. "image_ids" are positions among the batch's images.
Columns: TypeAlias = dict[str, Any]
ClassNames: TypeAlias = dict[Id, str | None]

# These shapes are kept even where boxes are scored, since `compute` scores by them if both sides have them.
ALWAYS_KEPT = tuple(field for field, shape in OPTIONAL_SHAPES.items() if shape.replaces_box)
_ID_ORDERS: WeakKeyDictionary[Images, Array] = WeakKeyDictionary()


class Batch(NamedTuple):
    image_count: int
    image_ids: Array | None  # None if the images came without
    objects: Columns
    detections: Columns
    listed_images: Images | None = None  # all that the truth lists, with rows here or not
    declared_classes: ClassNames | None = None
    warnings: tuple[Notice, ...] = ()
    described_classes: Classes | None = None  # the truth's, if they have fields, as LVIS's do
    keypoint_sigmas: tuple[float, ...] = ()  # if the truth decides them, and not as the protocol would
    hides_bare_images: bool = False  # its form cannot name an image that has no detections
    reading: tuple[Decision, ...] = ()
    implied_iou_types: tuple[str, ...] = ()  # the shape, if any, that stands in the place of its boxes


def batch_of_columns(
    truth: GroundTruth, found: Detections, rules: Rules, also_seen: Array | None = None
) -> Batch:
    """The batch's images are those with a row: a slice of a GroundTruth still lists all the others."""
    listed = images_of(truth, found)
    object_images, found_images = (rows_in(listed, table.image_ids) for table in (truth, found))
    if found_images.min(initial=0) == ABSENT:
        require_known_images(found, listed)
    rows = [object_images, found_images, *([] if also_seen is None else [also_seen])]
    seen, places = np.unique(np.concatenate(rows), return_inverse=True)
    object_places, found_places, _ = np.split(places, [len(truth), len(truth) + len(found)])
    implied = implied_iou_type(truth, iou_types_of(found), has_boxes=found.origin.has_boxes)
    numbered = Images.make_unchecked(ids=np.arange(len(seen)), sizes=listed.sizes[seen])
    return checked_batch(
        truth.replace_unchecked(image_ids=object_places, images=numbered),
        found.replace_unchecked(image_ids=found_places),
        rules,
    )._replace(
        image_ids=listed.ids[seen],
        listed_images=listed,
        declared_classes=names_by_id(truth.classes) if truth.classes.declared else None,
        warnings=(*truth.warnings, *found.warnings),
        reading=(*truth.reading, *found.reading),
        implied_iou_types=(implied,) if implied else (),
        described_classes=truth.classes if truth.classes.fields else None,
    )


def checked_batch(truth: GroundTruth, found: Detections, rules: Rules) -> Batch:
    """Of tables whose images are numbered from 0. What would make scoring fail later is refused now."""
    field, sigmas = IOU_TYPES[rules.iou_type].shape.field, rules.keypoint_sigmas
    if field in OPTIONAL_SHAPES:
        scope, settled = adapted(scope_of(truth, found), rules)
        PairSimilarity(scope, settled, None, 1)
        sigmas = settled.keypoint_sigmas
    objects, detections = (_kept_columns(table, field, truth.images) for table in (truth, found))
    own_sigmas = () if sigmas == rules.keypoint_sigmas else sigmas
    return Batch(len(truth.images), None, objects, detections, keypoint_sigmas=own_sigmas)


def _kept_columns(table: GroundTruth | Detections, field: str, images: Images) -> Columns:
    columns = {
        name: each
        for name, each in columns_of(table).items()
        if name in (field, *ALWAYS_KEPT) or name not in OPTIONAL_SHAPES
    }
    if isinstance(shapes := columns.get(field), Shape):
        columns[field] = shapes.compact(images.sizes[table.image_ids])
    return columns


def rows_in(listed: Images, ids: Array) -> Array:
    """`positions`, but the list is sorted once: doing that for each of its slices would be quadratic."""
    if is_text(ids) == is_text(listed.ids) and len(listed):
        if (order := _ID_ORDERS.get(listed)) is None:
            order = _ID_ORDERS[listed] = np.argsort(listed.ids)
        rows = order.take(np.searchsorted(listed.ids, ids, sorter=order), mode="clip")
        return np.where(listed.ids[rows] == ids, rows, ABSENT)
    return positions(ids, listed.ids)


def image_lists(batches: Iterable[Batch]) -> list[Images]:
    """The slices of a data set share one list of images, which comes once."""
    return list(dict.fromkeys(batch.listed_images for batch in batches if batch.listed_images is not None))


def names_by_id(classes: Classes) -> ClassNames:
    ids = classes.ids.tolist()
    return dict(zip(ids, classes.names, strict=True)) if classes.named else dict.fromkeys(ids)
