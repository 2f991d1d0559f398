"""What the benchmarks' formats share: their folders, ignored regions, and rows without a class."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Images
from detectval.data.internal import IMAGE_SUFFIXES, detector_classes
from detectval.errors import InputError
from detectval.formats._disk.folders import list_files
from detectval.formats._disk.image_files import file_images, with_file_names
from detectval.formats._disk.label_files import label_files
from detectval.formats._disk.source import Source
from detectval.formats._format import Request
from detectval.formats._sheets.sheet import Sheet


def inner(source: Source, *names: str) -> Source:
    """The first subfolder with one of these names, at any depth, that has text files; or else the source."""
    folders = dict.fromkeys(file.rpartition("/")[0] for file in source.files(".txt"))
    found = (each for name in names for each in folders if each.rpartition("/")[2].lower() == name)
    return source.inside(source.path / folder) if (folder := next(found, None)) else source


def text_files(source: Source) -> dict[str, str]:
    """By image: the folder's files, or the one file."""
    return label_files(source.path) if source.is_folder else {source.path.stem: str(source.path)}


def beside(source: Source, *names: str) -> Path | None:
    """The first of these folders that holds images, next to the source's own folder or within it."""
    here = Path(os.path.abspath(source.path if source.is_folder else source.path.parent))
    folders = (base / name for base in (here.parent, here) for name in names)
    return next((folder for folder in folders if list_files(folder, IMAGE_SUFFIXES)), None)


def images_named(source: Source, names: list[str], folder: Path | None) -> Images:
    return with_file_names(file_images(source.path, names, folder=folder))


def with_regions_for_all(sheet: Sheet, is_region: Array) -> Sheet:
    """A crowd absorbs only its own class, so a region that ignores every class is one crowd for each."""
    classes = np.unique(sheet.labels[~is_region]) if sheet.classes is None else sheet.classes.ids
    objects, regions = np.flatnonzero(~is_region), np.flatnonzero(is_region)
    rows = np.concatenate([objects, regions.repeat(len(classes))])
    sheet = replace(sheet, crowd=is_region if sheet.crowd is None else is_region | sheet.crowd)
    labels = np.concatenate([sheet.labels[objects], np.tile(classes, len(regions))])
    return replace(with_rows(sheet, rows), labels=labels)


def with_rows(sheet: Sheet, rows: Array) -> Sheet:
    """Of a sheet of labels that has only boxes."""
    return replace(
        sheet,
        boxes=sheet.boxes[rows],
        labels=sheet.labels[rows],
        image_rows=sheet.image_rows[rows],
        place=lambda row: sheet.place(int(rows[row])),
        crowd=None if sheet.crowd is None else sheet.crowd[rows],
        fields={name: column[rows] for name, column in sheet.fields.items()},
    )


def of_one_class(sheet: Sheet, name: str, request: Request) -> Sheet:
    """Rows that state no class have the benchmark's, unless the user or the truth has just one other."""
    known = request.names if request.truth is None else detector_classes(request.truth)
    if known is not None and len(known) == 1 and known.named:
        name = known.names[0]
    elif request.truth is not None and len(request.truth.classes) > 1 and not request.truth.classes.named:
        raise InputError(
            f"{sheet.path}: its rows have no class, and the ground truth has several without names; "
            "list them with --names FILE"
        )
    if request.truth is not None:
        return replace(
            sheet,
            labels=np.zeros_like(sheet.image_rows),
            classes=Classes([0], names=[name]),
            numbering="index",
        )
    return replace(sheet, labels=np.ones_like(sheet.image_rows), classes=Classes([1], names=[name]))
