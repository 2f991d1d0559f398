"""Flattening what frameworks return, records with nested or parallel lists, to one row for each box."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from detectval._tabular import name_key
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.formats._folders import is_split
from detectval.formats.table.columns import role_of, side_columns

Row: TypeAlias = dict[str, Any]

_MOST_IN_A_ROW = 6  # a box, a score and a class


def flatten(value: object) -> list[Row]:
    """Return a row for each box within a JSON value, with the fields of the records around it.

    A record whose list of boxes is empty gives one row without a box, since it names an image.
    """
    if isinstance(value, dict):
        return _of_record(value)
    if not isinstance(value, list):
        return []
    if len(value) == _MOST_IN_A_ROW and _are_numbers(value) and _is_score(value[4]) and value[5] % 1 == 0:
        return [{"boxes": value[:4], "score": value[4], "class": value[5]}]  # as YOLO's tensors hold them
    parts = [flatten(item) for item in value if isinstance(item, dict | list)]
    if any(map(holds_boxes, parts)) and not all(parts):
        raise InputError(f"item {parts.index([]) + 1} of a list has no box, though others have")
    return [row for rows in parts for row in rows] if value else [{}]


def holds_boxes(rows: list[Row]) -> bool:
    return any(_box_keys(tuple(row)) for row in rows)


def has_one_box(record: Row) -> bool:
    """Return whether a record is a table's row as it stands."""
    keys = _box_keys(tuple(record))
    return bool(keys) and _box_count(record, keys) is None


def images_named(rows: Iterable[Row]) -> set[str]:
    """Return the distinct ways in which the rows name their images."""
    names = (tuple(row[key] for key in _keys_of(tuple(row), "image") if row[key] is not None) for row in rows)
    return {repr(name) for name in names if name}


def _of_record(record: Row) -> list[Row]:
    keys = _box_keys(tuple(key for key, value in record.items() if not _holds_records(value)))
    if keys:
        return _of_boxes(_with_inner_fields(record), keys)
    inner = {key: rows for key, value in record.items() if (rows := flatten(value))}
    holders = [key for key, rows in inner.items() if holds_boxes(rows)]
    if len(inner) == len(record) and (len(holders) > 1 or all(map(_names_an_image, record))):
        return _of_map(inner) or [{}]
    if len(holders) > 1:
        raise InputError(f"both {holders[0]!r} and {holders[1]!r} hold boxes; keep one")
    fields = _with_inner_fields({key: value for key, value in record.items() if key not in holders})
    fields = {_outer_name(key, value): value for key, value in fields.items()}
    if not holders:
        return _spread(fields, []) if inner else []
    rows = inner[holders[0]]
    roles = {role_of(key) for key in rows[0]} & {"class", "score"}
    return _spread({key: value for key, value in fields.items() if role_of(key) not in roles}, rows)


def _of_boxes(record: Row, keys: tuple[str, ...]) -> list[Row]:
    """Return the rows of a record that has a box, a list of boxes, or such a list for each image."""
    if (count := _box_count(record, keys)) is None:
        return [record]
    boxes = record[keys[0]]
    if len(keys) == 1 and any(_box_count({keys[0]: each}, keys) is not None for each in boxes):
        return [row for each in _spread(record, [{}] * count) for row in _of_boxes(each, keys)]
    has_scores = len(keys) == 1 and count and all(len(box) == 5 and _is_score(box[4]) for box in boxes)
    if has_scores and not _keys_of(tuple(record), "score"):  # as MMDetection 2 and MMDeploy append them
        record = record | {keys[0]: [box[:4] for box in boxes], "score": [box[4] for box in boxes]}
    return _spread(record, [{}] * count)


def _of_map(inner: dict[str, list[Row]]) -> list[Row]:
    """Return the rows of a map whose keys are images, or splits."""
    if all(map(is_split, inner)):
        return [{"split": key, **row} for key, rows in inner.items() for row in rows]
    flat = []
    for key, rows in inner.items():
        if len(named := images_named(rows)) > 1:
            raise InputError(f"{key!r} is one of several lists of boxes, and is no image; keep one")
        flat += rows if named else [{"image_id": key, **row} for row in rows]
    return flat


def _spread(fields: Row, rows: list[Row]) -> list[Row]:
    """Give each row the single values among `fields`, and its own item of each list that runs beside them."""
    single = {key: value for key, value in fields.items() if not isinstance(value, list)}
    lists = {key: value for key, value in fields.items() if isinstance(value, list)}
    for key, items in lists.items():
        if len(items) == 1 and role_of(key) == "image":  # a tensor of one id
            single[key] = items[0]
        elif len(items) != len(rows) and role_of(key) in ("class", "score", "box"):
            raise InputError(f"{key!r} has {len(items)} items for {len(rows)} boxes")
    lists = {key: items for key, items in lists.items() if len(items) == len(rows) and role_of(key)}
    if not rows:
        return [{key: value for key, value in single.items() if role_of(key) not in ("class", "score")}]
    return [single | {key: items[at] for key, items in lists.items()} | row for at, row in enumerate(rows)]


def _with_inner_fields(record: Row) -> Row:
    """Return the record with `image: {width: 9}` as `image_width: 9`."""
    fields = {key: value for key, value in record.items() if not isinstance(value, dict)}
    for outer in [key for key in record if key not in fields]:
        fields = {f"{outer}_{key}": value for key, value in record[outer].items()} | fields
    return fields


def _outer_name(key: str, value: object) -> str:
    """Return the name of a field in a record around the boxes, which is an image's record."""
    if name_key(key) in ("width", "height"):
        return f"image_{key}"
    return "image_name" if name_key(key) == "name" and suffix_of(str(value)) in IMAGE_SUFFIXES else key


def _box_count(record: Row, keys: tuple[str, ...]) -> int | None:
    """Return how many boxes a record lists, or None if it has one box and no list of them."""
    value = record[keys[0]]
    if not isinstance(value, list):
        return None
    # Pairs are the corners of one box.
    is_list = len(keys) > 1 or all(isinstance(item, list) and not _is_point(item) for item in value)
    return len(value) if is_list else None


@lru_cache(maxsize=256)
def _box_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return the keys of a box's sides, or else the one key of its list of numbers."""
    sides = side_columns(list(keys))
    return tuple(sides[1]) if sides else _keys_of(keys, "box")[:1]


@lru_cache(maxsize=256)
def _keys_of(keys: tuple[str, ...], role: str) -> tuple[str, ...]:
    return tuple(key for key in keys if role_of(key) == role)


def _holds_records(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, dict)


def _is_point(values: list[Any]) -> bool:
    return len(values) == 2 and _are_numbers(values)


def _is_score(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _names_an_image(key: str) -> bool:
    return key.isdecimal() or suffix_of(key) in IMAGE_SUFFIXES
