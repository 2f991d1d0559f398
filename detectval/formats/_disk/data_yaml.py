"""A YOLO data set's data.yaml: its classes, its keypoints, and where each split lies."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from detectval.data.internal import parts_of
from detectval.errors import InputError
from detectval.formats._disk.folders import twin_folder
from detectval.formats._disk.names import names_in_yaml
from detectval.formats._disk.splits import is_same_split, is_split, record_split, shortened
from detectval.formats._disk.yaml_maps import NO_VALUE, read_yaml_as_text
from detectval.formats._format import UnknownContent

_SETTINGS = ("path", "names", "nc", "download", "channels", "roboflow", "flip_idx")
# Where Ultralytics keeps its settings, below the home folder: on Linux, macOS and Windows.
_CONFIG_FOLDERS = (".config", "Library/Application Support", "AppData/Roaming")


class DataYaml:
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

    def places(self, split: str | None) -> list[tuple[Path, Path]]:
        """Return each folder, list of images or image of the split, after the root that it lies under."""
        roots, key = list(self._roots()), self._key_of(split or "val")
        found = [self._locate(roots, entry) for entry in self._entries(key)]
        others = (
            name for name in self._content if is_split(name) and self._content[name] != self._content[key]
        )
        record_split(key, split, [name for name in others if self._is_there(roots, name)])
        return found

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
                raise UnknownContent(f"{self.path}: has neither class names nor splits, so is no data.yaml")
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
        """Data sets get moved, so `path` is only the first place to look."""
        here, stated = self.path.parent, self._content.get("path")
        if not isinstance(stated, str) or stated in NO_VALUE:
            yield here
            return
        root, name = Path(next(shortened(stated))), parts_of(stated)[-1]
        yield from (here / root, here, root)
        if name not in ("", ".."):
            above = Path(os.path.abspath(here)).parent
            yield from (here / name, *([above] if above.name == name else []))
            for datasets in (*_datasets_folders(), here / "datasets", above / "datasets", Path("datasets")):
                yield from (datasets / root, datasets / name)

    def _locate(self, roots: list[Path], entry: str) -> tuple[Path, Path]:
        for spelling in shortened(entry):
            for root in roots:
                place = root / spelling
                if os.path.exists(place) or twin_folder(place, "images", "labels"):
                    return root, twin_folder(place, "images", "images") or place  # Windows ignores case
        raise InputError(f"{self.path}: names {entry!r}, but {roots[0] / entry} does not exist")


def _datasets_folders() -> Iterator[Path]:
    """The folder that Ultralytics looks for data sets in, if it has been run by this user."""
    bases = [os.environ.get(name) for name in ("YOLO_CONFIG_DIR", "XDG_CONFIG_HOME")]
    bases += [os.path.expanduser(f"~/{folder}") for folder in _CONFIG_FOLDERS]
    for base in filter(None, bases):
        with suppress(OSError, ValueError, LookupError, TypeError):
            settings: Any = json.loads(Path(base, "Ultralytics", "settings.json").read_bytes())
            yield Path(settings["datasets_dir"])
