"""Parsing a text file of rows for each image: YOLO's boxes, polygons and poses, and rows of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from detectval._arrays import BOX_FORMATS, Array, concat_ranges
from detectval._decisions import decide
from detectval._files import PathLike, read_text
from detectval._jit import map_row_blocks
from detectval._shapes import Keypoints, Masks, OrientedBoxes, Ragged, RowName
from detectval.data import Images
from detectval.errors import InputError
from detectval.formats._format import UnknownFormatError
from detectval.formats._names import as_labels
from detectval.formats._raw_boxes import (
    QUADRILATERAL_VALUES,
    RawBoxes,
    are_upright,
    count_impossible,
    fits,
    is_ruled_out,
    must_be_pixels,
    rotated_corners,
)
from detectval.formats._scanner.rows import TextRows, scan_files
from detectval.formats._text import number_in, words_of
from detectval.formats._tracks import with_frames_from_names
from detectval.formats.yolo.layout import (
    BOX_VALUES,
    LayoutHints,
    RowLayout,
    describe_row,
    infer_layout,
    leading_numbers,
)

_LARGEST_CLASS = 2**53 - 1
_ROWS_SAMPLED = 20_000

_VISIBLE = 2


class _Rows(NamedTuple):
    """One file's rows. A row's first number is its class, or 0 if the class is a name."""

    numbers: Array
    lengths: list[int]
    lines: list[int]
    names: list[str]  # empty for a class number
    difficult: list[bool]


def read_rows(
    path: PathLike, files: Sequence[str | None], images: Images, box_format: str | None, hints: LayoutHints
) -> RawBoxes:
    """Parse text files of rows. `files` has an entry for each of `images`, which is None for no file."""
    scanned = scan_files(files)
    if scanned is not None and (scanned.lengths > 1).all():
        (numbers, lengths, lines, counts), names = scanned, list[str]()
        difficult = np.zeros(len(lines), bool)
    else:
        (numbers, lengths, lines, counts), names, difficult = _parse_files(files, hints.scored)
    image_rows, ends = np.repeat(np.arange(len(files)), counts), lengths.cumsum()
    starts = ends - lengths
    if (comments := _commented_out(path, names)).any():
        starts, ends, image_rows, lines, difficult = (
            column[~comments] for column in (starts, ends, image_rows, lines, difficult)
        )
        names = list(compress(names, ~comments))

    def place(row: int) -> str:
        return f"{files[image_rows[row]]}: line {lines[row]}"

    rows = Ragged(numbers, starts + 1, ends)
    classes = numbers[starts]
    check_numbers(classes, rows, place)
    layout = infer_layout(rows, image_rows, hints, place)
    values = boxes_in(layout)
    if layout.scores is not None:
        scores = layout.scores[:, None]
        values = _side_by_side(*((scores, values) if hints.score_column == "second" else (values, scores)))
    raw = RawBoxes(path, values, classes.astype(np.int64), image_rows, images, place)
    normalised = _is_normalised(raw, values[:, 1:4] if hints.scored else values)
    raw = replace(
        raw,
        labels=_labels(raw, names, normalised),
        difficult=difficult,
        box_format=box_format or ("cxcywh" if normalised else None),
        layout="given" if box_format else "assumed",
        normalised=normalised,
        numbering="index" if normalised else "id or name",
    )
    raw = with_shapes(raw, layout)
    if raw.layout == "stated" and raw.box_format != "cxcywh":
        raise InputError(f"{path}: holds YOLO polygons, so its boxes cannot be {box_format}")
    if not hints.scored:
        return raw
    return _checked_fractions(_split_scores(raw, hints.score_column))


def _side_by_side(left: Array, right: Array) -> Array:
    """Return the five numbers of each row, stored by column so that either four are one block."""
    joined = np.empty((len(left), BOX_VALUES + 1), order="F")
    map_row_blocks(lambda rows: np.concatenate([left[rows], right[rows]], 1, joined[rows]), len(left))
    return joined


def _parse_files(files: Sequence[str | None], scored: bool) -> tuple[TextRows, list[str], Array]:
    """Return the rows of files that the scanner declines, their class names, and which are difficult."""
    parts = [_parse_file(file, scored) for file in files]
    lengths, lines, difficult = (
        np.fromiter(chain.from_iterable(getattr(part, name) for part in parts), np.int64)
        for name in ("lengths", "lines", "difficult")
    )
    numbers = np.concatenate([np.empty(0), *(part.numbers for part in parts)])
    rows = TextRows(numbers, lengths, lines, np.array([len(part.lines) for part in parts], np.int64))
    return rows, [name for part in parts for name in part.names], difficult > 0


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
                kind = InputError if rows else UnknownFormatError
                raise kind(f"{file}: line {number}: {error}") from None
    values, names, difficult = map(list, zip(*rows.values(), strict=True)) if rows else ([], [], [])
    return _Rows(
        np.array(list(chain.from_iterable(values))), list(map(len, values)), list(rows), names, difficult
    )


def _parse_line(line: str, scored: bool) -> tuple[list[float], str, bool]:
    """Return a line's numbers, its class name if it has one, and whether it ends in `difficult`."""
    words = words_of(line)
    if difficult := words[-1].lower() == "difficult" and not scored:
        words.pop()
    numbers = [number_in(word) for word in words]
    start = max([1, *(position + 1 for position, number in enumerate(numbers) if number is None)])
    values = [number for number in numbers[start:] if number is not None]
    if start == 1 and values and numbers[0] is not None:
        return [numbers[0], *values], "", difficult
    name = " ".join(words[:start]).strip("\"'")
    holds_a_box = (
        start - numbers[:start].count(None) >= BOX_VALUES - 1
    )  # as where a line lists an image's boxes
    if len(values) != BOX_VALUES + scored or not name or holds_a_box:
        raise InputError(f"a row must be {describe_row(scored)}, not {line.strip()[:80]!r}")
    return [0, *values], name, difficult


def _commented_out(path: PathLike, names: list[str]) -> Array:
    """Return for each row whether it is a comment.

    `#1` is a class's name, unless the other rows have numbers or the same name without the sign.
    """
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


def _labels(raw: RawBoxes, names: list[str], normalised: bool) -> Array:
    if not any(names):
        return raw.labels
    if normalised and not all(names):
        row, name = next((row, name) for row, name in enumerate(names) if name)
        raise InputError(f"{raw.place(row)}: the class is {name[:40]!r}, but other rows have numbers")
    return as_labels([name or str(number) for name, number in zip(names, raw.labels.tolist(), strict=True)])


def check_numbers(classes: Array, rows: Ragged, place: RowName) -> None:
    """Fail unless the classes are whole numbers from 0 up, and all other numbers finite."""
    if (wrong := np.floor(classes).clip(0, _LARGEST_CLASS) != classes).any():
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


def _is_normalised(raw: RawBoxes, coordinates: Array) -> bool:
    """Return whether the rows are fractions of the image's size. They must all be in one unit."""
    small = ~must_be_pixels(coordinates)
    if small.all():
        return True
    if small.mean() >= 0.5:
        raise InputError(
            f"{raw.place(int(small.argmin()))}: the box is far outside 0..1, as if in pixels, but the "
            "other rows hold fractions of the image's size"
        )
    # A speck in the corner is possible in pixels, but hardly a file of nothing else.
    suspect = small & (coordinates % 1 != 0).any(axis=1) & ~np.isin(raw.image_rows, raw.image_rows[~small])
    if suspect.any():
        raise InputError(
            f"{raw.place(int(suspect.argmax()))}: the box is in fractions of the image's size, but the "
            "other files hold pixels"
        )
    return False


def _split_scores(raw: RawBoxes, column: str | None) -> RawBoxes:
    """Take the scores out of the rows. If either column could hold them, both are left as alternatives."""
    values = raw.boxes
    second = replace(raw, scores=values[:, 0].copy(), boxes=values[:, 1:])
    last = replace(raw, scores=values[:, -1].copy(), boxes=values[:, :-1])
    by_answer = {"last": last, "second": second}
    if not len(values):
        return last
    if column is not None or raw.shapes:  # only YOLO's rows have shapes, and their score is last
        answer = column or "last"
        decide("score-column", answer, "user" if column else "file")
    elif found := _score_column_by_fit(last, second) if raw.normalised else _score_column_by_range(raw):
        answer, is_unusual = found, found == ("second" if raw.normalised else "last")
        note = f"{raw.path}: the boxes are possible only with the score {answer}." if is_unusual else ""
        decide("score-column", answer, "evidence", note)
    else:
        return replace(last, alternatives=by_answer)
    return by_answer[answer]


def _score_column_by_range(raw: RawBoxes) -> str:
    """Return where rows of pixels have their score: in the column that stays within 0..1."""
    values = raw.boxes
    could_be_score = (values >= 0) & (values <= 1)
    if could_be_score[:, 0].all():
        return "second"
    if could_be_score[:, -2].all() and values[:, -2].any() and not (values[:, -1] % 1).any():
        raise InputError(
            f"{raw.place(0)}: the row seems to be a box, a score and a class, but the class must come "
            "first; move it there, or save the rows as a table with a header"
        )
    if could_be_score[:, -1].all():
        return "last"
    row = int(could_be_score[:, 0].argmin())
    raise InputError(
        f"{raw.place(row)}: neither the second column nor the last holds only scores in 0..1; say which "
        "is the score with --score-column second or last"
    )


def _checked_fractions(raw: RawBoxes) -> RawBoxes:
    if raw.normalised and (large := must_be_pixels(raw.boxes)).any():
        raise InputError(
            f"{raw.place(int(large.argmax()))}: the box is far outside 0..1; if that number is the score, "
            "say where it is with --score-column second or last"
        )
    return raw


def _score_column_by_fit(last: RawBoxes, second: RawBoxes) -> str | None:
    """Return where rows of fractions have their score, if the boxes are possible only that way."""
    if must_be_pixels(second.boxes[:, -1:]).any():
        return "last"
    samples = [each.boxes[:: len(each.boxes) // _ROWS_SAMPLED + 1] for each in (last, second)]
    usual, total = str(last.box_format), len(samples[0])
    formats = BOX_FORMATS if last.layout == "assumed" else (usual,)
    counts = [count_impossible(boxes, (1, 1)) for boxes in samples]
    as_last, as_second = ({name: each[name] for name in formats} for each in counts)
    if fits(as_last[usual], total) and is_ruled_out(min(as_second.values()), total):
        return "last"
    if is_ruled_out(as_last[usual], total) and fits(as_second[usual], total):
        return "second"
    is_second = is_ruled_out(min(as_last.values()), total) and fits(min(as_second.values()), total)
    return "second" if is_second else None


def boxes_in(layout: RowLayout) -> Array:
    """Return each row's four numbers, or the centre and size of the box round its polygon."""
    rows = layout.geometry
    boxes = leading_numbers(rows, slice(None), BOX_VALUES)
    if not layout.keypoint_values and (is_polygon := rows.lengths > BOX_VALUES).any():
        points = _coordinates(rows, is_polygon).reshape(-1, 2)
        counts = rows.lengths[is_polygon] // 2
        low, high = (each.reduceat(points, counts.cumsum() - counts) for each in (np.minimum, np.maximum))
        boxes = boxes.copy()
        boxes[is_polygon] = np.hstack([(low + high) / 2, high - low])
    return boxes


def with_shapes(raw: RawBoxes, layout: RowLayout) -> RawBoxes:
    """Return the boxes with the polygons, keypoints and track ids that their rows hold."""
    rows, lengths = layout.geometry, layout.geometry.lengths
    if layout.fields:
        raw = replace(raw, fields=layout.fields, images=with_frames_from_names(raw.images))
    if not (is_longer := lengths > BOX_VALUES).any():
        return raw
    if layout.keypoint_values:
        return replace(
            raw,
            shapes={"keypoints": lambda: _keypoints(rows, layout.keypoint_values)},
            held=("keypoints",),
            keypoint_count=int(lengths.max() - BOX_VALUES) // layout.keypoint_values,
            keypoint_values=layout.keypoint_values,
        )
    held: tuple[str, ...] = ("segm",) if is_longer.all() else ()
    are_quadrilaterals = (lengths[is_longer] == QUADRILATERAL_VALUES).all()
    if are_quadrilaterals and not are_upright(
        leading_numbers(rows, is_longer, QUADRILATERAL_VALUES).reshape(-1, 4, 2)
    ):
        held = ("obb", *held)
    shapes = {"segm": lambda: _masks(rows, raw.place), "obb": lambda: _oriented_boxes(rows, raw.place)}
    return replace(
        raw,
        shapes=shapes,
        held=held,
        has_boxes=False,
        unread=() if held else ("polygons",),
        layout="stated",
    )


def _coordinates(rows: Ragged, chosen: Array) -> Array:
    return rows.values[concat_ranges(rows.starts[chosen], rows.lengths[chosen])]


def _masks(rows: Ragged, place: RowName) -> Masks:
    if (is_box := rows.lengths == BOX_VALUES).any():
        raise InputError(f"{place(int(is_box.argmax()))}: is a box, but masks need a polygon in every row")
    return Masks.from_polygons(_coordinates(rows, ~is_box), rows.lengths)


def _oriented_boxes(rows: Ragged, place: RowName) -> OrientedBoxes:
    is_box = rows.lengths == BOX_VALUES
    if (wrong := ~is_box & (rows.lengths != QUADRILATERAL_VALUES)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{place(row)}: an oriented box has 4 corners, but this has {rows.lengths[row] // 2}"
        )
    corners, boxes = np.empty((len(is_box), 4, 2)), leading_numbers(rows, is_box, BOX_VALUES)
    corners[is_box] = rotated_corners(np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]), 0)
    corners[~is_box] = leading_numbers(rows, ~is_box, QUADRILATERAL_VALUES).reshape(-1, 4, 2)
    return OrientedBoxes.of(corners, place)


def _keypoints(rows: Ragged, values: int) -> Keypoints:
    """Return the rows' keypoints.

    A row that is only a box has no labelled point, and neither has a pair with a negative number.
    """
    is_pose = rows.lengths > BOX_VALUES
    numbers = leading_numbers(rows, is_pose, rows.lengths.max())[:, BOX_VALUES:]
    given = numbers.reshape(len(numbers), -1, values)
    if values == 2:
        is_there = (given >= 0).all(axis=2, keepdims=True)
        given = np.where(is_there, np.insert(given, 2, _VISIBLE, axis=2), 0)
    points = np.zeros((len(is_pose), *given.shape[1:]))
    points[is_pose] = given
    points[..., 2] = points[..., 2].clip(min=0)
    return Keypoints(points)
