"""Which images and classes are scored, and where each object and detection stands among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import ABSENT, Id, as_ids, join_ids, positions
from detectval.errors import InputError

Value = TypeVar("Value")

_NAMES_SHOWN = 10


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


def scope_of(
    truth: GroundTruth,
    detections: Detections,
    images: Iterable[Id] | None = None,
    classes: Iterable[Id] | None = None,
) -> Scope:
    all_images, all_classes = _all_images(truth, detections), _all_classes(truth, detections)
    chosen_images = _in_id_order(all_images, None if images is None else image_rows(all_images, images))
    chosen_classes = _in_id_order(all_classes, None if classes is None else _class_rows(all_classes, classes))

    def locate(table: GroundTruth | Detections) -> tuple[Array, Array]:
        image, label = (
            positions(table.image_ids, chosen_images.ids),
            positions(table.class_ids, chosen_classes.ids),
        )
        if table is detections and image.min(initial=0) == ABSENT:
            _require_known_images(detections, all_images)
        if label.min(initial=0) == ABSENT:
            image[label == ABSENT] = ABSENT
        return image, label

    return Scope(truth, detections, chosen_images, chosen_classes, *locate(truth), *locate(detections))


def _in_id_order(table: Any, rows: Array | None) -> Any:
    rows = np.arange(len(table)) if rows is None else rows
    return table._take(rows[np.argsort(table.ids[rows])])


def _all_images(truth: GroundTruth, detections: Detections) -> Images:
    if truth.images.declared:
        return truth.images
    return Images(_union(truth.images.ids, detections.image_ids))._with(declared=False)


def _all_classes(truth: GroundTruth, detections: Detections) -> Classes:
    if truth.classes.declared:
        return truth.classes
    return Classes(_union(truth.classes.ids, detections.class_ids))._with(declared=False)


def _union(known: Array, more: Array) -> Array:
    return join_ids([known, np.unique(more[positions(more, known) == ABSENT])])


def _require_known_images(detections: Detections, images: Images) -> None:
    unknown = np.flatnonzero(positions(detections.image_ids, images.ids) == ABSENT)
    if len(unknown):
        raise InputError(
            f"detection {unknown[0]} is on image {detections.image_ids[unknown[0]].item()!r}, which the "
            f"ground truth does not have ({len(unknown):,} such detections)"
        )


def _listed(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    items = [values] if isinstance(values, str | int) else values
    return [item.tolist() if hasattr(item, "tolist") else item for item in items]


def image_rows(images: Images, wanted: Iterable[Id]) -> Array:
    ids = as_ids(_listed(wanted), "images")
    rows = positions(ids, images.ids)
    if (rows == ABSENT).any():
        raise InputError(f"the ground truth has no image {ids[rows == ABSENT][0].item()!r}")
    return np.unique(rows)


def _class_rows(classes: Classes, wanted: Iterable[Id]) -> Array:
    rows = ByClass(classes, range(len(classes)))
    return np.unique(np.array([rows[key] for key in _listed(wanted)], np.intp))


class UnknownClassError(InputError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class ByClass(Mapping[str, Value]):
    """One value per class. The keys are names, with the id added where a name repeats; ids work too."""

    def __init__(self, classes: Classes, values: Sequence[Value]) -> None:
        ids, uses = classes.ids.tolist(), Counter(classes.names)
        names = (
            name if uses[name] == 1 else f"{name} ({id_})"
            for name, id_ in zip(classes.names, ids, strict=True)
        )
        self._by_name = dict(zip(names, values, strict=True))
        self._by_id = dict(zip(map(str, ids), values, strict=True))

    def __getitem__(self, key: Id) -> Value:
        if isinstance(key, str) and key in self._by_name:
            return self._by_name[key]
        if str(key) in self._by_id:
            return self._by_id[str(key)]
        known = ", ".join(list(self)[:_NAMES_SHOWN]) + (", ..." if len(self) > _NAMES_SHOWN else "")
        raise UnknownClassError(f"there is no class {key!r}; the classes are {known}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(self._by_name)
