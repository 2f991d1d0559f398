"""Pairing images with their text files of labels, in the folders and lists that YOLO data sets use."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from detectval._files import read_text
from detectval.data import Classes
from detectval.data.joining import (
    IMAGE_SUFFIXES,
    composed,
    suffix_of,
)
from detectval.errors import InputError, warn
from detectval.io._disk.folders import list_files, twin_folder
from detectval.io._disk.names import (
    is_names_file,
    names_file_in,
    names_in_yaml,
    read_names,
)
from detectval.io._disk.source import is_note
from detectval.io._disk.text_lines import starts_with_a_row
from detectval.io._disk.yaml_maps import read_yaml_as_text

SPLIT_FOLDER = re.compile(r"(train|val|valid|validation|test)[-_]?[0-9]*", re.IGNORECASE)
_IMAGE_LIST = re.compile(r"(train|val|valid|trainval|test)[-_]?(dev)?([0-9]{4})?\.txt", re.IGNORECASE)


@dataclass
class LabelFiles:
    """A data set's images in order, each with its label file if it has one."""

    labels: dict[str, str | None] = field(default_factory=dict)  # by the image's path
    have_images: bool = True  # if not, the label files' paths, without suffix, stand for them
    strays: list[str] = field(default_factory=list)  # label files that belong to no image

    def add_folders(self, labels: Path, images: Path | None) -> None:
        files = label_files(labels)
        pictures = list_files(images, IMAGE_SUFFIXES) if images else []
        if not pictures:
            self.have_images = False
            self.labels |= {os.path.splitext(file)[0]: file for file in files.values()}
            return
        keys = list(map(pairing_key, pictures))
        for picture, key in zip(pictures, keys, strict=True):
            self.labels[os.path.join(str(images), picture)] = files.get(key)
        self.strays += [files[key] for key in sorted(files.keys() - keys) if starts_with_a_row(files[key])]

    def add_list(self, listing: Path, root: Path, images: Path | None) -> None:
        @functools.cache
        def locate(folder: str) -> tuple[Path, dict[str, str]]:
            here = _first_folder([base / folder for base in (listing.parent, root, root.parent, Path())])
            return images or here, label_files(labels_of(here), deep=False)

        for line in filter(None, map(str.strip, read_text(listing).split("\n"))):
            if line.startswith("# "):
                continue
            folder, name = os.path.split(line.replace("\\", "/"))
            here, files = locate(folder)
            self.labels[os.path.join(here, name)] = files.get(pairing_key(name))


def check_pairing(path: Path, files: LabelFiles) -> None:
    bare = [image for image, labels in files.labels.items() if labels is None]
    if not files.labels:
        raise InputError(f"{path}: holds no labels: no data.yaml, and no .txt or .xml file")
    if len(bare) == len(files.labels):
        other = f", though there are others, such as {files.strays[0]}" if files.strays else ""
        raise InputError(
            f"{path}: no image has a label file{other}. That of {bare[0]} would be a .txt file of the same "
            "name, beside it or with `labels` in place of `images` in its path"
        )
    if files.strays:
        message = (
            f"{path}: {len(files.strays):,} of the label files have no image and are left out, such as "
            f"{files.strays[0]}."
        )
        warn("labels-without-images", message)
    if len(bare) > max(len(files.labels) / 2, 10):
        message = (
            f"{path}: {len(bare):,} of the {len(files.labels):,} images have no label file, such as "
            f"{bare[0]}. They count as background, where every detection is a false alarm."
        )
        warn("images-without-labels", message)


def pairing_key(name: str) -> str:
    return composed(os.path.splitext(name)[0])


def label_files(folder: Path, *, deep: bool = True) -> dict[str, str]:
    files: dict[str, str] = {}
    for name in list_files(folder, (".txt",), deep=deep):
        file, own_name = os.path.join(folder, name), name.rpartition("/")[2]
        is_list = is_names_file(own_name) or _IMAGE_LIST.fullmatch(own_name)
        if is_note(own_name) or (is_list and _holds_a_list(file)):
            continue
        if files.setdefault(pairing_key(name), file) != file:
            raise InputError(f"{file}: is for the same image as {files[pairing_key(name)]}; remove one")
    return files


def _holds_a_list(file: str) -> bool:
    """Whether the file lists names or images. It could also be the labels of test.jpg."""
    first_line = read_text(file).strip().partition("\n")[0]
    is_image = len(first_line.split()) == 1 or suffix_of(first_line.strip()) in IMAGE_SUFFIXES
    return (
        bool(first_line)
        and (is_image or is_names_file(os.path.basename(file)))
        and not starts_with_a_row(file)
    )


def labels_of(folder: Path) -> Path:
    if (folder / "labels").is_dir():
        return folder / "labels"
    is_labels = "labels" in (folder.name.lower(), folder.parent.name.lower())
    twin = twin_folder(folder, "images", "labels") or twin_folder(folder, "jpegimages", "labels")
    return folder if is_labels or twin is None else twin


def images_of(folder: Path) -> Path:
    if (folder / "images").is_dir():
        return folder / "images"
    return twin_folder(folder, "labels", "images") or twin_folder(folder, "labels", "JPEGImages") or folder


def enter_split(folder: Path, split: str | None) -> Path:
    """Step into the split, which is either above `labels` or below it."""
    above = folder / "labels" if (folder / "labels").is_dir() else folder
    folders = sorted(entry.name for entry in above.iterdir() if entry.is_dir())
    splits = [name for name in folders if SPLIT_FOLDER.fullmatch(name)]
    if split in folders:
        return above / str(split)
    if split is None and len(splits) < 2:
        return above / splits[0] if splits and not label_files(above, deep=False) else above
    chosen = [name for name in splits if name.lower().startswith(split or "val")]
    if len(chosen) != 1:
        known = f"choose one of {', '.join(splits)} with --split" if splits else "it has no splits"
        raise InputError(f"{folder}: has no one split {split or 'val'!r}; {known}")
    return above / chosen[0]


def names_near(labels: Path) -> Classes | None:
    """The list of names among the labels, or in a folder above, up to the data set's own."""
    labels = Path(os.path.abspath(labels))
    levels = 3 if labels.parent.name.lower() == "labels" else 2
    for folder in [labels, *labels.parents][:levels]:
        if (file := names_file_in(folder)) and _holds_a_list(str(file)):
            return read_names(file)
        if (folder / "labels").is_dir() and (data := folder / "data.yaml").is_file():
            return names_in_yaml(data, read_yaml_as_text(data))
    return None


def _first_folder(folders: list[Path]) -> Path:
    return next((folder for folder in folders if os.path.isdir(folder)), folders[0])
