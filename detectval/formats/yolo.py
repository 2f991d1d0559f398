"""YOLO data sets and predictions, and other folders with a text file of rows for each image."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from detectval.data import GroundTruth
from detectval.data.internal import IMAGE_SUFFIXES, Origin, suffix_of
from detectval.errors import InputError
from detectval.formats._disk.data_yaml import DataYaml
from detectval.formats._disk.folders import list_files
from detectval.formats._disk.image_files import file_images
from detectval.formats._disk.label_files import (
    LabelFiles,
    check_pairing,
    describes_a_data_set,
    enter_split,
    images_of,
    label_files,
    labels_of,
    names_file_near,
    pairing_key,
)
from detectval.formats._disk.names import YAML_SUFFIXES, names_file_in, read_names
from detectval.formats._disk.source import Source, is_companion
from detectval.formats._disk.splits import is_split
from detectval.formats._disk.text_lines import lines_of, rows_of
from detectval.formats._format import Format, Request, UnknownContent, Written
from detectval.formats._sheets.row_layouts import Expected
from detectval.formats._sheets.sheet import Sheet
from detectval.formats._sheets.text_rows import read_rows

_DATA_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")


class Yolo(Format):
    title = "YOLO (a data.yaml, or a text file of rows for each image)"
    holds_detections = True
    iou_types = ("bbox", "obb", "keypoints", "segm")
    shapes_at_once = 1

    def recognises(self, source: Source) -> bool:
        return source.suffix in YAML_SUFFIXES or _data_file(source) is not None

    def may_be(self, source: Source) -> bool:
        if not source.is_folder:
            return source.suffix == ".txt"
        return not all(map(is_companion, source.files(".txt"))) or (source.path / "labels").is_dir()

    def has_splits(self, source: Source) -> bool:
        is_dota = not self.recognises(source) and any(source.path.glob("*/labelTxt"))
        return (source.is_folder and not is_dota) or source.suffix in YAML_SUFFIXES

    def read(self, source: Source, request: Request) -> Sheet:
        path = source.path
        if source.scored and source.suffix in YAML_SUFFIXES:
            if DataYaml(path).classes is None and not describes_a_data_set(source):
                raise UnknownContent(f"{path}: is in no known format")
            raise InputError(
                f"{path}: a data.yaml describes ground truth, which comes first; it has no scores"
            )
        if request.truth is not None:
            return _read_predictions(path, request, request.truth.origin)
        if self.recognises(source):
            return _read_data_yaml(_data_file(source) or path, request)
        return _read_label_folder(path, request) if source.is_folder else _read_text_file(path, request)

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        from detectval.formats._write_yolo import write_data_set

        return write_data_set(target, truth, split)


FORMAT = Yolo()


def _data_file(source: Source) -> Path | None:
    """A data set's folder stands for its data.yaml, but Roboflow also puts one beside DOTA's labels."""
    own = [] if source.scored else list_files(source.path, YAML_SUFFIXES, deep=False)
    if own and any(source.path.glob("*/labelTxt")) and not any(source.path.glob("**/labels")):
        return None
    return next((source.path / name for name in own if name.lower() in _DATA_FILES), None)


def _read_data_yaml(path: Path, request: Request) -> Sheet:
    data, files = DataYaml(path), LabelFiles()
    for root, place in data.places(request.split):
        if suffix_of(place) in IMAGE_SUFFIXES and not place.is_dir():
            files.add_images([str(place)], [Path()], request.images)
        elif place.is_file():
            files.add_list(place, root, request.images)
        else:
            files.add_folders(labels_of(place), request.images or images_of(place))
    return replace(read_labels(path, files, request, data), classes=data.classes)


def _read_label_folder(path: Path, request: Request) -> Sheet:
    labels, images = labels_of(enter_split(path, request.split)), request.images
    if images and (images / labels.name).is_dir() and is_split(labels.name):
        images /= labels.name
    files = LabelFiles()
    files.add_folders(labels, images or images_of(labels))
    return _with_what_is_near(path, labels, files, request)


def _read_text_file(path: Path, request: Request) -> Sheet:
    """A list of images, or the labels of a single one."""
    files = LabelFiles()
    _, first_line = next(rows_of(lines_of(str(path))), (0, ""))
    if suffix_of(first_line.strip()) in IMAGE_SUFFIXES:
        files.add_list(path, path.parent, request.images)
    else:
        folder = request.images or images_of(path.parent)
        pictures = list_files(folder, IMAGE_SUFFIXES, deep=False)
        own = [str(folder / name) for name in pictures if pairing_key(name) == pairing_key(path.name)]
        files = LabelFiles(dict.fromkeys(own or [str(path.with_suffix(""))], str(path)), bool(own))
    return _with_what_is_near(path, path.parent, files, request)


def _with_what_is_near(path: Path, labels: Path, files: LabelFiles, request: Request) -> Sheet:
    file = names_file_near(labels)
    if file is not None and suffix_of(file) in YAML_SUFFIXES:
        data = DataYaml(file)
        return replace(read_labels(path, files, request, data), classes=data.classes)
    return replace(read_labels(path, files, request), classes=read_names(file) if file else None)


def read_labels(path: Path, files: LabelFiles, request: Request, data: DataYaml | None = None) -> Sheet:
    check_pairing(path, files)
    paths = [os.path.abspath(image) for image in files.labels]
    folder = os.path.commonpath(list({os.path.dirname(image) for image in paths}))
    names = [image[len(folder) :].lstrip(os.sep).replace(os.sep, "/") for image in paths]
    images = file_images(path, names, folder=folder if files.have_images else None)
    images = images.replace_unchecked(declared=files.have_images or files.listed)
    count, values = (data and data.keypoint_shape) or (0, 3)
    expected = Expected(iou_type=request.iou_type, keypoint_count=count, keypoint_values=values)
    sheet = read_rows(path, list(files.labels.values()), images, request.box_format, expected)
    if data is None or not count:
        return sheet
    return replace(sheet, keypoint_count=count, keypoint_values=values, keypoint_sigmas=data.sigmas)


def _read_predictions(path: Path, request: Request, truth: Origin) -> Sheet:
    expected = Expected(
        True, request.score_column, request.iou_type, truth.keypoint_count, truth.keypoint_values
    )
    if path.is_file():
        return read_rows(path, [str(path)], file_images(path, [path.stem]), request.box_format, expected)
    folder = path / "labels" if (path / "labels").is_dir() else path
    files = label_files(folder)
    sheet = read_rows(
        path, list(files.values()), file_images(path, list(files)), request.box_format, expected
    )
    names = names_file_in(folder)
    return replace(sheet, classes=read_names(names) if names else None)
