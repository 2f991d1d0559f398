"""The table of formats, and finding the one that a path holds."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from pathlib import Path

from detectval.errors import InputError
from detectval.io._disk.folders import list_files
from detectval.io._disk.source import Source
from detectval.io._format import Format

# Each is a module of this folder that defines FORMAT. They are asked in this order, and imported only then,
# so that a COCO file waits for no other.
FORMATS = (
    "coco",
    "cvat",
    "voc",
    "yolo",
    "table",
)
_WHOLE_SET_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".csv", ".tsv", ".parquet", ".pq")


def format_named(name: str) -> Format:
    member: Format = importlib.import_module(f"{__name__}.{name}").FORMAT
    return member


def recognise(path: Path, *, scored: bool) -> tuple[Format, Source]:
    """The format, and what to read: a folder that holds just one file of a whole set stands for that."""
    if not os.path.exists(path):
        raise InputError(f"{path}: cannot be read: No such file or directory")
    source = Source(path, scored)
    if member := next(_candidates(source), None):
        return member, source
    if not source.is_folder:
        raise InputError(f"{path}: is in no known format. {what_is_read(scored=scored)}")
    whole = list_files(path, _WHOLE_SET_SUFFIXES, deep=False)
    if len(whole) == 1:
        return recognise(path / whole[0], scored=scored)
    if whole:
        raise InputError(f"{path}: holds no .txt or .xml files; name one of its files, such as {whole[0]}")
    if scored and any(not name.startswith(".") for name in os.listdir(path)):
        raise InputError(f"{path}: holds no detections: no .txt, .xml, .json or table file")
    # A folder of images, or the empty output of a detector that found nothing.
    return format_named("yolo"), source


def _candidates(source: Source) -> Iterator[Format]:
    yield from (member for member in map(format_named, FORMATS) if member.recognises(source))
    yield from (member for member in map(format_named, FORMATS) if member.may_be(source))


def what_is_read(*, scored: bool) -> str:
    members = map(format_named, FORMATS)
    titles = [each.title for each in members if (each.holds_detections if scored else each.holds_truth)]
    return f"{'Detections are' if scored else 'Ground truth is'} read from: {'; '.join(titles)}."
