"""Parsing a table with a row for each box: its splits, images, classes and scores."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, stop
from detectval._shapes import OrientedBoxes
from detectval._tabular import InputTable, first_label_set, name_key
from detectval.data import Classes, GroundTruth, Images
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.data._ids import distinct, is_text, take_ids
from detectval.errors import InputError
from detectval.formats._folders import is_split
from detectval.formats._format import BoxSource, ReadOptions, split_or_all
from detectval.formats._images import file_images, folder_beside
from detectval.formats._names import as_labels
from detectval.formats._raw_boxes import RawBoxes, are_upright, enclosing_boxes, must_be_pixels
from detectval.formats._tracks import (
    NO_CLASS,
    track_fields,
    track_numbers,
    with_frames,
    with_frames_from_names,
)
from detectval.formats.table.columns import (
    CLASSES,
    FILE_NAMES,
    FRAMES,
    IMAGE_IDS,
    SCORES,
    SEQUENCES,
    TRACK_IDS,
    VAGUE_IMAGE_NAMES,
    TableBoxes,
    angle_column,
    boxes_in,
    first_column,
    in_radians,
    usual_format,
)

_NO_CLASS = ("", "nan", "NaN", "<NA>", "#N/A", "null", "NULL")
_NUMBER = re.compile(r"-?[0-9]*[.,]?[0-9]+")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_PADDING = ("-1", "-1.0")


def read_box_table(table: InputTable, source: BoxSource, options: ReadOptions) -> RawBoxes:
    """Parse a table with a row for each box."""
    stated, columns, numbers = found = boxes_in(table)
    is_wanted = _in_split(table, source, options)
    is_left_out = _padding(table) | ~is_wanted
    rows = _rows_with_boxes(table, found, is_left_out)
    track = first_column(table, TRACK_IDS) or (_repeating_ids(table) if source.tracks else None)
    images, image_rows = _images(table, columns, has_tracks=track is not None)
    fields = track_fields(track_numbers(table.text(track, missing="")[rows].tolist())) if track else {}
    if fields and not images.fields:
        images = with_frames_from_names(images)
    if not is_wanted.all():
        kept = np.unique(image_rows[is_wanted])
        images, image_rows = images.take(kept), np.searchsorted(kept, image_rows)
    labels, classes, numbering = _only_class(table, rows, source, options.truth) or _classes(table, rows)
    numbers = numbers.take(rows, axis=0)
    normalised = len(rows) > 0 and not must_be_pixels(numbers).any()
    area = None if source.scored or normalised else table.find(["area"], required=False)

    scores = np.ones(len(rows)) if source.scored else None
    if source.scored and (not source.tracks or first_column(table, SCORES)):
        scores = _scores(table, columns[0], rows, is_left_out)

    def flags(*names: str) -> Array | None:
        column = table.find(names, required=False)
        return None if column is None else table.numbers(column, missing=0)[rows]

    raw = RawBoxes(
        source.path,
        numbers,
        labels,
        image_rows[rows],
        images.replace_unchecked(declared=False, folder=options.images or folder_beside(source.path, images)),
        lambda row: table.place(int(rows[row])),
        box_format=stated or options.box_format,
        layout="stated" if stated else "given" if options.box_format else "assumed",
        usual_format=usual_format(table, found, normalised=normalised),
        normalised=normalised,
        numbering=numbering,
        classes=classes,
        scores=scores,
        areas=_filled(table, area, rows) if area else None,
        crowd=flags("iscrowd", "crowd", "is_group_of"),
        difficult=flags("difficult"),
        fields=fields,
    )
    return _with_corners(raw) if stated == "corners" else _with_angles(raw, table, rows, options.iou_type)


def _repeating_ids(table: InputTable) -> str | None:
    """Return MOT's column `id`, unless it only numbers the rows."""
    column = first_column(table, ["id"]) if first_column(table, FRAMES) else None
    return column if column and len(np.unique(table.text(column, missing=""))) < len(table) else None


def split_column(table: InputTable) -> str | None:
    """Return the column that says of each row whether it is for training or testing."""
    column = first_column(table, ("split", "subset", "set"))
    return column if column and any(map(is_split, set(table.text(column, missing="").tolist()))) else None


def _in_split(table: InputTable, source: BoxSource, options: ReadOptions) -> Array:
    """Return for each row whether it belongs to the split that is read."""
    if (column := split_column(table)) is None:
        return np.ones(len(table), bool)
    texts = table.text(column, missing="")
    split = split_or_all(source, options, list(filter(None, dict.fromkeys(texts.tolist()))))
    return np.ones(len(table), bool) if split is None else texts == split


def _with_corners(raw: RawBoxes) -> RawBoxes:
    corners = raw.boxes.reshape(-1, 4, 2)
    return replace(
        raw,
        boxes=enclosing_boxes(corners),
        box_format="xyxy",
        shapes={"obb": lambda: OrientedBoxes.of(corners, raw.place)},
        held=() if are_upright(corners) else ("obb",),
    )


def _with_angles(raw: RawBoxes, table: InputTable, rows: Array, iou_type: str) -> RawBoxes:
    if (found := angle_column(table, rows)) is None:
        return raw
    column, unit = found
    if raw.box_format == "xyxy" and iou_type != "obb":  # these may be the corners of the upright box
        message = (
            f"{table.path}: {column!r} is not used. With --iou-type obb, it turns each box about its centre."
        )
        decide("angle-unit", "unused", "default", message)
        return raw
    # Beside an angle, x and y are as often the centre as the corner.
    return replace(raw, angles=in_radians(table, column, unit, rows), held=("obb",), usual_format=None)


def _class_columns(table: InputTable) -> list[str]:
    keys = set(map(name_key, CLASSES))
    columns = [column for column in table.columns if name_key(column) in keys]
    if len(columns) < 2:
        return columns
    return [column for column in columns if (table.text(column, missing="") != "").any()] or columns


def _holds_names(column: str) -> bool:
    return name_key(column).endswith("name")


def _padding(table: InputTable) -> Array:
    """Return for each row whether it has the class -1, with which batches of a fixed length are filled up."""
    is_marked, is_bare = np.zeros(len(table), bool), np.ones(len(table), bool)
    for column in _class_columns(table):
        texts, _, codes = distinct(table.text(column, missing=""))
        if not _holds_names(column):  # there, -1 may be a name
            is_marked |= np.isin(texts, _PADDING)[codes]
        is_bare &= np.isin(texts, _PADDING + _NO_CLASS)[codes]
    is_padding = is_marked & is_bare
    if is_padding.any():
        message = (
            f"{table.place(int(is_padding.argmax()))}: rows of class -1 are taken for padding and left out "
            f"({is_padding.sum():,} in all)."
        )
        decide("rows-left-out", "padding", "evidence", message)
    return is_padding


def _rows_with_boxes(table: InputTable, boxes: TableBoxes, is_left_out: Array) -> Array:
    """Return the rows that have a box, and fail if one has only a part of it.

    A row with no box at all names an image without objects.
    """
    if not (is_missing := np.isnan(boxes.numbers)).any():
        return np.flatnonzero(~is_left_out)
    rows = np.flatnonzero(~is_missing.all(axis=1) & ~is_left_out)
    for side, column in enumerate(boxes.columns):
        _require_values(table, column, rows[is_missing[rows, side]])
    return rows


def _require_values(table: InputTable, column: str, empty_rows: Array) -> None:
    if len(empty_rows):
        raise InputError(f"{table.place(int(empty_rows[0]))}: {column!r} has no value")


def _filled(table: InputTable, column: str, rows: Array) -> Array:
    """Return a column's numbers in `rows`, and fail if one is missing."""
    numbers = table.numbers(column, missing=np.nan)[rows]
    _require_values(table, column, rows[np.isnan(numbers)])
    return numbers


def _scores(table: InputTable, box_column: str, rows: Array, is_left_out: Array) -> Array:
    column = table.find(SCORES)
    lacks_box = (table.numbers(column, missing=0) != 0) & ~is_left_out
    lacks_box[rows] = False
    _require_values(table, box_column, np.flatnonzero(lacks_box))
    return _filled(table, column, rows)


def _images(table: InputTable, box_columns: list[str], *, has_tracks: bool) -> tuple[Images, Array]:
    """Return the table's images, and each row's position among them."""
    id_column, name_column = table.find(IMAGE_IDS, required=False), first_column(table, FILE_NAMES)
    name_column = name_column or (None if id_column else first_column(table, VAGUE_IMAGE_NAMES))
    keys = (
        table.labels(id_column)
        if id_column
        else table.text(name_column or table.find(("image_id", *FILE_NAMES)))
    )
    sequence_column, frame_column = first_column(table, SEQUENCES), first_column(table, FRAMES)
    sequences = table.text(sequence_column, missing="") if sequence_column else np.full(len(table), "")
    found, firsts, image_rows = distinct(keys)
    if frame_column == (id_column or name_column) and (sequences != sequences[firsts][image_rows]).any():
        # Each video counts its frames anew, so a frame's number alone does not name an image.
        paths = [f"{video}/{frame}" for video, frame in zip(sequences.tolist(), keys.tolist(), strict=True)]
        found, firsts, image_rows = distinct(np.array(paths))
        id_column = None
    keys = found
    sides = [
        first_column(table, (f"image_{side}", f"img_{side}", f"img_{side[0]}", side))
        for side in ("width", "height")
    ]
    sizes = None
    if all(side and side not in box_columns for side in sides):
        sizes = np.column_stack([table.numbers(str(side), missing=0)[firsts] for side in sides]).clip(min=0)
    if not id_column or (is_text(keys) and not name_column and suffix_of(keys[0]) in IMAGE_SUFFIXES):
        images: Images = file_images(table.path, keys.tolist(), sizes=sizes)
    else:
        names = _paired(table, name_column, id_column, firsts, image_rows) if name_column else None
        images = Images(keys, file_names=names, sizes=sizes)
    is_video = frame_column is not None and (sequence_column or has_tracks)
    if is_video and not is_text(
        frames := as_labels(table.text(str(frame_column), missing="")[firsts].tolist())
    ):
        images = with_frames(images, sequences[firsts].tolist(), frames)
    return images, image_rows


def _paired(
    table: InputTable, column: str, key_column: str, firsts: Array, groups: Array, rows: Array | None = None
) -> list[str]:
    """Return each group's text in `column`, which must be the same on all of the group's `rows`."""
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
    """Fail if a column of class numbers holds a fraction.

    One 2.5 would otherwise turn a column of class numbers into names.
    """
    if (
        _holds_names(column)
        or not is_text(labels)
        or not all(map(_NUMBER.fullmatch, np.unique(labels).tolist()))
    ):
        return
    if broken := [row for row, text in enumerate(labels.tolist()) if _FRACTION.search(text)]:
        raise InputError(f"{table.place(int(rows[broken[0]]))}: {column!r} must be a name or a whole number")


def _stop_on_label_sets(table: InputTable, column: str, labels: Array, rows: Array) -> None:
    # Names of things have spaces: "hot dog" may well stand beside "dog".
    several = is_text(labels) and first_label_set(sorted(set(labels.tolist())))
    if several and not several.replace(" ", "").isalnum():
        message = (
            f"{table.place(int(rows[(labels == several).argmax()]))}: {column!r} is {several!r}, "
            "which seems to list several labels but would be one class. Give each a row of its own."
        )
        stop("several-labels", message)


def _only_class(
    table: InputTable, rows: Array, source: BoxSource, truth: GroundTruth | None
) -> tuple[Array, None, str] | None:
    """Return the labels of a table without classes, if it holds tracks or the truth has just one class."""
    if _class_columns(table):
        return None
    if source.tracks:
        return np.full(len(rows), NO_CLASS if source.scored else 0), None, "id"
    return (
        (truth.classes.ids.repeat(len(rows)), None, "id")
        if truth is not None and len(truth.classes) == 1
        else None
    )


def _classes(table: InputTable, rows: Array) -> tuple[Array, Classes | None, str]:
    """Return the labels, the classes if the table names its numbers, and what those usually are."""
    columns, by_kind = _class_columns(table) or [table.find(CLASSES)], dict[bool, tuple[str, Array]]()
    for column in columns:
        texts, firsts, codes = distinct(table.text(column, missing="").take(rows))
        _require_values(table, column, rows[np.isin(texts, _NO_CLASS)[codes]])
        labels, order = as_labels(texts.tolist()), firsts.argsort()
        _refuse_broken_numbers(table, column, labels[order], rows[firsts[order]])
        _stop_on_label_sets(table, column, labels[order], rows[firsts[order]])
        labels = take_ids(labels, codes)
        are_names = is_text(labels) or _holds_names(column)
        other, earlier = by_kind.setdefault(are_names, (column, labels))
        if not np.array_equal(earlier, labels):
            raise InputError(f"{table.path}: both {other!r} and {column!r} could be the class; rename one")
    if len(by_kind) == 1:
        says_id = any(name_key(column).endswith("id") for column in columns)
        return labels, None, "name" if are_names else "id" if says_id else "id or name"
    (id_column, numbers), (name_column, names) = by_kind[False], by_kind[True]
    if np.array_equal(numbers, names):  # tools that have no names repeat the numbers
        return numbers, None, "id"
    ids, firsts, groups = distinct(numbers)
    classes = Classes(ids, names=_paired(table, name_column, id_column, firsts, groups, rows))
    return numbers, classes.replace_unchecked(declared=False), "id"
