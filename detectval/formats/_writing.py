"""What the writers share: safe file names, folders that are never overwritten, and warnings of losses."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from detectval._files import reading, replacing, write_atomically
from detectval.data import GroundTruth, Images
from detectval.data._file_names import IMAGE_SUFFIXES, composed, parts_of, suffix_of, without_image_suffix
from detectval.data._ids import positions
from detectval.errors import InputError, warn
from detectval.formats._folders import UNFINISHED, is_names_file, list_files
from detectval.formats._images import locator

_UNSAFE = re.compile(
    '[\x00-\x1f<>:"|?*\ud800-\udfff]|^[.]'
)  # Windows forbids these; a first dot hides a file
_LONGEST_NAME_BYTES = 250  # file systems allow 255, suffix included


def as_text(number: float) -> str:
    """Return a number to a millionth of a pixel, without the digits that only show binary rounding."""
    return format(number, ".10g")


def rows_by_image(truth: GroundTruth) -> list[list[int]]:
    """Return the rows of each image's objects."""
    rows: list[list[int]] = [[] for _ in range(len(truth.images))]
    for row, image in enumerate(positions(truth.image_ids, truth.images.ids).tolist()):
        rows[image].append(row)
    return rows


def safe_names(target: Path, images: Images) -> list[str]:
    """Return a relative path for each image: its own name, below as few of its folders as tell all apart."""
    stated = images.file_names or [""] * len(images)
    names = [name or str(id_) for name, id_ in zip(stated, images.ids.tolist(), strict=True)]
    paths = [[_UNSAFE.sub("_", part) for part in parts_of(name) if part != ".."] for name in names]
    for name, parts in zip(names, paths, strict=True):
        if not parts or not all(
            0 < len(without_image_suffix(part).encode()) <= _LONGEST_NAME_BYTES for part in parts
        ):
            raise InputError(f"{target}: no file can be named after the image {name[:80]!r}")
    clash = None
    for depth in range(1, max(map(len, paths), default=1) + 1):
        short = ["/".join(parts[-depth:]) for parts in paths]
        if (clash := _first_clash(short)) is None:
            return short
    first, second = (names[row] for row in clash or ())
    raise InputError(f"{target}: the images {first!r} and {second!r} would share one file; rename one")


def _first_clash(names: list[str]) -> tuple[int, int] | None:
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if (earlier := rows.setdefault(composed(without_image_suffix(name)).casefold(), row)) != row:
            return earlier, row
    return None


@contextmanager
def writing_files(folder: Path, contents: Mapping[str, str], suffix: str) -> Iterator[None]:
    """Write the files, in a folder that no reader takes for a whole data set until the block has ended.

    Files that are there already must be these very ones, or two data sets would be mixed.
    """
    for name in list_files(folder, (suffix,), unfinished=True):
        with reading(folder / name):
            is_same = name in contents and (folder / name).read_bytes() == contents[name].encode()
        if not is_same and (name in contents or not is_names_file(name)):
            raise InputError(f"{folder}: holds other labels already, such as {name}; choose a new folder")
    write_atomically(folder / UNFINISHED, "The conversion to this folder did not finish. Run it again.\n")
    for name, text in contents.items():
        write_atomically(folder / name, text, update=True)  # what is there is the same
    yield
    (folder / UNFINISHED).unlink()


def images_to_link(folder: Path, images: Images, names: list[str]) -> dict[Path, Path | None]:
    """Return the source of each image that `folder` lacks, or None if it is not found.

    Fail if the folder has another image under one of the names.
    """
    sources, locate = {}, locator(images.folder) if images.folder else str
    for stated, name in zip(images.file_names or names, names, strict=True):
        source = _image_file(images.folder, stated) or _image_file(images.folder, locate(stated))
        if not os.path.exists(target := folder / name):
            sources[target] = source
        elif source is not None:
            with reading(source):
                is_same = os.path.samefile(source, target) or filecmp.cmp(source, target, shallow=False)
            if not is_same:
                raise InputError(f"{folder}: holds other images already, such as {name}; choose a new folder")
    return sources


def _image_file(folder: Path | None, name: str) -> Path | None:
    """Return the image's file, but only a picture inside the images' folder, whatever the name says."""
    if folder is None or suffix_of(name) not in IMAGE_SUFFIXES:
        return None
    parts = parts_of(name)
    inside = [] if ".." in parts or ":" in name else [folder.joinpath(*parts)]
    return next((file for file in (*inside, folder / parts[-1]) if os.path.isfile(file)), None)


def link_or_copy(source: Path, target: Path) -> None:
    with suppress(OSError):
        target.parent.mkdir(parents=True, exist_ok=True)
        os.link(source.resolve(), target)
        return
    with replacing(target) as draft:
        shutil.copyfile(source, draft)


def warn_lost(target: Path, message: str) -> None:
    """Warn that the target lacks something that the source has."""
    warn("lost-in-conversion", f"{target}: {message}.")


def warn_changed(target: Path, message: str) -> None:
    """Warn that the target holds something in another form than the source."""
    warn("changed-in-conversion", f"{target}: {message}.")


def warn_of_difficult(target: Path, truth: GroundTruth, title: str) -> None:
    if count := int(truth.difficult.sum()):
        message = f"{title} has no `difficult` flag, so {count:,} such objects become ordinary ones"
        warn_lost(target, message)


def warn_of_areas(target: Path, truth: GroundTruth, title: str) -> None:
    if count := int((~np.isclose(truth.areas, truth.boxes[:, 2] * truth.boxes[:, 3], rtol=1e-3)).sum()):
        message = (
            f"{title} has no areas, so {count:,} of the objects take their box's instead, which moves some "
            "between small, medium and large"
        )
        warn_lost(target, message)


def warn_of_unknown_sizes(target: Path, truth: GroundTruth) -> None:
    if count := int((~truth.images.sizes.all(axis=1)).sum()):
        message = f"{count:,} of the images have the size 0; name their folder with --images"
        warn("images-not-found", f"{target}: {message}.")


def warn_of_changed_names(target: Path, truth: GroundTruth, names: list[str]) -> None:
    stated = truth.images.file_names or names
    if changed := [(old, new) for old, new in zip(stated, names, strict=True) if old and old != new]:
        old, new = changed[0]
        message = f"{len(changed):,} of the file names were made plain, such as {old!r} to {new!r}"
        warn_changed(target, message)
