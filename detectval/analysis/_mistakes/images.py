"""The images to look at: those with most mistakes, and those that may lack a label."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.analysis._matches import OTHER_CLASS, SAME_CLASS, Matches, checked_count, cut_of, matches_of
from detectval.analysis._mistakes.errors import BACKGROUND_IOU
from detectval.data.internal import Id
from detectval.detection import Evaluation
from detectval.detection.internal import checked_score

CONFIDENT = 0.5


class Box(NamedTuple):
    """A detection, or an object, whose score is NaN."""

    name: str
    score: float
    xywh: tuple[float, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True)
class Image:
    """`path` needs the truth to know its folder, and `size` is (0, 0) where it is unknown."""

    id: Id
    file_name: str | None
    path: Path | None
    size: tuple[float, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain({"id": self.id, "file_name": self.file_name, "size": self.size})


@dataclass(frozen=True)
class MarkedImage:
    """Hits and false alarms are detections, best first. `ignored` are objects such as crowds."""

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
class WorstImages:
    score_threshold: float
    iou_threshold: float
    total: int  # of images with a mistake, listed or not
    images: tuple[MarkedImage, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"WorstImages({len(self.images)} of {self.total:,} with mistakes)"


class Suspect(NamedTuple):
    image: Image
    box: Box

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True)
class MissingLabels:
    score_threshold: float
    total: int  # of suspects, listed or not
    suspects: tuple[Suspect, ...]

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
    """The images with most false alarms and misses; among equals, those with fewest hits."""
    matches = matches_of(result, iou_threshold)
    cut, limit = cut_of(result, score_threshold), checked_count(limit, "limit", 0)
    tp, fp, fn = counts_by_image(matches, cut).T
    total = int(np.count_nonzero(fp + fn))
    worst = np.lexsort((tp, -(fp + fn)))[: min(limit, total)].tolist()
    kept, missed = np.flatnonzero(matches.scores >= cut), matches.missed_at(cut)

    def marked(image: int) -> MarkedImage:
        own, is_here = kept[matches.found.images[kept] == image], matches.objects.images == image
        own = own[np.argsort(-matches.scores[own], kind="stable")]
        return MarkedImage(
            _image(matches, image),
            hits=_detections(matches, own[matches.hit[own]]),
            false_alarms=_detections(matches, own[matches.false_alarm[own]]),
            misses=_objects(matches, is_here & missed),
            ignored=_objects(matches, is_here & ~matches.counted),
        )

    return WorstImages(cut, matches.iou_threshold, total, tuple(map(marked, worst)))


def missing_labels(
    result: Evaluation,
    *,
    limit: int = 20,
    score_threshold: float = CONFIDENT,
    iou_threshold: float | None = None,
) -> MissingLabels:
    """Confident false alarms where no object of any class is labelled, the most confident first."""
    matches = matches_of(result, iou_threshold)
    matches.require_boxes("the search for missing labels")
    cut, limit = checked_score(score_threshold), checked_count(limit, "limit", 0)
    lonely = np.flatnonzero(matches.false_alarm & (matches.scores >= cut))
    labelled = np.ones_like(matches.counted)  # a crowd or a difficult object is a label too
    for relation in (SAME_CLASS, OTHER_CLASS):
        lonely = lonely[matches.nearest(lonely, relation, among=labelled).ious <= BACKGROUND_IOU]
    listed = lonely[np.argsort(-matches.scores[lonely], kind="stable")[:limit]]
    images = (_image(matches, image) for image in matches.found.images[listed].tolist())
    return MissingLabels(cut, len(lonely), tuple(map(Suspect, images, _detections(matches, listed))))


def counts_by_image(matches: Matches, score_threshold: float) -> Array:
    """TP, FP and FN, one row for each image."""
    kept = matches.scores >= score_threshold
    images = (
        matches.found.images[matches.hit & kept],
        matches.found.images[matches.false_alarm & kept],
        matches.objects.images[matches.missed_at(score_threshold)],
    )
    return np.column_stack([np.bincount(each, minlength=len(matches.table.scope.images)) for each in images])


def _image(matches: Matches, row: int) -> Image:
    images = matches.table.scope.images
    file_name = images.file_names[row] if images.file_names else None
    path = images.folder / file_name if images.folder and file_name else None
    return Image(images.ids[row].item(), file_name, path, tuple(images.sizes[row].tolist()))


def _detections(matches: Matches, entries: Array) -> tuple[Box, ...]:
    labels = matches.table.scope.detection_classes[matches.table.rows[entries]]
    return _boxes(matches, labels, matches.scores[entries], matches.found.boxes[entries])


def _objects(matches: Matches, chosen: Array) -> tuple[Box, ...]:
    labels = matches.table.scope.object_classes[matches.table.object_rows[chosen]]
    return _boxes(matches, labels, np.full(len(labels), math.nan), matches.objects.boxes[chosen])


def _boxes(matches: Matches, labels: Array, scores: Array, boxes: Array) -> tuple[Box, ...]:
    names = matches.table.scope.classes.names
    rows = zip(labels.tolist(), scores.tolist(), boxes.tolist(), strict=True)
    return tuple(Box(names[label], score, tuple(box)) for label, score, box in rows)
