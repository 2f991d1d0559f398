"""Which of the truth's images each detection is on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from urllib.parse import unquote

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data._ids import ABSENT, first_repeat, is_text, join_ids, positions
from detectval.data._lists import FileImages, Images
from detectval.data.joining._file_names import composed, parts_of, stem_of, without_image_suffix
from detectval.errors import InputError, warn

_NUMBER = re.compile(r"[0-9]{1,18}")
_GLIMPSE = 32  # file names that are looked at before all are


def has_nominal_sizes(images: Images) -> bool:
    return isinstance(images, FileImages) and images.nominal


def require_real_sizes(path: PathLike, images: Images, image_ids: Array) -> None:
    """Boxes in pixels cannot be compared with labels that were scaled to a stand-in size."""
    if (
        has_nominal_sizes(images)
        and (positions(image_ids, images.ids[~images.sizes.all(axis=1)]) != ABSENT).any()
    ):
        raise InputError(
            f"{path}: its boxes are in pixels, but the labels are fractions of images whose sizes are "
            "unknown; name the images' folder with --images"
        )


def are_all_known(ids: Array, images: Images) -> bool:
    """Results come image by image, so only the ids that start a run are looked up."""
    starts = np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])
    return not (positions(starts, images.ids) == ABSENT).any()


def warn_of_ids_that_fit_stems(path: PathLike, ids: Array, images: Images) -> None:
    """YOLOv5 gives 10.jpg the id 10, which a COCO file may well use for another image."""
    names = images.file_names
    if not names or is_text(ids) or is_text(images.ids) or not len(ids):
        return
    glimpse = {row: stem_of(names[row]) for row in range(0, len(names), len(names) // _GLIMPSE + 1)}
    if all(not _NUMBER.fullmatch(stem) or int(stem) == images.ids[row] for row, stem in glimpse.items()):
        return
    stems = np.array([int(stem) if _NUMBER.fullmatch(stem) else ABSENT for stem in map(stem_of, names)])
    used = np.unique(ids)
    rows = positions(used, images.ids)
    if np.isin(used, stems).all() and (other := stems[rows] != used).any():
        first = int(other.argmax())
        message = (
            f"{path}: its image ids were taken as the ground truth's, in which {used[first]} is "
            f"{names[rows[first]]!r}. They fit the stems of the file names too, and would then mean other "
            "images. If they are stems, as YOLOv5 writes them, give each record its `file_name`."
        )
        warn("image-ids-or-stems", message)


def join_images(
    path: PathLike, own: Images, truth: Images, place: Callable[[int], str]
) -> tuple[Array, Array]:
    """For each of `own`, its row in `truth` (or ABSENT, if the truth's list is open) and its id there."""
    by_id = positions(own.ids, truth.ids)
    ids_fit = not (by_id == ABSENT).any()
    names = own.file_names if own.file_names and all(own.file_names) else None
    known = truth.file_names
    if ids_fit and (not names or not known or names == tuple(known[row] for row in by_id.tolist())):
        return by_id, truth.ids[by_id]
    by_name = _rows_by_name(names or _as_text(own.ids), known or _as_text(truth.ids), place)
    named = by_name != ABSENT
    if ids_fit and not named.all() and (by_name == by_id)[named].all():
        _names_differ(path, own, truth, int(named.argmin()), by_id)
        return by_id, truth.ids[by_id]
    rows = by_name if named.sum() >= (by_id != ABSENT).sum() or (names and named.any()) else by_id
    _require_distinct(path, own, truth, rows)
    if (rows == ABSENT).any():
        return _with_strangers(path, own, truth, rows, place)
    if (rows != by_id).any():
        _ids_set_aside(path, own, truth, rows)
    return rows, truth.ids[rows]


def _as_text(ids: Array) -> list[str]:
    return list(map(str, ids.tolist()))


def _shown(images: Images, row: int) -> str:
    if isinstance(images, FileImages) and images.file_names:
        return repr(images.file_names[row])
    name = images.file_names and images.file_names[row]
    return repr(images.ids[row].item()) + (f" ({name})" if name else "")


def _loose_stem(stem: str) -> str:
    return (stem.lstrip("0") or "0") if stem.isdecimal() else stem.casefold()


def _steps(name: str) -> tuple[str, ...]:
    """The stem, and then the folders upwards. VoTT and Label Studio write a space as %20."""
    return tuple(parts_of(without_image_suffix(composed(unquote(name))))[::-1])


def _endings(name: str) -> list[tuple[str, ...]]:
    """The ends of the path, from the whole of it down to the stem."""
    stem, *folders = _steps(name)
    return [(_loose_stem(stem), *folders[:depth]) for depth in range(len(folders), -1, -1)]


def _rows_by_name(wanted: Sequence[str], known: Sequence[str], place: Callable[[int], str]) -> Array:
    """Stems must agree. If several do, the path with the longest common ending wins."""
    by_ending, by_flat_name = defaultdict(list), defaultdict(list)
    for row, name in enumerate(known):
        for ending in _endings(name):
            by_ending[ending].append(row)
        # Ultralytics saves the rows of cam1/x.jpg as cam1_x.txt.
        steps = _steps(name)
        for depth in range(2, len(steps) + 1):
            by_flat_name["_".join(steps[depth - 1 :: -1])].append(row)
    rows = np.full(len(wanted), ABSENT, np.int32)
    for index, name in enumerate(wanted):
        candidates = next(filter(None, map(by_ending.get, _endings(name))), None)
        candidates = candidates or by_flat_name.get(_steps(name)[0], [])
        if len(candidates) > 1:
            likeness = [_likeness(name, known[row]) for row in candidates]
            best = max(likeness)
            candidates = [row for row, each in zip(candidates, likeness, strict=True) if each == best]
        if len(candidates) > 1:
            raise InputError(
                f"{place(index)}: the image {name!r} could be the truth's {known[candidates[0]]!r} or its "
                f"{known[candidates[1]]!r}; give its folder and its extension as well"
            )
        if candidates:
            rows[index] = candidates[0]
    return rows


def _likeness(name: str, other: str) -> tuple[bool, ...]:
    steps, others = _steps(name), _steps(other)
    return steps[0] == others[0], steps == others, parts_of(name)[-1] == parts_of(other)[-1]


def _require_distinct(path: PathLike, own: Images, truth: Images, rows: Array) -> None:
    if (row := first_repeat(rows[rows != ABSENT])) is not None:
        first, second = np.flatnonzero(rows == row)[:2].tolist()
        raise InputError(
            f"{path}: its images {_shown(own, first)} and {_shown(own, second)} would both be the truth's "
            f"{_shown(truth, int(row))}"
        )


def _with_strangers(
    path: PathLike, own: Images, truth: Images, rows: Array, place: Callable[[int], str]
) -> tuple[Array, Array]:
    absent = rows == ABSENT
    first, count = int(absent.argmax()), int(absent.sum())
    if truth.declared or (absent.all() and len(truth)):
        example = f" The truth's first image is {_shown(truth, 0)}." if len(truth) else ""
        raise InputError(
            f"{place(first)}: the image {_shown(own, first)} is not in the ground truth, by id or by file "
            f"name ({count:,} of the {len(own):,} images with detections are not).{example}"
        )
    strangers = own.ids[absent]
    if own.file_names and (positions(strangers, truth.ids) != ABSENT).any():  # those ids mean other images
        strangers = np.array(own.file_names)[absent]
    ids = join_ids([truth.ids, strangers])[np.where(absent, len(truth) + absent.cumsum() - 1, rows)]
    unless = ", unless Open Images' rules leave them out" if "pos_category_ids" in truth.fields else ""
    message = (
        f"{path}: {count:,} of the images with detections are not in the ground truth, such as "
        f"{_shown(own, first)}. As it lists only images with labels, they count as background{unless}."
    )
    warn("images-taken-as-background", message)
    return rows, ids


def _have_ids(*catalogues: Images) -> bool:
    return not any(isinstance(images, FileImages) for images in catalogues)


def _ids_set_aside(path: PathLike, own: Images, truth: Images, rows: Array) -> None:
    ids_are_names = is_text(own.ids) and not own.file_names
    if ids_are_names or not _have_ids(own, truth):
        return
    first = int((positions(own.ids, truth.ids) != rows).argmax())
    message = (
        f"{path}: its image ids are not the ground truth's, so images were joined by file name: its image "
        f"{_shown(own, first)} is the truth's {_shown(truth, int(rows[first]))}."
    )
    warn("image-ids-set-aside", message)


def _names_differ(path: PathLike, own: Images, truth: Images, first: int, rows: Array) -> None:
    if not _have_ids(own):
        return  # files that are named after the truth's ids
    message = (
        f"{path}: images were joined by id, but their file names differ: its image {_shown(own, first)} is "
        f"the truth's {_shown(truth, int(rows[first]))}. Check that both are about the same images."
    )
    warn("file-names-differ", message)
