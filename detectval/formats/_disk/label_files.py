"""Pairing images with their text files of labels, in the folders and lists that YOLO data sets use."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from detectval._files import read_text, reading, text_encoding
from detectval.data.internal import IMAGE_SUFFIXES, composed, suffix_of
from detectval.errors import InputError, warn
from detectval.formats._disk.folders import list_files, twin_folder
from detectval.formats._disk.names import YAML_SUFFIXES, is_names_file, names_file_in
from detectval.formats._disk.source import Source, is_note
from detectval.formats._disk.splits import chosen_split, is_split, shortened, subfolders
from detectval.formats._disk.text_lines import number_in, starts_with_a_row, words_of
from detectval.formats._format import UnknownContent

_ROW_WORDS, _NOTE_START = 5, 200
_IMAGE_LIST = re.compile(r"(train|val|valid|trainval|test)[-_]?(dev)?([0-9]{4})?\.txt", re.IGNORECASE)


@dataclass
class LabelFiles:
    """A data set's images in order, each with its label file if it has one."""

    labels: dict[str, str | None] = field(default_factory=dict)  # by the image's path
    have_images: bool = True  # if not, the label files' paths, without suffix, stand for them
    listed: bool = False  # whether a list names the images, so that it is known which there are
    _folders: dict[str, tuple[Path, dict[str, str]]] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)  # label files that belong to no image

    def add_folders(self, labels: Path, images: Path | None) -> None:
        files = label_files(labels)
        pictures = list_files(images, IMAGE_SUFFIXES) if images else []
        if not pictures:
            self.have_images = False
            self.labels |= {os.path.splitext(file)[0]: file for file in files.values()}
            return
        # Where a.jpg lies beside a.png, their labels can only be a.jpg.txt and a.png.txt.
        keys = [composed(name) if composed(name) in files else pairing_key(name) for name in pictures]
        by_stem = {key.rpartition("/")[2]: file for key, file in files.items()}
        if files.keys().isdisjoint(keys) and len(by_stem) == len(files):  # only one side has subfolders
            files, keys = by_stem, [key.rpartition("/")[2] for key in keys]
        for picture, key in zip(pictures, keys, strict=True):
            self.labels[os.path.join(str(images), picture)] = files.get(key)
        self.strays += [files[key] for key in sorted(files.keys() - keys) if starts_with_a_row(files[key])]

    def add_list(self, listing: Path, root: Path, images: Path | None) -> None:
        lines = filter(None, map(str.strip, read_text(listing).split("\n")))
        bases = [listing.parent, root, root.parent, Path()]
        self.add_images([line for line in lines if not line.startswith("# ")], bases, images)

    def add_images(self, paths: list[str], bases: list[Path], images: Path | None) -> None:
        """`paths` may be relative to any of `bases`. If the images are elsewhere, they are in `images`."""
        for path in paths:
            folder, name = os.path.split(path.replace("\\", "/"))
            if folder not in self._folders:
                here = _listed_folder(folder, bases)
                self._folders[folder] = images or here, label_files(labels_of(here), deep=False)
            here, files = self._folders[folder]
            self.labels[os.path.join(here, name)] = files.get(pairing_key(name))
        self.listed, self.have_images = True, any(map(os.path.exists, self.labels))


def _listed_folder(stated: str, bases: list[Path]) -> Path:
    """CVAT starts its lists' paths with data/, and others with the folders of another machine."""
    places = [base / spelling for spelling in shortened(stated) for base in bases]
    return next(
        (each for each in places if each.is_dir() or twin_folder(each, "images", "labels")), places[0]
    )


def check_pairing(path: Path, files: LabelFiles) -> None:
    bare = [image for image, labels in files.labels.items() if labels is None]
    if not files.labels:
        raise UnknownContent(f"{path}: holds no labels")
    owners: dict[str, str] = {}
    for image, labels in files.labels.items():
        if labels is not None and owners.setdefault(labels, image) != image:
            raise InputError(
                f"{path}: the images {owners[labels]} and {image} have the same name, and so one label file; "
                "rename one"
            )
    if len(bare) == len(files.labels):
        other = f", though there are others, such as {files.strays[0]}" if files.strays else ""
        raise UnknownContent(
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
        warn_of_background(path, bare, len(files.labels))


def warn_of_background(path: Path, images: list[str], total: int) -> None:
    """Warn that these images have no label file, which in the format means that they have no objects."""
    message = (
        f"{path}: {len(images):,} of the {total:,} images have no label file, such as {images[0]}. They "
        "count as background, where every detection is a false alarm."
    )
    warn("images-without-labels", message)


def pairing_key(name: str) -> str:
    return composed(os.path.splitext(name)[0])


def label_files(folder: Path, *, deep: bool = True) -> dict[str, str]:
    files: dict[str, str] = {}
    for name in list_files(folder, (".txt",), deep=deep):
        file, own_name = os.path.join(folder, name), name.rpartition("/")[2]
        is_list = is_names_file(own_name) or _IMAGE_LIST.fullmatch(own_name)
        if (is_note(own_name) and _holds_a_note(file)) or (is_list and _holds_a_list(file)):
            continue
        if files.setdefault(pairing_key(name), file) != file:
            raise InputError(f"{file}: is for the same image as {files[pairing_key(name)]}; remove one")
    return files


def _holds_a_note(file: str) -> bool:
    """It could also be the labels of license.jpg. Notes come in any encoding, and are not read."""
    with reading(file), open(file, encoding=text_encoding(), errors="replace") as text:
        words = words_of(text.read(_NOTE_START).strip().partition("\n")[0] or "?")
    return len(words) < _ROW_WORDS or None in map(number_in, words[1:])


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
    splits = [name for name in subfolders(above) if name == split or is_split(name)]
    if split is None and (not splits or (len(splits) == 1 and label_files(above, deep=False))):
        return above
    return above / chosen_split(folder, splits, split)


def names_file_near(labels: Path) -> Path | None:
    """The list of names among the labels, or in a folder above, up to the data set's own."""
    labels = Path(os.path.abspath(labels))
    levels = 3 if labels.parent.name.lower() == "labels" or is_split(labels.parent.name) else 2
    for folder in [labels, *labels.parents][:levels]:
        if (file := names_file_in(folder)) and _holds_a_list(str(file)):
            return file
        holds_the_set = (folder / "labels").is_dir() or (folder == labels.parent.parent and levels == 3)
        if holds_the_set and (data := _data_yaml_in(folder)):
            return data
    return None


def _data_yaml_in(folder: Path) -> Path | None:
    """Under any name, if it is the only one there."""
    if (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    files = [folder / name for name in list_files(folder, YAML_SUFFIXES, deep=False)]
    found = [file for file in files if describes_a_data_set(Source(file, scored=False))]
    return found[0] if len(found) == 1 else None


def describes_a_data_set(source: Source) -> bool:
    return {"names", "val"} <= set(re.findall(r"(?m)^(\w+) *:", source.head))
