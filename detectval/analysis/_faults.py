"""What is wrong with a split by its labels and files alone, with no model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.analysis._leaks import ImageFiles
from detectval.data import Detections, GroundTruth
from detectval.data._ids import Id, positions
from detectval.detection._scope import scope_of

FaultKind: TypeAlias = Literal[
    "missing_image", "broken_image", "repeated_box", "empty_box", "out_of_frame_box"
]
_OVERHANG = 1.5  # pixels; rounding and counting from 1 explain less


@dataclass(frozen=True)
class Fault:
    """An image that cannot be read, or a box that cannot be right. The last three fields are a box's."""

    kind: FaultKind
    split: str
    image_id: Id
    file_name: str | None
    object_row: int | None = None
    class_name: str | None = None
    box: tuple[float, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))


def image_faults(splits: Mapping[str, GroundTruth], files: ImageFiles) -> list[Fault]:
    """Return the images that cannot be read. One that only a label file names goes by that file's name."""
    orphans = [
        Fault("missing_image", split, Path(label).stem, Path(label).name)
        for split, truth in splits.items()
        for label in truth.origin.orphans
    ]
    return orphans + [
        Fault("broken_image" if file.path.exists() else "missing_image", file.split, file.image_id, file.name)
        for file in files.unreadable
    ]


def box_faults(split: str, truth: GroundTruth) -> list[Fault]:
    sizes, corners = frame_sizes(truth), truth.xyxy
    is_outside = (corners[:, :2] < -_OVERHANG) | (corners[:, 2:] > sizes + _OVERHANG)
    is_empty: Array = truth.boxes[:, 2:] <= 0
    masks: dict[FaultKind, Array] = {
        "repeated_box": scope_of(truth, Detections([], [], [], [])).repeated_objects,
        "empty_box": is_empty[:, 0] | is_empty[:, 1],
        "out_of_frame_box": is_outside[:, 0] | is_outside[:, 1],
    }
    names, file_names = class_names(truth), truth.images.file_names
    images = positions(truth.image_ids, truth.images.ids)
    return [
        Fault(
            kind,
            split,
            truth.image_ids.item(row),
            file_names[images[row]] if file_names else None,
            row,
            names[row],
            tuple(truth.boxes[row].tolist()),
        )
        for kind, mask in masks.items()
        for row in np.flatnonzero(mask).tolist()
    ]


def frame_sizes(truth: GroundTruth) -> Array:
    """Return the width and height of each object's image, or NaN where they are unknown."""
    sizes = truth.images.sizes[positions(truth.image_ids, truth.images.ids)]
    return np.where(sizes > 0, sizes, np.nan)


def class_names(truth: GroundTruth) -> list[str]:
    """Return the name of each object's class. One that is not declared is called by its id."""
    names = dict(zip(truth.classes.ids.tolist(), truth.classes.names, strict=True))
    return [names.get(class_id) or str(class_id) for class_id in truth.class_ids.tolist()]


def absent_classes(counts: Mapping[str, Mapping[str, int]]) -> dict[str, tuple[str, ...]]:
    """Return, for each split, the classes that have objects only in other splits."""
    used = dict.fromkeys(name for own in counts.values() for name in own)
    return {split: tuple(name for name in used if name not in own) for split, own in counts.items()}
