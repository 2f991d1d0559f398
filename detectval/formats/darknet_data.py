"""Darknet's obj.data, which names the lists of images and the list of class names."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from detectval.errors import InputError
from detectval.formats._disk.label_files import LabelFiles
from detectval.formats._disk.names import read_names
from detectval.formats._disk.source import Source
from detectval.formats._disk.splits import chosen_split, is_split, shortened
from detectval.formats._disk.text_lines import settings_in
from detectval.formats._format import Format, Request
from detectval.formats._sheets.sheet import Sheet
from detectval.formats.yolo import read_labels

_SETTING = re.compile(r"^\s*(classes|names|valid)\s*=", re.IGNORECASE | re.MULTILINE)


class DarknetData(Format):
    title = "Darknet's obj.data"

    def recognises(self, source: Source) -> bool:
        return source.suffix == ".data" and _SETTING.search(source.head) is not None

    def has_splits(self, source: Source) -> bool:
        return True

    def read(self, source: Source, request: Request) -> Sheet:
        path, settings, files = source.path, settings_in(source.path), LabelFiles()
        wanted = request.split and request.split.lower()
        split = chosen_split(path, [key for key in settings if key == wanted or is_split(key)], wanted)
        files.add_list(_located(path, settings[split]), Path(os.path.abspath(path)).parent, request.images)
        classes = read_names(_located(path, settings["names"])) if "names" in settings else None
        if classes is not None and (count := settings.get("classes", str(len(classes)))) != str(len(classes)):
            raise InputError(
                f"{path}: `classes` is {count}, but {settings['names']} lists {len(classes)} names"
            )
        return replace(read_labels(path, files, request), classes=classes)


FORMAT = DarknetData()


def _located(path: Path, stated: str) -> Path:
    """Paths start where Darknet was run, which is most often the folder above the file's."""
    here = Path(os.path.abspath(path)).parent
    places = [base / spelling for spelling in shortened(stated) for base in (here, here.parent, Path())]
    if (found := next((place for place in places if place.is_file()), None)) is None:
        raise InputError(f"{path}: names {stated!r}, which is neither in its folder nor in the one above")
    return found
