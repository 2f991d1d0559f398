"""KITTI's object labels and results: a file an image, of which only the 2D boxes are read."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from detectval._files import read_text
from detectval.errors import InputError
from detectval.formats._benchmarks import (
    RowSchema,
    first_row,
    image_folder_near,
    images_named,
    label_folder,
    text_files,
    with_regions_for_all,
)
from detectval.formats._folders import is_split, list_files
from detectval.formats._format import BoxSource, Format, ReadOptions, split_or_all
from detectval.formats._names import as_labels
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._text import number_in

_BOX, _SCORE = slice(3, 7), 14
_ROW = RowSchema("a class name, 14 numbers and perhaps a score", [_SCORE, _SCORE + 1], named=True)


class Kitti(Format):
    title = "KITTI"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        sample = _labels(source).sample(".txt")
        row = _ROW.split(first_row(sample.lines)) if sample.suffix == ".txt" else None
        return row is not None and number_in(row[0].partition(" ")[0]) is None

    def has_splits(self, source: BoxSource) -> bool:
        return source.is_folder and _lists_of_splits(_labels(source)) is not None

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        labelled = _labels(source)
        files = text_files(labelled)
        if not source.scored and source.is_folder and (lists := _lists_of_splits(labelled)):
            names = (name.removesuffix(".txt") for name in list_files(lists, (".txt",), deep=False))
            splits = [name for name in names if name == options.split or is_split(name)]
            if split := split_or_all(source, options, splits):
                files = _listed(files, lists / f"{split}.txt")
        rows = _ROW.read_files(files.values())
        images = images_named(
            source, list(files), options.images or image_folder_near(labelled, "image_2", "images")
        )
        labels, scores = as_labels(rows.names), rows.numbers[:, _SCORE].copy()
        raw = RawBoxes(source.path, rows.numbers[:, _BOX], labels, rows.blocks, images, rows.place, "xyxy")
        if not source.scored:
            is_region = np.array([name.lower() == "dontcare" for name in rows.names], bool)
            fields = {"truncation": rows.numbers[:, 0], "occlusion": rows.numbers[:, 1]}
            return with_regions_for_all(
                replace(raw, fields=fields, unread=("3D boxes and attributes",)), is_region
            )
        if np.isnan(scores).any():
            place = rows.place(int(np.isnan(scores).argmax()))
            raise InputError(f"{place}: has no score, which is the 16th value in KITTI's results")
        return replace(raw, scores=scores)


FORMAT = Kitti()


def _labels(source: BoxSource) -> BoxSource:
    return (
        label_folder(source, "data", "label_2", "labels")
        if source.scored
        else label_folder(source, "label_2", "labels")
    )


def _lists_of_splits(labels: BoxSource) -> Path | None:
    """Return the folder ImageSets, which lies beside `training` or in it."""
    folders = (folder / "ImageSets" for folder in list(Path(os.path.abspath(labels.path)).parents)[:2])
    return next((folder for folder in folders if folder.is_dir()), None)


def _listed(files: dict[str, str], listing: Path) -> dict[str, str]:
    wanted = read_text(listing).split()
    if missing := [name for name in wanted if name not in files]:
        raise InputError(f"{listing}: lists {missing[0]!r}, which has no label file")
    return {name: files[name] for name in wanted}
