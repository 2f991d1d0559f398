"""Instance masks scored as a semantic segmentation is: by the pixels of each class."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval._jit import run_parallel
from detectval._shapes import IOU_TYPES, Masks
from detectval._shapes._ragged import Ragged, batches
from detectval._shapes._runs.spans import areas_of, shared_pixels, unions
from detectval.analysis._matching import score_threshold_of
from detectval.analysis._reweighting import mean_of_defined
from detectval.data._ids import ABSENT
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table
from detectval.detection._matching.similarity import PairSimilarity
from detectval.detection._protocols.rules import Rules
from detectval.detection._scope import ByClass, Scope, scope_of
from detectval.reading._iou_type import both_have, with_shapes_for

_MASKS = "segm"
_EDGES_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class ClassPixels(Tabulated):
    """A class's labelled, detected and shared pixels over all images, and the scores that they give."""

    labelled: int
    detected: int
    shared: int
    iou: float
    dice: float
    precision: float
    recall: float

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))


@dataclass(frozen=True, eq=False)
class PixelScores(Tabulated):
    """The means of pixel IoU and Dice over the classes that have labelled pixels, and each class's scores."""

    score_threshold: float
    miou: float
    dice: float
    per_class: Mapping[str, ClassPixels]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"PixelScores(score>={self.score_threshold:g}: mIoU={self.miou:.3f}, Dice={self.dice:.3f})"


def has_masks(result: Evaluation) -> bool:
    """Return whether both sides have masks, even if boxes were scored."""
    return _is_of_masks(result) or both_have(result.truth, result.detections, _MASKS)


def pixel_scores(result: Evaluation, *, score_threshold: float | None = None) -> PixelScores:
    """Return mIoU and Dice of the masks that reach `score_threshold`, by default the evaluation's.

    In an image, a class's pixels are the union of its objects, or of its detections. Detected pixels on a
    crowd of the class, and on none of its objects, are left out.
    """
    cut, scope = score_threshold_of(result, score_threshold), _scope_with_masks(result)
    if match_table(result).rules.class_agnostic:
        pooled = {
            name: np.zeros_like(getattr(scope, name)) for name in ("object_classes", "detection_classes")
        }
        scope = replace(scope, classes=result.classes, **pooled)
    labelled, detected, shared = counts = _count_pixels(scope, cut)
    wholes = np.array([labelled + detected - shared, (labelled + detected) / 2, detected, labelled])
    rates = shared / np.where(wholes, wholes, np.nan)
    miou, dice = mean_of_defined(rates[:2, labelled > 0].T).tolist()
    by_class = list(map(ClassPixels, *counts.tolist(), *rates.tolist()))
    return PixelScores(cut, miou, dice, ByClass(scope.classes, by_class))


def _is_of_masks(result: Evaluation) -> bool:
    return IOU_TYPES[match_table(result).rules.iou_type].shape is Masks


def _scope_with_masks(result: Evaluation) -> Scope:
    """Return the scope, with masks read and checked if other shapes were scored."""
    table = match_table(result)
    if _is_of_masks(result):
        return table.scope
    truth, found = with_shapes_for(result.truth, _MASKS), with_shapes_for(result.detections, _MASKS)
    scope = scope_of(truth, found, **result._subsets)
    PairSimilarity(scope, Rules(iou_type=_MASKS), None, None).warn()
    return scope


def _count_pixels(scope: Scope, cut: float) -> Array:
    """Return the labelled, the detected and the shared pixels, each by class."""
    is_object, crowd = scope.object_images != ABSENT, scope.truth.crowd
    is_kept = (scope.detection_images != ABSENT) & (scope.detections.scores >= cut)
    truth = Masks.held_by(scope.truth), scope.object_images, scope.object_classes
    found = Masks.held_by(scope.detections), scope.detection_images, scope.detection_classes
    layers, keys = [], []
    for (masks, images, labels), chosen in (
        (truth, is_object & ~crowd),
        (truth, is_object & crowd),
        (found, is_kept),
    ):
        layers.append(masks[np.flatnonzero(chosen)].checked(scope.images.sizes[images[chosen]]))
        keys.append(np.column_stack([labels[chosen], images[chosen], layers[-1].sizes]))

    # A cell is a class on an image. Masks of another size share no pixel, so they get a cell of their own.
    cell_keys, cells = _distinct_rows(np.concatenate(keys))
    cells_by_layer = np.split(cells, np.cumsum([len(each) for each in keys])[:-1])
    work = np.bincount(cells, np.concatenate([masks.edge_counts for masks in layers]), len(cell_keys))
    orders = [np.argsort(own, kind="stable") for own in cells_by_layer]
    sorted_cells = [own[order] for own, order in zip(cells_by_layer, orders, strict=True)]

    def count(part: slice) -> Array:
        united, size = [], part.stop - part.start
        for masks, order, own in zip(layers, orders, sorted_cells, strict=True):
            rows = slice(*np.searchsorted(own, [part.start, part.stop]))
            united.append(unions(masks[order[rows]].spans(), own[rows] - part.start, size))
        return _count_cells(*united)

    by_cell = np.hstack(run_parallel(count, batches(work, _EDGES_AT_ONCE), None))
    counts = np.zeros((len(scope.classes), len(by_cell)), np.int64)
    np.add.at(counts, cell_keys[:, 0], by_cell.T)
    return counts.T


def _distinct_rows(keys: Array) -> tuple[Array, Array]:
    """Return what `np.unique` does along axis 0, with the inverse, in a fraction of its time."""
    order, places = np.lexsort(keys.T), np.empty(len(keys), np.int64)
    is_new = np.diff(keys[order], axis=0, prepend=-1).any(axis=1)
    places[order] = is_new.cumsum() - 1
    return keys[order[is_new]], places


def _count_cells(objects: Ragged, crowds: Ragged, found: Ragged) -> Array:
    cells, crowded = np.arange(len(objects.starts)), np.flatnonzero(crowds.lengths * found.lengths)
    detected, shared = areas_of(found), shared_pixels(found, objects, cells, cells)
    both, own = (
        Ragged.concatenate([each.take(crowded) for each in (objects, crowds)]),
        np.arange(len(crowded)),
    )
    in_turn = np.column_stack([own, own + len(own)]).ravel()
    either = unions(both.take(in_turn), own.repeat(2), len(own))
    detected[crowded] -= shared_pixels(found, either, crowded, own) - shared[crowded]
    return np.array([areas_of(objects), detected, shared])
