"""One text file an image, one row a box: YOLO's labels and predictions, and rows of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product

import numpy as np

from detectval._arrays import BOX_FORMATS, Array
from detectval._files import PathLike
from detectval.data import Images
from detectval.errors import InputError, warn
from detectval.io._disk.names import as_labels
from detectval.io._disk.text_lines import lines_of, number_in, rows_of, words_of
from detectval.io._sheets.layouts import fits, is_ruled_out, misfits
from detectval.io._sheets.sheet import LARGEST_FRACTION, Sheet

_BOX_VALUES = 4
_FEWEST_POLYGON_VALUES = 6
_LARGEST_CLASS = 2**53


@dataclass
class RowReader:
    """Gathers the rows of many files. A row's values are its box, and its score if `scored`."""

    scored: bool
    score_column: str | None = None
    keypoint_values: int = 0
    _blocks: list[Array] = field(default_factory=list)  # per file: the class number, then the values
    _named: dict[int, str] = field(default_factory=dict)  # the rows whose class is a name
    _difficult: list[int] = field(default_factory=list)
    _unread: set[str] = field(default_factory=set)
    _count: int = 0

    def read(
        self, path: PathLike, files: Sequence[str | None], images: Images, box_format: str | None
    ) -> Sheet:
        """`files` has one entry for each of `images`."""
        for file in files:
            self._blocks.append(self._read_file(file))
            self._count += len(self._blocks[-1])
        table = np.concatenate([self._read_file(None), *self._blocks])
        image_rows = np.repeat(np.arange(len(files)), [len(block) for block in self._blocks])

        def place(row: int) -> str:
            file = str(files[image_rows[row]])
            earlier = row - int(np.searchsorted(image_rows, image_rows[row]))
            return f"{file}: line {next(islice(rows_of(lines_of(file)), earlier, None))[0]}"

        difficult = np.zeros(len(table), bool)
        difficult[self._difficult] = True
        sheet = Sheet(path, table[:, 1:], table[:, 0], image_rows, images, place, difficult=difficult)
        _check_numbers(sheet)
        normalised = _is_normalised(sheet, sheet.boxes[:, 1:4] if self.scored else sheet.boxes)
        if "polygons" in self._unread and box_format not in (None, "cxcywh"):
            raise InputError(f"{path}: holds YOLO polygons, so its boxes cannot be {box_format}")
        sheet = replace(
            sheet,
            labels=self._labels(sheet, normalised),
            box_format=box_format or ("cxcywh" if normalised else None),
            layout="stated" if "polygons" in self._unread else "given" if box_format else "assumed",
            normalised=normalised,
            numbering="index" if normalised else "id",
            unread=tuple(sorted(self._unread)),
        )
        return _checked_fractions(_split_scores(sheet, self.score_column)) if self.scored else sheet

    def _labels(self, sheet: Sheet, normalised: bool) -> Array:
        ids = sheet.labels.astype(np.int64)
        if not self._named:
            return ids
        if normalised and len(self._named) < len(ids):
            row, name = next(iter(self._named.items()))
            raise InputError(f"{sheet.place(row)}: the class is {name[:40]!r}, but other rows have numbers")
        return as_labels([self._named.get(row) or str(number) for row, number in enumerate(ids.tolist())])

    def _read_file(self, file: str | None) -> Array:
        width = 1 + _BOX_VALUES + self.scored
        lines = lines_of(file) if file else []
        if not any(map(str.strip, lines)):
            return np.empty((0, width))
        try:
            block = np.loadtxt(lines, ndmin=2, comments=None)
            if block.shape[1] == width:
                return block
        except ValueError:
            pass  # names, polygons or a fault: these are taken row by row
        rows: list[list[float]] = []
        for number, line in rows_of(lines):
            try:
                rows.append(self._parse(line, self._count + len(rows)))
            except InputError as error:
                raise InputError(f"{file}: line {number}: {error}") from None
        return np.array(rows).reshape(-1, width)

    def _parse(self, line: str, row: int) -> list[float]:
        words = words_of(line)
        if words[-1].lower() == "difficult" and not self.scored:
            self._difficult.append(row)
            words.pop()
        numbers = [number_in(word) for word in words]
        start = max([1, *(place + 1 for place, number in enumerate(numbers) if number is None)])
        values = [number for number in numbers[start:] if number is not None]
        if start == 1 and words and numbers[0] is not None:
            return [numbers[0], *self._box_values(values)]
        if len(values) != _BOX_VALUES + self.scored:
            raise InputError(f"a row must be {self._shape}, not {line.strip()[:80]!r}")
        self._named[row] = " ".join(words[:start]).strip("\"'")
        return [0, *values]

    @property
    def _shape(self) -> str:
        return "a class, a score and four numbers" if self.scored else "a class and four numbers"

    def _box_values(self, values: list[float]) -> list[float]:
        count = len(values) - self.scored
        if count == _BOX_VALUES:
            return values
        if count < _FEWEST_POLYGON_VALUES:
            raise InputError(
                f"a row must be {self._shape}, but this has {len(values) + 1} values{self._hint(values)}"
            )
        if not self.scored:
            return self._box_of_shape(values)
        if self.score_column == "second":
            return [values[0], *self._box_of_shape(values[1:])]
        return [*self._box_of_shape(values[:-1]), values[-1]]

    def _hint(self, values: list[float]) -> str:
        if self.scored and len(values) == _BOX_VALUES:
            return ". Ultralytics saves scores with save_conf=True; if these are labels, they come first"
        if not self.scored and len(values) == _BOX_VALUES + 1:
            return ". If these are detections with scores, they come second"
        return ""

    def _box_of_shape(self, values: list[float]) -> list[float]:
        if self._is_pose(values[_BOX_VALUES:]):
            self._unread.add("keypoints")
            return values[:_BOX_VALUES]
        if len(values) % 2 or not all(abs(value) < LARGEST_FRACTION for value in values):
            raise InputError(
                f"a row must be {self._shape}, or have a polygon of x y pairs in 0..1 in place of the four, "
                f"but this has {len(values) + 1 + self.scored} values"
            )
        self._unread.add("polygons")
        left, right, top, bottom = min(values[::2]), max(values[::2]), min(values[1::2]), max(values[1::2])
        return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]

    def _is_pose(self, points: list[float]) -> bool:
        if self.keypoint_values:
            return len(points) == self.keypoint_values
        visibilities = set(points[2::3])
        could_be_polygon = len(points) % 2 == 0 and 2 not in visibilities and any(points)
        return len(points) % 3 == 0 and visibilities <= {0, 1, 2} and not could_be_polygon


def _check_numbers(sheet: Sheet) -> None:
    classes = sheet.labels
    wrong = ~((classes >= 0) & (classes < _LARGEST_CLASS) & (classes == np.floor(classes)))
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{sheet.place(row)}: the class must be a name or a whole number from 0 up, not {classes[row]:g}"
        )
    if not (finite := np.isfinite(sheet.boxes)).all():
        row = int(finite.all(axis=1).argmin())
        raise InputError(
            f"{sheet.place(row)}: numbers must be finite, with no NaN and no comma between thousands"
        )


def _is_normalised(sheet: Sheet, coordinates: Array) -> bool:
    """Whether the rows are fractions of the image's size. They must all be in one unit."""
    small = np.abs(coordinates).max(axis=1, initial=0) < LARGEST_FRACTION
    if small.all():
        return True
    if small.mean() >= 0.5:
        raise InputError(
            f"{sheet.place(int(small.argmin()))}: the box is far outside 0..1, as if in pixels, but the "
            "other rows hold fractions of the image's size"
        )
    # A speck in the corner is possible in pixels, but hardly a file of nothing else.
    suspect = (
        small & (coordinates % 1 != 0).any(axis=1) & ~np.isin(sheet.image_rows, sheet.image_rows[~small])
    )
    if suspect.any():
        raise InputError(
            f"{sheet.place(int(suspect.argmax()))}: the box is in fractions of the image's size, but the "
            "other files hold pixels"
        )
    return False


def _split_scores(sheet: Sheet, column: str | None) -> Sheet:
    values = sheet.boxes
    second = replace(sheet, scores=values[:, 0].copy(), boxes=values[:, 1:])
    last = replace(sheet, scores=values[:, -1].copy(), boxes=values[:, :-1])
    if column is not None:
        return second if column == "second" else last
    if sheet.normalised:
        return _doubting_last(last, second)
    could_be_score = (values >= 0) & (values <= 1)
    if could_be_score[:, 0].all():
        return second
    if could_be_score[:, -1].all():
        return last
    row = int(could_be_score[:, 0].argmin())
    raise InputError(
        f"{sheet.place(row)}: neither the second column nor the last holds only scores in 0..1; say which "
        "is the score with --score-column second or last"
    )


def _checked_fractions(sheet: Sheet) -> Sheet:
    if sheet.normalised and (large := (np.abs(sheet.boxes) >= LARGEST_FRACTION).any(axis=1)).any():
        raise InputError(
            f"{sheet.place(int(large.argmax()))}: the box is far outside 0..1; if that number is the score, "
            "say where it is with --score-column second or last"
        )
    return sheet


def _doubting_last(last: Sheet, second: Sheet) -> Sheet:
    read_as, total = str(last.box_format), len(last.boxes)
    formats = (read_as, *BOX_FORMATS) if last.layout == "assumed" else (read_as,)
    impossible = misfits(last.boxes, read_as, 1)
    if not is_ruled_out(impossible, total):
        return last
    readings = [(second, read_as), *product((last, second), formats)]
    fitting = ((sheet, name) for sheet, name in readings if fits(misfits(sheet.boxes, name, 1), total))
    sheet, box_format = next(fitting, (last, read_as))
    if sheet is last:
        return last  # if another layout fits, the diagnosis names it
    flags = "--score-column second" + ("" if box_format == read_as else f" --box-format {box_format}")
    message = (
        f"{last.path}: with the score last, {impossible:,} of the {total:,} boxes leave their image; with "
        f"the score second they fit. If the rows are a class, a score and {box_format}, pass {flags}."
    )
    warn("score-column", message)
    return last
