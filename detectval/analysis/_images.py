"""The images to look at: those with most mistakes, and those that may lack a label."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval._shapes import Boxes, Shape
from detectval.analysis._matching import Matching, matching_of, score_threshold_of
from detectval.analysis._suspicion import Evidence
from detectval.data import Detections, GroundTruth
from detectval.data._ids import Id
from detectval.data._rows import shape_of
from detectval.detection import Evaluation
from detectval.detection._protocols.rules import checked_score
from detectval.ops._checks import as_count

CONFIDENT = 0.5


class _NamedBox(NamedTuple):
    name: str
    score: float
    xywh: tuple[float, ...]


class Box(_NamedBox):
    """A detection, or an object, whose score is NaN. It unpacks as its name, its score and its box."""

    _shape: tuple[Shape, int] | None = None  # shapes, and its row among them

    @property
    def outline(self) -> list[Array]:
        """Return the shape that was scored, as lines of points in pixels."""
        shapes, row = self._shape or (Boxes(np.array([self.xywh], np.float64)), 0)
        return shapes.outline(row)

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True)
class Image:
    """One image of the truth. `path` is None if its folder is unknown, and `size` (0, 0) if that is."""

    id: Id
    file_name: str | None
    path: Path | None
    size: tuple[float, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain({"id": self.id, "file_name": self.file_name, "size": self.size})


@dataclass(frozen=True)
class MarkedImage:
    """An image with its hits and false alarms, best first, and its missed and ignored objects."""

    image: Image
    hits: tuple[Box, ...]
    false_alarms: tuple[Box, ...]
    misses: tuple[Box, ...]
    ignored: tuple[Box, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        counts = f"tp={len(self.hits)}, fp={len(self.false_alarms)}, fn={len(self.misses)}"
        return f"MarkedImage({self.image.id!r}: {counts})"


@dataclass(frozen=True)
class WorstImages(Tabulated):
    """The images with most mistakes at these thresholds, the worst first."""

    score_threshold: float
    iou_threshold: float
    total: int  # of images with a mistake, listed or not
    images: tuple[MarkedImage, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"WorstImages({len(self.images)} of {self.total:,} with mistakes)"


class MissingLabel(NamedTuple):
    image: Image
    box: Box

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True)
class MissingLabels(Tabulated):
    """Confident detections that no label accounts for. Each of `suspects` is an image and a box."""

    score_threshold: float
    total: int  # of suspects, listed or not
    suspects: tuple[MissingLabel, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"MissingLabels({len(self.suspects)} of {self.total:,} at score>={self.score_threshold:g})"


def worst_images(
    result: Evaluation,
    *,
    limit: int = 12,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
) -> WorstImages:
    """Return the images with most false alarms and misses; among equals, those with fewest hits."""
    matching = matching_of(result, iou_threshold)
    cut, limit = score_threshold_of(result, score_threshold), as_count(limit, "limit", 0)
    tp, fp, fn = matching.counts_by_image(cut).T
    total = int(np.count_nonzero(fp + fn))
    worst = np.lexsort((tp, -(fp + fn)))[: min(limit, total)].tolist()
    return WorstImages(cut, matching.iou_threshold, total, tuple(marked_images(matching, worst, cut)))


def missing_labels(
    result: Evaluation,
    *,
    limit: int = 20,
    score_threshold: float = CONFIDENT,
    iou_threshold: float | None = None,
) -> MissingLabels:
    """Return the confident false alarms that no label accounts for, the most suspect first, as in `audit`."""
    matching = matching_of(result, iou_threshold)
    cut, limit = checked_score(score_threshold), as_count(limit, "limit", 0)
    # Much weaker detections take most of the time, and say little about these.
    entries, _, log_odds = Evidence(matching, min(cut, cut / 2)).missing()
    unlabelled = entries[np.argsort(-log_odds, kind="stable")]
    unlabelled = unlabelled[matching.scores[unlabelled] >= cut]
    listed = unlabelled[:limit]
    images = (_image(matching, image) for image in matching.images[listed].tolist())
    return MissingLabels(
        cut, len(unlabelled), tuple(map(MissingLabel, images, _detection_boxes(matching, listed)))
    )


def marked_images(matching: Matching, images: Iterable[int], score_threshold: float) -> Iterator[MarkedImage]:
    kept, missed = np.flatnonzero(matching.scores >= score_threshold), matching.missed_at(score_threshold)
    objects = matching.table.object_rows
    for image in images:
        own, present = kept[matching.images[kept] == image], objects[matching.object_images[objects] == image]
        own = own[np.argsort(-matching.scores[own], kind="stable")]
        yield MarkedImage(
            _image(matching, image),
            hits=_detection_boxes(matching, own[matching.hit[own]]),
            false_alarms=_detection_boxes(matching, own[matching.false_alarm[own]]),
            misses=object_boxes(matching, present[missed[present]]),
            ignored=object_boxes(matching, present[~matching.counted[present]]),
        )


def object_boxes(matching: Matching, rows: Array) -> tuple[Box, ...]:
    scope = matching.table.scope
    return _boxes(matching, rows, scope.object_classes, np.full(len(rows), math.nan), scope.truth)


def _detection_boxes(matching: Matching, entries: Array) -> tuple[Box, ...]:
    scope, rows = matching.table.scope, matching.rows[entries]
    return _boxes(matching, rows, scope.detection_classes, matching.scores[entries], scope.detections)


def _boxes(
    matching: Matching, rows: Array, labels: Array, scores: Array, table: GroundTruth | Detections
) -> tuple[Box, ...]:
    if not len(rows):
        return ()
    names = [matching.table.scope.classes.names[label] for label in labels[rows].tolist()]
    boxes = tuple(map(Box, names, scores.tolist(), map(tuple, table.boxes[rows].tolist())))
    shapes = shape_of(table, matching.table.rules.iou_type)[rows]
    for row, box in enumerate(boxes):
        box._shape = shapes, row
    return boxes


def _image(matching: Matching, row: int) -> Image:
    images = matching.table.scope.images
    file_name = images.file_names[row] if images.file_names else None
    path = images.folder / file_name if images.folder and file_name else None
    return Image(images.ids[row : row + 1].tolist()[0], file_name, path, tuple(images.sizes[row].tolist()))
