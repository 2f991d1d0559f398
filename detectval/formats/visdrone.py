"""VisDrone's detection task: a file an image, with the same eight numbers in labels and results."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detectval.data import Classes
from detectval.formats._benchmarks import (
    RowSchema,
    first_row,
    image_folder_near,
    images_named,
    label_folder,
    text_files,
    with_regions_for_all,
)
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._raw_boxes import RawBoxes, is_fraction

_ROW = RowSchema("left, top, width, height, score, class, truncation and occlusion", [8])
_NAMES = (
    "ignored regions",
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
    "others",
)
_SCORED = range(1, len(_NAMES) - 1)
_SCORE, _CLASS = 4, 5


class VisDrone(Format):
    title = "VisDrone-DET"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        sample = _labels(source).sample(".txt")
        if sample.suffix != ".txt" or (row := _ROW.split(first_row(sample.lines))) is None:
            return False
        *box, score, label, truncation, occlusion = row[1]
        return (
            not is_fraction(box).all()
            and (source.scored or 0 <= score <= 1)
            and label in range(len(_NAMES))
            and {truncation, occlusion} <= {-1, 0, 1, 2}
        )

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        labelled = _labels(source)
        files = text_files(labelled)
        rows = _ROW.read_files(files.values())
        labels = rows.whole(_CLASS, "the class", 0, len(_NAMES) - 1)
        images = images_named(source, list(files), options.images or image_folder_near(labelled, "images"))
        raw = RawBoxes(source.path, rows.numbers[:, :_SCORE], labels, rows.blocks, images, rows.place, "xywh")
        if source.scored:
            classes = Classes(range(len(_NAMES)), names=_NAMES)
            return replace(raw, classes=classes, scores=rows.numbers[:, _SCORE].copy())
        raw = replace(
            raw,
            classes=Classes(_SCORED, names=_NAMES[1:-1]),
            crowd=rows.whole(_SCORE, "a label's score, which says whether it counts,", 0, 1) == 0,
            fields={"category": labels},  # which tells a region from one of the "others"
            unread=("truncation and occlusion",) if rows.numbers[:, _CLASS + 1 :].any() else (),
        )
        return with_regions_for_all(raw, ~np.isin(labels, _SCORED))


FORMAT = VisDrone()


def _labels(source: BoxSource) -> BoxSource:
    """Return the folder of labels.

    A set that Ultralytics has converted keeps its `annotations` beside the rows that are trained on.
    """
    return label_folder(source, "labels", "annotations")
