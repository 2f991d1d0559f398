"""Where a YOLO data set's files lie: its data.yaml, and the folders and lists of its images."""

from __future__ import annotations

import filecmp
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from detectval._files import read_text
from detectval.data._file_names import IMAGE_SUFFIXES, composed, parts_of
from detectval.errors import InputError, warn
from detectval.formats._folders import (
    chosen_split,
    is_same_split,
    is_split,
    is_training_split,
    list_files,
    parallel_folder,
    path_tails,
    record_split,
    record_training_images,
    subfolders,
)
from detectval.formats._format import BoxSource, UnknownFormatError
from detectval.formats._names import YAML_SUFFIXES, names_file_in, names_in_yaml
from detectval.formats._text import (
    holds_a_list,
    label_files,
    pairing_key,
    starts_with_a_row,
    warn_of_background,
)
from detectval.formats._yaml import NO_VALUE, read_yaml_as_text

_SETTINGS = ("path", "names", "nc", "download", "channels", "roboflow", "flip_idx")
_IMAGES_COMPARED = 16
# Where Ultralytics keeps its settings, below the home folder: on Linux, macOS and Windows.
_CONFIG_FOLDERS = (".config", "Library/Application Support", "AppData/Roaming")


class DataYaml:
    """A data set's data.yaml: its classes, its keypoints, and where each split lies."""

    def __init__(self, path: Path) -> None:
        self.path, self._content = path, read_yaml_as_text(path)
        self.classes = names_in_yaml(path, self._content)

    @property
    def keypoint_shape(self) -> tuple[int, int] | None:
        """How many keypoints an object has, and how many numbers each."""
        if (shape := self._content.get("kpt_shape", "")) in NO_VALUE:
            return None
        is_pair = isinstance(shape, list) and all(isinstance(each, str) for each in shape)
        if not is_pair or not re.fullmatch("[1-9][0-9]{0,5} [23]", " ".join(shape)):
            raise InputError(f"{self.path}: `kpt_shape` must be a count and 2 or 3, such as [17, 3]")
        return int(shape[0]), int(shape[1])

    @property
    def sigmas(self) -> tuple[float, ...]:
        stated, shape = self._content.get("kpt_oks_sigmas", ""), self.keypoint_shape
        if stated in NO_VALUE or shape is None:
            return ()
        with suppress(TypeError, ValueError):
            sigmas = tuple(map(float, stated))
            if len(sigmas) == shape[0] and all(0 < sigma < float("inf") for sigma in sigmas):
                return sigmas
        raise InputError(f"{self.path}: `kpt_oks_sigmas` must be {shape[0]} numbers above 0")

    def locations(self, split: str | None) -> list[tuple[Path, Path]]:
        """Return each folder, list of images or image of the split, after the root that it lies under."""
        roots, key = list(self._roots()), self._key_of(split or "val")
        found = [self._locate(roots, entry) for entry in self._entries(key)]
        others = (
            name for name in self._content if is_split(name) and self._content[name] != self._content[key]
        )
        record_split(key, split, [name for name in others if self._is_there(roots, name)])
        return found

    def check_against_training(self, split: str | None, images: list[str]) -> None:
        """Record it if the split has the training split's own entries, or some of its very files."""
        roots, key = list(self._roots()), self._key_of(split or "val")
        train = next((name for name in self._content if is_training_split(name)), key)
        if is_training_split(key) or train == key:
            return
        try:
            own, trained = (
                {self._locate(roots, entry)[1] for entry in self._entries(name) if entry not in NO_VALUE}
                for name in (key, train)
            )
        except InputError:  # the training images need not be here
            return
        sample = images[:: len(images) // _IMAGES_COMPARED + 1]
        shared = sum(any(_holds(place, Path(image)) for place in trained) for image in sample)
        if own & trained:
            record_training_images(train, f"{self.path.name} gives {key} and {train} the same path")
        elif shared:
            record_training_images(train, f"of {len(sample)} that were checked, {train} has {shared} too")

    def _is_there(self, roots: list[Path], key: str) -> bool:
        """Return whether a split has any files. A data.yaml often names one that was never made."""
        try:
            return any(self._locate(roots, entry) for entry in self._entries(key) if entry not in NO_VALUE)
        except InputError:
            return False

    def _key_of(self, split: str) -> str:
        content = self._content
        keys = (key for key in content if key not in _SETTINGS and not key.startswith("kpt_"))
        known = [key for key in keys if content[key] not in NO_VALUE]
        found = next((key for key in (split, *known) if key in known and is_same_split(key, split)), None)
        if found is None or not content[found]:
            if self.classes is None and not any(map(is_split, content)):
                raise UnknownFormatError(
                    f"{self.path}: has neither class names nor splits, so is no data.yaml"
                )
            choice = f"; choose one of {', '.join(known)} with --split" if known else ""
            raise InputError(f"{self.path}: has no split {split!r}{choice}")
        return found

    def _entries(self, split: str) -> list[str]:
        value = self._content[split]
        entries = value if isinstance(value, list) else [value]
        if not all(isinstance(entry, str) for entry in entries):
            raise InputError(
                f"{self.path}: `{split}` must be a folder, a list of images, or several of these"
            )
        return list(dict.fromkeys(entries))

    def _roots(self) -> Iterator[Path]:
        """Yield the folders that the splits may lie in. Data sets get moved, so `path` is only the first."""
        here, stated = self.path.parent, self._content.get("path")
        if not isinstance(stated, str) or stated in NO_VALUE:
            yield here
            return
        root, name = Path(next(path_tails(stated))), parts_of(stated)[-1]
        yield from (here / root, here, root)
        if name not in ("", ".."):
            above = Path(os.path.abspath(here)).parent
            yield from (here / name, *([above] if above.name == name else []))
            for datasets in (*_datasets_folders(), here / "datasets", above / "datasets", Path("datasets")):
                yield from (datasets / root, datasets / name)

    def _locate(self, roots: list[Path], entry: str) -> tuple[Path, Path]:
        for spelling in path_tails(entry):
            for root in roots:
                location = root / spelling
                if os.path.exists(location) or parallel_folder(location, "images", "labels"):
                    return root, parallel_folder(
                        location, "images", "images"
                    ) or location  # Windows ignores case
        raise InputError(f"{self.path}: names {entry!r}, but {roots[0] / entry} does not exist")


def _holds(folder: Path, image: Path) -> bool:
    """Return whether the image lies in the folder, or has a copy of the same name there."""
    with suppress(OSError):
        return folder in image.parents or filecmp.cmp(images_of(folder) / image.name, image, shallow=False)
    return False


def _datasets_folders() -> Iterator[Path]:
    """Yield the folder that Ultralytics looks for data sets in, if this user has run it."""
    bases = [os.environ.get(name) for name in ("YOLO_CONFIG_DIR", "XDG_CONFIG_HOME")]
    bases += [os.path.expanduser(f"~/{folder}") for folder in _CONFIG_FOLDERS]
    for base in filter(None, bases):
        with suppress(OSError, ValueError, LookupError, TypeError):
            settings = json.loads(Path(base, "Ultralytics", "settings.json").read_bytes())
            yield Path(settings["datasets_dir"])


@dataclass
class LabelFiles:
    """A data set's images in order, each with its label file if it has one."""

    labels: dict[str, str | None] = field(default_factory=dict)  # by the image's path
    have_images: bool = True  # if not, the label files' paths, without suffix, stand for them
    listed: bool = False  # whether a list names the images, so that it is known which there are
    _folders: dict[str, tuple[Path, dict[str, str]]] = field(default_factory=dict)
    orphans: list[str] = field(default_factory=list)  # label files that belong to no image

    def add_folders(self, labels: Path, images: Path | None) -> None:
        """Pair the label files in one folder with the images in another."""
        files = label_files(labels)
        pictures = list_files(images, IMAGE_SUFFIXES) if images else []
        if not pictures:
            self.have_images = False
            self.labels |= {os.path.splitext(file)[0]: file for file in files.values()}
            return
        # Where a.jpg lies beside a.png, their labels can only be a.jpg.txt and a.png.txt.
        keys = [composed(name) if composed(name) in files else pairing_key(name) for name in pictures]
        if files.keys().isdisjoint(keys):  # perhaps only one side has subfolders
            by_stem = {key.rpartition("/")[2]: file for key, file in files.items()}
            if len(by_stem) == len(files):
                files, keys = by_stem, [key.rpartition("/")[2] for key in keys]
        start = os.path.join(str(images), "")
        self.labels |= {start + picture: files.get(key) for picture, key in zip(pictures, keys, strict=True)}
        self.orphans += [files[key] for key in sorted(files.keys() - keys) if starts_with_a_row(files[key])]

    def add_list(self, listing: Path, root: Path, images: Path | None) -> None:
        """Add the images that a text file lists."""
        lines = filter(None, map(str.strip, read_text(listing).split("\n")))
        bases = [listing.parent, root, root.parent, Path()]
        self.add_images([line for line in lines if not line.startswith("# ")], bases, images)

    def add_images(self, paths: list[str], bases: list[Path], images: Path | None) -> None:
        """Add images whose paths may be relative to any of `bases`, or that have moved to `images`."""
        for path in paths:
            folder, name = os.path.split(path.replace("\\", "/"))
            if folder not in self._folders:
                here = _listed_folder(folder, bases)
                self._folders[folder] = images or here, label_files(labels_of(here), deep=False)
            here, files = self._folders[folder]
            self.labels[os.path.join(here, name)] = files.get(pairing_key(name))
        self.listed, self.have_images = True, any(map(os.path.exists, self.labels))


def _listed_folder(stated: str, bases: list[Path]) -> Path:
    """Return the folder that a list of images means.

    CVAT starts its lists' paths with data/, and others with the folders of another machine.
    """
    candidates = [base / spelling for spelling in path_tails(stated) for base in bases]
    return next(
        (each for each in candidates if each.is_dir() or parallel_folder(each, "images", "labels")),
        candidates[0],
    )


def check_pairing(path: Path, files: LabelFiles) -> None:
    """Fail if labels and images do not belong together, and warn if some of either are left over."""
    bare = [image for image, labels in files.labels.items() if labels is None]
    if not files.labels:
        raise UnknownFormatError(f"{path}: holds no labels")
    owners: dict[str, str] = {}
    for image, labels in files.labels.items():
        if labels is not None and owners.setdefault(labels, image) != image:
            raise InputError(
                f"{path}: the images {owners[labels]} and {image} have the same name, and so one label file; "
                "rename one"
            )
    if len(bare) == len(files.labels):
        other = f", though there are others, such as {files.orphans[0]}" if files.orphans else ""
        raise UnknownFormatError(
            f"{path}: no image has a label file{other}. That of {bare[0]} would be a .txt file of the same "
            "name, beside it or with `labels` in place of `images` in its path"
        )
    if files.orphans:
        message = (
            f"{path}: {len(files.orphans):,} of the label files have no image and are left out, such as "
            f"{files.orphans[0]}."
        )
        warn("labels-without-images", message)
    if len(bare) > max(len(files.labels) / 2, 10):
        warn_of_background(path, bare, len(files.labels))


def labels_of(folder: Path) -> Path:
    """Return the folder of labels that goes with a folder of a data set."""
    if (folder / "labels").is_dir():
        return folder / "labels"
    is_labels = "labels" in (folder.name.lower(), folder.parent.name.lower())
    twin = parallel_folder(folder, "images", "labels") or parallel_folder(folder, "jpegimages", "labels")
    return folder if is_labels or twin is None else twin


def images_of(folder: Path) -> Path:
    """Return the folder of images that goes with a folder of a data set."""
    if (folder / "images").is_dir():
        return folder / "images"
    return (
        parallel_folder(folder, "labels", "images")
        or parallel_folder(folder, "labels", "JPEGImages")
        or folder
    )


def enter_split(folder: Path, split: str | None) -> Path:
    """Return the split's folder, which is either above `labels` or below it."""
    above = folder / "labels" if (folder / "labels").is_dir() else folder
    splits = [name for name in subfolders(above) if name == split or is_split(name)]
    if split is None and (not splits or (len(splits) == 1 and label_files(above, deep=False))):
        return above
    return above / chosen_split(folder, splits, split)


def names_file_near(labels: Path) -> Path | None:
    """Return the list of names among the labels, or in a folder above, up to the data set's own."""
    labels = Path(os.path.abspath(labels))
    levels = 3 if labels.parent.name.lower() == "labels" or is_split(labels.parent.name) else 2
    for folder in [labels, *labels.parents][:levels]:
        if (file := names_file_in(folder)) and holds_a_list(str(file)):
            return file
        holds_the_set = (folder / "labels").is_dir() or (folder == labels.parent.parent and levels == 3)
        if holds_the_set and (data := _data_yaml_in(folder)):
            return data
    return None


def _data_yaml_in(folder: Path) -> Path | None:
    """Return the folder's data.yaml, which may have any name if it is the only one there."""
    if (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    files = [folder / name for name in list_files(folder, YAML_SUFFIXES, deep=False)]
    found = [file for file in files if describes_a_data_set(BoxSource(file, scored=False))]
    return found[0] if len(found) == 1 else None


def describes_a_data_set(source: BoxSource) -> bool:
    return {"names", "val"} <= set(re.findall(r"(?m)^(\w+) *:", source.head))
