"""MOT: a file for each sequence and a row for each box, as MOTChallenge and CVAT write them."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Images
from detectval.data._file_names import IMAGE_SUFFIXES, stem_of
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

_ROW = RowSchema("a frame, a track, left, top, width, height and up to four more numbers", range(6, 11))
_TRACK, _BOX, _SCORE, _CLASS = 1, slice(2, 6), 6, 7
_PEDESTRIAN = 1
# A person on a vehicle, a static person, a distractor and a reflection; MOT20 adds vehicles without motors.
_DISTRACTORS, _MOT20_DISTRACTOR = (2, 7, 8, 12), 6
_USUAL_NAMES = ("gt.txt", "det.txt")
_MOST_FRAMES, _MOST_CLASSES = 10_000_000, 100_000


class Mot(Format):
    title = "MOT"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        if _usual_files(source) or source.path.parts[-2:] in (("gt", "gt.txt"), ("det", "det.txt")):
            return True
        sample = source.sample(".txt")
        line = first_row(sample.lines) if sample.suffix == ".txt" else ""
        if source.tracks and source.scored and not line:  # a tracker that followed nothing
            return source.suffix == ".txt" or bool(source.files(".txt"))
        if source.tracks and "," in line and (row := _ROW.split(line)):
            return row[1][0] % 1 == row[1][_TRACK] % 1 == 0
        return _is_mot_row(line, sample.path.name)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        files = _usual_files(source) or [
            source.path / name for name in source.files(".txt") if not is_auxiliary(name)
        ]
        sequences = [_Sequence(file) for file in files or [source.path]]
        rows = _ROW.read_files(each.file for each in sequences)
        images, image_rows = _frames(source, options, sequences, rows)
        labels = _class_numbers(source, rows)
        raw = RawBoxes(source.path, rows.numbers[:, _BOX], labels, image_rows, images, rows.place, "xywh")
        raw = replace(raw, fields=track_fields(rows.numbers[:, _TRACK]))
        if (names := _listed_names(sequences)) is not None:
            raw = replace(raw, classes=_from_one(names))
        if source.scored and source.tracks:
            return _as_tracks(raw, rows, sequences)
        if source.scored:
            return _as_detections(raw, rows, options)
        if source.tracks:
            return _as_truth(replace(raw, fields={**raw.fields, MOT_CLASS: labels}), rows, options, None)
        is_mot20 = np.array([each.name.startswith("MOT20") for each in sequences])[rows.blocks]
        return _as_truth(raw, rows, options, is_mot20)


FORMAT = Mot()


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
        self.size = [self._number("imWidth"), self._number("imHeight")]
        self.length = int(self._number("seqLength"))

    def _number(self, key: str) -> float:
        value = finite_number(self._settings.get(key.lower(), 0), str(self._about), key)
        if not 0 <= value <= _MOST_FRAMES:
            raise InputError(f"{self._about}: {key} must be from 0 to {_MOST_FRAMES:,}")
        return value

    def frames(self, pictures: Path | None) -> dict[int, str]:
        """Return the frames' file names by number, as far as the images or seqinfo.ini tell them."""
        names = list_files(pictures, IMAGE_SUFFIXES, deep=False) if pictures else []
        if all(re.fullmatch("[0-9]{1,9}", stem_of(name)) for name in names):
            found = {int(stem_of(name)): name for name in names}
        else:
            in_turn = sorted(names, key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(20), name))
            found = dict(enumerate(in_turn, 1))
        return {frame: self.usual_name(frame) for frame in range(1, self.length + 1)} | found

    def usual_name(self, frame: int) -> str:
        return f"{frame:06}{self._settings.get('imext', '.jpg')}"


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
    source: BoxSource, options: ReadOptions, sequences: list[_Sequence], rows: NumberRows
) -> tuple[Images, Array]:
    """Return the frames of all sequences as images, and each row's position among them.

    With several sequences, an image's name starts with its sequence's.
    """
    frames, image_rows = rows.whole(0, "the frame", 0), np.empty(len(rows.blocks), np.intp)
    is_single = len(sequences) == 1 and not source.scored
    folder = sequences[0].folder / sequences[0].image_folder if is_single else source.path
    folder, names, sizes, are_listed = options.images or folder, list[str](), [], True
    sequence_names, frame_numbers = list[str](), list[int]()
    for index, sequence in enumerate(sequences):
        start = "" if is_single else f"{sequence.name}/{sequence.image_folder}/"
        own = np.flatnonzero(rows.blocks == index)
        if sequence.length and (outside := own[(frames[own] < 1) | (frames[own] > sequence.length)]).size:
            raise InputError(
                f"{rows.place(int(outside[0]))}: the frame is {frames[outside[0]]}, but by seqinfo.ini the "
                f"frames are 1 to {sequence.length}"
            )
        known = sequence.frames(folder if is_single else sequence.folder / sequence.image_folder)
        are_listed = are_listed and bool(known)
        if source.tracks and not known and not len(own):
            known = {1: sequence.usual_name(1)}  # so that the sequence of an empty file is known
        numbers = np.union1d(frames[own], np.array(list(known), np.int64))
        image_rows[own] = len(names) + np.searchsorted(numbers, frames[own])
        known = known if source.tracks else _cvat_frames(options) or known
        names += [start + (known.get(frame) or sequence.usual_name(frame)) for frame in numbers.tolist()]
        sizes += [sequence.size] * len(numbers)
        sequence_names += [sequence.name] * len(numbers)
        frame_numbers += numbers.tolist()
    has_images = bool(list_files(folder, IMAGE_SUFFIXES, deep=not is_single))
    about: dict[str, Any] = {"sizes": np.reshape(sizes, (-1, 2)), "folder": folder if has_images else None}
    if source.tracks:  # these join by frame, and text for the image of every row would be slow
        images = Images(np.arange(len(names)), file_names=names, **about)
    else:
        images = file_images(source.path, names, **about)
    return with_frames(
        images.replace_unchecked(declared=are_listed), sequence_names, frame_numbers
    ), image_rows


def _cvat_frames(options: ReadOptions) -> dict[int, str]:
    """Return the truth's names for the frames, if they are those that CVAT gives, which count from 0."""
    names = (options.truth.images.file_names if options.truth is not None else None) or ()
    return dict(enumerate(sorted(names), 1)) if "frame_000000" in map(stem_of, names) else {}


def _class_numbers(source: BoxSource, rows: NumberRows) -> Array:
    """Return each row's class, or -1.

    Ten numbers end in a place in the world, as in MOT15, unless fillers follow the class.
    """
    label, *last = rows.numbers[:, _CLASS:].T
    has_class = ~np.isnan(label) & (np.isnan(last[1]) | ((last[0] == -1) & (last[1] == -1)))
    if len(label) and np.isin(last, (0, 1, 2)).all() and label.any() and (label % 1 == 0).all():
        raise UnknownFormatError(
            f"{source.path}: seems to be VisDrone's labels for video, which are not read"
        )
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


def _as_detections(raw: RawBoxes, rows: NumberRows, options: ReadOptions) -> RawBoxes:
    scores = rows.numbers[:, _SCORE].copy()
    if np.isnan(scores).any():
        raise InputError(f"{rows.place(int(np.isnan(scores).argmax()))}: has no score after the box")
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


def _as_tracks(raw: RawBoxes, rows: NumberRows, sequences: list[_Sequence]) -> RawBoxes:
    files: dict[str, Path] = {}
    for each in sequences:
        if (other := files.setdefault(each.name, each.file)) != each.file:
            raise InputError(f"{other} and {each.file} are both of {each.name!r}; name one tracker's folder")
    scores = np.nan_to_num(rows.numbers[:, _SCORE], nan=1)
    return replace(raw, scores=scores, numbering="id" if raw.classes else "index+1")


def _as_truth(raw: RawBoxes, rows: NumberRows, options: ReadOptions, is_mot20: Array | None) -> RawBoxes:
    """Return the rows as labels. Without `is_mot20` all stay, as the cleaning of tracks needs them."""
    labels, flags = raw.labels, rows.numbers[:, _SCORE]
    if (scored := ~np.isin(flags, (0, 1, -1)) & ~np.isnan(flags)).any():
        raise InputError(
            f"{rows.place(int(scored.argmax()))}: the seventh number of a label says whether it counts, and "
            f"must be 0 or 1, not {flags[scored][0]:g}; if it is a score, these are detections"
        )
    raw = replace(raw, crowd=flags == 0)
    if raw.classes is None and np.isin(labels[flags != 0], (_PEDESTRIAN, NO_CLASS)).all():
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
    rows._replace(numbers=labels[:, None]).whole(0, "the class", first, last)
    return raw
