"""How alike a detection and an object are, by the shape and the rules of an evaluation."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from detectval._arrays import Array
from detectval._shapes import IOU_TYPES, Boxes, Comparing, RowName, Similarity
from detectval.data._rows import shape_of
from detectval.detection._protocols import PROTOCOLS
from detectval.detection._protocols.rules import Rules
from detectval.detection._scope import Scope


class PairSimilarity:
    """Making one checks the shapes in the scope. Messages call a row by its number, or by its `row_ids`."""

    def __init__(
        self, scope: Scope, rules: Rules, row_ids: tuple[Array, Array] | None, threads: int | None
    ) -> None:
        self._scope, self._rules, self._row_ids, self._threads = scope, rules, row_ids, threads
        self._iou_type = IOU_TYPES[rules.iou_type]
        # The matcher takes the IoU of boxes itself, as it goes. All other similarities are handed to it.
        self.is_fused = self._iou_type.shape is Boxes
        self.is_region = scope.truth.crowd & (rules.crowds in ("region", "group", "missed"))
        own = PROTOCOLS[rules.protocol].overlap
        self.own_overlap = own(scope) if own else None
        self.also_ignored = None if self.is_fused else self._of_shapes.also_ignored

    def __call__(
        self, detection_rows: Array, object_rows: Array, *, plain: bool = False, floor: float = 0.0
    ) -> Array:
        """Return the similarity of each pair. One that cannot reach `floor` may get 0."""
        is_region = self.is_region[object_rows]
        if plain and self._rules.crowds != "group":  # a group is an object, which a part of it finds
            is_region[:] = False
        if self.own_overlap:
            return self.own_overlap(detection_rows, object_rows, is_region)
        return self._of_shapes(detection_rows, object_rows, is_region, floor)

    def reach(self) -> tuple[Array, Array]:
        return self._of_shapes.reach()

    def warn(self) -> None:
        """Stop or warn if shapes look misread."""
        if not self.is_fused:
            self._of_shapes.check(self._scope.detection_images, self._scope.object_images)

    def sized_scope(self) -> Scope:
        """Return the scope, with the areas that the size ranges go by."""
        if self.is_fused:
            return self._scope
        truth, found, similarity = self._scope.truth, self._scope.detections, self._of_shapes
        if similarity.object_areas is not None:
            truth = truth.replace_unchecked(areas=similarity.object_areas)
        if similarity.detection_areas is not None:
            found = found.replace_unchecked(areas=similarity.detection_areas)
        elif self._rules.detection_sizes == "shapes":
            sizes = self._scope.images.sizes[self._scope.detection_images]
            found = found.replace_unchecked(
                areas=shape_of(found, self._rules.iou_type).checked(sizes).areas()
            )
        return replace(self._scope, truth=truth, detections=found)

    @cached_property
    def _of_shapes(self) -> Similarity:
        scope, rules = self._scope, self._rules
        truth, found = scope.truth, scope.detections
        if rules.inclusive_pixels:
            grown = np.array([0, 0, 1, 1])
            truth, found = (
                truth.replace_unchecked(boxes=truth.boxes + grown),
                found.replace_unchecked(boxes=found.boxes + grown),
            )
        sizes = np.vstack([scope.images.sizes, [np.nan, np.nan]])  # the last row is for what is ABSENT
        how = Comparing(
            object_image_sizes=sizes.take(scope.object_images, axis=0),
            detection_image_sizes=sizes.take(scope.detection_images, axis=0),
            sigmas=rules.keypoint_sigmas,
            convention=rules.similarity,
            name_object=_namer("object", self._row_ids and self._row_ids[0]),
            name_detection=_namer("detection", self._row_ids and self._row_ids[1]),
            threads=self._threads,
        )
        return self._iou_type.similarity(truth, found, how)


def _namer(noun: str, ids: Array | None) -> RowName:
    return partial(_name, noun, ids)  # unlike a lambda, this can be pickled


def _name(noun: str, ids: Array | None, row: int) -> str:
    return f"{noun} {row}" if ids is None else f"{noun} with id {ids[row]}"
