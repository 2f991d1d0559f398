"""A table with one row a box, as a sheet."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from detectval._arrays import Array
from detectval._shapes import OrientedBoxes
from detectval._tabular import InputTable, name_key, read_table
from detectval.data import Classes, Images
from detectval.data.joining import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError, warn
from detectval.io._disk.image_files import file_images, folder_beside
from detectval.io._disk.names import as_labels
from detectval.io._disk.source import Source
from detectval.io._format import Request
from detectval.io._sheets.box_columns import (
    CLASSES,
    FILE_NAMES,
    IMAGE_IDS,
    SCORES,
    TableBoxes,
    angles_in,
    boxes_in,
    first_column,
)
from detectval.io._sheets.outlines import are_upright, hulls
from detectval.io._sheets.sheet import LARGEST_FRACTION, Sheet

_NO_CLASS = ("", "nan", "NaN", "<NA>", "#N/A", "null", "NULL")
_NUMBER = re.compile(r"-?[0-9]*[.,]?[0-9]+")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_PADDING = ("-1", "-1.0")


def read_box_table(source: Source, request: Request) -> Sheet:
    table = read_table(source.content)
    stated, columns, numbers = found = boxes_in(table)
    is_padding = _padding(table)
    rows = _rows_with_boxes(table, found, is_padding)
    catalogue, image_rows = _images(table, columns)
    labels, classes, numbering = _classes(table, rows)
    normalised = bool(len(rows) and np.abs(numbers[rows]).max() < LARGEST_FRACTION)
    area = None if source.scored or normalised else table.find(["area"], required=False)

    def flags(*names: str) -> Array | None:
        column = table.find(names, required=False)
        return None if column is None else table.numbers(column, missing=0)[rows]

    sheet = Sheet(
        source.path,
        numbers[rows],
        labels,
        image_rows[rows],
        catalogue._with(declared=False, folder=request.images or folder_beside(source.path, catalogue)),
        lambda row: table.place(int(rows[row])),
        box_format=stated or request.box_format,
        layout="stated" if stated else "given" if request.box_format else "assumed",
        usual_format=None if normalised else "xywh",
        normalised=normalised,
        numbering=numbering,
        classes=classes,
        scores=_scores(table, columns[0], rows, is_padding) if source.scored else None,
        areas=_filled(table, area, rows) if area else None,
        crowd=flags("iscrowd", "crowd", "is_group_of"),
        difficult=flags("difficult"),
    )
    return _with_corners(sheet) if stated == "corners" else _with_angles(sheet, table, rows, request.iou_type)


def _with_corners(sheet: Sheet) -> Sheet:
    corners = sheet.boxes.reshape(-1, 4, 2)
    return replace(
        sheet,
        boxes=hulls(corners),
        box_format="xyxy",
        shapes={"obb": lambda: OrientedBoxes.of(corners, sheet.place)},
        held=() if are_upright(corners) else ("obb",),
    )


def _with_angles(sheet: Sheet, table: InputTable, rows: Array, iou_type: str) -> Sheet:
    if (found := angles_in(table, rows)) is None:
        return sheet
    column, angles = found
    if sheet.box_format == "xyxy" and iou_type != "obb":  # these may be the corners of the upright box
        message = (
            f"{table.path}: {column!r} is not used. With --iou-type obb, it turns each box about its centre."
        )
        warn("angles-unused", message)
        return sheet
    # Beside an angle, x and y are as often the centre as the corner.
    return replace(sheet, angles=angles, held=("obb",), usual_format=None)


def _class_columns(table: InputTable) -> list[str]:
    keys = set(map(name_key, CLASSES))
    return [column for column in table.columns if name_key(column) in keys] or [table.find(CLASSES)]


def _padding(table: InputTable) -> Array:
    """Batches of one fixed length are filled up with rows of class -1."""
    cells = np.array([table.text(column, missing="") for column in _class_columns(table)])
    is_padding = np.isin(cells, _PADDING).any(axis=0) & np.isin(cells, _PADDING + _NO_CLASS).all(axis=0)
    if is_padding.any():
        message = (
            f"{table.place(int(is_padding.argmax()))}: rows of class -1 are taken for padding and left out "
            f"({is_padding.sum():,} in all)."
        )
        warn("padding-rows", message)
    return is_padding


def _rows_with_boxes(table: InputTable, boxes: TableBoxes, is_padding: Array) -> Array:
    """A row with no box at all names an image without objects."""
    rows = np.flatnonzero(~np.isnan(boxes.numbers).all(axis=1) & ~is_padding)
    for side, column in enumerate(boxes.columns):
        _require_values(table, column, rows[np.isnan(boxes.numbers[rows, side])])
    return rows


def _require_values(table: InputTable, column: str, empty_rows: Array) -> None:
    if len(empty_rows):
        raise InputError(f"{table.place(int(empty_rows[0]))}: {column!r} has no value")


def _filled(table: InputTable, column: str, rows: Array) -> Array:
    numbers = table.numbers(column, missing=np.nan)[rows]
    _require_values(table, column, rows[np.isnan(numbers)])
    return numbers


def _scores(table: InputTable, box_column: str, rows: Array, is_padding: Array) -> Array:
    column = table.find(SCORES)
    scored = np.flatnonzero((table.numbers(column, missing=0) != 0) & ~is_padding)
    _require_values(table, box_column, np.setdiff1d(scored, rows))
    return _filled(table, column, rows)


def _images(table: InputTable, box_columns: list[str]) -> tuple[Images, Array]:
    id_column, name_column = table.find(IMAGE_IDS, required=False), first_column(table, FILE_NAMES)
    keys = (
        table.labels(id_column)
        if id_column
        else table.text(name_column or table.find(("image_id", *FILE_NAMES)))
    )
    keys, firsts, image_rows = np.unique(keys, return_index=True, return_inverse=True)
    sides = [
        first_column(table, (f"image_{side}", f"img_{side}", f"img_{side[0]}", side))
        for side in ("width", "height")
    ]
    sizes = None
    if all(side and side not in box_columns for side in sides):
        sizes = np.column_stack([table.numbers(str(side), missing=0)[firsts] for side in sides]).clip(min=0)
    if not id_column or (
        keys.dtype.kind in "UO" and not name_column and suffix_of(keys[0]) in IMAGE_SUFFIXES
    ):
        return file_images(table.path, keys.tolist(), sizes=sizes), image_rows
    names = _paired(table, name_column, id_column, firsts, image_rows) if name_column else None
    return Images(keys, file_names=names, sizes=sizes), image_rows


def _paired(
    table: InputTable, column: str, key_column: str, firsts: Array, groups: Array, rows: Array | None = None
) -> list[str]:
    """Each group's text in `column`, which must be the same on all of the group's `rows`."""
    rows = np.arange(len(table)) if rows is None else rows
    texts = table.text(column, missing="")[rows]
    if len(clashes := np.flatnonzero(texts != texts[firsts][groups])):
        row = clashes[0]
        raise InputError(
            f"{table.place(int(rows[row]))}: {column!r} is {str(texts[row])!r}, but an earlier row with this "
            f"{key_column!r} has {str(texts[firsts][groups][row])!r}"
        )
    return texts[firsts].tolist()


def _refuse_broken_numbers(table: InputTable, column: str, labels: Array, rows: Array) -> None:
    """One 2.5 would otherwise turn a column of class numbers into names."""
    if labels.dtype.kind != "U" or not all(map(_NUMBER.fullmatch, np.unique(labels).tolist())):
        return
    if broken := [row for row, text in enumerate(labels.tolist()) if _FRACTION.search(text)]:
        raise InputError(f"{table.place(int(rows[broken[0]]))}: {column!r} must be a name or a whole number")


def _classes(table: InputTable, rows: Array) -> tuple[Array, Classes | None, str]:
    """From one column of numbers or of names, or one of each; and what it says that numbers are."""
    columns, by_kind = _class_columns(table), dict[bool, tuple[str, Array]]()
    for column in columns:
        texts = table.text(column, missing="")
        _require_values(table, column, rows[np.isin(texts[rows], _NO_CLASS)])
        labels = as_labels(texts[rows].tolist())
        _refuse_broken_numbers(table, column, labels, rows)
        are_names = labels.dtype.kind == "U" or name_key(column).endswith("name")
        other, earlier = by_kind.setdefault(are_names, (column, labels))
        if not np.array_equal(earlier, labels):
            raise InputError(f"{table.path}: both {other!r} and {column!r} could be the class; rename one")
    if len(by_kind) == 1:
        says_id = any(name_key(column).endswith("id") for column in columns)
        return labels, None, "name" if are_names else "id" if says_id else "id or name"
    (id_column, numbers), (name_column, names) = by_kind[False], by_kind[True]
    if np.array_equal(numbers, names):  # tools that have no names repeat the numbers
        return numbers, None, "id"
    ids, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
    classes = Classes(ids, names=_paired(table, name_column, id_column, firsts, groups, rows))
    return numbers, classes._with(declared=False), "id"
