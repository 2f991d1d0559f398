"""What a format is given and what it must do: the source, the options, and the base class."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from detectval._decisions import decide
from detectval._files import json_encoding, reading, text_encoding
from detectval.data import Classes, GroundTruth
from detectval.data._file_names import suffix_of
from detectval.errors import InputError
from detectval.formats._folders import (
    ALL_SPLITS,
    chosen_split,
    is_auxiliary,
    list_files,
    matching_splits,
)
from detectval.formats._raw_boxes import RawBoxes, Results

_HEAD_BYTES = 1 << 16
_JSON_KEY = re.compile(r'"([^"\\]{1,80})"\s*:')


@dataclass(frozen=True)
class BoxSource:
    """A file, folder or data frame to read, with cached samples by which a format recognises it."""

    path: Path
    scored: bool  # whether detections are wanted, or ground truth
    frame: Any = None  # a data frame, or COCO's dicts, in place of a file
    tracks: bool = False  # whether a tracker is to be scored, whose rows need no score and no class

    @property
    def content(self) -> Any:
        """The path or the data frame, as `read_table` takes it."""
        return self.path if self.frame is None else self.frame

    @cached_property
    def is_folder(self) -> bool:
        return self.frame is None and self.path.is_dir()

    @cached_property
    def suffix(self) -> str:
        """The suffix in lower case, without `.gz`. A folder has none."""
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

            with suppress(zlib.error):  # the reader reports that fault
                start = zlib.decompressobj(wbits=31).decompress(start, _HEAD_BYTES)
        encoding = json_encoding(start) if self.suffix in (".json", ".jsonl", ".ndjson") else text_encoding()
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

    def has_json_key(self, key: str) -> bool:
        """Return whether the key is among `json_keys`, without listing them all."""
        return self.head.startswith(("[", "{")) and re.search(rf'"{key}"\s*:', self.head) is not None

    def files(self, *suffixes: str) -> list[str]:
        """Return the folder's files at any depth, or those of these kinds, as sorted relative paths."""
        if suffixes not in self._listed:
            self._listed[suffixes] = [name for name in self._listed[()] if name.lower().endswith(suffixes)]
        return list(self._listed[suffixes])

    def sample(self, suffix: str) -> BoxSource:
        """Return the folder's first file of this kind that has content, or else the source itself."""
        for name in self.files(suffix):
            if not is_auxiliary(name):
                with suppress(OSError):
                    if os.path.getsize(self.path / name) > len("[ ]\r\n"):
                        return self.inside(self.path / name)
        return self

    def inside(self, path: Path) -> BoxSource:
        """Return a file or folder within this one, whose samples are cached too."""
        return self._inside.setdefault(path, BoxSource(path, self.scored, tracks=self.tracks))

    @cached_property
    def _listed(self) -> dict[tuple[str, ...], list[str]]:
        return {(): list_files(self.path) if self.is_folder else []}

    @cached_property
    def _inside(self) -> dict[Path, BoxSource]:
        return {}


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about how to read, as the two public readers take it."""

    iou_type: str = "bbox"
    box_format: str | None = None
    names: Classes | None = None
    # For ground truth:
    split: str | None = None
    images: Path | None = None
    video: Path | None = None  # in the place of `images`
    first_frame: int | None = None
    skip_unreadable: bool = False
    default_box_format: str | None = None  # holds only where neither the file nor its boxes say
    has_image_labels: bool = False  # whether Open Images' other files come with it
    # For detections:
    class_ids: str | None = None
    score_column: str | None = None
    truth: GroundTruth | None = None
    frame_offset: int | None = None


class UnknownFormatError(InputError):
    """Raised if a file is not of the format that was tried. The list of formats is added to the message."""


class Written(NamedTuple):
    """Where a data set was written, and how many objects it holds."""

    path: Path
    objects: int


class Format:
    """A file format. Each subclass is a module of this package, and is listed in FORMATS."""

    title: str  # how messages name it
    holds_truth = True
    holds_detections = False
    iou_types: tuple[str, ...] = ("bbox",)  # the shapes that it can write, those that it prefers first
    shapes_at_once = 3  # how many of them one object can have

    def recognises(self, source: BoxSource) -> bool:
        """Return whether the content shows this format and no other."""
        raise NotImplementedError

    def may_be(self, source: BoxSource) -> bool:
        """Return whether to try this format, if none recognises the source."""
        return False

    def has_splits(self, source: BoxSource) -> bool:
        """Return whether `read` applies `options.split` itself. If not, a split is a subfolder or a file."""
        return False

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes | GroundTruth | Results:
        """Parse the source. All formats but COCO give RawBoxes, with scores if `source.scored`."""
        raise NotImplementedError

    def extras(self, source: BoxSource, truth: GroundTruth) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the IoU types that the source has shapes for, and words for what else `truth` lacks."""
        return truth.origin.shapes, truth.origin.unread

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        """Write a truth that declares all its classes, and warn of all that the format cannot hold."""
        raise NotImplementedError


def split_or_all(source: BoxSource, options: ReadOptions, splits: Collection[str]) -> str | None:
    """Return and record the split to read, or None for everything, in a format that can be read whole.

    Detections that have splits too are cut down to the truth's.
    """
    if source.scored:
        decisions = () if options.truth is None else options.truth.reading
        of_truth = next((each.answer for each in decisions if each.question == "split"), None)
        if of_truth is None or len(splits) < 2 or len(same := matching_splits(splits, of_truth)) != 1:
            return None
        decide("detections-split", same[0], "evidence", f"Of the detections too, only {same[0]} is read.")
        return same[0]
    if options.split == ALL_SPLITS and ALL_SPLITS not in splits:
        decide("split", ALL_SPLITS, "user")
        return None
    if options.split is None and len(splits) < 2 and not matching_splits(splits, "val"):
        if splits:
            decide("split", ALL_SPLITS, "file")
        return None
    return chosen_split(source.path, splits, options.split, f", or pass --split {ALL_SPLITS}")
