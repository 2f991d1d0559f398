"""Labels that the user has found wrong or missing, kept in a file of their own.

A mark names its image, class and box, not a row, so it still holds after other labels have been edited.
"""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Literal

import msgspec

from detectval._files import PathLike, reading, write_atomically
from detectval.errors import InputError

VERSION = 1


class Mark(msgspec.Struct, frozen=True):
    kind: Literal["wrong", "missing"]
    image_id: int | str
    file_name: str
    class_name: str
    box: tuple[float, float, float, float]  # x, y, width and height


class _Header(msgspec.Struct):
    detectval_marks: int


class _Content(_Header):
    marks: list[Mark]


class MarkFile:
    """Read anew for each use, so that two explorers on one data set keep each other's marks."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._changing = threading.Lock()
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

    def set(self, mark: Mark, *, present: bool) -> None:
        with self._changing:
            marks = [each for each in self.read() if each != mark] + [mark] * present
            content = msgspec.json.format(msgspec.json.encode(_Content(VERSION, marks)), indent=1)
            write_atomically(self.path, content, update=True, private=True)
