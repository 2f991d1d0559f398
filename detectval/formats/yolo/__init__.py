"""YOLO data sets and predictions, and other folders with a text file of rows for each image.

`dataset` finds the files, `rows` parses them, `layout` decides what their numbers are, and `writing` writes a
set.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from detectval._decisions import decide
from detectval.data import GroundTruth
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.data._ids import is_text
from detectval.data._origin import Origin
from detectval.errors import InputError
from detectval.formats._folders import is_auxiliary, is_split, list_files, parallel_folder, subfolders
from detectval.formats._format import BoxSource, Format, ReadOptions, UnknownFormatError, Written
from detectval.formats._images import file_images
from detectval.formats._names import YAML_SUFFIXES, names_file_in, read_names
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._text import label_files, lines_of, pairing_key, rows_of
from detectval.formats.yolo.dataset import (
    DataYaml,
    LabelFiles,
    check_pairing,
    describes_a_data_set,
    enter_split,
    images_of,
    labels_of,
    names_file_near,
)
from detectval.formats.yolo.layout import LayoutHints
from detectval.formats.yolo.rows import read_rows

_DATA_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")


class Yolo(Format):
    title = "YOLO (a data.yaml, or a text file of rows for each image)"
    holds_detections = True
    iou_types = ("bbox", "obb", "keypoints", "segm")
    shapes_at_once = 1

    def recognises(self, source: BoxSource) -> bool:
        return source.suffix in YAML_SUFFIXES or _data_file(source) is not None

    def may_be(self, source: BoxSource) -> bool:
        if not source.is_folder:
            return source.suffix == ".txt"
        return not all(map(is_auxiliary, source.files(".txt"))) or (source.path / "labels").is_dir()

    def has_splits(self, source: BoxSource) -> bool:
        if not source.is_folder:
            return source.suffix in YAML_SUFFIXES
        return self.recognises(source) or not _has_dota_labels(source.path)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        path = source.path
        if source.scored and source.suffix in YAML_SUFFIXES:
            if DataYaml(path).classes is None and not describes_a_data_set(source):
                raise UnknownFormatError(f"{path}: is in no known format")
            raise InputError(
                f"{path}: a data.yaml describes ground truth, which comes first; it has no scores"
            )
        if options.truth is not None:
            return _read_predictions(path, options, options.truth.origin, source.tracks)
        if self.recognises(source):
            return _read_data_yaml(_data_file(source) or path, options)
        return _read_label_folder(path, options) if source.is_folder else _read_text_file(path, options)

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        from detectval.formats.yolo.writing import write_data_set

        return write_data_set(target, truth, split)


FORMAT = Yolo()


def _has_dota_labels(folder: Path) -> bool:
    return any(os.path.exists(folder / name / "labelTxt") for name in subfolders(folder))


def _data_file(source: BoxSource) -> Path | None:
    """Return the data.yaml that a folder stands for."""
    own = [] if source.scored else list_files(source.path, YAML_SUFFIXES, deep=False)
    return next((source.path / name for name in own if name.lower() in _DATA_FILES), None)


def _read_data_yaml(path: Path, options: ReadOptions) -> RawBoxes:
    data, files = DataYaml(path), LabelFiles()
    locations = data.locations(options.split)
    if len(locations) == 1 and (folder := _dota_folder(locations[0][1])):
        from detectval.formats.dota import read_labels as read_dota

        names = data.classes.names if data.classes and data.classes.named else ()
        return read_dota(BoxSource(folder, scored=False), options.images, names)
    for root, location in locations:
        if suffix_of(location) in IMAGE_SUFFIXES and not location.is_dir():
            files.add_images([str(location)], [Path()], options.images)
        elif location.is_file():
            files.add_list(location, root, options.images)
        else:
            files.add_folders(labels_of(location), options.images or images_of(location))
    data.check_against_training(options.split, list(files.labels))
    return replace(read_labels(path, files, options, data), classes=data.classes)


def _dota_folder(location: Path) -> Path | None:
    """Return a split's `labelTxt`, if it has no YOLO labels. Roboflow exports oriented boxes so."""
    if labels_of(location) != location:
        return None
    folders = (location / "labelTxt", parallel_folder(location, "images", "labelTxt"))
    return next((folder for folder in folders if folder and folder.is_dir()), None)


def _read_label_folder(path: Path, options: ReadOptions) -> RawBoxes:
    labels, images = labels_of(enter_split(path, options.split)), options.images
    if images and (images / labels.name).is_dir() and is_split(labels.name):
        images /= labels.name
    files = LabelFiles()
    files.add_folders(labels, images or images_of(labels))
    return _read_with_names_nearby(path, labels, files, options)


def _read_text_file(path: Path, options: ReadOptions) -> RawBoxes:
    """Read a list of images, or the labels of a single one."""
    files = LabelFiles()
    _, first_line = next(rows_of(lines_of(str(path))), (0, ""))
    if suffix_of(first_line.strip()) in IMAGE_SUFFIXES:
        files.add_list(path, path.parent, options.images)
    else:
        folder = options.images or images_of(path.parent)
        pictures = list_files(folder, IMAGE_SUFFIXES, deep=False)
        own = [str(folder / name) for name in pictures if pairing_key(name) == pairing_key(path.name)]
        files = LabelFiles(dict.fromkeys(own or [str(path.with_suffix(""))], str(path)), bool(own))
    return _read_with_names_nearby(path, path.parent, files, options)


def _read_with_names_nearby(path: Path, labels: Path, files: LabelFiles, options: ReadOptions) -> RawBoxes:
    """Read labels with the names and keypoints that a file near them declares."""
    file = names_file_near(labels)
    if file is not None and suffix_of(file) in YAML_SUFFIXES:
        data = DataYaml(file)
        return replace(read_labels(path, files, options, data), classes=data.classes)
    raw, classes = read_labels(path, files, options), read_names(file) if file else None
    are_numbers = classes is not None and not is_text(raw.labels) and not is_text(classes.ids)
    if classes and are_numbers and raw.labels.max(initial=0) > classes.ids.max():
        # labelImg rewrites the list with the classes of one session, so its order is lost too.
        note = f"{file} lists too few classes for the labels, so they go by number; --names names them."
        decide("names", "none", "evidence", note)
        return raw
    return replace(raw, classes=classes)


def read_labels(
    path: Path, files: LabelFiles, options: ReadOptions, data: DataYaml | None = None
) -> RawBoxes:
    """Parse the label files of a data set's images."""
    check_pairing(path, files)
    folder, names = _below_one_folder(files.labels)
    images = file_images(path, names, folder=folder if files.have_images else None)
    images = images.replace_unchecked(declared=files.have_images or files.listed)
    count, values = (data and data.keypoint_shape) or (0, 3)
    hints = LayoutHints(iou_type=options.iou_type, keypoint_count=count, keypoint_values=values)
    raw = read_rows(path, list(files.labels.values()), images, options.box_format, hints)
    raw = replace(raw, orphans=tuple(files.orphans))
    if data is None or not count:
        return raw
    return replace(raw, keypoint_count=count, keypoint_values=values, keypoint_sigmas=data.sigmas)


def _below_one_folder(paths: Iterable[str]) -> tuple[str, list[str]]:
    """Return the deepest folder that holds all these files, and their paths below it."""
    steps = [path.replace(os.sep, "/").rpartition("/") for path in paths]
    homes = {home: os.path.abspath(home) for home in {home + slash for home, slash, _ in steps}}
    folder = os.path.commonpath(list(homes.values()))
    starts = {
        home: f"{whole[len(folder) :]}/".replace(os.sep, "/").lstrip("/") for home, whole in homes.items()
    }
    return folder, [starts[home + slash] + name for home, slash, name in steps]


def _read_predictions(path: Path, options: ReadOptions, truth: Origin, tracks: bool) -> RawBoxes:
    hints = LayoutHints(
        True, options.score_column, options.iou_type, truth.keypoint_count, truth.keypoint_values, tracks
    )
    if path.is_file():
        return read_rows(path, [str(path)], file_images(path, [path.stem]), options.box_format, hints)
    folder = path / "labels" if (path / "labels").is_dir() else path
    files = label_files(folder)
    raw = read_rows(path, list(files.values()), file_images(path, list(files)), options.box_format, hints)
    names = names_file_in(folder)
    classes = read_names(names) if names else None
    alternatives = {answer: replace(each, classes=classes) for answer, each in raw.alternatives.items()}
    return replace(raw, classes=classes, alternatives=alternatives)
