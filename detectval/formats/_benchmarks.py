"""What the benchmarks' formats share: rows of numbers, folders, ignored regions and rows without a class."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._shapes import RowName
from detectval.data import Classes, Images
from detectval.data._file_names import IMAGE_SUFFIXES
from detectval.data._rows import detector_classes
from detectval.errors import InputError
from detectval.formats._folders import list_files
from detectval.formats._format import BoxSource, ReadOptions
from detectval.formats._images import file_images, with_file_names
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._scanner.rows import scan_files
from detectval.formats._text import label_files, lines_of, number_in, words_of

Block: TypeAlias = tuple[PathLike, Sequence[tuple[int, str]]]  # a file, and some of its lines by number
# Only separators, or a comment. A spreadsheet's #DIV/0! is none.
_NO_ROW = re.compile(r"[\s,;]*$|\s*#(\s|[^0-9]*$)")


class NumberRows(NamedTuple):
    """Parsed rows of numbers, from one or more blocks of lines."""

    numbers: Array  # NaN past the end of a row
    names: list[str]
    blocks: Array  # the position of each row's block
    place: RowName

    def column(self, index: int) -> Array:
        """Return a column, which is NaN if the rows end before it."""
        return self.numbers[:, index] if index < self.numbers.shape[1] else np.full(len(self.numbers), np.nan)

    def whole(self, column: int, name: str, low: int, high: int = 2**53) -> Array:
        """Return a column as integers, and fail unless all lie from `low` to `high`."""
        values = np.ascontiguousarray(self.numbers[:, column])
        if (wrong := ~((values >= low) & (values <= high) & (np.floor(values) == values))).any():
            row, upper = int(wrong.argmax()), "up" if high == 2**53 else f"to {high}"
            raise InputError(
                f"{self.place(row)}: {name} must be a whole number from {low} {upper}, not {values[row]:g}"
            )
        return values.astype(np.int64)


class RowSchema(NamedTuple):
    """What a format's rows look like, and the means to parse them."""

    description: str  # completes "a row must be"
    widths: Sequence[int]  # how many numbers it may have; the rows of one block all have the same
    named: bool = False  # whether a name comes first, which may hold spaces
    padded: bool = True  # whether every table must be as wide as the widest row may be

    def read_files(self, files: Iterable[PathLike]) -> NumberRows:
        files = list(files)
        return self._scan(files) or self.read((file, numbered_rows(lines_of(str(file)))) for file in files)

    def _scan(self, files: Sequence[PathLike]) -> NumberRows | None:
        """Return the rows if they are plain numbers, all of one allowed width."""
        rows = None if self.named else scan_files(files, commas=True)
        if rows is None or (width := rows.lengths.max(initial=0)) not in self.widths:
            return None
        if rows.lengths.min() < width:
            return None
        numbers = rows.numbers.reshape(-1, width)
        if self.padded and (missing := max(self.widths) - width):
            numbers = np.pad(numbers, [(0, 0), (0, missing)], constant_values=np.nan)
        owners, lines = np.repeat(np.arange(len(files)), rows.counts), rows.lines
        return NumberRows(numbers, [], owners, lambda row: f"{files[owners[row]]}: line {lines[row]}")

    def read(self, blocks: Iterable[Block]) -> NumberRows:
        files, line_numbers, names, parts = [], [], [], [np.empty((0, max(self.widths)))]
        for file, lines in blocks:
            files.append(file)
            line_numbers.append(np.array([number for number, _ in lines], np.int64))
            if lines:
                own_names, numbers = self._parse(file, lines)
                names += own_names
                parts.append(np.full((len(lines), max(self.widths)), np.nan))
                parts[-1][:, : numbers.shape[1]] = numbers
        owners = np.repeat(np.arange(len(files)), np.array(list(map(len, line_numbers)), np.intp))
        at = np.concatenate([np.empty(0, np.int64), *line_numbers])
        return NumberRows(
            np.concatenate(parts), names, owners, lambda row: f"{files[owners[row]]}: line {at[row]}"
        )

    def split(self, line: str) -> tuple[str, list[float]] | None:
        """Return the line's name and numbers, or None if it is no such row."""
        words = cells_of(line)
        for width in sorted(self.widths, reverse=True):
            if len(words) > width if self.named else len(words) == width:
                numbers = [n for n in map(number_in, words[-width:]) if n is not None and np.isfinite(n)]
                name = words[:-width]
                if len(numbers) == width and (len(name) < 2 or number_in(name[-1]) is None or self._is_fixed):
                    return " ".join(name).strip('"'), numbers
        return None

    @property
    def _is_fixed(self) -> bool:
        """Whether all rows have one width. Only then can a name end in a number."""
        return len(self.widths) == 1

    def _parse(self, file: PathLike, lines: Sequence[tuple[int, str]]) -> tuple[list[str], Array]:
        with suppress(ValueError):  # names with spaces, decimal commas and faults are taken row by row
            return self._parse_plain([line.rstrip(", \t") for _, line in lines])
        found: list[tuple[str, list[float]]] = []
        for line_number, line in lines:
            place, shown = f"{file}: line {line_number}", line.strip()[:120]
            if (row := self.split(line)) is None:
                raise InputError(f"{place}: a row must be {self.description}, not {shown!r}")
            if found and len(row[1]) != len(found[0][1]):
                raise InputError(
                    f"{place}: has {len(row[1])} numbers, but those above have {len(found[0][1])}"
                )
            found.append(row)
        return [name for name, _ in found if self.named], np.array([numbers for _, numbers in found])

    def _parse_plain(self, lines: list[str]) -> tuple[list[str], Array]:
        names = []
        if self.named:
            names, lines = map(list, zip(*(line.split(maxsplit=1) for line in lines), strict=True))
        is_spaced = self.named or "," not in lines[0]
        numbers = np.loadtxt(lines, delimiter=None if is_spaced else ",", comments=None, ndmin=2)
        if numbers.shape[1] not in self.widths or len(numbers) != len(lines):
            raise ValueError
        return [name.strip('",;') for name in names], np.asarray_chkfinite(numbers)


def cells_of(line: str) -> list[str]:
    """Split a line into cells. An empty one between commas is kept, so that it cannot shift the others."""
    words = line.split()
    return words[0].rstrip(",").split(",") if len(words) == 1 and ";" not in line else words_of(line)


def numbered_rows(lines: list[str]) -> list[tuple[int, str]]:
    """Return the lines that are neither blank nor comments, each after its number."""
    return [(number, line) for number, line in enumerate(lines, 1) if not _NO_ROW.match(line)]


def first_row(lines: list[str]) -> str:
    return next((line for line in lines if not _NO_ROW.match(line)), "")


def label_folder(source: BoxSource, *names: str) -> BoxSource:
    """Return the first subfolder, at any depth, that has one of these names and text files, if any."""
    folders = dict.fromkeys(file.rpartition("/")[0] for file in source.files(".txt"))
    found = (each for name in names for each in folders if each.rpartition("/")[2].lower() == name)
    return source.inside(source.path / folder) if (folder := next(found, None)) else source


def text_files(source: BoxSource) -> dict[str, str]:
    """Return the folder's text files, or the one file, by their images' names."""
    return label_files(source.path) if source.is_folder else {source.path.stem: str(source.path)}


def image_folder_near(source: BoxSource, *names: str) -> Path | None:
    """Return the first of these folders that holds images, next to the source's own folder or within it."""
    here = Path(os.path.abspath(source.path if source.is_folder else source.path.parent))
    folders = (base / name for base in (here.parent, here) for name in names)
    return next((folder for folder in folders if list_files(folder, IMAGE_SUFFIXES)), None)


def images_named(source: BoxSource, names: list[str], folder: Path | None) -> Images:
    """Return images of these names, under the names of their files if `folder` has them."""
    return with_file_names(file_images(source.path, names, folder=folder))


def with_regions_for_all(raw: RawBoxes, is_region: Array) -> RawBoxes:
    """Return the boxes with each ignored region repeated as a crowd of every class.

    A crowd absorbs only its own class, so a region that ignores every class is one crowd for each.
    """
    classes = np.unique(raw.labels[~is_region]) if raw.classes is None else raw.classes.ids
    objects, regions = np.flatnonzero(~is_region), np.flatnonzero(is_region)
    rows = np.concatenate([objects, regions.repeat(len(classes))])
    raw = replace(raw, crowd=is_region if raw.crowd is None else is_region | raw.crowd)
    labels = np.concatenate([raw.labels[objects], np.tile(classes, len(regions))])
    return replace(take_rows(raw, rows), labels=labels)


def take_rows(raw: RawBoxes, rows: Array) -> RawBoxes:
    """Return these rows of ground truth that has only boxes."""
    return replace(
        raw,
        boxes=raw.boxes[rows],
        labels=raw.labels[rows],
        image_rows=raw.image_rows[rows],
        place=lambda row: raw.place(int(rows[row])),
        crowd=None if raw.crowd is None else raw.crowd[rows],
        fields={name: column[rows] for name, column in raw.fields.items()},
    )


def of_one_class(raw: RawBoxes, name: str, options: ReadOptions) -> RawBoxes:
    """Give every row the class `name`, unless the user or the truth has just one other class."""
    known = options.names if options.truth is None else detector_classes(options.truth)
    if known is not None and len(known) == 1 and known.named:
        name = known.names[0]
    elif options.truth is not None and len(options.truth.classes) > 1 and not options.truth.classes.named:
        raise InputError(
            f"{raw.path}: its rows have no class, and the ground truth has several without names; "
            "list them with --names FILE"
        )
    if options.truth is not None:
        return replace(
            raw,
            labels=np.zeros_like(raw.image_rows),
            classes=Classes([0], names=[name]),
            numbering="index",
        )
    return replace(raw, labels=np.ones_like(raw.image_rows), classes=Classes([1], names=[name]))
