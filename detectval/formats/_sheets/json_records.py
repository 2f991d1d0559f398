"""JSON that is a list of records, a record a line, or a folder with a file for each image."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from detectval.data import Classes
from detectval.data.internal import composed
from detectval.errors import InputError
from detectval.formats._disk.source import Source, is_companion
from detectval.formats._json import parse, read_bytes
from detectval.formats._sheets.sheet import Sheet

Record = TypeVar("Record")
_FILES_GLIMPSED = 3  # the first may be a tool's settings
_EMPTY = len("[ ]\r\n")


def keys_in(source: Source) -> frozenset[str]:
    """Those near the start of the file, or of a folder's first files. A converted set has none.

    Such a set keeps a tool's files beside the labels that are trained on, and those are the ones meant.
    """
    if not source.is_folder or not (names := source.files(".json")):
        return source.json_keys
    stems = {Path(name).stem for name in names}
    if any(Path(name).stem in stems and not is_companion(name) for name in source.files(".txt", ".xml")):
        return frozenset()
    glimpsed = islice(filter(has_content, json_files(source)), _FILES_GLIMPSED)
    return frozenset(key for file in glimpsed for key in source.inside(file).json_keys)


def has_content(file: Path) -> bool:
    return os.path.isfile(file) and os.path.getsize(file) > _EMPTY


def json_files(source: Source) -> list[Path]:
    return [source.path / name for name in source.files(".json")] if source.is_folder else [source.path]


def values_in(file: Path, content: bytes | None = None) -> list[Any]:
    """The items of the file's list, or else its one value or the values of its lines."""
    values = parse(file, read_bytes(file) if content is None else content)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def typed(place: object, value: Any, kind: type[Record]) -> Record:
    """Numbers that are written as text are taken as numbers."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = re.sub(r" - at `\$\.?(.*)`$", r" (at \1)", str(error))
        raise InputError(f"{place}: {cause}") from error


def records_in(file: Path, kind: type[Record]) -> list[tuple[str, Record]]:
    """Each after its place."""
    places = ((f"{file}: record {index}", value) for index, value in enumerate(values_in(file)))
    return [(place, typed(place, value, kind)) for place, value in places]


def with_class_names(sheet: Sheet, names: list[str | None]) -> Sheet:
    """For a detector's rows, whose labels are its class numbers, and which each repeat their class's name."""
    sheet, known = replace(sheet, numbering="index"), dict[int, str]()
    if not names or None in names:
        return sheet
    plain = (composed(str(name).strip()) for name in names)
    for row, (number, name) in enumerate(zip(sheet.labels.tolist(), plain, strict=True)):
        if known.setdefault(number, name) != name:
            raise InputError(
                f"{sheet.place(row)}: the class {number} is {name!r} here, but was {known[number]!r}"
            )
    if all(name in (str(number), f"class{number}") for number, name in known.items()):
        return sheet  # a model that has no names repeats the numbers
    classes = Classes(np.array(list(known)), names=list(known.values()))
    return replace(sheet, classes=classes.replace_unchecked(declared=False))
