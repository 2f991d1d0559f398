"""Labels that the user has found wrong or missing, kept in a file of their own.

A mark names its image, class and box, not a row, so it still holds after other labels have been edited.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from filelock import FileLock

from detectval._files import PathLike, reading, write_atomically, writing
from detectval._text import printable
from detectval.data import Images
from detectval.data._ids import ABSENT, as_ids, positions
from detectval.errors import InputError

VERSION = 1

Kind: TypeAlias = Literal["wrong", "missing"]
Box: TypeAlias = tuple[float, float, float, float]  # x, y, width and height


class Mark(msgspec.Struct, frozen=True):
    kind: Kind
    image_id: int | str
    file_name: str
    class_name: str
    box: Box


class _Header(msgspec.Struct):
    detectval_marks: int


class _Content(_Header):
    marks: list[Mark]


class MarkFile:
    """Read anew for each use and locked for each change, so that two explorers keep each other's marks."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.read()  # a file that is not ours must stop the command, before it could be replaced

    def read(self) -> list[Mark]:
        if not os.path.exists(self.path):
            return []
        with reading(self.path):
            text = self.path.read_text(encoding="utf-8-sig")
        try:
            if msgspec.json.decode(text, type=_Header).detectval_marks > VERSION:
                raise InputError(
                    f"{self.path}: was written by a later release of detectval; upgrade to open it"
                )
            return msgspec.json.decode(text, type=_Content).marks
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.path}: is not a file of marks ({error}); name another with --marks"
            ) from error

    def set(self, mark: Mark, images: Images, *, present: bool) -> None:
        """Add a mark on one of `images`, or remove it, under whichever id it was stored."""
        with writing(self.path), FileLock(f"{os.path.realpath(self.path)}.lock", mode=0o600):
            stored = self.read()
            marks = [old for old, new in zip(stored, renumbered(stored, images), strict=True) if new != mark]
            content = msgspec.json.encode(_Content(VERSION, marks + [mark] * present))
            write_atomically(self.path, msgspec.json.format(content, indent=1), update=True, private=True)


def image_rows(marks: Sequence[Mark], images: Images) -> list[int]:
    """Return the row of each mark's image, or ABSENT.

    The file name decides, since labelling tools number the images anew in each export. The id serves
    among images of one name, and where the mark or the images have no name.
    """
    by_id = positions(as_ids([mark.image_id for mark in marks], "marks"), images.ids).tolist()
    if not marks or not images.file_names:
        return by_id
    by_name = defaultdict(list)
    for row, name in enumerate(images.file_names):
        by_name[printable(name)].append(row)

    def row_of(mark: Mark, row_by_id: int) -> int:
        named = by_name[mark.file_name]
        if len(named) == 1:
            return named[0]
        return row_by_id if row_by_id in named or mark.file_name == str(mark.image_id) else ABSENT

    return list(map(row_of, marks, by_id))


def renumbered(marks: Sequence[Mark], images: Images) -> list[Mark]:
    """Return the marks, with the id and the name that `images` now give to each one's image."""
    return [
        mark if row == ABSENT else mark_on(images, row, mark.kind, mark.class_name, mark.box)
        for mark, row in zip(marks, image_rows(marks, images), strict=True)
    ]


def mark_on(images: Images, row: int, kind: Kind, class_name: str, box: Box) -> Mark:
    image_id = images.ids.item(row)
    file_name = images.file_names[row] if images.file_names else str(image_id)
    return Mark(kind, image_id, printable(file_name), class_name, box)
