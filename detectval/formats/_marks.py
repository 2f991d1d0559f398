"""The file in which the explorer keeps what the user has said about labels and images.

A mark names its image, class and box, not a row, so it still holds after other labels have been edited.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import msgspec

from detectval._files import PathLike, reading, write_atomically, writing
from detectval._text import printable
from detectval.data import Images
from detectval.data._ids import ABSENT, as_ids, positions
from detectval.errors import InputError

VERSION = 2  # version 1 has only the kinds `wrong` and `missing`, and no optional key

Kind: TypeAlias = Literal["wrong", "missing", "changed", "leaked", "dismissed"]
Coordinate: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
Box: TypeAlias = tuple[Coordinate, Coordinate, Coordinate, Coordinate]  # x, y, width and height
NO_BOX: Box = (0, 0, 0, 0)


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """A verdict on a label, on a box that has none, or on an image and its `copy`."""

    kind: Kind
    image_id: int | str = ""
    file_name: str = ""
    class_name: str = ""
    box: Box = NO_BOX
    copy: str = ""  # the other image of a pair, as its split and its file name
    new_class_name: str | None = None
    new_box: Box | None = None

    @property
    def subject(self) -> tuple[object, ...]:
        """Return what the mark is about. A file holds one mark for each subject."""
        return self.image_id, self.file_name, self.class_name, self.box, self.copy

    @property
    def final_class_name(self) -> str:
        return self.class_name if self.new_class_name is None else self.new_class_name

    @property
    def final_box(self) -> Box:
        return self.new_box or self.box

    def on(self, images: Images, row: int) -> Mark:
        """Return the mark with the id and the file name of this image."""
        image_id = images.ids.item(row)
        file_name = images.file_names[row] if images.file_names else str(image_id)
        return msgspec.structs.replace(self, image_id=image_id, file_name=printable(file_name))


class _Header(msgspec.Struct):
    detectval_marks: int


class _Content(_Header):
    marks: list[Mark]


def read_marks(path: PathLike) -> list[Mark]:
    with reading(path):
        text = Path(path).read_text(encoding="utf-8-sig")
    try:
        if msgspec.json.decode(text, type=_Header).detectval_marks > VERSION:
            raise InputError(f"{path}: was written by a later release of detectval; upgrade to open it")
        return msgspec.json.decode(text, type=_Content).marks
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is not a file of marks ({error}); name another with --marks") from error


class MarkFile:
    """Read anew for each use and locked for each change, so that two explorers keep each other's marks."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.read()  # a file that is not ours must stop the command, before it could be replaced

    def read(self) -> list[Mark]:
        return read_marks(self.path) if os.path.exists(self.path) else []

    def set(self, mark: Mark, images: Images, *, present: bool) -> None:
        """Remove any mark on this subject, under whichever id it was stored, and add this if `present`."""
        from filelock import FileLock

        with writing(self.path), FileLock(f"{os.path.realpath(self.path)}.lock", mode=0o600):
            stored = self.read()
            marks = [
                old
                for old, row in zip(stored, image_rows(stored, images), strict=True)
                if row == ABSENT or old.on(images, row).subject != mark.subject
            ]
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
