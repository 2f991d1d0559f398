"""Images that are known by their files: their ids, their folder and their sizes."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval._files import PathLike
from detectval.data import Images
from detectval.data.joining import FileImages, composed, parts_of, stem_of, without_image_suffix
from detectval.errors import InputError

# Stands in for an unknown size. IoU does not change when an axis is scaled, so only size ranges suffer.
NOMINAL_SIDE = 640.0
_ORIENTATION_TAG = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
_NUMBER = re.compile(r"[0-9]{1,18}")


def file_images(
    path: PathLike, names: Sequence[str], *, sizes: ArrayLike | None = None, folder: PathLike | None = None
) -> FileImages:
    """Ids are the stems, or the paths if stems repeat. Numeric stems are numbers, as in COCO's files."""
    keys = [composed(stem_of(name)) for name in names]
    if len(set(keys)) < len(keys):
        keys = [composed(without_image_suffix("/".join(parts_of(name)))) for name in names]
    if len(set(keys)) < len(keys):
        repeated = Counter(keys).most_common(1)[0][0]
        first, second, *_ = (name for name, key in zip(names, keys, strict=True) if key == repeated)
        raise InputError(f"{path}: the images {first!r} and {second!r} have the same name; rename one")
    numeric = all(map(_NUMBER.fullmatch, keys)) and len(set(map(int, keys))) == len(keys)
    return FileImages(list(map(int, keys)) if numeric else keys, file_names=names, sizes=sizes, folder=folder)


def read_size(path: PathLike) -> tuple[int, int]:
    """Width and height as the image is shown, from its header alone."""
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about huge images and odd EXIF, and no pixel is decoded
            with Image.open(path) as image:
                width, height = image.size  # a TIFF's is turned already
                block = image.info.get("exif")  # getexif() would decode the whole of a PNG
            return (height, width) if block and _is_turned(block) else (width, height)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: the image's size cannot be read: {cause}") from error


def _is_turned(block: bytes) -> bool:
    import struct

    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(block)
        return exif.get(_ORIENTATION_TAG) in _QUARTER_TURNS
    except (SyntaxError, ValueError, OSError, struct.error):
        return False  # decoders show such an image as it is stored


def sizes_of(images: Images, rows: Array, *, skip_unreadable: bool = False) -> Array:
    """All the images' sizes. Unknown ones among `rows` are read from the files, if the folder is known."""
    sizes = images.sizes.copy()
    if images.folder is None or images.file_names is None:
        return sizes
    for row in np.intersect1d(rows, np.flatnonzero(~sizes.all(axis=1))).tolist():
        try:
            sizes[row] = read_size(os.path.join(images.folder, images.file_names[row]))
        except InputError:
            if not skip_unreadable:
                raise
    return sizes


def folder_beside(path: PathLike, images: Images) -> Path | None:
    """Where the usual layouts keep the images of the annotation file `path`, if the first one is there."""
    if not images.file_names:
        return None
    file = Path(os.path.abspath(path))
    here, above, split = file.parent, file.parent.parent, file.stem.rpartition("_")[2]
    usual = (here, here / "images", here / "data", above / split, above / "images" / split, above / "images")
    return next((folder for folder in usual if os.path.isfile(folder / images.file_names[0])), None)
