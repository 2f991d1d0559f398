"""Ground truth as the explorer's marks correct it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, stop
from detectval._files import PathLike
from detectval._text import printable
from detectval.data import Classes, GroundTruth
from detectval.data._ids import ABSENT, Id, as_ids, is_text, join_ids, positions
from detectval.data._lists import distinct_class_names, has_nominal_sizes
from detectval.data._rows import shapes_of
from detectval.errors import InputError, collecting, warn
from detectval.formats._marks import Box, Mark, image_rows, read_marks
from detectval.formats._tracks import NO_TRACK
from detectval.reading._iou_type import BOXES
from detectval.reading._merging import renamed

FLATTERY = "Labels that were corrected from one model's proposals flatter that model."
_SAME_PLACE = 0.05  # pixels; it allows for the rounding of a text format


def with_marks(truth: GroundTruth, path: PathLike, iou_type: str | None) -> GroundTruth:
    """Return the truth as a file of marks corrects it, and stop if some marks do not fit."""
    corrections = Corrections(truth, read_marks(path))
    with collecting() as log:
        decide("marks", path, "user")
        if corrections.unfit:
            first, *others = corrections.unfit
            more = f"; {len(others):,} more do not fit either" if others else ""
            message = (
                f"{path}: {first}{more}. The marks may be for other labels, or have been applied already. "
                "Marks that do not fit would be left out."
            )
            stop("marks-unmatched", message)
        if corrections:
            warn("marks-applied", f"The marks correct the truth: {corrections}. {FLATTERY}")
        for shapes in shapes_of(truth).values() if iou_type is None and corrections.draws else ():
            message = (
                f"Marks draw only boxes, so check the {shapes.noun} of those labels: a new one has its box "
                "or no points in their place, and a redrawn one keeps its own."
            )
            warn("marks-lack-shapes", message)
    corrected = corrections.applied(truth, iou_type)
    return corrected.replace_unchecked(
        warnings=(*truth.warnings, *log.warnings), reading=(*truth.reading, *log.reading)
    )


class _UnfitError(Exception):
    """Says why a mark cannot be applied."""


class Corrections:
    """What marks change in one truth, by the rows of its objects and images."""

    def __init__(self, truth: GroundTruth, marks: Sequence[Mark]) -> None:
        self.removed: set[int] = set()
        self.changed: dict[int, tuple[Id, Box | None]] = {}  # the class, and the box if it is redrawn
        self.added: list[tuple[int, Id, Box]] = []  # the image, the class and the box
        self.leaked: set[int] = set()
        self.unfit: list[str] = []  # a reason for each mark that is left out

        self._truth, self._object_images = truth, positions(truth.image_ids, truth.images.ids)
        names = map(printable, distinct_class_names(truth.classes))
        self._class_ids: dict[str, Id] = dict(zip(names, truth.classes.ids.tolist(), strict=True))
        self._objects_on: dict[int, list[int]] = defaultdict(list)
        marks = [mark for mark in marks if mark.kind != "dismissed"]
        images = image_rows(marks, truth.images)
        for row in np.flatnonzero(np.isin(self._object_images, images)).tolist():
            self._objects_on[self._object_images.item(row)].append(row)
        # Additions come last, since one may stand in the place of a label that is removed.
        for mark, image in sorted(
            zip(marks, images, strict=True), key=lambda each: each[0].kind == "missing"
        ):
            try:
                self._take(mark, image)
            except _UnfitError as error:
                self.unfit.append(f"the mark {mark.kind!r} on {mark.file_name} does not fit, since {error}")

    def __len__(self) -> int:
        return sum(self._counts().values())

    def __str__(self) -> str:
        return ", ".join(f"{what} {count:,}" for what, count in self._counts().items() if count)

    @property
    def draws(self) -> bool:
        """Return whether a mark brings a box, which comes with no other shape."""
        return bool(self.added) or any(box for _, box in self.changed.values())

    def _counts(self) -> dict[str, int]:
        return {
            "labels added": len(self.added),
            "labels removed": len(self.removed),
            "labels changed": len(self.changed),
            "leaked images left out": len(self.leaked),
        }

    def _take(self, mark: Mark, image: int) -> None:
        images = self._truth.images
        if image == ABSENT:
            raise _UnfitError("the truth has no such image")
        if mark.kind == "leaked":
            self.leaked.add(image)
            return
        class_id = self._class_id(mark.final_class_name)
        if mark.kind == "missing" or mark.new_box:
            if min(mark.final_box[2:]) <= 0:
                raise _UnfitError("its box has no area")
            if has_nominal_sizes(images) and not images.sizes[image].all():
                raise _UnfitError("the size of that image is unknown; name its folder with --images")
        if mark.kind == "missing":
            if self._find(image, class_id, mark.final_box) is not None:
                raise _UnfitError("that label is there already")
            self.added.append((image, class_id, mark.final_box))
        elif (row := self._find(image, self._class_id(mark.class_name), mark.box)) is None:
            raise _UnfitError(f"no {mark.class_name!r} is labelled at {list(mark.box)}")
        elif mark.kind == "wrong":
            self.removed.add(row)
        else:
            self.changed[row] = class_id, mark.new_box

    def _class_id(self, name: str) -> Id:
        classes = self._truth.classes
        for known in (name, *renamed([name], self._truth)):  # the mark may have been made without --map
            if known in self._class_ids:
                return self._class_ids[known]
        # Where the truth declares no classes, a class may be one that only the detections have.
        if classes.declared or not (name.isdecimal() or is_text(classes.ids)):
            raise _UnfitError(f"the truth has no class {name!r}")
        return name if is_text(classes.ids) else int(name)

    def _find(self, image: int, class_id: Id, box: Box) -> int | None:
        """Return the row of the object at this place, unless another mark has taken it."""
        truth = self._truth
        gaps = {
            row: np.abs(truth.boxes[row] - box).max()
            for row in self._objects_on[image]
            if truth.class_ids.item(row) == class_id and row not in self.removed and row not in self.changed
        }
        return min((row for row in gaps if gaps[row] <= _SAME_PLACE), key=gaps.__getitem__, default=None)

    def applied(self, truth: GroundTruth, iou_type: str | None) -> GroundTruth:
        """Return the corrected truth. `truth` is the one that the marks were fitted to, with any shapes."""
        if not self:
            return truth
        shapes, original = shapes_of(truth), truth
        if shapes and self.draws and iou_type is not None:
            if iou_type != BOXES:
                noun = next(iter(shapes.values())).noun
                raise InputError(f"some marks draw a box, which gives no {noun}; pass --iou-type bbox")
            truth = truth.replace_unchecked(**dict.fromkeys(shapes))

        boxes, areas, class_ids = truth.boxes.copy(), truth.areas.copy(), truth.class_ids.tolist()
        for row, (class_id, box) in self.changed.items():
            class_ids[row] = class_id
            if box:
                boxes[row], areas[row] = box, box[2] * box[3]
        truth = truth.replace_unchecked(boxes=boxes, areas=areas, class_ids=as_ids(class_ids, "marks"))
        truth = truth[np.delete(np.arange(len(truth)), list(self.removed))]
        truth = self._with_additions(truth) if self.added else truth

        reread = original.reread
        return truth.replace_unchecked(
            classes=_with_classes_of_objects(truth),
            uncorrected=original,
            unscored_images=self._truth.images.ids[sorted(self.leaked)] if self.leaked else None,
            reread=reread and cache(lambda iou_type: self.applied(reread(iou_type), iou_type)),
        )

    def _with_additions(self, truth: GroundTruth) -> GroundTruth:
        images, class_ids, boxes = map(list, zip(*self.added, strict=True))

        def longer(column: Array, values: object) -> Array:
            return np.concatenate([column, np.full((len(images), *column.shape[1:]), values, column.dtype)])

        return truth.replace_unchecked(
            boxes=longer(truth.boxes, boxes),
            areas=longer(truth.areas, np.array(boxes)[:, 2:].prod(axis=1)),
            class_ids=join_ids([truth.class_ids, as_ids(class_ids, "marks")]),
            image_ids=join_ids([truth.image_ids, self._truth.images.ids[images]]),
            crowd=longer(truth.crowd, False),
            difficult=longer(truth.difficult, False),
            fields={name: longer(column, NO_TRACK) for name, column in truth.fields.items()},
            **{
                name: shapes.concatenate([shapes, shapes.stand_ins(np.array(boxes, float))])
                for name, shapes in shapes_of(truth).items()
            },
        )


def _with_classes_of_objects(truth: GroundTruth) -> Classes:
    """Return the truth's classes and, if that list is open, any that marks have brought."""
    classes = truth.classes
    new = np.unique(truth.class_ids[positions(truth.class_ids, classes.ids) == ABSENT])
    if classes.declared or not len(new):
        return classes
    names = [*classes.names, *map(str, new.tolist())] if classes.named else None
    return Classes(join_ids([classes.ids, new]), names=names).replace_unchecked(declared=False)


def without_leaked_images(truth: GroundTruth) -> GroundTruth:
    """Return the truth without the images that marks leave out, and without their objects."""
    if truth.unscored_images is None:
        return truth
    images = truth.images.take(positions(truth.images.ids, truth.unscored_images) == ABSENT)
    objects = truth[positions(truth.image_ids, truth.unscored_images) == ABSENT]
    return objects.replace_unchecked(images=images, unscored_images=None)
