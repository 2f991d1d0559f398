"""Listing a folder's images, and choosing frames to time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data.internal import IMAGE_SUFFIXES
from detectval.errors import InputError, suppress_warnings
from detectval.formats.internal import list_files
from detectval.inference._images import as_images, spread

FRAMES = 32  # they are all held decoded, which is 200 MB at 1080p


def image_files(folder: PathLike, leave_out: PathLike | None = None) -> list[Path]:
    """`leave_out` may be a folder inside it, such as one of drawings from an earlier run."""
    paths = [Path(folder, name) for name in list_files(folder, IMAGE_SUFFIXES)]
    if leave_out is not None and Path(folder).resolve() in (inner := Path(leave_out).resolve()).parents:
        paths = [path for path in paths if inner not in path.parent.resolve().joinpath(path.name).parents]
    if not paths:
        raise InputError(f"{folder}: is not a folder with images in it")
    return paths


def sample_frames(paths: Sequence[Path], count: int = FRAMES) -> list[Array]:
    """Up to `count` of the images, spread evenly over them."""
    chosen = [paths[position] for position in spread(len(paths), count)]
    with suppress_warnings():  # what is timed does not depend on the depth
        return list(as_images(chosen, None))
