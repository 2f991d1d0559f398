"""The usual names of a table's columns, and the boxes in them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._tabular import InputTable, name_key
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.formats._format import UnknownFormatError
from detectval.formats._raw_boxes import fits, must_be_pixels

IMAGE_IDS = ("image_id", "img_id", "frame_id")
FILE_NAMES = (
    "file_name",
    "image",
    "image_name",
    "image_path",
    "image_file",
    "file",
    "file_path",
    "path",
    "img",
    "img_name",
    "img_path",
)
# Beside another column for the image, these mean other things.
VAGUE_IMAGE_NAMES = ("source", "frame", "frame_index", "frame_number")
CLASSES = (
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
TRACK_IDS = ("track_id", "tracker_id", "tracking_id")
FRAMES = ("frame", "frame_index", "frame_number", "frame_id")
SEQUENCES = ("sequence", "sequence_id", "video", "video_id", "video_name")
SCORES = ("score", "scores", "confidence", "conf", "probability", "prob")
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
_CORNERS = (
    tuple((f"{axis}{corner}",) for corner in (1, 2, 3, 4) for axis in "xy"),
    tuple((f"{axis}{corner}",) for corner in (0, 1, 2, 3) for axis in "xy"),
    tuple(
        (f"{axis}{short}", f"{short}{axis}", f"{long}_{axis}", f"{axis}_{long}")
        for short, long in (
            ("tl", "top_left"),
            ("tr", "top_right"),
            ("br", "bottom_right"),
            ("bl", "bottom_left"),
        )
        for axis in "xy"
    ),
)
_NUMBERED_POINT = re.compile("x[0-9]+")
_LISTS = ("bbox", "box", "boxes")
_LISTS_BY_FORMAT = {
    "xyxy": "xyxy",
    "xyxyn": "xyxy",
    "bboxxyxy": "xyxy",
    "xywh": None,  # a corner to COCO, but the centre to Ultralytics
    "xywhn": "cxcywh",
    "cxcywh": "cxcywh",
    "detectionboxes": "yxyx",  # TensorFlow's
    "poly": "corners",
    "corners": "corners",
    "xyxyxyxy": "corners",
}
_NAMES_BY_ROLE = {
    "image": (*IMAGE_IDS, *FILE_NAMES),
    "class": CLASSES,
    "score": SCORES,
    "box": (*_LISTS, *_LISTS_BY_FORMAT),
    "other": (*TRACK_IDS, "iscrowd", "crowd", "difficult", "area"),
}
_ROLES = {name_key(name): role for role, names in _NAMES_BY_ROLE.items() for name in names}
# Other spellings are the usual names with such words added or put in their place.
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_FILLERS = "pred predicted prediction det detected detection object obj bounding data value text tag"
_SYNONYMS = {
    **dict.fromkeys(_FILLERS.split(), ""),
    **dict.fromkeys(("idx", "index", "indices", "ids", "number"), "id"),
    **dict.fromkeys(("classes", "categories", "category", "labels", "label", "cls"), "class"),
    **dict.fromkeys(("confidences", "confs", "probabilities", "probs", *SCORES), "score"),
    **dict.fromkeys(("photo", "picture", "img"), "image"),
    "names": "name",
    **dict.fromkeys(("bboxes", "dets"), "boxes"),
}
_SHORTER = {
    **dict.fromkeys(("box_xyxy", "boxes_xyxy"), "xyxy"),
    **dict.fromkeys(("object", "tag"), "class"),
    "class_score": "score",
    "image_file_name": "file_name",
}
_ROBOFLOW = {"x", "y", "width", "height", "confidence", "class"}
_ANGLES = ("angle", "rotation", "theta", "rot")
# These may as well describe the camera, or the object in three dimensions.
_LIKE_AN_ANGLE = re.compile(r"(?<![a-z])(angle|rotat|theta|orientation|yaw|heading)", re.IGNORECASE)
_CELLS_SAMPLED = 1000
_SEVERAL_BOXES = re.compile(r"[\[(]\s*(?:[-+.\deE]+[,\s]+){3}[-+.\deE]+\s*[\])][,\s]*[\[(]")
_ENTRY = re.compile(r"""["']?(\w+)["']?\s*:\s*(?:np\.\w+\()?([-+.\w]+)""")


class TableBoxes(NamedTuple):
    """The numbers of a table's boxes, and the columns that hold them."""

    box_format: str | None  # "corners" for four of them; None if the names leave it open
    columns: list[str]
    numbers: Array  # NaN in a row that has no box


def are_box_columns(names: Collection[str], *, with_image: bool = True) -> bool:
    """Return whether these name a box, a class or a score, and an image."""
    roles = set(map(role_of, names))
    has_image = "image" in roles or not set(map(name_key, names)).isdisjoint(map(name_key, VAGUE_IMAGE_NAMES))
    has_box = "box" in roles or side_columns(list(names)) is not None
    return has_box and bool(roles & {"class", "score"}) and (has_image or not with_image)


@lru_cache(maxsize=1024)
def _usual_name(name: str) -> str:
    """Return the usual spelling of a column's name, such as `class_id` for `predLabelIndex`."""
    words = [_SYNONYMS.get(word.lower(), word.lower()) for word in _WORD.findall(name)]
    usual = "_".join(dict.fromkeys(filter(None, words)))
    usual = _SHORTER.get(usual or name.lower(), usual)
    return usual if name_key(name) not in _ROLES and name_key(usual) in _ROLES else name


def role_of(name: str) -> str | None:
    """Return what a column of this name holds: "image", "class", "score", "box", "other" or None."""
    if _is_side(name):
        return "other"
    return _ROLES.get(name_key(_usual_name(name)))


@lru_cache(maxsize=1024)
def _is_side(name: str) -> bool:
    key = name_key(name).removeprefix("bbox").removeprefix("box")
    return any(key == name_key(side) for _, sides in _BOX_COLUMNS for each in sides for side in each)


def with_usual_names(table: InputTable) -> InputTable:
    """Return the table with other spellings mended, for each role that no column has by its own name.

    Failing any name for the image, the only column of image files is taken.
    """
    filled = {_ROLES.get(name_key(name)) for name in table.columns}
    names = [name if role_of(name) in filled else _usual_name(name) for name in table.columns]
    if len(table) and "image" not in map(role_of, names):
        first = table.records(1)[0]
        files = [name for name, cell in first.items() if suffix_of(str(cell).strip()) in IMAGE_SUFFIXES]
        if len(files) == 1 and name_key(files[0]) not in map(name_key, VAGUE_IMAGE_NAMES):
            names[table.columns.index(files[0])] = "file_name"
    for old, new in zip(table.columns, names, strict=True):
        if old != new:
            decide("column", f"{old}={new}", "evidence")
    return table.renamed(names)


def usual_format(table: InputTable, boxes: TableBoxes, *, normalised: bool) -> str | None:
    """Return what the writers of such columns mean by four numbers, if the names leave it open."""
    column, numbers = name_key(boxes.columns[0]), boxes.numbers
    if set(table.columns) >= _ROBOFLOW and first_column(table, ("class_id", "detection_id", "inference_id")):
        return "cxcywh"
    if column.endswith("boxes") and fits(
        int((numbers[:, 2:4] < numbers[:, :2]).any(axis=1).sum()), len(numbers)
    ):
        return None if normalised else "xyxy"  # as in torchvision, MMDetection and Transformers
    return None if normalised or column == "xywh" else "xywh"


def first_column(table: InputTable, names: Iterable[str]) -> str | None:
    """Return the column with the earliest of `names`."""
    return next(filter(None, (table.find([name], required=False) for name in names)), None)


def side_columns(names: list[str]) -> tuple[str | None, list[str]] | None:
    """Return the box format and the columns of the box's sides, if the names include a full set."""
    by_key = {name_key(name): name for name in names}
    if sum(_NUMBERED_POINT.fullmatch(key) is not None for key in by_key) not in (0, 1, 2, 4):
        by_key = {
            key: name for key, name in by_key.items() if not _NUMBERED_POINT.fullmatch(key)
        }  # landmarks
    for box_format, sides in (*(("corners", each) for each in _CORNERS), *_BOX_COLUMNS):
        # Beside `box_width`, a bare `width` is the image's.
        spellings = (
            [name_key(start + name) for start in ("bbox", "box", "") for name in each] for each in sides
        )
        found = [next((by_key[key] for key in keys if key in by_key), None) for keys in spellings]
        if all(found):
            return box_format, list(filter(None, found))
    return None


def boxes_in(table: InputTable) -> TableBoxes:
    """Return the table's boxes, from a column for each side or from one column of lists."""
    if sides := side_columns(list(table.columns)):
        columns = [table.find([name]) for name in sides[1]]
        numbers = np.column_stack([table.numbers(column, missing=np.nan) for column in columns])
        return TableBoxes(sides[0], columns, numbers)
    column = table.find(_LISTS, required=False) or first_column(table, _LISTS_BY_FORMAT)
    if column is None:
        raise UnknownFormatError(
            f"{table.path}: has no columns for the box, such as xmin, ymin, xmax, ymax, or x, y, w, h, or a "
            f"list called bbox. Its columns are {table.listing()}"
        )
    cells = table.text(column, missing="")
    if len(cells) and max(cells[:_CELLS_SAMPLED].tolist(), key=len).startswith("{"):
        return _boxes_in_maps(table, column, cells.tolist())
    for row, cell in enumerate(cells[:_CELLS_SAMPLED].tolist()):
        if _SEVERAL_BOXES.search(cell):
            raise InputError(
                f"{table.place(row)}: {column!r} holds several boxes; write its lists as JSON, or give each "
                "box a row of its own"
            )
    numbers = table.vectors(column, missing=np.nan) if len(table) else np.empty((0, 4))
    stated = "corners" if numbers.shape[1] == 8 else _LISTS_BY_FORMAT.get(name_key(column))
    if numbers.shape[1] != (8 if stated == "corners" else 4):
        raise InputError(f"{table.place(0)}: {column!r} must hold four numbers, or four corners")
    if stated == "yxyx":  # in pixels, somebody has converted them
        stated, numbers = (
            (None, numbers)
            if must_be_pixels(np.nan_to_num(numbers)).any()
            else ("xyxy", numbers[:, [1, 0, 3, 2]])
        )
    return TableBoxes(stated, [column], numbers)


def _boxes_in_maps(table: InputTable, column: str, cells: list[str]) -> TableBoxes:
    """Return the boxes in cells such as {'x1': 3.0, 'y1': 5.0, ...}, as in Ultralytics' data frames."""
    maps = [dict(_ENTRY.findall(cell)) for cell in cells]
    stated, keys = side_columns(list(next(filter(None, maps), {}))) or (None, ["x1", "y1", "x2", "y2"])
    numbers = np.full((len(cells), len(keys)), np.nan)
    for row in np.flatnonzero(list(map(bool, cells))).tolist():
        try:
            numbers[row] = np.asarray_chkfinite([maps[row][key] for key in keys], np.float64)
        except (KeyError, ValueError):
            raise InputError(
                f"{table.place(row)}: {column!r} must give numbers for {', '.join(keys)}"
            ) from None
    return TableBoxes(stated, [column], numbers)


def angle_column(table: InputTable, rows: Array) -> tuple[str, str] | None:
    """Return the column of angles and the unit in its name, if any of `rows` is rotated."""
    for unit in ("degrees", "deg", "radians", "rad", ""):
        endings = (unit, f"({unit})", f"[{unit}]")
        names = ["".join(parts) for parts in product(("", "bbox", "box"), _ANGLES, endings)]
        names += [unit] if unit else []
        # Ultralytics calls them x, y, w, h and r.
        is_xywhr = not unit and {"w", "h"} <= set(table.columns) and not {"g", "b"} <= set(table.columns)
        if column := first_column(table, names + ["r"] * is_xywhr):
            break
    else:
        if like := [name for name in table.columns if _LIKE_AN_ANGLE.search(name)]:
            message = (
                f"{table.path}: {like[0]!r} is not used. If it turns the boxes, call the column angle_deg "
                "or angle_rad."
            )
            decide("angle-unit", "unused", "default", message)
        return None
    return (column, unit) if table.numbers(column, missing=0)[rows].any() else None


def in_radians(table: InputTable, column: str, unit: str, rows: Array) -> Array:
    """Return the angles of `rows` in radians. If the name gives no unit, the values decide."""
    angles = table.numbers(column, missing=0)[rows]
    if not unit and np.abs(angles).max() <= 2 * np.pi:
        unit = "degrees" if (angles % 1 == 0).all() else "radians"
        message = (
            f"{table.path}: {column!r} was taken to be in {unit}, clockwise. Confirm it by calling the "
            f"column angle_{unit[:3]}, or else call it angle_{'rad' if unit == 'degrees' else 'deg'}."
        )
        decide("angle-unit", unit, "evidence", message)
    else:
        decide(
            "angle-unit", "radians" if unit.startswith("rad") else "degrees", "file" if unit else "evidence"
        )
    return angles if unit.startswith("rad") else np.radians(angles)
