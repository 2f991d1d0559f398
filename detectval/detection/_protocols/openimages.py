"""The rules of the Open Images challenge, as TensorFlow's Object Detection API has them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._decisions import decide, is_accepted, stop
from detectval.data import Classes, GroundTruth
from detectval.data._ids import positions
from detectval.detection._protocols.federated import (
    NOT_PRESENT,
    PRESENT,
    Cells,
    cells_of,
    detections_in,
    unlisted,
)
from detectval.detection._protocols.rules import ANY_AREA, Protocol, RowFilter, Rules, ap_alone
from detectval.detection._scope import Scope

# Fields of the classes. The second is there once the boxes have been copied to the ancestors.
_ANCESTORS, _EXPANDED = "ancestors", "expanded"
_LOWEST_SCORE = -10
_COPIED_SHARE = 0.2  # of the boxes; a file that has not been expanded has next to no copies


def _has_lists(truth: GroundTruth) -> bool:
    return _has_image_labels(truth) or _ANCESTORS in truth.classes.fields


def _has_image_labels(truth: GroundTruth) -> bool:
    return any(len(unlisted(truth.images.fields.get(name, ()), name)[0]) for name in (PRESENT, NOT_PRESENT))


def _relatives(class_ids: Array, sources: Array, targets: Array) -> tuple[Array, Array]:
    """Return every target that is paired with each of `class_ids`: the row that it comes from, and its id."""
    order = np.argsort(sources, kind="stable")
    firsts, ends = (np.searchsorted(sources, class_ids, side, sorter=order) for side in ("left", "right"))
    counts = ends - firsts
    return np.repeat(np.arange(len(class_ids)), counts), targets[order[concat_ranges(firsts, counts)]]


def _lineage(classes: Classes) -> tuple[Array, Array]:
    """Return the ids of every pair of a class and one of its ancestors."""
    owners, ancestors = unlisted(classes.fields.get(_ANCESTORS, ()), _ANCESTORS)
    return classes.ids[owners], ancestors.astype(classes.ids.dtype)


def _expand(scope: Scope, rules: Rules) -> tuple[Scope, Rules]:
    """Copy each box to every ancestor of its class. The copies come after the given rows."""
    truth = scope.truth
    if _ANCESTORS not in truth.classes.fields or _EXPANDED in truth.classes.fields:
        return scope, rules
    classes = _marked_expanded(truth.classes)
    copied, class_ids = _relatives(truth.class_ids, *_lineage(classes))
    expanded = truth[np.concatenate([np.arange(len(truth)), copied])].replace_unchecked(
        class_ids=np.concatenate([truth.class_ids, class_ids]), classes=classes
    )
    return scope.with_truth(expanded), rules


def _labelled_cells(scope: Scope) -> Iterator[Cells]:
    """Yield the checked cells. A present class implies its ancestors; an absent one, its descendants."""
    below, above = _lineage(scope.truth.classes)
    for field, implied in ((PRESENT, (below, above)), (NOT_PRESENT, (above, below))):
        images, class_ids = unlisted(scope.images.fields.get(field, ()), field)
        if len(images):
            rows, relatives = _relatives(class_ids, *implied)
            yield cells_of(scope, images, class_ids)
            yield cells_of(scope, images[rows], relatives)


def _filter_rows(scope: Scope, rules: Rules) -> RowFilter:
    found = scope.detections
    with_objects = Cells(scope.object_images, scope.object_classes)
    is_sound = (found.boxes[:, 2] > 0) & (found.boxes[:, 3] > 0) & (found.scores > _LOWEST_SCORE)
    is_scored = is_sound & detections_in(scope, with_objects, *_labelled_cells(scope))
    # The official expansion writes each box's copies right after it, which decides ties.
    is_expanded = _EXPANDED in scope.truth.classes.fields
    order = np.argsort(_first_in_same_place(scope.truth), kind="stable") if is_expanded else None
    return RowFilter(dropped_detections=~is_scored, object_order=order)


def _first_in_same_place(truth: GroundTruth) -> Array:
    """Return, for each box, the first row with its image and its sides, whatever the class."""
    places = np.column_stack([positions(truth.image_ids, truth.images.ids), truth.boxes])
    _, firsts, groups = np.unique(
        places.view(f"V{places.itemsize * places.shape[1]}"), return_index=True, return_inverse=True
    )
    return firsts[groups.ravel()]


def _marked_expanded(classes: Classes) -> Classes:
    return classes.replace_unchecked(fields={**classes.fields, _EXPANDED: (True,) * len(classes)})


def _check_truth(truth: GroundTruth) -> GroundTruth:
    if not _has_image_labels(truth):
        stop(
            "no-image-labels",
            "Open Images' rules need the image labels. Without them a detection counts only where its class "
            "has a box, and AP is higher than the challenge's. Pass their file with --image-labels.",
        )
    # A box that was copied to its ancestors stands on its image under several classes.
    copies = np.count_nonzero(_first_in_same_place(truth) != np.arange(len(truth)))
    looks_expanded, fields = copies > _COPIED_SHARE * len(truth), truth.classes.fields
    if _ANCESTORS not in fields and not looks_expanded:
        stop(
            "no-hierarchy",
            "The boxes have not been copied to their classes' ancestors, as Open Images' challenge does "
            "before scoring. Pass the class hierarchy with --hierarchy.",
        )
    if (
        _ANCESTORS in fields
        and looks_expanded
        and _EXPANDED not in fields
        and not is_accepted("expanded-twice")
    ):
        note = f"{copies:,} of {len(truth):,} boxes are copies for ancestors already, so no more are made."
        decide("hierarchy", "applied-already", "evidence", note)
        return truth.replace_unchecked(classes=_marked_expanded(truth.classes))
    return truth


_RULES = Rules(
    "openimages",
    iou_thresholds=(0.5,),
    area_ranges=ANY_AREA,
    max_detections=(10_000,),
    crowds="group",
    matching="best-only",
    iou_ties="earlier",
    interpolation="voc12",
)

OPEN_IMAGES = Protocol(
    _RULES,
    {"bbox": {}},
    ap_alone,
    adapt=_expand,
    filter_rows=_filter_rows,
    is_made_for=_has_lists,
    check_truth=_check_truth,
    official_note="Open Images' official figure is that of --protocol openimages, with --image-labels "
    "and --hierarchy.",
)
