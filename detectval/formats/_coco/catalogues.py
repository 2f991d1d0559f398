"""The `images` and `categories` of a data set."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Images
from detectval.data.internal import as_ids
from detectval.errors import InputError
from detectval.formats._coco.from_dicts import require_dicts

_CLASS_FIELDS = ("supercategory", "frequency", "keypoints", "skeleton")


def to_images(records: Any) -> Images:
    """Other keys become `fields`, among them LVIS's lists of negative and not exhaustive categories."""
    fields = _fields(records, "images")
    ids, names = fields.pop("id"), fields.pop("file_name", None)
    if names is None and "coco_url" in fields:
        # LVIS names an image only so. It draws on two of COCO's folders, so the folder is part of the name.
        names = [url and "/".join(str(url).split("/")[-2:]) for url in fields["coco_url"]]
    sizes = [_sides(fields.get(side, [0] * len(ids)), side) for side in ("width", "height")]
    return Images(
        as_ids(ids, "images"),
        file_names=["" if name is None else name for name in names] if names else None,
        sizes=np.column_stack(sizes),
        fields=fields,
    )


def is_lvis(images: Images) -> bool:
    """Under LVIS's rules, unlike COCO's, an object's `ignore` has an effect."""
    return "not_exhaustive_category_ids" in images.fields


def to_classes(records: Any) -> Classes:
    fields = _fields(records, "categories")
    ids, names = fields["id"], fields.get("name", [None] * len(records))
    if odd := [row for row, name in enumerate(names) if isinstance(name, list | dict)]:
        raise InputError(f"categories[{odd[0]}]: name must be text, not {names[odd[0]]!r:.60}")
    # A category that is listed twice alike is still one category.
    pairs = zip(as_ids(ids, "categories").tolist(), names, strict=True)
    rows = {pair: row for row, pair in enumerate(pairs)}
    shown = [str(class_id if name is None else name) for class_id, name in rows]
    return Classes(
        [class_id for class_id, _ in rows],
        names=shown if any(name is not None for name in names) else None,
        fields={key: [fields[key][row] for row in rows.values()] for key in _CLASS_FIELDS if key in fields},
    )


def _fields(records: Any, section: str) -> dict[str, list[Any]]:
    """Every key's values, with None for a record that lacks it. All have an id."""
    if not isinstance(records, list | tuple):
        raise InputError(f"`{section}` must be a list, not {records!r:.60}")
    require_dicts(records, section + "[{}]")
    fields = _uniform_fields(records) or {
        key: [record.get(key) for record in records]
        for key in dict.fromkeys(chain(["id"], chain.from_iterable(records)))
    }
    if None in fields["id"]:
        raise InputError(f"{section}[{fields['id'].index(None)}] has no id")
    return fields


def _uniform_fields(records: Sequence[Any]) -> dict[str, list[Any]] | None:
    """The quick way, for records that all have the same keys."""
    if len(set(map(len, records))) == 1:
        with suppress(KeyError):
            return {key: list(map(itemgetter(key), records)) for key in dict.fromkeys(["id", *records[0]])}
    return None


def _sides(values: list[Any], side: str) -> Array:
    try:
        sides = np.fromiter([value or 0 for value in values], np.float64, len(values))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"images: {side} must be a number: {error}") from error
    return np.where(np.isfinite(sides) & (sides > 0), sides, 0)  # tools write -1 or NaN for unknown
