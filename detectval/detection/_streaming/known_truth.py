"""The whole ground truth, given once, and predictions that come for a few of its images at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._decisions import decide
from detectval._shapes import IOU_TYPES
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._file_names import parts_of
from detectval.data._ids import ABSENT, as_ids, is_text, join_ids, positions
from detectval.data._origin import Numbering
from detectval.data._rows import shapes_of
from detectval.detection._ordering import group
from detectval.detection._protocols.rules import Rules
from detectval.detection._streaming.batch import FIELD, Batch, batch_of_columns, rows_in
from detectval.detection._streaming.image_dicts import as_image_dict, detections_of_image, image_id_of
from detectval.errors import InputError, collecting, warn
from detectval.reading._classes import ClassJoin, rows_by_name
from detectval.reading._images import join_images, require_real_sizes
from detectval.reading._iou_type import with_shapes_for
from detectval.reading._merging import renamed, with_merged_ids
from detectval.reading._model_classes import ClassMap, map_classes
from detectval.reading._numbering import settle_classes, ultralytics_numbering
from detectval.reading._overlaps import OverlapSample

_SOURCE = "the predictions"
_AS_WRITTEN = "class_as_written"


class KnownTruth:
    def __init__(self, truth: GroundTruth) -> None:
        self.truth = truth
        self._rows, self._starts = group(positions(truth.image_ids, truth.images.ids), len(truth.images))
        self._class_maps: dict[tuple[str, ...], ClassMap] = {}

    def batch(self, predictions: Any, box_format: str, rules: Rules) -> Batch:
        """Return the predictions with the objects of their images."""
        if isinstance(predictions, Mapping) and "scores" in predictions:
            predictions = [predictions]
        if not _are_rows(predictions):
            return self._with_objects(*self.by_image(predictions, box_format, rules), rules)
        numbering = None
        if not isinstance(predictions, Detections):
            from detectval.reading._files import read_detections

            predictions = read_detections(predictions, self.truth, iou_type=rules.iou_type)
            numbering = predictions.origin.numbering
        if "corners" in shapes_of(self.truth):
            predictions = with_shapes_for(predictions, "obb")
        images = self._image_rows(np.unique(predictions.image_ids).tolist())
        batch = self._with_objects(predictions, images, rules)._replace(hides_bare_images=True)
        if numbering is None or is_text(numbering.written):
            return batch
        return batch._replace(detections=batch.detections | {FIELD + _AS_WRITTEN: numbering.written})

    def restored(
        self, truth: GroundTruth, found: Detections, batches: Sequence[Batch]
    ) -> tuple[GroundTruth, Detections]:
        """Return the pooled tables with what only the whole truth, or all batches together, can say."""
        fields = dict(found.fields)
        numbers = fields.pop(_AS_WRITTEN, None)
        ran_on_all = not any(batch.hides_bare_images for batch in batches)
        found = found.replace_unchecked(fields=fields, origin=replace(found.origin, on_all_images=ran_on_all))
        decisions = [each for each in truth.reading if each.question == "class-ids"]
        if numbers is None or len({each.answer for each in decisions}) < 2:
            return truth, found
        # A few images hold too little evidence of what class numbers mean, so all of them decide anew.
        sample = OverlapSample(self.truth, found.image_ids, found.scores)
        class_ids = settle_classes(
            ClassJoin(_SOURCE, self.truth, lambda _: _SOURCE),
            Numbering(numbers, numbers, None, None, ultralytics_numbering(numbers, self.truth, None)),
            None,
            lambda: (sample, sample.overlaps(found.boxes[sample.rows])),
            expected="index+1",
        )
        others = tuple(each for each in truth.reading if each not in decisions)
        return truth.replace_unchecked(reading=others), found.replace_unchecked(class_ids=class_ids)

    def rest(self, batches: Sequence[Batch], rules: Rules) -> list[Batch]:
        """Return the images that no batch has, if they may have been run and given nothing."""
        ids, seen = self.truth.images.ids, [each.image_ids for each in batches if each.image_ids is not None]
        if not len(unseen := np.flatnonzero(positions(ids, join_ids(seen)) == ABSENT)):
            return []
        if any(batch.hides_bare_images for batch in batches):
            return [self._with_objects(Detections([], [], [], []), unseen, rules)]
        warn(
            "images-not-seen",
            f"{len(unseen):,} of the ground truth's {len(ids):,} images, such as {ids.item(unseen[0])!r}, "
            "have had no predictions, not even empty ones, and are not scored.",
        )
        return []

    def _with_objects(self, found: Detections, images: Array, rules: Rules) -> Batch:
        objects = self.truth[self._rows[concat_ranges(self._starts[images], np.diff(self._starts)[images])]]
        return batch_of_columns(objects, found, rules, also_seen=images)

    def by_image(self, predictions: Any, box_format: str, rules: Rules) -> tuple[Detections, Array]:
        """Join predictions that come image by image, and return them with the rows of their images."""
        if not isinstance(predictions, Mapping | list | tuple):
            raise InputError(
                "the predictions must be a list with one entry for each image, a map from image id to such "
                f"entries, a list of COCO results or a Detections, not {type(predictions).__name__}"
            )
        with collecting() as log:
            found, rows = self._joined(predictions, box_format, rules)
        return found.replace_unchecked(warnings=log.warnings, reading=log.reading), rows

    def _joined(self, predictions: Any, box_format: str, rules: Rules) -> tuple[Detections, Array]:
        given = predictions.values() if isinstance(predictions, Mapping) else predictions
        images = [as_image_dict(image, IOU_TYPES[rules.iou_type].shape.field) for image in given]
        keys = list(map(_key_of, images)) if given is predictions else list(map(image_id_of, predictions))
        rows = self._image_rows(keys)
        if len(np.unique(rows)) < len(rows):
            raise InputError("the predictions hold one image twice")
        parts = []
        for key, image, id_ in zip(keys, images, self.truth.images.ids[rows], strict=True):
            try:
                found = self._under_truths_classes(detections_of_image(image, box_format, rules), image)
            except InputError as error:
                raise InputError(f"the predictions for image {key!r}: {error}") from None
            parts.append(found.replace_unchecked(image_ids=np.full(len(found), id_)))
        found = Detections.concatenate(parts)
        require_real_sizes(_SOURCE, self.truth.images, found.image_ids)
        return found, rows

    def _image_rows(self, keys: Sequence[Any]) -> Array:
        """Return the truth's row for each id or file name."""
        rows = rows_in(self.truth.images, as_ids(list(keys), "image_id"))
        for place in np.flatnonzero(rows == ABSENT).tolist():
            name = str(keys[place])
            if (row := self._by_file_name.get((parts_of(name) or [""])[-1])) is None:
                declared = self.truth.images.replace_unchecked(declared=True)
                (row,), _ = join_images(_SOURCE, Images([name]), declared, lambda _: _SOURCE)
            rows[place] = row
        return rows

    @cached_property
    def _by_file_name(self) -> dict[str, int]:
        """Return the names that need no folder.

        The full join goes through all images, for each that is asked.
        """
        names = [(parts_of(name) or [""])[-1] for name in self.truth.images.file_names or ()]
        uses = Counter(names)
        return {name: row for row, name in enumerate(names) if uses[name] == 1}

    def _under_truths_classes(self, found: Detections, image: Any) -> Detections:
        """Join classes by name, where predictions have names. Other labels are the truth's own ids."""
        if names := getattr(image, "class_names", None):
            if names not in self._class_maps:
                self._class_maps[names] = map_classes(names, len(names), self.truth)
            return self._class_maps[names].apply(found)
        if getattr(image, "label_names", None) is None or not self.truth.classes.named:
            return with_merged_ids(found, self.truth)
        names, rows = np.unique(np.asarray(image.label_names, str), return_inverse=True)
        own = Classes(names, names=renamed(names.tolist(), self.truth))
        known = rows_by_name(
            _SOURCE, own, self.truth.classes, np.ones(len(own), bool), self.truth.class_ids, "rename one"
        )
        for name in names[known == ABSENT].tolist():
            decide("unknown-classes", "unmatched", "file", f"The ground truth has no class called {name!r}.")
        rows = known[rows]
        return found[rows != ABSENT].replace_unchecked(class_ids=self.truth.classes.ids[rows[rows != ABSENT]])


def _are_rows(predictions: Any) -> bool:
    """Return whether these are a Detections or COCO's dicts, which cannot say that an image gave nothing."""
    first = predictions[0] if isinstance(predictions, list | tuple) and predictions else None
    return isinstance(predictions, Detections) or (isinstance(first, Mapping) and "score" in first)


def _key_of(image: Any) -> Any:
    if isinstance(image, Mapping) and "image_id" in image:
        return image_id_of(image["image_id"])
    if getattr(image, "path", None):
        return image.path
    raise InputError(
        "the predictions must say which image they are for: give each an image_id, or pass a map from image "
        "id or file name to predictions"
    )
