"""Images that are known by their files: their ids, their folder and their sizes."""

from __future__ import annotations

import functools
import os
import re
import struct
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._files import PathLike
from detectval.data import Images
from detectval.data._file_names import (
    IMAGE_SUFFIXES,
    before_upload,
    composed,
    parts_of,
    stem_of,
    suffix_of,
    without_image_suffix,
)
from detectval.data._lists import FileImages
from detectval.errors import InputError
from detectval.formats._folders import list_files
from detectval.formats._jpeg import upright_jpeg_sizes
from detectval.formats._video import POSITION, frame_path

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# Stands in for an unknown size. IoU does not change when an axis is scaled, so only size ranges suffer.
NOMINAL_SIDE = 640.0
_NUMBER = re.compile(r"[0-9]{1,18}")

_ORIENTATION_TAG = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
_LONGEST_EXIF = 1 << 16


def file_images(
    path: PathLike, names: Sequence[str], *, sizes: ArrayLike | None = None, folder: PathLike | None = None
) -> FileImages:
    """Return the images of these file names.

    Ids are the stems, or as much more as tells them apart. Numeric stems are numbers, as COCO's are.
    """
    keys = [composed(stem_of(name)) for name in names]
    if len(set(keys)) < len(keys):
        paths = [composed("/".join(parts_of(name))) for name in names]
        keys = list(map(without_image_suffix, paths))
        keys = keys if len(set(keys)) == len(keys) else paths
    if len(set(keys)) < len(keys):
        repeated = Counter(keys).most_common(1)[0][0]
        first, second, *_ = (name for name, key in zip(names, keys, strict=True) if key == repeated)
        raise InputError(f"{path}: the images {first!r} and {second!r} have the same name; rename one")
    numbers = list(map(int, keys)) if all(map(_NUMBER.fullmatch, keys)) else []
    return FileImages(
        np.array(numbers, np.int64) if len(set(numbers)) == len(keys) else keys,
        file_names=names,
        sizes=sizes,
        folder=folder,
    )


def image_paths(images: Images, folder: PathLike | None = None) -> list[Path]:
    """Return each image's file: by its name in the truth or, failing that, by that name's stem."""
    root = images.folder if folder is None else Path(folder)
    if root is None:
        raise InputError(
            "the ground truth does not say where its images are; name their folder with --images"
        )
    if POSITION in images.fields and os.path.isfile(root):
        return [frame_path(root, position) for position in images.fields[POSITION]]
    locate = locator(root)
    return [root / locate(name) for name in _names_of(images)]


def _names_of(images: Images) -> Sequence[str]:
    return images.file_names or list(map(str, images.ids.tolist()))


def locator(root: Path) -> Callable[[str], str]:
    """Return a function from an image's name to its file's path below `root`, or to itself without one."""

    @functools.cache
    def by_stem() -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in list_files(root, IMAGE_SUFFIXES):
            found[_stem_key(name)].append(name)
        return found

    def locate(name: str) -> str:
        for spelling in (name, "/".join(parts_of(name)), unquote(name)):
            if os.path.isfile(os.path.join(root, spelling)):
                return spelling
        same_stem = by_stem().get(_stem_key(name)) or by_stem().get(
            _stem_key(before_upload(stem_of(name))), []
        )
        alike = [each for each in same_stem if _same_folders(each, name)]
        alike = [each for each in alike if parts_of(each)[-1] == parts_of(name)[-1]] or alike
        if len(alike) > 1:
            raise InputError(f"the image {name!r} could be {root / alike[0]} or {root / alike[1]}")
        return alike[0] if alike else name

    return locate


def _stem_key(name: str) -> str:
    stem = composed(unquote(stem_of(name)))
    return stem.lstrip("0") if stem.isdecimal() else stem


def _same_folders(first: str, second: str) -> bool:
    """Return whether two paths lie in the same folders, as far as both name any.

    As far as both name folders; a stem alone would swap one camera's frame for another's.
    """
    upwards = (reversed(parts_of(composed(name))[:-1]) for name in (first, second))
    return all(ours == theirs for ours, theirs in zip(*upwards, strict=False))


def with_file_names(images: Images) -> Images:
    """Return images that are known by id or by stem under their files' names, if their folder is known."""
    names = _names_of(images)
    if images.folder is None or all(without_image_suffix(name) != name for name in names):
        return images
    located = tuple(map(locator(images.folder), names))
    return images if located == tuple(names) else images.replace_unchecked(file_names=located)


def labelled_file_names(own_names: list[str], stated: list[str], folder: Path | None) -> tuple[str, ...]:
    """Return the images' names for label files that each have a name, and state one that may be stale."""
    on_disk = (
        {os.path.splitext(name)[0]: name for name in list_files(folder, IMAGE_SUFFIXES)} if folder else {}
    )
    own_stems, stated_stems = list(map(stem_of, own_names)), set(map(stem_of, stated))
    # Stated names that are all distinct and all new describe files that are simply named apart.
    if len(stated_stems) == len(stated) and all(stated) and stated_stems.isdisjoint(own_stems):
        return tuple(on_disk.get(own, name) for own, name in zip(own_names, stated, strict=True))
    return tuple(
        on_disk.get(own) or own + (os.path.splitext(name)[1] if suffix_of(name) in IMAGE_SUFFIXES else "")
        for own, name in zip(own_names, stated, strict=True)
    )


def sizes_of(images: Images, rows: Array, *, skip_unreadable: bool = False) -> Array:
    """Return all the images' sizes.

    Unknown ones among `rows` are read from the files, if the folder is known.
    """
    sizes = images.sizes.copy()
    if images.folder is None:
        return sizes
    unknown = np.intersect1d(rows, np.flatnonzero(~sizes.all(axis=1)))
    measured = _measure(images, images.folder, unknown, skip_unreadable=skip_unreadable)
    sizes[unknown] = np.where(measured > 0, measured, sizes[unknown])
    return sizes


def misstated_sizes(images: Images, rows: Array) -> dict[int, tuple[int, int]]:
    """Return the files' own sizes for those of `rows` whose stated size is another."""
    is_measured = isinstance(images, FileImages) and images.measured
    if images.folder is None or is_measured or POSITION in images.fields:
        return {}
    rows = rows[images.sizes[rows].all(axis=1)]
    measured = _measure(images, images.folder, rows, skip_unreadable=True)  # the files are not needed here
    differs = measured.all(axis=1) & (measured != images.sizes[rows]).any(axis=1)
    return dict(zip(rows[differs].tolist(), map(tuple, measured[differs].tolist()), strict=True))


def _measure(images: Images, folder: Path, rows: Array, *, skip_unreadable: bool) -> Array:
    """Return the sizes of these images' files, with 0 for one that is skipped."""
    locate, start, listed = locator(folder), os.path.join(folder, ""), _names_of(images)
    names = [listed[row] for row in rows.tolist()]
    sizes = upright_jpeg_sizes([start + name if name[:1] != os.sep else name for name in names])
    for row in np.flatnonzero(sizes[:, 0] == 0).tolist():
        try:
            sizes[row] = read_size(os.path.join(folder, locate(names[row])))
        except InputError:
            if not skip_unreadable:
                raise
    return sizes


def folder_beside(path: PathLike, images: Images) -> Path | None:
    """Return where the usual layouts keep the images of the annotation file, if the first one is there."""
    if not len(images):
        return None
    first = images.file_names[0] if images.file_names else str(images.ids[0])
    names = [first] if without_image_suffix(first) != first else [first, f"{first}.jpg", f"{first}.png"]
    file = Path(os.path.abspath(path))
    here, above, split = file.parent, file.parent.parent, file.stem.rpartition("_")[2]
    usual = (here, here / "images", here / "data", above / split, above / "images" / split, above / "images")
    return next((folder for folder in usual for name in names if os.path.isfile(folder / name)), None)


def read_size(path: PathLike) -> tuple[int, int]:
    """Return an image's width and height as it is shown, after any EXIF rotation, from its header alone."""
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's, about huge images and odd EXIF
            image = _open(file)
            width, height = image.size  # a TIFF's is turned already
            # Not getexif(), which would decode the whole of a PNG.
            block = image.info.get("exif") or (image.format == "PNG" and _exif_after_pixels(file))
            return (height, width) if block and _swaps_sides(block) else (width, height)
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or of no known kind"
        raise InputError(f"{path}: the image's size cannot be read: {cause}") from error


def _open(file: BinaryIO) -> ImageFile:
    from PIL import Image

    try:
        return Image.open(file)
    except Image.DecompressionBombError as error:
        # No pixel is decoded here. The limit is one for the whole process, so it is not lifted.
        file.seek(0)
        start = file.read(16)
        for reader, accepts in Image.OPEN.values():
            if accepts and accepts(start) is True:
                file.seek(0)
                try:
                    return reader(file, "")
                except Image.DecompressionBombError:
                    break
        raise ValueError from error


def _exif_after_pixels(file: BinaryIO) -> bytes:
    """Return the EXIF block that a PNG holds after its pixels, if any."""
    file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_EXIF, 0))
    tail = file.read()
    start = tail.rfind(b"eXIf")
    end = start + 4 + int.from_bytes(tail[max(start - 4, 0) : start], "big")
    is_chunk = start >= 4 and zlib.crc32(tail[start:end]).to_bytes(4, "big") == tail[end : end + 4]
    return tail[start + 4 : end] if is_chunk else b""


def _swaps_sides(block: bytes) -> bool:
    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(block)
        return exif.get(_ORIENTATION_TAG) in _QUARTER_TURNS
    except (SyntaxError, ValueError, OSError, struct.error):
        return False  # decoders show such an image as it is stored
