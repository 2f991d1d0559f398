"""Which images and classes are scored, and where each object and detection stands among them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated
from detectval._text import listing
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._ids import ABSENT, Id, as_ids, is_text, join_ids, positions
from detectval.data._lists import distinct_class_names
from detectval.data._rows import shapes_of
from detectval.errors import InputError

Value = TypeVar("Value")

PADDING_CLASS = -1
_NAMES_SHOWN = 10
_ROWS_FOR_THREADS = 1 << 15
# Any large odd numbers serve.
_HASH_WEIGHTS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64
)


@dataclass(frozen=True)
class Scope:
    """Images and classes are in order of id. A row outside the scope has ABSENT for its image."""

    truth: GroundTruth
    detections: Detections
    images: Images
    classes: Classes
    object_images: Array
    object_classes: Array
    detection_images: Array
    detection_classes: Array

    def with_truth(self, truth: GroundTruth) -> Scope:
        """Return the same images and classes, with other objects."""
        images, classes = _locate(truth, self.images, self.classes)
        return replace(self, truth=truth, object_images=images, object_classes=classes)

    def threads_worth_starting(self, threads: int | None) -> int | None:
        return threads if len(self.truth) + len(self.detections) > _ROWS_FOR_THREADS else 1

    @cached_property
    def repeated_objects(self) -> Array:
        """Return a mask of the objects that repeat an earlier one in image, class, box and shapes."""
        truth = self.truth
        cells = self.object_images.astype(np.int64) * len(self.classes) + self.object_classes
        hashes, repeated = cells.view(np.uint64), np.zeros(len(truth), bool)
        for words, weight in zip(truth.boxes.view(np.uint64).T, _HASH_WEIGHTS, strict=True):
            hashes = hashes + (words ^ words >> np.uint64(32)) * weight
        twins = positions(hashes.view(np.int64), hashes.view(np.int64))
        if (is_shared := twins != np.arange(len(twins), dtype=np.int32)).any():
            is_shared[twins[is_shared]] = True
            rows = np.flatnonzero(is_shared & (cells >= 0))
            plain = map(bytes, np.column_stack([cells[rows], truth.crowd[rows], truth.boxes[rows]]))
            keys = zip(
                plain, *(shape[rows].fingerprints() for shape in shapes_of(truth).values()), strict=True
            )
            firsts: dict[tuple[bytes, ...], int] = {}
            repeated[rows] = [firsts.setdefault(key, place) != place for place, key in enumerate(keys)]
        return repeated


def scope_of(
    truth: GroundTruth,
    detections: Detections,
    images: Iterable[Id] | None = None,
    classes: Iterable[Id] | None = None,
) -> Scope:
    all_images, all_classes = images_of(truth, detections), _classes_of(truth, detections)
    chosen = (
        _in_id_order(all_images, None if images is None else image_rows(all_images, images)),
        _in_id_order(all_classes, None if classes is None else _class_rows(all_classes, classes)),
    )
    scope = Scope(truth, detections, *chosen, *_locate(truth, *chosen), *_locate(detections, *chosen))
    if scope.detection_images.min(initial=0) == ABSENT:
        require_known_images(detections, all_images)
    return scope


def scored_images(
    truth: GroundTruth, detections: Detections, images: Iterable[Id] | None
) -> Iterable[Id] | None:
    """Return the chosen images, or None for all, without those that marks leave out.

    A model still runs on those, since the AP from before the marks needs them.
    """
    if truth.unscored_images is None:
        return images
    ids = scope_of(truth, detections, images).images.ids
    kept: list[Id] = ids[positions(ids, truth.unscored_images) == ABSENT].tolist()
    return kept


def without(dropped: Array | None, images: Array) -> Array:
    """Return the images of some rows, with ABSENT for those that a mask drops."""
    return images if dropped is None else np.where(dropped, np.int32(ABSENT), images)


def _locate(table: GroundTruth | Detections, images: Images, classes: Classes) -> tuple[Array, Array]:
    image, label = positions(table.image_ids, images.ids), positions(table.class_ids, classes.ids)
    if label.min(initial=0) == ABSENT:
        image[label == ABSENT] = ABSENT
    return image, label


def _in_id_order(table: Any, rows: Array | None) -> Any:
    if rows is None and (table.ids[1:] > table.ids[:-1]).all():
        return table
    rows = np.arange(len(table)) if rows is None else rows
    return table.take(rows[np.argsort(table.ids[rows])])


def images_of(truth: GroundTruth, detections: Detections) -> Images:
    """Return the truth's images and, if that list is open, those that only detections name."""
    known = truth.images
    if known.declared or not (more := len(ids := _union(known.ids, detections.image_ids)) - len(known)):
        return known
    fields = {name: (*values, *[None] * more) for name, values in known.fields.items()}
    sizes = np.vstack([known.sizes, np.zeros((more, 2))])
    return Images(ids, sizes=sizes, fields=fields).replace_unchecked(declared=False)


def _classes_of(truth: GroundTruth, detections: Detections) -> Classes:
    if truth.classes.declared:
        return truth.classes
    ids = _union(truth.classes.ids, detections.class_ids)
    if not is_text(ids) and PADDING_CLASS in ids:
        tables = truth, detections
        if all(
            len(padding_rows(each)) == np.count_nonzero(each.class_ids == PADDING_CLASS) for each in tables
        ):
            ids = ids[ids != PADDING_CLASS]
    classes = Classes(ids).replace_unchecked(declared=False)
    if truth.origin.renames:  # --map has given names to some of these ids
        names = dict(zip(map(str, truth.classes.ids.tolist()), truth.classes.names, strict=True))
        classes = classes.replace_unchecked(names=tuple(names.get(name, name) for name in classes.names))
    return with_fields_of(truth.classes, classes)


def with_fields_of(described: Classes, classes: Classes) -> Classes:
    """Return the classes with what another list says of them, such as LVIS's frequencies, or else None."""
    if not described.fields:
        return classes
    rows = positions(classes.ids, described.ids).tolist()
    fields = {
        name: tuple(None if row == ABSENT else values[row] for row in rows)
        for name, values in described.fields.items()
    }
    return classes.replace_unchecked(fields=fields)


def padding_rows(table: GroundTruth | Detections) -> Array:
    """Return the rows that only pad a batch: of class -1, with no size or no score."""
    rows = (
        np.empty(0, np.intp) if is_text(table.class_ids) else np.flatnonzero(table.class_ids == PADDING_CLASS)
    )
    is_empty = (table.boxes[rows, 2:] <= 0).any(axis=1)
    return rows[is_empty | (table.scores[rows] <= 0) if isinstance(table, Detections) else is_empty]


def _union(known: Array, more: Array) -> Array:
    return join_ids([known, np.unique(more[positions(more, known) == ABSENT])])


def require_known_images(detections: Detections, images: Images) -> None:
    unknown = np.flatnonzero(positions(detections.image_ids, images.ids) == ABSENT)
    if len(unknown):
        raise InputError(
            f"detection {unknown[0]} is on image {detections.image_ids.item(unknown[0])!r}, which the "
            f"ground truth does not have ({len(unknown):,} such detections)"
        )


def as_list(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    items = [values] if isinstance(values, str | int) else values
    if not isinstance(items, Iterable):
        raise InputError(f"images and classes are chosen by a list of ids or names, not by {values!r}")
    return [item.tolist() if hasattr(item, "tolist") else item for item in items]


def image_rows(images: Images, wanted: Iterable[Id]) -> Array:
    ids = as_ids(as_list(wanted), "images")
    rows = positions(ids, images.ids)
    if (rows == ABSENT).any():
        raise InputError(f"the ground truth has no image {ids[rows == ABSENT].item(0)!r}")
    return np.unique(rows)


def _class_rows(classes: Classes, wanted: Iterable[Id]) -> Array:
    rows = ByClass(classes, range(len(classes)))
    return np.unique(np.array([rows[key] for key in as_list(wanted)], np.intp))


class UnknownClassError(InputError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class ByClass(Mapping[str, Value], Tabulated):
    """One value per class. The keys are names, with the id added where a name repeats; ids work too."""

    def __init__(self, classes: Classes, values: Sequence[Value]) -> None:
        self._by_name = dict(zip(distinct_class_names(classes), values, strict=True))
        self._by_id = dict(zip(map(str, classes.ids.tolist()), values, strict=True))

    def __getitem__(self, key: Id) -> Value:
        if isinstance(key, str) and key in self._by_name:
            return self._by_name[key]
        if str(key) in self._by_id:
            return self._by_id[str(key)]
        known = listing(self, most=_NAMES_SHOWN)
        raise UnknownClassError(f"there is no class {key!r}; the classes are {known}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(self._by_name)
