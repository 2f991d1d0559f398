"""The one schema of COCO's annotations and results, and their values as columns, not yet interpreted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.errors import InputError
from detectval.formats._scanner import Column, Form

SCHEMA = {
    "image_id": Form.LABEL,
    "category_id": Form.LABEL,
    "bbox": Form.LIST,
    "score": Form.NUMBER,
    "area": Form.NUMBER,
    "iscrowd": Form.FLAG,
    "id": Form.LABEL,
    "ignore": Form.FLAG,
    "segmentation": Form.RINGS,  # or run lengths; the values of its column are Masks
    "keypoints": Form.LIST,
    "num_keypoints": Form.NUMBER,
    "category_name": Form.LABEL,  # from SAHI
    "poly": Form.LIST,  # from Ultralytics: four corners
    "rbox": Form.LIST,  # from Ultralytics: centre, size and radians
    "attributes.rotation": Form.NUMBER,  # from CVAT: degrees clockwise, by which bbox is yet to be turned
}


@dataclass(frozen=True)
class Annotations:
    """`columns` has those of the wanted keys that occur. Errors name the record."""

    count: int
    columns: Mapping[str, Column]
    record_name: str  # has {} for the record's number

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def name(self, row: int) -> str:
        return self.record_name.format(row)

    def located(self, path: PathLike) -> Annotations:
        """With masks that name their file and record, should they turn out to be damaged."""
        if not self.is_complete("segmentation"):
            return self
        column = self.columns["segmentation"]
        masks = column.values.found_at(partial(f"{{0}}: {self.record_name.format('{1}')}".format, path))
        return replace(self, columns={**self.columns, "segmentation": column._replace(values=masks)})

    def has(self, key: str) -> Array:
        """By record, whether it has a value under this key."""
        column = self.columns.get(key)
        held = np.zeros(self.count, bool)
        if column is not None:
            held[slice(None) if column.rows is None else column.rows] = True
        return held

    def is_complete(self, key: str) -> bool:
        return key in self.columns and self.columns[key].rows is None

    def required(self, key: str) -> Column:
        if not self.is_complete(key):
            lacking = np.flatnonzero(~self.has(key))
            raise InputError(
                f"{self.name(lacking[0])} has no {key} (it is missing from {len(lacking):,} of "
                f"{self.count:,})"
            )
        return self.columns[key]

    def numbers(self, key: str, default: float = np.nan) -> Array:
        return self.lists(key, 1, default).reshape(-1)

    def lists(self, key: str, length: int, default: float = np.nan) -> Array:
        """(records, length). A record without the key gets `default`."""
        values, lengths, rows = self.columns.get(key) or (np.empty(0), length, np.empty(0, np.intp))
        if len(values) and len(odd := np.flatnonzero(np.atleast_1d(lengths) != length)):
            row, found = odd[0] if rows is None else rows[odd[0]], np.atleast_1d(lengths)[odd[0]]
            raise InputError(f"{self.name(row)}: {key} must be a list of length {length}, but has {found}")
        if rows is None:
            return values.reshape(self.count, length)
        filled = np.full((self.count, length), default, np.float64)
        filled[rows] = values.reshape(len(rows), length)
        return filled
