"""Tables with one row a box, whose columns are found by their usual names."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from detectval._arrays import Array
from detectval._tabular import Table, name_key, read_table
from detectval.data import Classes, Images
from detectval.data.joining import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.io._disk.image_files import file_images, folder_beside
from detectval.io._disk.names import as_labels
from detectval.io._disk.source import Source
from detectval.io._format import Request
from detectval.io._sheets import LARGEST_FRACTION, Sheet, SheetFormat

_IMAGE_IDS = ("image_id", "img_id", "frame_id")
_FILE_NAMES = (
    "file_name",
    "image",
    "image_name",
    "image_path",
    "image_file",
    "file",
    "file_path",
    "path",
    "img",
)
_CLASSES = (
    "class",
    "label",
    "labels",
    "category",
    "name",
    "cls",
    "class_id",
    "category_id",
    "label_id",
    "class_name",
    "category_name",
    "label_name",
)
_NO_CLASS = ("", "nan", "NaN", "<NA>", "#N/A", "null", "NULL")
_NUMBER = re.compile(r"-?[0-9]*[.,]?[0-9]+")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_SCORES = ("score", "scores", "confidence", "conf", "probability", "prob")
_LEFT, _TOP = ("xmin", "x1", "x0", "left", "xtl"), ("ymin", "y1", "y0", "top", "ytl")
_RIGHT, _BOTTOM = ("xmax", "x2", "right", "xbr"), ("ymax", "y2", "bottom", "ybr")
_CENTRE_X, _CENTRE_Y = (
    (f"c{axis}", f"{axis}c", f"{axis}_center", f"{axis}_centre", f"center_{axis}", f"centre_{axis}")
    for axis in "xy"
)
_WIDTH, _HEIGHT = ("w", "width"), ("h", "height")
# In order: beside corners, `width` and `height` are the image's. None leaves the format open.
_BOX_COLUMNS = (
    ("xyxy", (("x0",), ("y0",), ("x1",), ("y1",))),
    ("xyxy", (_LEFT, _TOP, _RIGHT, _BOTTOM)),
    ("cxcywh", (_CENTRE_X, _CENTRE_Y, _WIDTH, _HEIGHT)),
    ("xywh", (_LEFT, _TOP, _WIDTH, _HEIGHT)),
    (None, (("x",), ("y",), _WIDTH, _HEIGHT)),
)


class BoxTable(SheetFormat):
    title = "a table (.csv, .tsv or .parquet)"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        return False

    def may_be(self, source: Source) -> bool:
        return source.suffix in (".csv", ".tsv", ".parquet", ".pq")

    def read(self, source: Source, request: Request) -> Sheet:
        return _read(source.path, scored=source.scored, box_format=request.box_format, images=request.images)


FORMAT = BoxTable()


def _read(path: Path, *, scored: bool, box_format: str | None, images: Path | None) -> Sheet:
    table = read_table(path)
    stated, columns = _box_columns(table)
    boxes, rows = _boxes(table, columns)
    catalogue, image_rows = _images(table, columns)
    labels, classes = _classes(table, rows)
    normalised = bool(len(boxes) and np.abs(boxes).max() < LARGEST_FRACTION)
    area = None if scored or normalised else table.find(["area"], required=False)

    def flags(*names: str) -> Array | None:
        column = table.find(names, required=False)
        return None if column is None else table.numbers(column, missing=0)[rows]

    return Sheet(
        path,
        boxes,
        labels,
        image_rows[rows],
        catalogue._with(declared=False, folder=images or folder_beside(path, catalogue)),
        lambda row: table.place(int(rows[row])),
        box_format=stated or box_format,
        layout="stated" if stated else "given" if box_format else "assumed",
        usual_format=None if normalised else "xywh",
        normalised=normalised,
        classes=classes,
        scores=_scores(table, columns[0], rows) if scored else None,
        areas=_filled(table, area, rows) if area else None,
        crowd=flags("iscrowd", "crowd", "is_group_of"),
        difficult=flags("difficult"),
    )


def _first(table: Table, names: tuple[str, ...]) -> str | None:
    """The column with the earliest of `names`."""
    return next(filter(None, (table.find([name], required=False) for name in names)), None)


def _box_columns(table: Table) -> tuple[str | None, list[str]]:
    for box_format, sides in _BOX_COLUMNS:
        # Beside `box_width`, a bare `width` is the image's.
        spellings = (
            tuple(start + name for start in ("bbox_", "box_", "") for name in names) for names in sides
        )
        if all(columns := [_first(table, names) for names in spellings]):
            return box_format, list(filter(None, columns))
    if (column := table.find(("bbox", "box", "boxes"), required=False)) is None:
        raise InputError(
            f"{table.path}: has no columns for the box, such as xmin, ymin, xmax, ymax, or x, y, w, h, or a "
            f"list called bbox. Its columns are {table.listing()}"
        )
    return None, [column]


def _boxes(table: Table, columns: list[str]) -> tuple[Array, Array]:
    """The boxes and their rows. A row with no box at all names an image without objects."""
    if len(columns) == 1:
        boxes = table.vectors(columns[0])
        if len(boxes) and boxes.shape[1] != 4:
            raise InputError(f"{table.place(0)}: {columns[0]!r} must hold four numbers")
        return boxes.reshape(-1, 4), np.arange(len(boxes))
    boxes = np.column_stack([table.numbers(column, missing=np.nan) for column in columns])
    rows = np.flatnonzero(~np.isnan(boxes).all(axis=1))
    for side, column in enumerate(columns):
        _require_values(table, column, rows[np.isnan(boxes[rows, side])])
    return boxes[rows], rows


def _require_values(table: Table, column: str, empty_rows: Array) -> None:
    if len(empty_rows):
        raise InputError(f"{table.place(int(empty_rows[0]))}: {column!r} has no value")


def _filled(table: Table, column: str, rows: Array) -> Array:
    numbers = table.numbers(column, missing=np.nan)[rows]
    _require_values(table, column, rows[np.isnan(numbers)])
    return numbers


def _scores(table: Table, box_column: str, rows: Array) -> Array:
    column = table.find(_SCORES)
    scored = np.flatnonzero(table.numbers(column, missing=0))
    _require_values(table, box_column, np.setdiff1d(scored, rows))
    return _filled(table, column, rows)


def _images(table: Table, box_columns: list[str]) -> tuple[Images, Array]:
    id_column, name_column = table.find(_IMAGE_IDS, required=False), _first(table, _FILE_NAMES)
    keys = (
        table.labels(id_column)
        if id_column
        else table.text(name_column or table.find(("image_id", *_FILE_NAMES)))
    )
    keys, firsts, image_rows = np.unique(keys, return_index=True, return_inverse=True)
    sides = [
        _first(table, (f"image_{side}", f"img_{side}", f"img_{side[0]}", side))
        for side in ("width", "height")
    ]
    sizes = None
    if all(side and side not in box_columns for side in sides):
        sizes = np.column_stack([table.numbers(str(side), missing=0)[firsts] for side in sides]).clip(min=0)
    if not id_column or (keys.dtype.kind == "U" and not name_column and suffix_of(keys[0]) in IMAGE_SUFFIXES):
        return file_images(table.path, keys.tolist(), sizes=sizes), image_rows
    names = _paired(table, name_column, id_column, firsts, image_rows) if name_column else None
    return Images(keys, file_names=names, sizes=sizes), image_rows


def _paired(
    table: Table, column: str, key_column: str, firsts: Array, groups: Array, rows: Array | None = None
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


def _refuse_broken_numbers(table: Table, column: str, labels: Array, rows: Array) -> None:
    """One 2.5 would otherwise turn a column of class numbers into names."""
    if labels.dtype.kind != "U" or not all(map(_NUMBER.fullmatch, np.unique(labels).tolist())):
        return
    if broken := [row for row, text in enumerate(labels.tolist()) if _FRACTION.search(text)]:
        raise InputError(f"{table.place(int(rows[broken[0]]))}: {column!r} must be a name or a whole number")


def _classes(table: Table, rows: Array) -> tuple[Array, Classes | None]:
    """One column of numbers or of names, or one of each."""
    keys = set(map(name_key, _CLASSES))
    columns = [column for column in table.columns if name_key(column) in keys] or [table.find(_CLASSES)]
    by_kind: dict[str, tuple[str, Array]] = {}
    for column in columns:
        texts = table.text(column, missing="")
        _require_values(table, column, rows[np.isin(texts[rows], _NO_CLASS)])
        labels = as_labels(texts[rows].tolist())
        _refuse_broken_numbers(table, column, labels, rows)
        other, earlier = by_kind.setdefault(labels.dtype.kind, (column, labels))
        if not np.array_equal(earlier, labels):
            raise InputError(f"{table.path}: both {other!r} and {column!r} could be the class; rename one")
    if len(by_kind) == 1:
        return labels, None
    id_column, numbers = by_kind["i"]
    ids, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
    names = _paired(table, by_kind["U"][0], id_column, firsts, groups, rows)
    return numbers, Classes(ids, names=names)._with(declared=False)
