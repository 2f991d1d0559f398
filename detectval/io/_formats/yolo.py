"""YOLO data sets and predictions, and other folders with a text file of rows for each image."""

from __future__ import annotations

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectval._files import read_text
from detectval.data import GroundTruth
from detectval.data.joining import (
    IMAGE_SUFFIXES,
    parts_of,
    suffix_of,
)
from detectval.errors import InputError
from detectval.io._disk.folders import list_files, twin_folder
from detectval.io._disk.image_files import file_images
from detectval.io._disk.label_files import (
    SPLIT_FOLDER,
    LabelFiles,
    check_pairing,
    enter_split,
    images_of,
    label_files,
    labels_of,
    names_near,
    pairing_key,
)
from detectval.io._disk.names import YAML_SUFFIXES, names_file_in, names_in_yaml, read_names
from detectval.io._disk.source import Source
from detectval.io._disk.yaml_maps import NO_VALUE, read_yaml_as_text
from detectval.io._format import Request, Written
from detectval.io._sheets import Sheet, SheetFormat
from detectval.io._sheets.text_rows import RowReader

_DATA_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NOT_SPLITS = ("path", "names", "nc", "download", "kpt_shape", "flip_idx", "channels")


class Yolo(SheetFormat):
    title = "YOLO (a data.yaml, or a text file of rows for each image)"
    holds_detections = True
    has_splits = True

    def recognises(self, source: Source) -> bool:
        return source.suffix in YAML_SUFFIXES or _data_file(source) is not None

    def may_be(self, source: Source) -> bool:
        return source.suffix == ".txt" or bool(source.files(".txt")) or (source.path / "labels").is_dir()

    def read(self, source: Source, request: Request) -> Sheet:
        path, split, images, box_format = source.path, request.split, request.images, request.box_format
        if source.scored and source.suffix in YAML_SUFFIXES:
            raise InputError(
                f"{path}: a data.yaml describes ground truth, which comes first; it has no scores"
            )
        if request.truth is not None:
            values = getattr(request.truth.images, "keypoint_values", 0)
            return _read_predictions(path, RowReader(True, request.score_column, values), box_format)
        if self.recognises(source):
            return _read_data_yaml(_data_file(source) or path, split, images, box_format)
        if source.is_folder:
            return _read_label_folder(path, split, images, box_format)
        return _read_text_file(path, images, box_format)

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        from detectval.io._write_yolo import write_data_set

        return write_data_set(target, truth, split)


FORMAT = Yolo()


def _data_file(source: Source) -> Path | None:
    """A data set's folder stands for its data.yaml."""
    own = [] if source.scored else list_files(source.path, YAML_SUFFIXES, deep=False)
    return next((source.path / name for name in own if name.lower() in _DATA_FILES), None)


def _read_data_yaml(path: Path, split: str | None, images: Path | None, box_format: str | None) -> Sheet:
    content = read_yaml_as_text(path)
    classes = names_in_yaml(path, content)
    files = LabelFiles()
    for entry in _split_entries(path, content, split or "val"):
        root, place = _locate(path, content.get("path"), entry)
        if place.is_file():
            files.add_list(place, root, images)
        else:
            files.add_folders(labels_of(place), images or images_of(place))
    return replace(_read_labels(path, files, box_format, _keypoint_values(path, content)), classes=classes)


def _read_label_folder(path: Path, split: str | None, images: Path | None, box_format: str | None) -> Sheet:
    labels = labels_of(enter_split(path, split))
    if images and (images / labels.name).is_dir() and SPLIT_FOLDER.fullmatch(labels.name):
        images /= labels.name
    files = LabelFiles()
    files.add_folders(labels, images or images_of(labels))
    return replace(_read_labels(path, files, box_format), classes=names_near(labels))


def _read_text_file(path: Path, images: Path | None, box_format: str | None) -> Sheet:
    """A list of images, or the labels of a single one."""
    files = LabelFiles()
    if suffix_of(read_text(path).strip().partition("\n")[0].strip()) in IMAGE_SUFFIXES:
        files.add_list(path, path.parent, images)
    else:
        folder = images or images_of(path.parent)
        pictures = list_files(folder, IMAGE_SUFFIXES, deep=False)
        own = [str(folder / name) for name in pictures if pairing_key(name) == pairing_key(path.name)]
        files = LabelFiles(dict.fromkeys(own or [str(path.with_suffix(""))], str(path)), bool(own))
    return replace(_read_labels(path, files, box_format), classes=names_near(path.parent))


def _read_predictions(path: Path, rows: RowReader, box_format: str | None) -> Sheet:
    if path.is_file():
        return rows.read(path, [str(path)], file_images(path, [path.stem]), box_format)
    folder = path / "labels" if (path / "labels").is_dir() else path
    files = label_files(folder)
    sheet = rows.read(path, list(files.values()), file_images(path, list(files)), box_format)
    names = names_file_in(folder)
    return replace(sheet, classes=read_names(names) if names else None)


def _read_labels(path: Path, files: LabelFiles, box_format: str | None, keypoint_values: int = 0) -> Sheet:
    check_pairing(path, files)
    paths = [os.path.abspath(image) for image in files.labels]
    folder = os.path.commonpath(list({os.path.dirname(image) for image in paths}))
    names = [image[len(folder) :].lstrip(os.sep).replace(os.sep, "/") for image in paths]
    images = file_images(path, names, folder=folder if files.have_images else None)
    images = images._with(declared=files.have_images, keypoint_values=keypoint_values)
    rows = RowReader(scored=False, keypoint_values=keypoint_values)
    return rows.read(path, list(files.labels.values()), images, box_format)


def _split_entries(path: Path, content: dict[str, Any], split: str) -> list[str]:
    aliases = ("val", "valid", "validation") if split == "val" else (split,)
    value = next((content[key] for key in aliases if content.get(key, "") not in NO_VALUE), None)
    if not value:
        known = [key for key, item in content.items() if key not in _NOT_SPLITS and item not in NO_VALUE]
        choice = f"; choose one of {', '.join(known)} with --split" if known else ""
        raise InputError(f"{path}: has no split {split!r}{choice}")
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError(f"{path}: `{split}` must be a folder, a list of images, or several of these")
    return list(dict.fromkeys(entries))


def _locate(path: Path, stated_root: Any, entry: str) -> tuple[Path, Path]:
    """The data set's root and the entry's place. Data sets get moved, so the file's own folder counts too."""
    roots = [path.parent]
    if isinstance(stated_root, str) and stated_root not in NO_VALUE:
        stated = Path(os.path.expanduser(stated_root.replace("\\", "/")))
        roots = [path.parent / stated, path.parent, stated]
    entry = os.path.expanduser(entry.replace("\\", "/"))
    # Roboflow writes ../valid/images for a folder that lies beside the file.
    entries = [entry, "/".join(parts_of(entry)[1:])] if entry.startswith("../") else [entry]
    for root in roots:
        for place in (root / each for each in entries):
            if os.path.exists(place) or twin_folder(place, "images", "labels"):
                return root, twin_folder(place, "images", "images") or place  # Windows ignores case
    raise InputError(f"{path}: names {entry!r}, but {roots[0] / entry} does not exist")


def _keypoint_values(path: Path, content: dict[str, Any]) -> int:
    shape = content.get("kpt_shape", ["0", "0"])
    if not isinstance(shape, list) or len(shape) != 2 or not all(map(_is_count, shape)):
        raise InputError(f"{path}: `kpt_shape` must be two whole numbers, such as [17, 3]")
    return math.prod(map(int, shape))


def _is_count(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch("[0-9]{1,6}", value) is not None
