"""Results as the VOC devkit takes them, and as Darknet and Detectron2 write them: a file for each class."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.data._lists import normalise_name
from detectval.errors import InputError
from detectval.formats._benchmarks import RowSchema, first_row
from detectval.formats._folders import is_auxiliary
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._images import file_images
from detectval.formats._names import as_labels
from detectval.formats._raw_boxes import RawBoxes, is_fraction

_ROW = RowSchema("an image, a score and two corners", [5], named=True)
# As in comp4_det_test_cat.txt. DOTA's upright boxes have the same rows.
_FILE = re.compile(r"(?:(?:comp[0-9].*?_)?det_[^_]+|Task2)_(.+)\.txt", re.IGNORECASE)
_VOC_IMAGE = re.compile(r"0[0-9]{4,}|[0-9]{4}_[0-9]{6}")


class VocResults(Format):
    title = "the VOC devkit's file for each class"
    holds_truth = False
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        files = _named_files(source)
        sample = BoxSource(files[0], source.scored) if files else source.sample(".txt")
        row = _ROW.split(first_row(sample.lines)) if sample.suffix == ".txt" else None
        if files and files[0].name.lower().startswith("comp"):
            return True
        if row is None or is_fraction(row[1][1:]).all():
            return bool(files) and not sample.lines
        # In cat.txt, only the first word tells these rows from those of an image called cat.
        is_image = suffix_of(row[0]) in IMAGE_SUFFIXES or _is_voc_image(row[0], sample.path)
        return bool(files) or (source.scored and is_image and 0 <= row[1][0] <= 1)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        known = set(map(normalise_name, options.truth.classes.names if options.truth is not None else ()))
        files: dict[str, Path] = {}
        for file in _named_files(source) or _text_files(source):
            if (other := files.setdefault(label := _class_of(file, known), file)) != file:
                raise InputError(
                    f"{file}: holds results for {label!r}, as {other} does; keep one run's files"
                )
        rows = _ROW.read_files(files.values())
        names, image_rows = np.unique(np.array(rows.names, str), return_inverse=True)
        return RawBoxes(
            source.path,
            rows.numbers[:, 1:],
            as_labels(list(files))[rows.blocks],
            image_rows,
            file_images(source.path, names.tolist()),
            rows.place,
            "xyxy",
            numbering="name",
            scores=rows.numbers[:, 0].copy(),
        )


FORMAT = VocResults()


def _text_files(source: BoxSource) -> list[Path]:
    names = [name for name in source.files(".txt") if not is_auxiliary(name)]
    return [source.path / name for name in names] if source.is_folder else [source.path]


def _named_files(source: BoxSource) -> list[Path]:
    if not source.is_folder:
        return [source.path] if _FILE.fullmatch(source.path.name) else []
    return [source.path / name for name in source.files(".txt") if _FILE.fullmatch(name.rpartition("/")[2])]


def _is_voc_image(word: str, file: Path) -> bool:
    return _VOC_IMAGE.fullmatch(word) is not None and not re.search("[0-9]", file.stem)


def _class_of(file: Path, known: set[str]) -> str:
    """Return the class in a file's name. An image set may be called test_2012, and a class traffic_light."""
    if (found := _FILE.fullmatch(file.name)) is None:
        return file.stem
    start, _, rest = found[1].partition("_")
    is_of_set = normalise_name(rest) in known and re.fullmatch(r"[0-9]+|dev|val|test", start) is not None
    return rest if is_of_set and normalise_name(found[1]) not in known else found[1]
