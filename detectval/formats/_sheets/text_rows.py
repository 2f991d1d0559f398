"""One text file an image, one row a box: YOLO's labels and predictions, and rows of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from detectval._arrays import BOX_FORMATS, Array
from detectval._decisions import decide
from detectval._files import PathLike, read_text
from detectval._shapes import Ragged, RowName
from detectval.data import Images
from detectval.errors import InputError
from detectval.formats._disk.names import as_labels
from detectval.formats._disk.text_lines import number_in, words_of
from detectval.formats._format import UnknownContent
from detectval.formats._sheets.layouts import fits, is_ruled_out, misfits
from detectval.formats._sheets.outlines import is_fraction
from detectval.formats._sheets.row_layouts import BOX_VALUES, Expected, row_shape, settle
from detectval.formats._sheets.row_shapes import boxes_in, with_shapes
from detectval.formats._sheets.sheet import Sheet

_LARGEST_CLASS = 2**53


class _Rows(NamedTuple):
    """One file's. A row's first number is its class, or 0 if the class is a name."""

    numbers: Array
    lengths: list[int]
    lines: list[int]
    names: list[str]  # empty for a class number
    difficult: list[bool]


def read_rows(
    path: PathLike, files: Sequence[str | None], images: Images, box_format: str | None, expected: Expected
) -> Sheet:
    """`files` has one entry for each of `images`."""
    parts = [_parse_file(file, expected.scored) for file in files]
    image_rows = np.repeat(np.arange(len(files)), [len(part.lines) for part in parts])
    lengths, lines, difficult = (
        np.fromiter(chain.from_iterable(getattr(part, name) for part in parts), np.int64)
        for name in ("lengths", "lines", "difficult")
    )
    numbers, ends = np.concatenate([np.empty(0), *(part.numbers for part in parts)]), lengths.cumsum()
    names = [name for part in parts for name in part.names]
    kept = np.flatnonzero(~_commented_out(path, names))
    starts, image_rows, lines = (ends - lengths)[kept], image_rows[kept], lines[kept]

    def place(row: int) -> str:
        return f"{files[image_rows[row]]}: line {lines[row]}"

    rows = Ragged(numbers, starts + 1, ends[kept])
    check_numbers(numbers[starts], rows, place)
    layout = settle(rows, image_rows, expected, place)
    values = boxes_in(layout)
    if layout.scores is not None:
        order = (layout.scores, values) if expected.score_column == "second" else (values, layout.scores)
        values = np.column_stack(order)
    sheet = Sheet(path, values, numbers[starts].astype(np.int64), image_rows, images, place)
    normalised = _is_normalised(sheet, values[:, 1:4] if expected.scored else values)
    sheet = replace(
        sheet,
        labels=_labels(sheet, [names[row] for row in kept] if any(names) else [], normalised),
        difficult=difficult[kept] > 0,
        box_format=box_format or ("cxcywh" if normalised else None),
        layout="given" if box_format else "assumed",
        normalised=normalised,
        numbering="index" if normalised else "id or name",
    )
    sheet = with_shapes(sheet, layout)
    if sheet.layout == "stated" and sheet.box_format != "cxcywh":
        raise InputError(f"{path}: holds YOLO polygons, so its boxes cannot be {box_format}")
    if not expected.scored:
        return sheet
    return _checked_fractions(_split_scores(sheet, expected.score_column))


def _parse_file(file: str | None, scored: bool) -> _Rows:
    text = read_text(file) if file else ""
    split = [line.split() for line in text.split("\n")]
    lines = [number for number, words in enumerate(split, 1) if words]
    if "_" not in text:  # Python reads 1_0 as ten
        with suppress(ValueError):  # names, commas or a fault: these are taken row by row
            numbers = np.array(list(chain.from_iterable(split)), np.float64)
            lengths = [len(words) for words in split if words]
            if min(lengths, default=2) > 1:
                return _Rows(numbers, lengths, lines, [""] * len(lines), [False] * len(lines))
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip() and not line.lstrip().startswith(("# ", "#\t")):
                rows[number] = _parse_line(line, scored)
        except InputError as error:
            if not line.lstrip().startswith("#"):
                kind = InputError if rows else UnknownContent
                raise kind(f"{file}: line {number}: {error}") from None
    values, names, difficult = map(list, zip(*rows.values(), strict=True)) if rows else ([], [], [])
    return _Rows(
        np.array(list(chain.from_iterable(values))), list(map(len, values)), list(rows), names, difficult
    )


def _parse_line(line: str, scored: bool) -> tuple[list[float], str, bool]:
    words = words_of(line)
    if difficult := words[-1].lower() == "difficult" and not scored:
        words.pop()
    numbers = [number_in(word) for word in words]
    start = max([1, *(place + 1 for place, number in enumerate(numbers) if number is None)])
    values = [number for number in numbers[start:] if number is not None]
    if start == 1 and values and numbers[0] is not None:
        return [numbers[0], *values], "", difficult
    name = " ".join(words[:start]).strip("\"'")
    holds_a_box = (
        start - numbers[:start].count(None) >= BOX_VALUES - 1
    )  # as where a line lists an image's boxes
    if len(values) != BOX_VALUES + scored or not name or holds_a_box:
        raise InputError(f"a row must be {row_shape(scored)}, not {line.strip()[:80]!r}")
    return [0, *values], name, difficult


def _commented_out(path: PathLike, names: list[str]) -> Array:
    """`#1` is a class's name, unless the other rows have numbers or the same name without the sign."""
    distinct = set(names)
    marked = {
        name for name in distinct if name[:1] == "#" and ("" in distinct or name.lstrip("#") in distinct)
    }
    if not marked:
        return np.zeros(len(names), bool)
    dropped = np.array([name in marked for name in names])
    message = (
        f"{path}: {dropped.sum():,} of the rows start with #, as in {min(marked)!r}, and are left out as "
        "comments. If that is a class, rename it."
    )
    decide("rows-left-out", "comments", "evidence", message)
    return dropped


def _labels(sheet: Sheet, names: list[str], normalised: bool) -> Array:
    if not any(names):
        return sheet.labels
    if normalised and not all(names):
        row, name = next((row, name) for row, name in enumerate(names) if name)
        raise InputError(f"{sheet.place(row)}: the class is {name[:40]!r}, but other rows have numbers")
    return as_labels([name or str(number) for name, number in zip(names, sheet.labels.tolist(), strict=True)])


def check_numbers(classes: Array, rows: Ragged, place: RowName) -> None:
    wrong = ~((classes >= 0) & (classes < _LARGEST_CLASS) & (classes == np.floor(classes)))
    if wrong.any():
        row = int(wrong.argmax())
        fix = (
            "if such rows only pad a batch, remove them" if classes[row] == -1 else "it comes first in a row"
        )
        raise InputError(
            f"{place(row)}: the class must be a name or a whole number from 0 up, not {classes[row]:g}; {fix}"
        )
    if not (finite := np.isfinite(rows.values)).all():
        row = min(int(np.searchsorted(rows.ends, finite.argmin(), "right")), len(classes) - 1)
        raise InputError(f"{place(row)}: numbers must be finite, with no NaN and no comma between thousands")


def _is_normalised(sheet: Sheet, coordinates: Array) -> bool:
    """Whether the rows are fractions of the image's size. They must all be in one unit."""
    small = is_fraction(coordinates).all(axis=1)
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
    by_answer = {"last": last, "second": second}
    if not len(values):
        return last
    if column is not None or sheet.shapes:  # only YOLO's rows have shapes, and their score is last
        answer = column or "last"
        decide("score-column", answer, "user" if column else "file")
    elif found := _score_column_by_fit(last, second) if sheet.normalised else _score_column_by_range(sheet):
        answer, is_unusual = found, found == ("second" if sheet.normalised else "last")
        note = f"{sheet.path}: the boxes are possible only with the score {answer}." if is_unusual else ""
        decide("score-column", answer, "evidence", note)
    else:
        return last
    return by_answer[answer]


def _score_column_by_range(sheet: Sheet) -> str:
    """Return where rows of pixels have their score: in the column that stays within 0..1."""
    values = sheet.boxes
    could_be_score = (values >= 0) & (values <= 1)
    if could_be_score[:, 0].all():
        return "second"
    if could_be_score[:, -2].all() and values[:, -2].any() and not (values[:, -1] % 1).any():
        raise InputError(
            f"{sheet.place(0)}: the row seems to be a box, a score and a class, but the class must come "
            "first; move it there, or save the rows as a table with a header"
        )
    if could_be_score[:, -1].all():
        return "last"
    row = int(could_be_score[:, 0].argmin())
    raise InputError(
        f"{sheet.place(row)}: neither the second column nor the last holds only scores in 0..1; say which "
        "is the score with --score-column second or last"
    )


def _checked_fractions(sheet: Sheet) -> Sheet:
    if sheet.normalised and (large := ~is_fraction(sheet.boxes).all(axis=1)).any():
        raise InputError(
            f"{sheet.place(int(large.argmax()))}: the box is far outside 0..1; if that number is the score, "
            "say where it is with --score-column second or last"
        )
    return sheet


def _score_column_by_fit(last: Sheet, second: Sheet) -> str | None:
    """Return where rows of fractions have their score, if the boxes are possible only that way."""
    if not is_fraction(second.boxes[:, -1]).all():
        return "last"
    usual, total = str(last.box_format), len(last.boxes)
    formats = BOX_FORMATS if last.layout == "assumed" else (usual,)
    as_last, as_second = ({name: misfits(each.boxes, name, 1) for name in formats} for each in (last, second))
    if fits(as_last[usual], total) and is_ruled_out(min(as_second.values()), total):
        return "last"
    if is_ruled_out(as_last[usual], total) and fits(as_second[usual], total):
        return "second"
    is_second = is_ruled_out(min(as_last.values()), total) and fits(min(as_second.values()), total)
    return "second" if is_second else None
