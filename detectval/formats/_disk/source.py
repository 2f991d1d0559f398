"""A path that is to be read, and the glances at it by which a format knows its own."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from detectval._files import json_encoding, reading, text_encoding
from detectval.data.internal import suffix_of
from detectval.formats._disk.folders import list_files
from detectval.formats._disk.names import is_names_file

_HEAD_BYTES = 1 << 16
_JSON_KEY = re.compile(r'"([^"\\]{1,80})"\s*:')
_NOTES = re.compile(r"(readme|licen[cs]e)(\..*)?\.txt", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """Each glance is taken once, however many formats ask for it."""

    path: Path
    scored: bool  # whether detections are wanted, or ground truth
    frame: Any = None  # a data frame, or COCO's dicts, in place of a file

    @property
    def content(self) -> Any:
        """What the reader of tables takes."""
        return self.path if self.frame is None else self.frame

    @cached_property
    def is_folder(self) -> bool:
        return self.frame is None and self.path.is_dir()

    @cached_property
    def suffix(self) -> str:
        """In lower case, and that of the content if the file is compressed. A folder has none."""
        if self.frame is not None:
            return ".csv"
        return "" if self.is_folder else suffix_of(self.path.name.lower().removesuffix(".gz"))

    @cached_property
    def head(self) -> str:
        """The start of the text. It is empty for a folder, and for a pipe, which can be read only once."""
        if self.frame is not None:
            return ",".join(map(str, getattr(self.frame, "column_names", self.frame.columns)))
        if not self.path.is_file():
            return ""
        with reading(self.path), open(self.path, "rb") as file:
            start = file.read(_HEAD_BYTES)
        if start.startswith(b"\x1f\x8b"):
            import zlib

            with suppress(zlib.error):  # the reader words that fault
                start = zlib.decompressobj(wbits=31).decompress(start, _HEAD_BYTES)
        encoding = json_encoding(start) if self.suffix == ".json" else text_encoding()
        return start.decode(encoding, "replace").lstrip()

    @cached_property
    def lines(self) -> list[str]:
        """The first lines that are not blank, stripped."""
        lines = self.head.splitlines()
        whole = lines[:-1] if len(self.head) > _HEAD_BYTES // 4 and len(lines) > 1 else lines
        return list(filter(None, map(str.strip, whole)))

    @cached_property
    def json_keys(self) -> frozenset[str]:
        """The keys, at any depth, near the start of a JSON file."""
        return frozenset(_JSON_KEY.findall(self.head) if self.head.startswith(("[", "{")) else ())

    def files(self, *suffixes: str) -> list[str]:
        """The folder's files at any depth, or those of these kinds, as sorted relative paths."""
        return [name for name in self._all_files if not suffixes or suffix_of(name) in suffixes]

    def sample(self, suffix: str) -> Source:
        """A file that shows what a folder holds: the first of its kind with content. A file is its own."""
        for name in self.files(suffix):
            if not is_companion(name):
                with suppress(OSError):
                    if os.path.getsize(self.path / name) > len("[ ]\r\n"):
                        return self.inside(self.path / name)
        return self

    def inside(self, path: Path) -> Source:
        return self._inside.setdefault(path, Source(path, self.scored))

    @cached_property
    def _all_files(self) -> list[str]:
        return list_files(self.path) if self.is_folder else []

    @cached_property
    def _inside(self) -> dict[Path, Source]:
        return {}


def is_companion(name: str) -> bool:
    """Whether the file is called like one that only comes with labels: a note, or a list of names."""
    own_name = name.rpartition("/")[2]
    return is_names_file(own_name) or is_note(own_name)


def is_note(file_name: str) -> bool:
    return _NOTES.fullmatch(file_name) is not None
