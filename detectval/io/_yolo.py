"""Where a YOLO data set keeps its labels and images: data.yaml, image lists and plain folders."""

from __future__ import annotations

import functools
import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from detectval._files import read_text
from detectval.data import Classes
from detectval.errors import InputError, Notice, warn
from detectval.io._image_files import file_images
from detectval.io._names import is_names_file, names_file_in, names_in_yaml, read_names
from detectval.io._paths import IMAGE_SUFFIXES, composed, list_files, parts_of, suffix_of, twin_folder
from detectval.io._sheet import Sheet
from detectval.io._text_rows import RowReader, starts_with_a_row
from detectval.io._yaml import NO_VALUE, read_yaml_as_text

_SPLIT_FOLDER = re.compile(r"(train|val|valid|validation|test)[-_]?[0-9]*", re.IGNORECASE)
_NOTES = re.compile(r"(readme|licen[cs]e)(\..*)?\.txt", re.IGNORECASE)
_IMAGE_LIST = re.compile(r"(train|val|valid|trainval|test)[-_]?(dev)?([0-9]{4})?\.txt", re.IGNORECASE)
_NOT_SPLITS = ("path", "names", "nc", "download", "kpt_shape", "flip_idx", "channels")


@dataclass
class _Files:
    """A data set's images in order, each with its label file if it has one."""

    labels: dict[str, str | None] = field(default_factory=dict)  # by the image's path
    have_images: bool = True  # if not, the label files' paths, without suffix, stand for them
    strays: list[str] = field(default_factory=list)  # label files that belong to no image

    def add_folders(self, labels: Path, images: Path | None) -> None:
        files = _label_files(labels)
        pictures = list_files(images, IMAGE_SUFFIXES) if images else []
        if not pictures:
            self.have_images = False
            self.labels |= {os.path.splitext(file)[0]: file for file in files.values()}
            return
        keys = list(map(_key, pictures))
        for picture, key in zip(pictures, keys, strict=True):
            self.labels[os.path.join(str(images), picture)] = files.get(key)
        self.strays += [files[key] for key in sorted(files.keys() - keys) if starts_with_a_row(files[key])]

    def add_list(self, listing: Path, root: Path, images: Path | None) -> None:
        @functools.cache
        def locate(folder: str) -> tuple[Path, dict[str, str]]:
            here = _first_folder([base / folder for base in (listing.parent, root, root.parent, Path())])
            return images or here, _label_files(_labels_of(here), deep=False)

        for line in filter(None, map(str.strip, read_text(listing).split("\n"))):
            if line.startswith("# "):
                continue
            folder, name = os.path.split(line.replace("\\", "/"))
            here, files = locate(folder)
            self.labels[os.path.join(here, name)] = files.get(_key(name))


def read_data_yaml(path: Path, split: str | None, images: Path | None, box_format: str | None) -> Sheet:
    content = read_yaml_as_text(path)
    classes = names_in_yaml(path, content)
    files = _Files()
    for entry in _split_entries(path, content, split or "val"):
        root, place = _locate(path, content.get("path"), entry)
        if place.is_file():
            files.add_list(place, root, images)
        else:
            files.add_folders(_labels_of(place), images or _images_of(place))
    return replace(_read_labels(path, files, box_format, _keypoint_values(path, content)), classes=classes)


def read_label_folder(path: Path, split: str | None, images: Path | None, box_format: str | None) -> Sheet:
    labels = _labels_of(_enter(path, split))
    if images and (images / labels.name).is_dir() and _SPLIT_FOLDER.fullmatch(labels.name):
        images /= labels.name
    files = _Files()
    files.add_folders(labels, images or _images_of(labels))
    return replace(_read_labels(path, files, box_format), classes=_names_near(labels))


def read_text_file(path: Path, images: Path | None, box_format: str | None) -> Sheet:
    """A list of images, or the labels of a single one."""
    files = _Files()
    if suffix_of(read_text(path).strip().partition("\n")[0].strip()) in IMAGE_SUFFIXES:
        files.add_list(path, path.parent, images)
    else:
        folder = images or _images_of(path.parent)
        pictures = list_files(folder, IMAGE_SUFFIXES, deep=False)
        own = [str(folder / name) for name in pictures if _key(name) == _key(path.name)]
        files = _Files(dict.fromkeys(own or [str(path.with_suffix(""))], str(path)), bool(own))
    return replace(_read_labels(path, files, box_format), classes=_names_near(path.parent))


def read_predictions(path: Path, rows: RowReader, box_format: str | None) -> Sheet:
    if path.is_file():
        return rows.read(path, [str(path)], file_images(path, [path.stem]), box_format)
    folder = path / "labels" if (path / "labels").is_dir() else path
    files = _label_files(folder)
    sheet = rows.read(path, list(files.values()), file_images(path, list(files)), box_format)
    names = names_file_in(folder)
    return replace(sheet, classes=read_names(names) if names else None)


def _read_labels(path: Path, files: _Files, box_format: str | None, keypoint_values: int = 0) -> Sheet:
    notices = _check_pairing(path, files)
    paths = [os.path.abspath(image) for image in files.labels]
    folder = os.path.commonpath(list({os.path.dirname(image) for image in paths}))
    names = [image[len(folder) :].lstrip(os.sep).replace(os.sep, "/") for image in paths]
    images = file_images(path, names, folder=folder if files.have_images else None)
    images = images._with(declared=files.have_images, keypoint_values=keypoint_values)
    rows = RowReader(scored=False, keypoint_values=keypoint_values)
    return replace(rows.read(path, list(files.labels.values()), images, box_format), warnings=notices)


def _check_pairing(path: Path, files: _Files) -> tuple[Notice, ...]:
    bare = [image for image, labels in files.labels.items() if labels is None]
    if not files.labels:
        raise InputError(f"{path}: holds no labels: no data.yaml, and no .txt or .xml file")
    if len(bare) == len(files.labels):
        other = f", though there are others, such as {files.strays[0]}" if files.strays else ""
        raise InputError(
            f"{path}: no image has a label file{other}. That of {bare[0]} would be a .txt file of the same "
            "name, beside it or with `labels` in place of `images` in its path"
        )
    notices = []
    if files.strays:
        message = (
            f"{path}: {len(files.strays):,} of the label files have no image and are left out, such as "
            f"{files.strays[0]}."
        )
        notices.append(warn("labels-without-images", message))
    if len(bare) > max(len(files.labels) / 2, 10):
        message = (
            f"{path}: {len(bare):,} of the {len(files.labels):,} images have no label file, such as "
            f"{bare[0]}. They count as background, where every detection is a false alarm."
        )
        notices.append(warn("images-without-labels", message))
    return tuple(notices)


def _key(name: str) -> str:
    return composed(os.path.splitext(name)[0])


def _label_files(folder: Path, *, deep: bool = True) -> dict[str, str]:
    files: dict[str, str] = {}
    for name in list_files(folder, (".txt",), deep=deep):
        file, own_name = os.path.join(folder, name), name.rpartition("/")[2]
        is_list = is_names_file(own_name) or _IMAGE_LIST.fullmatch(own_name)
        if _NOTES.fullmatch(own_name) or (is_list and _holds_a_list(file)):
            continue
        if files.setdefault(_key(name), file) != file:
            raise InputError(f"{file}: is for the same image as {files[_key(name)]}; remove one")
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


def _labels_of(folder: Path) -> Path:
    if (folder / "labels").is_dir():
        return folder / "labels"
    is_labels = "labels" in (folder.name.lower(), folder.parent.name.lower())
    twin = twin_folder(folder, "images", "labels") or twin_folder(folder, "jpegimages", "labels")
    return folder if is_labels or twin is None else twin


def _images_of(folder: Path) -> Path:
    if (folder / "images").is_dir():
        return folder / "images"
    return twin_folder(folder, "labels", "images") or twin_folder(folder, "labels", "JPEGImages") or folder


def _enter(folder: Path, split: str | None) -> Path:
    """Step into the split, which is either above `labels` or below it."""
    above = folder / "labels" if (folder / "labels").is_dir() else folder
    folders = sorted(entry.name for entry in above.iterdir() if entry.is_dir())
    splits = [name for name in folders if _SPLIT_FOLDER.fullmatch(name)]
    if split in folders:
        return above / str(split)
    if split is None and len(splits) < 2:
        return above / splits[0] if splits and not _label_files(above, deep=False) else above
    chosen = [name for name in splits if name.lower().startswith(split or "val")]
    if len(chosen) != 1:
        known = f"choose one of {', '.join(splits)} with --split" if splits else "it has no splits"
        raise InputError(f"{folder}: has no one split {split or 'val'!r}; {known}")
    return above / chosen[0]


def _names_near(labels: Path) -> Classes | None:
    """The list of names among the labels, or in a folder above, up to the data set's own."""
    labels = Path(os.path.abspath(labels))
    levels = 3 if labels.parent.name.lower() == "labels" else 2
    for folder in [labels, *labels.parents][:levels]:
        if (file := names_file_in(folder)) and _holds_a_list(str(file)):
            return read_names(file)
        if (folder / "labels").is_dir() and (data := folder / "data.yaml").is_file():
            return names_in_yaml(data, read_yaml_as_text(data))
    return None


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


def _first_folder(folders: list[Path]) -> Path:
    return next((folder for folder in folders if os.path.isdir(folder)), folders[0])


def _keypoint_values(path: Path, content: dict[str, Any]) -> int:
    shape = content.get("kpt_shape", ["0", "0"])
    if not isinstance(shape, list) or len(shape) != 2 or not all(map(_is_count, shape)):
        raise InputError(f"{path}: `kpt_shape` must be two whole numbers, such as [17, 3]")
    return math.prod(map(int, shape))


def _is_count(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch("[0-9]{1,6}", value) is not None
