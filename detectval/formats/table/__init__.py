"""Tables of boxes, and the saved outputs of frameworks, which are flattened into such tables.

`sources` makes one table of a file or a folder, with `nested` for lists within records. `columns` finds its
columns, and `rows` parses it.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from detectval.errors import InputError, suppress_warnings
from detectval.formats._folders import is_auxiliary, is_split
from detectval.formats._format import BoxSource, Format, ReadOptions, UnknownFormatError
from detectval.formats._raw_boxes import RawBoxes

if TYPE_CHECKING:
    from detectval._tabular import InputTable

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".pq")
_FIRST_RECORD = re.compile(r"\[?\s*\{((?:[^{}]|\{[^{}]*\})*)\}")  # its box may be an object too
_INNER_OBJECT = re.compile(r"\{[^{}]*\}")
_KEY = re.compile(r'"([^"\\]+)"\s*:')
_ROWS_OF_NUMBERS = re.compile(r'\{(\s*"[^"]+"\s*:\s*\[\s*\],)*\s*"[^"]+"\s*:\s*\[\s*\[\s*-?[0-9]')  # by image
_LIST_OF_IMAGES = re.compile(r'"(?:image|img|file|path)(?:s|_ids?|_?names?|_paths?)?"\s*:\s*\[')
_DATA_SET_KEYS = {"images", "annotations"}  # COCO's
_LARGEST_IMAGE_FILE = 1 << 24


class BoxTable(Format):
    title = (
        "a table or records of boxes (.csv, .tsv, .xlsx, .parquet or JSON), or a file of them for each image"
    )
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        if source.json_keys:
            return _is_flat_json(source)
        if source.suffix != ".txt" or not source.lines:
            return False
        names = set(re.split("[,;|\t]", source.lines[0].replace('"', "")))
        return _name_boxes(names | {"class"} if source.tracks else names)  # tracks need no class

    def has_splits(self, source: BoxSource) -> bool:
        from detectval.formats.table.rows import split_column

        with suppress_warnings():
            return not source.is_folder and split_column(_table(source)) is not None

    def may_be(self, source: BoxSource) -> bool:
        if source.is_folder:
            return _has_a_file_for_each_image(source)
        return source.suffix in _SUFFIXES or _is_nested_json(source)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        from detectval.formats.table.rows import read_box_table

        return read_box_table(_table(source), source, options)


FORMAT = BoxTable()


def _table(source: BoxSource) -> InputTable:
    from detectval.formats.table.sources import box_table

    return box_table(source, is_nested_json=bool(source.json_keys) and not _is_flat_json(source))


def _name_boxes(keys: set[str], *, with_image: bool = True) -> bool:
    from detectval.formats.table.columns import are_box_columns

    return are_box_columns(keys, with_image=with_image)


def _is_flat_json(source: BoxSource) -> bool:
    """Return whether the first record names an image and a box, and is none of COCO's."""
    record = _FIRST_RECORD.match(source.head)
    keys = set(_KEY.findall(_INNER_OBJECT.sub("", record[1]))) if record else set()
    if record and source.head.startswith("{") and _LIST_OF_IMAGES.search(record[1]):
        return False
    return not keys >= {"image_id", "category_id", "bbox"} and _name_boxes(keys)


def _is_nested_json(source: BoxSource) -> bool:
    keys = set(source.json_keys)
    if not keys or keys >= _DATA_SET_KEYS:
        return False
    return _name_boxes(keys, with_image=False) or _ROWS_OF_NUMBERS.match(source.head) is not None


def _has_a_file_for_each_image(source: BoxSource) -> bool:
    """Return whether the first file that has boxes is about one image, and no labels lie beside it."""
    if not source.files(".json", ".csv", ".tsv") or not all(map(is_auxiliary, source.files(".txt", ".xml"))):
        return False
    from detectval.formats.table.nested import holds_boxes, images_named
    from detectval.formats.table.sources import image_files, rows_in

    files = image_files(source)
    if any(is_split(Path(name).stem.rpartition("_")[2]) for name in files):
        return False
    has_faults = False
    for name in files:
        file = source.inside(source.path / name)
        if file.json_keys >= _DATA_SET_KEYS or os.path.getsize(file.path) > _LARGEST_IMAGE_FILE:
            return False
        try:
            with suppress_warnings():
                rows = [row for _, row in rows_in(file.path)]
        except UnknownFormatError:
            if has_faults:  # one may be a tool's settings, which reading then names
                return False
            has_faults = True
        except InputError:
            return len(files) > 1  # reading names the fault
        else:
            if holds_boxes(rows):
                return len(images_named(rows)) < min(len(files), 2)
    return source.scored and len(files) > 1 and not has_faults  # nothing was found
