"""What the protocols of KITTI, VisDrone and CrowdHuman share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from detectval._arrays import Array
from detectval._decisions import stop
from detectval._jit import helper, kernel
from detectval.data import Detections, GroundTruth
from detectval.data._ids import positions
from detectval.detection._protocols.rules import Overlap
from detectval.detection._scope import Scope
from detectval.errors import InputError
from detectval.ops._geometry import Box, overlap

_DECIMALS = 9


def require_own_labels(truth: GroundTruth, fields: Iterable[str], lacking: str) -> GroundTruth:
    """Stop unless the truth has these fields, which only the benchmark's own files give it."""
    if len(truth) and not truth.fields.keys() >= set(fields):
        stop(
            "converted-labels",
            f"This truth does not have {lacking}, so the figure would not be the official one. Pass the "
            "benchmark's own label files, not a conversion of them.",
        )
    return truth


def image_places(scope: Scope, table: GroundTruth | Detections) -> Array:
    """Return each row's place among the scope's images, whether or not its class is scored."""
    return positions(table.image_ids, scope.images.ids)


def with_image_sizes(scope: Scope) -> Scope:
    """Return the scope with the unknown sizes of images read from their files, where there are any."""
    from detectval.formats._images import sizes_of

    images = scope.truth.images
    if images.folder is None or images.sizes.all():
        return scope
    sizes = sizes_of(images, np.arange(len(images)), skip_unreadable=True)
    chosen = np.vstack([sizes, [0, 0]])[positions(scope.images.ids, images.ids)]
    return replace(
        scope,
        truth=scope.truth.replace_unchecked(images=images.replace_unchecked(sizes=sizes)),
        images=scope.images.replace_unchecked(sizes=chosen),
    )


def require_sizes(scope: Scope, sizes: Array, needed: Array, reason: str) -> None:
    """Fail unless the images at the places `needed` have a size."""
    if len(unknown := needed[~sizes[needed].all(axis=1)]):
        raise InputError(
            f"{reason}, but the size of image {scope.images.ids.item(unknown[0])!r} is unknown; name the "
            "images' folder with --images"
        )


def mean_over_classes(values: Array, weights: Array) -> Array:
    """Return the weighted mean of [class, set]. It is undefined if a class that has weight is."""
    totals = weights.sum(axis=0)
    return (np.where(weights, values, 0) * weights).sum(axis=0) / np.where(totals, totals, np.nan)


def corners_of(table: GroundTruth | Detections) -> Array:
    """Return xyxy boxes. Rounding gives back a file's decimals, which the trip through xywh can miss."""
    return table.xyxy.round(_DECIMALS)


def overlap_of(found: Array, objects: Array, padding: float = 0.0) -> Overlap:
    """Return the overlap of these xyxy boxes, with `padding` added to each denominator."""

    def of_pairs(detection_rows: Array, object_rows: Array, is_region: Array) -> Array:
        overlaps, rows = np.empty(len(is_region)), np.array([detection_rows, object_rows], np.int64)
        _fill_overlaps(found, objects, rows, is_region, padding, overlaps)
        return overlaps

    return of_pairs


@helper
def _as_box(xyxy: Array) -> Box:
    return xyxy[0], xyxy[1], xyxy[2], xyxy[3]


@kernel
def _fill_overlaps(
    found: Array, objects: Array, rows: Array, is_region: Array, padding: float, overlaps: Array
) -> None:
    for pair in range(len(overlaps)):
        a, b = _as_box(found[rows[0, pair]]), _as_box(objects[rows[1, pair]])
        a_area, b_area = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
        overlaps[pair] = overlap(a, b, a_area + padding, b_area, is_region[pair])
