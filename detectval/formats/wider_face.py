"""WIDER FACE: an image's name, its count of faces and their rows. Results have a file for each image."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from detectval.errors import InputError
from detectval.formats._benchmarks import (
    Block,
    RowSchema,
    image_folder_near,
    numbered_rows,
    of_one_class,
    text_files,
)
from detectval.formats._folders import chosen_split
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._images import file_images
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._text import lines_of

_LABEL = RowSchema("left, top, width, height and six attributes", [4, 10])
_RESULT = RowSchema("left, top, width, height and a score", [5])
_ANY_ROW = RowSchema("", [4, 5, 10])
_COUNT = re.compile(r"\s*([0-9]{1,9})\s*")
_SPLIT_FILE = re.compile(r"(?:.*/)?wider_face_(\w+)_bbx_gt\.txt", re.IGNORECASE)
_INVALID = 7


class WiderFace(Format):
    title = "WIDER FACE"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        sample = source.sample(".txt")
        if sample.suffix != ".txt" or self.has_splits(source):
            return self.has_splits(source)
        name, count, row, *_ = [*(line for _, line in numbered_rows(sample.lines[:20])), "", "", ""]
        is_counted = count == "0" or (_COUNT.fullmatch(count) is not None and _ANY_ROW.split(row) is not None)
        return is_counted and _ANY_ROW.split(name) is None

    def has_splits(self, source: BoxSource) -> bool:
        return not source.scored and bool(_split_files(source))

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        if splits := _split_files(source) if self.has_splits(source) else None:
            source = BoxSource(splits[chosen_split(source.path, splits, options.split)], scored=False)
        names: list[str] = []
        blocks = (block for file in text_files(source).values() for block in _blocks(file, names))
        rows = (_RESULT if source.scored else _LABEL).read(blocks)
        split = _SPLIT_FILE.fullmatch(source.path.name)
        folder = options.images or (
            split and image_folder_near(source, os.path.join(f"WIDER_{split[1]}", "images"))
        )
        images, boxes = file_images(source.path, names, folder=folder), rows.numbers[:, :4]
        raw = RawBoxes(source.path, boxes, rows.blocks, rows.blocks, images, rows.place, "xywh")
        if source.scored:
            return of_one_class(replace(raw, scores=rows.numbers[:, -1].copy()), "face", options)
        # Nothing can match a face of no size.
        crowd = (rows.numbers[:, _INVALID] == 1) | (boxes[:, 2:] <= 0).any(axis=1)
        boxes[:, 2:] = boxes[:, 2:].clip(min=0)
        unread = ("attributes",) if (rows.numbers[:, 4:] > 0).any() else ()
        return of_one_class(replace(raw, crowd=crowd, unread=unread), "face", options)


FORMAT = WiderFace()


def _split_files(source: BoxSource) -> dict[str, Path]:
    found = filter(None, map(_SPLIT_FILE.fullmatch, source.files(".txt")))
    return {each[1]: source.path / each[0] for each in found}


def _blocks(file: str, names: list[str]) -> Iterator[Block]:
    """Yield each image's rows, and add its name to `names`."""
    lines, at = numbered_rows(lines_of(file)), 0
    while at < len(lines):
        line_number, name = lines[at]
        stated = _COUNT.fullmatch(lines[at + 1][1]) if at + 1 < len(lines) else None
        if stated is None or _ANY_ROW.split(name):
            raise InputError(
                f"{file}: line {line_number}: an image's name must stand here, with its count of faces "
                "below; check the count of the image above"
            )
        count, at = int(stated[1]), at + 2
        if at + count > len(lines):
            raise InputError(f"{file}: line {line_number}: the file ends before this image's {count} rows do")
        names.append(name.strip())
        yield file, lines[at : at + count]
        at += count
        if not count and at < len(lines) and (filler := _ANY_ROW.split(lines[at][1])) and not any(filler[1]):
            at += 1  # an image without faces has a row of zeros
