"""MOT: a file for each sequence and a row for each box, as MOTChallenge and CVAT write them."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval._shapes import RowName
from detectval.data import Classes, Images
from detectval.data._file_names import IMAGE_SUFFIXES, stem_of
from detectval.data._ids import positions
from detectval.data._lists import in_order
from detectval.errors import InputError
from detectval.formats._benchmarks import NumberRows, RowSchema, first_row, of_one_class, take_rows
from detectval.formats._builder import finite_number
from detectval.formats._folders import is_auxiliary, list_files
from detectval.formats._format import BoxSource, Format, ReadOptions, UnknownFormatError
from detectval.formats._images import file_images
from detectval.formats._names import read_names
from detectval.formats._raw_boxes import RawBoxes, is_fraction
from detectval.formats._text import settings_in
from detectval.formats._tracks import MOT_CLASS, NO_CLASS, track_fields, with_frames

_ROW = RowSchema(
    "a frame, a track, left, top, width, height and up to four more numbers", range(6, 11), padded=False
)
_TRACK, _BOX, _SCORE, _CLASS = 1, slice(2, 6), 6, 7
_PEDESTRIAN = 1
# A person on a vehicle, a static person, a distractor and a reflection; MOT20 adds vehicles without motors.
_DISTRACTORS, _MOT20_DISTRACTOR = (2, 7, 8, 12), 6
_ROWS_SAMPLED = 3
_USUAL_NAMES = ("gt.txt", "det.txt")
_MOST_FRAMES, _MOST_CLASSES = 10_000_000, 100_000


class Mot(Format):
    title = "MOT"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        if _usual_files(source) or source.path.parts[-2:] in (("gt", "gt.txt"), ("det", "det.txt")):
            return True
        sample = source.sample(".txt")
        suffixes = (".txt", ".csv") if source.tracks and source.frame is None else (".txt",)
        line = first_row(sample.lines) if sample.suffix in suffixes else ""
        if source.tracks and source.scored and not line:  # a tracker that followed nothing
            return source.suffix == ".txt" or bool(source.files(".txt"))
        if source.tracks and "," in line and line[0].isdigit():  # the first row may be the faulty one
            rows = filter(None, map(_ROW.split, sample.lines[:_ROWS_SAMPLED]))
            return any(row[0] % 1 == row[_TRACK] % 1 == 0 for _, row in rows)
        if source.tracks and len(line.split()) == _CLASS:  # up to the score; no row of pixels is as long
            return _is_mot_row(line, _USUAL_NAMES[0])
        return _is_mot_row(line, sample.path.name)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        files = _usual_files(source) or [
            source.path / name for name in source.files(".txt") if not is_auxiliary(name)
        ]
        sequences = [_Sequence(file) for file in files or [source.path]]
        parts = run_parallel(_Sequence.read, sequences)
        images, image_rows = _frames(source, options, sequences, parts)
        raw, sevenths = _joined(source.path, parts, images, image_rows)
        del parts
        if (names := _listed_names(sequences)) is not None:
            raw = replace(raw, classes=_from_one(names))
        if source.scored and source.tracks:
            return _as_tracks(raw, sevenths, sequences)
        if source.scored:
            return _as_detections(raw, sevenths, options)
        if source.tracks:
            raw = replace(
                raw, fields={**raw.fields, MOT_CLASS: raw.labels.clip(max=_MOST_CLASSES).astype(np.int32)}
            )
            return _as_truth(raw, sevenths, options, None)
        is_mot20 = np.array([name.startswith("MOT20") for name in images.fields["sequence"]], bool)
        return _as_truth(raw, sevenths, options, is_mot20[image_rows])


FORMAT = Mot()


class _Rows(NamedTuple):
    """The columns of one sequence's file."""

    frames: Array
    tracks: Array
    boxes: Array
    sevenths: Array  # a score, or whether a label counts
    labels: Array
    place: RowName


class _Sequence:
    """One video's file of rows, and what its folder and seqinfo.ini say about it."""

    def __init__(self, file: Path) -> None:
        self.file, here = file, Path(os.path.abspath(file)).parent
        self.folder = here.parent if here.name in ("gt", "det") else here
        self.is_alone = self.folder != here or file.name in _USUAL_NAMES  # in a folder of its own
        self.name = self.folder.name if self.is_alone else file.stem
        self._about = self.folder / "seqinfo.ini"
        self._settings = settings_in(self._about) if self.is_alone and self._about.is_file() else {}
        self.image_folder = self._settings.get("imdir", "img1")
        self.suffix = self._settings.get("imext", ".jpg")
        self.rate = self._number("frameRate") if self._settings.get("framerate") else 0
        self.size = [self._number("imWidth"), self._number("imHeight")]
        self.length = int(self._number("seqLength"))

    def _number(self, key: str) -> float:
        value = finite_number(self._settings.get(key.lower(), 0), str(self._about), key)
        if not 0 <= value <= _MOST_FRAMES:
            raise InputError(f"{self._about}: {key} must be from 0 to {_MOST_FRAMES:,}")
        return value

    def read(self) -> _Rows:
        """Parse the file. Its columns are copied out, so that the table of all numbers can be let go."""
        rows = _ROW.read_files([self.file])
        frames = rows.whole(0, "the frame", 0)
        if self.length and (is_outside := (frames < 1) | (frames > self.length)).any():
            row = int(is_outside.argmax())
            raise InputError(
                f"{rows.place(row)}: the frame is {frames[row]}, but by seqinfo.ini the frames are 1 to "
                f"{self.length}"
            )
        tracks, boxes, sevenths = map(
            np.copy, (rows.column(_TRACK), rows.numbers[:, _BOX], rows.column(_SCORE))
        )
        return _Rows(frames, tracks, boxes, sevenths, _class_numbers(self.file, rows), rows.place)


def _picture_names(folder: Path) -> dict[int, str]:
    """Return the names of a folder's images by frame."""
    names = list_files(folder, IMAGE_SUFFIXES, deep=False)
    if all(re.fullmatch("[0-9]{1,9}", stem_of(name)) for name in names):
        return {int(stem_of(name)): name for name in names}
    in_turn = sorted(names, key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(20), name))
    return dict(enumerate(in_turn, 1))


def _usual_files(source: BoxSource) -> list[Path]:
    kind = "det" if source.scored else "gt"
    names = [
        name for name in source.files(".txt") if f"/{source.path.name}/{name}".endswith(f"/{kind}/{kind}.txt")
    ]
    return [source.path / name for name in names]


def _is_mot_row(line: str, file_name: str) -> bool:
    """Return whether the line is a row of MOT.

    Under another name, the file must have MOT's flag, class or fillers: six numbers could be anything.
    """
    row = (_ROW.split(line) or ("", [np.nan] * _SCORE))[1]
    frame, track, *box = row[:_SCORE]
    if frame % 1 or track % 1 or frame < 0 or track < -1 or is_fraction(box).all():
        return False
    if file_name in _USUAL_NAMES or (len(row) > _SCORE and track == -1) or row[_CLASS + 1 :][-1:] == [-1]:
        return True
    score, label, visibility, *world = [*row[_SCORE:], np.nan, np.nan, np.nan][: max(len(row) - _SCORE, 3)]
    return "," in line and 0 <= score <= 1 and (bool(world) or (label % 1 == 0 and visibility <= 1))


def _frames(
    source: BoxSource, options: ReadOptions, sequences: list[_Sequence], parts: list[_Rows]
) -> tuple[Images, Array]:
    """Return the frames of all sequences as images, and each row's position among them.

    With several sequences, an image's name starts with its sequence's.
    """
    is_single = len(sequences) == 1 and not source.scored
    folder = sequences[0].folder / sequences[0].image_folder if is_single else source.path
    folder, names, are_listed, count = options.images or folder, list[str](), True, 0
    by_cvat, image_rows, frames = {} if source.tracks else _cvat_frames(options), [], []
    for sequence, rows in zip(sequences, parts, strict=True):
        pictures = _picture_names(folder if is_single else sequence.folder / sequence.image_folder)
        are_listed = are_listed and bool(pictures or sequence.length)
        # A tracker's empty file gets a frame too, so that its sequence is known.
        listed = np.arange(1, (sequence.length or (source.tracks and not len(rows.frames))) + 1)
        numbers = listed if len(listed) else np.unique(rows.frames)
        numbers = np.union1d(numbers, np.fromiter(pictures, np.int64)) if pictures else numbers
        image_rows.append(count + positions(rows.frames, numbers))
        frames.append(numbers)
        count += len(numbers)
        if not (source.tracks and source.scored):  # a tracker's rows join by frame
            start, known = (
                "" if is_single else f"{sequence.name}/{sequence.image_folder}/",
                by_cvat or pictures,
            )
            names += [
                start + (known.get(each) or str(each).zfill(6) + sequence.suffix) for each in numbers.tolist()
            ]
    owners = np.repeat(np.arange(len(sequences)), list(map(len, frames)))
    has_images = bool(list_files(folder, IMAGE_SUFFIXES, deep=not is_single))
    sizes, place = np.array([each.size for each in sequences])[owners], folder if has_images else None
    if source.tracks:  # text for the image of every row would be slow
        images = Images(np.arange(count), file_names=names or None, sizes=sizes, folder=place)
    else:
        images = file_images(source.path, names, sizes=sizes, folder=place)
    rates = np.array([each.rate for each in sequences])[owners]
    images = images.replace_unchecked(
        declared=are_listed, fields={"frame_rate": tuple(rates.tolist())} if rates.all() else {}
    )
    videos = np.array([each.name for each in sequences], object)[owners].tolist()
    return with_frames(images, videos, np.concatenate(frames)), np.concatenate(image_rows)


def _joined(path: Path, parts: list[_Rows], images: Images, image_rows: Array) -> tuple[RawBoxes, Array]:
    """Return the rows of all sequences, and their seventh numbers."""
    _, *columns, places = zip(*parts, strict=True)
    starts = np.cumsum([0, *(len(each.frames) for each in parts)])

    def place(row: int) -> str:
        part = int(starts.searchsorted(row, "right")) - 1
        return str(places[part](row - starts[part]))

    tracks, boxes, sevenths, labels = map(np.concatenate, columns)
    return RawBoxes(
        path, boxes, labels, image_rows, images, place, "xywh", fields=track_fields(tracks)
    ), sevenths


def _cvat_frames(options: ReadOptions) -> dict[int, str]:
    """Return the truth's names for the frames, if they are those that CVAT gives, which count from 0."""
    names = (options.truth.images.file_names if options.truth is not None else None) or ()
    return dict(enumerate(sorted(names), 1)) if "frame_000000" in map(stem_of, names) else {}


def _class_numbers(file: Path, rows: NumberRows) -> Array:
    """Return each row's class, or -1.

    Ten numbers end in a place in the world, as in MOT15, unless fillers follow the class.
    """
    label, *last = map(rows.column, range(_CLASS, max(_ROW.widths)))
    has_class = ~np.isnan(label) & (np.isnan(last[1]) | ((last[0] == -1) & (last[1] == -1)))
    are_flags = len(label) > 0 and all(np.isin(some, (0, 1, 2)).all() for some in (last[1][:1], last))
    if are_flags and label.any() and (label % 1 == 0).all():
        raise UnknownFormatError(f"{file}: seems to be VisDrone's labels for video, which are not read")
    numbers = np.where(has_class, label, NO_CLASS)[:, None]
    return rows._replace(numbers=numbers).whole(0, "the class", NO_CLASS)


def _listed_names(sequences: list[_Sequence]) -> Classes | None:
    """Return the classes in CVAT's labels.txt, if there is one."""
    files = [file for each in sequences if (file := each.file.parent / "labels.txt").is_file()]
    lists = list(map(read_names, files))
    for file, names in zip(files, lists, strict=True):
        if names.names != lists[0].names:
            raise InputError(f"{file}: lists other classes than {files[0]}; score the sequences one by one")
    return lists[0] if lists else None


def _from_one(names: Classes) -> Classes:
    return Classes(range(1, len(names) + 1), names=in_order(names).names)


def _as_detections(raw: RawBoxes, scores: Array, options: ReadOptions) -> RawBoxes:
    if np.isnan(scores).any():
        raise InputError(f"{raw.place(int(np.isnan(scores).argmax()))}: has no score after the box")
    has_one_class = options.truth is not None and len(options.truth.classes) == 1 and raw.classes is None
    # Trackers number their only class 0 or 1.
    if set(np.unique(raw.labels).tolist()) in ([set(), {NO_CLASS}] + [{0}, {1}] * has_one_class):
        return of_one_class(replace(raw, scores=scores), "pedestrian", options)
    if raw.classes is None and options.names is not None and options.class_ids is None:
        raise InputError(
            f"{raw.path}: say how its classes are counted in the list of names, with --class-ids index+1 "
            "(as MOT does) or index"
        )
    return replace(raw, scores=scores, numbering="id" if raw.classes else "index+1")


def _as_tracks(raw: RawBoxes, scores: Array, sequences: list[_Sequence]) -> RawBoxes:
    files: dict[str, Path] = {}
    for each in sequences:
        if (other := files.setdefault(each.name, each.file)) != each.file:
            raise InputError(f"{other} and {each.file} are both of {each.name!r}; name one tracker's folder")
    scores = np.where(np.isnan(scores), 1, scores)
    return replace(raw, scores=scores, numbering="id" if raw.classes else "index+1")


def _as_truth(raw: RawBoxes, flags: Array, options: ReadOptions, is_mot20: Array | None) -> RawBoxes:
    """Return the rows as labels. Without `is_mot20` all stay, as the cleaning of tracks needs them."""
    labels = raw.labels
    if (scored := ~np.isin(flags, (0, 1, -1)) & ~np.isnan(flags)).any():
        raise InputError(
            f"{raw.place(int(scored.argmax()))}: the seventh number of a label says whether it counts, and "
            f"must be 0 or 1, not {flags[scored][0]:g}; if it is a score, these are detections"
        )
    raw = replace(raw, crowd=flags == 0)
    if raw.classes is None and ((labels == _PEDESTRIAN) | (labels == NO_CLASS) | (flags == 0)).all():
        if is_mot20 is None:
            return of_one_class(raw, "pedestrian", options)
        absorbs = np.isin(labels, (_PEDESTRIAN, NO_CLASS, *_DISTRACTORS))
        kept = np.flatnonzero(absorbs | (is_mot20 & (labels == _MOT20_DISTRACTOR)))
        return of_one_class(take_rows(raw, kept), "pedestrian", options)
    if raw.classes is None and options.names is not None:
        raw = replace(raw, classes=_from_one(options.names))
    if raw.classes is None and labels.min() > 0:  # so that a detector's first class is the class 1
        raw = replace(raw, classes=Classes(range(1, min(labels.max(), _MOST_CLASSES) + 1)))
    first, last = (0, _MOST_CLASSES) if raw.classes is None else (1, len(raw.classes))
    NumberRows(labels[:, None], [], raw.image_rows, raw.place).whole(0, "the class", first, last)
    return raw
