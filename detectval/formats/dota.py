"""DOTA: labels in a file an image, and results in a file a class, both with four corners in pixels."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from detectval.data._file_names import IMAGE_SUFFIXES
from detectval.errors import InputError
from detectval.formats._builder import BoxBuilder, finite_number
from detectval.formats._folders import list_files, parallel_folder
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._images import with_file_names
from detectval.formats._raw_boxes import QUADRILATERAL_VALUES, RawBoxes, is_fraction
from detectval.formats._text import label_files, lines_of, number_in, rows_of

_HEADER = re.compile(r"(imagesource|gsd|acquisition[ _]dates?)\s*:", re.IGNORECASE)
_RESULTS = re.compile(r"Task1_(.+)\.txt", re.IGNORECASE)


class Dota(Format):
    title = "DOTA (labelTxt, or Task1_ files)"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        if source.scored:
            return bool(_result_files(source))
        if source.is_folder and (source.path / "labelTxt").is_dir():
            source = BoxSource(source.path / "labelTxt", scored=False)
        sample = source.sample(".txt")
        return sample.suffix == ".txt" and bool(sample.lines) and _is_label_line(sample.lines[0])

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        return _read_results(source) if source.scored else read_labels(source, options.images)


FORMAT = Dota()


def _is_label_line(line: str) -> bool:
    numbers = list(map(number_in, line.replace(",", " ").split()))
    corners = [each for each in numbers[:QUADRILATERAL_VALUES] if each is not None]
    is_row = len(corners) == QUADRILATERAL_VALUES and numbers[QUADRILATERAL_VALUES:][:1] == [None]
    return bool(_HEADER.match(line)) or (is_row and not is_fraction(corners).all())


def read_labels(source: BoxSource, images: Path | None, names: Sequence[str] = ()) -> RawBoxes:
    """Parse a folder of labels, or one file. `names` are the classes that a data.yaml declares."""
    folder = source.path / "labelTxt" if (source.path / "labelTxt").is_dir() else source.path
    files = label_files(folder) if source.is_folder else {source.path.stem: str(source.path)}
    builder = BoxBuilder(source)
    for name, file in files.items():
        builder.add_image(file, name)
        for line_number, line in rows_of(lines_of(file)):
            if not _HEADER.match(line.strip()):
                _add_object(builder, f"{file}: line {line_number}", line.replace(",", " ").split())
    home = Path(os.path.abspath(folder if source.is_folder else folder.parent))
    beside = parallel_folder(home, "labeltxt", "images") or home.parent / "images"
    images = images or (beside if list_files(beside, IMAGE_SUFFIXES) else None)
    return builder.build(with_file_names(builder.images(images)), names)


def _add_object(builder: BoxBuilder, place: str, words: list[str]) -> None:
    corners, rest = words[:QUADRILATERAL_VALUES], words[QUADRILATERAL_VALUES:]
    flag = rest.pop() if len(rest) > 1 and rest[-1].isdecimal() else "0"
    if not rest or number_in(rest[0]) is not None:
        raise InputError(
            f"{place}: a row must be four corners, a class name and perhaps a flag, not "
            f"{' '.join(words)[:80]!r}"
        )
    sides = [finite_number(side, place, "a corner") for side in corners]
    builder.add_oriented_box(place, " ".join(rest), sides, difficult=flag.strip("0") != "")


def _result_files(source: BoxSource) -> dict[Path, str]:
    """Return each result file's class. Subfolders are left out, as Ultralytics saves tiles in them."""
    names = list_files(source.path, (".txt",), deep=False) if source.is_folder else [source.path.name]
    folder = source.path if source.is_folder else source.path.parent
    return {folder / name: found[1] for name in names if (found := _RESULTS.fullmatch(name))}


def _read_results(source: BoxSource) -> RawBoxes:
    by_image = defaultdict(list)
    for file, label in _result_files(source).items():
        for line_number, line in rows_of(lines_of(str(file))):
            place, words = (
                f"{file}: line {line_number}",
                line.strip().rsplit(maxsplit=1 + QUADRILATERAL_VALUES),
            )
            if len(words) != 2 + QUADRILATERAL_VALUES:
                raise InputError(
                    f"{place}: a row must be an image, a score and four corners, but this has "
                    f"{len(words)} values"
                )
            by_image[words[0]].append((place, label, words[1], words[2:]))
    builder = BoxBuilder(source)
    for name, rows in by_image.items():
        builder.add_image(rows[0][0], name)
        for place, label, score, corners in rows:
            sides = [finite_number(side, place, "a corner") for side in corners]
            builder.add_oriented_box(place, label, sides, score=score)
    return builder.build(builder.images(None))
