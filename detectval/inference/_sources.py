"""Finding a data set's image files, and choosing frames to time."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import Images
from detectval.errors import InputError
from detectval.inference._images import read_image, spread
from detectval.io.internal import IMAGE_SUFFIXES, composed, list_files, parts_of, stem_of

FRAMES = 32  # they are all held decoded, which is 200 MB at 1080p


def image_files(folder: PathLike) -> list[Path]:
    if not (names := list_files(folder, IMAGE_SUFFIXES)):
        raise InputError(f"{folder}: is not a folder with images in it")
    return [Path(folder, name) for name in names]


def image_paths(images: Images, folder: PathLike | None = None) -> list[Path]:
    """Each image's file: by its name in the truth or, failing that, by that name's stem."""
    root = images.folder if folder is None else Path(folder)
    if root is None:
        raise InputError(
            "the ground truth does not say where its images are; name their folder with --images"
        )

    @functools.cache
    def by_stem() -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in list_files(root, IMAGE_SUFFIXES):
            found[composed(stem_of(name))].append(name)
        return found

    def locate(name: str) -> Path:
        for path in (root / name, root.joinpath(*parts_of(name))):
            if os.path.isfile(path):
                return path
        alike = [each for each in by_stem().get(composed(stem_of(name)), []) if _same_folders(each, name)]
        if len(alike) > 1:
            raise InputError(f"the image {name!r} could be {root / alike[0]} or {root / alike[1]}")
        return root / (alike[0] if alike else name)

    return [locate(name) for name in images.file_names or map(str, images.ids.tolist())]


def _same_folders(first: str, second: str) -> bool:
    """As far as both name folders; a stem alone would swap one camera's frame for another's."""
    upwards = (reversed(parts_of(composed(name))[:-1]) for name in (first, second))
    return all(ours == theirs for ours, theirs in zip(*upwards, strict=False))


def sample_frames(paths: Sequence[Path], count: int = FRAMES) -> list[Array]:
    """Up to `count` of the images, spread evenly over them."""
    return [read_image(paths[position]) for position in spread(len(paths), count)]
