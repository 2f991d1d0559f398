"""Darknet's obj.data, which names the lists of images and the list of class names."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from detectval.errors import InputError
from detectval.formats._folders import chosen_split, is_split, path_tails
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._names import read_names
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._text import settings_in
from detectval.formats.yolo import read_labels
from detectval.formats.yolo.dataset import LabelFiles

_SETTING = re.compile(r"^\s*(classes|names|valid)\s*=", re.IGNORECASE | re.MULTILINE)


class DarknetData(Format):
    title = "Darknet's obj.data"

    def recognises(self, source: BoxSource) -> bool:
        return source.suffix == ".data" and _SETTING.search(source.head) is not None

    def has_splits(self, source: BoxSource) -> bool:
        return True

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        path, settings, files = source.path, settings_in(source.path), LabelFiles()
        wanted = options.split and options.split.lower()
        split = chosen_split(path, [key for key in settings if key == wanted or is_split(key)], wanted)
        files.add_list(_located(path, settings[split]), Path(os.path.abspath(path)).parent, options.images)
        classes = read_names(_located(path, settings["names"])) if "names" in settings else None
        if classes is not None and (count := settings.get("classes", str(len(classes)))) != str(len(classes)):
            raise InputError(
                f"{path}: `classes` is {count}, but {settings['names']} lists {len(classes)} names"
            )
        return replace(read_labels(path, files, options), classes=classes)


FORMAT = DarknetData()


def _located(path: Path, stated: str) -> Path:
    """Return the file that obj.data names.

    Paths start where Darknet was run, which is most often the folder above the file's.
    """
    here = Path(os.path.abspath(path)).parent
    candidates = [base / spelling for spelling in path_tails(stated) for base in (here, here.parent, Path())]
    if (found := next((candidate for candidate in candidates if candidate.is_file()), None)) is None:
        raise InputError(f"{path}: names {stated!r}, which is neither in its folder nor in the one above")
    return found
