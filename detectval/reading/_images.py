"""Which of the truth's images each detection is on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from urllib.parse import unquote

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, stop
from detectval._files import PathLike
from detectval.data._file_names import (
    before_upload,
    composed,
    parts_of,
    stem_of,
    suffix_of,
    without_image_suffix,
)
from detectval.data._ids import ABSENT, first_repeat, is_text, join_ids, positions
from detectval.data._lists import FileImages, Images, has_nominal_sizes
from detectval.errors import InputError

_NUMBER = re.compile(r"[0-9]{1,18}")
_QUERY = re.compile(r"(?<=\.[a-zA-Z]{3})\?.*|(?<=\.[a-zA-Z]{4})\?.*")  # as signed URLs end
_SAMPLED_NAMES = 32  # file names that are looked at before all are


class UnknownImagesError(InputError):
    """Raised if detections are on images that the truth lacks."""


def require_real_sizes(path: PathLike, images: Images, image_ids: Array) -> None:
    """Fail if boxes in pixels would be compared with labels that were scaled to a stand-in size."""
    if (
        has_nominal_sizes(images)
        and (positions(image_ids, images.ids[~images.sizes.all(axis=1)]) != ABSENT).any()
    ):
        raise InputError(
            f"{path}: its boxes are in pixels, but the labels are fractions of images whose sizes are "
            "unknown; name the images' folder with --images"
        )


def are_all_known(ids: Array, images: Images) -> bool:
    """Return whether `images` has all these ids. Only those that start a run are looked up."""
    starts = np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])
    return not (positions(starts, images.ids) == ABSENT).any()


def ids_as_stems(ids: Array, images: Images) -> Array | None:
    """Return the ids of the images whose stems these numbers are, if all are stems and some differ."""
    names = images.file_names
    if not names or is_text(ids) or is_text(images.ids) or not len(ids):
        return None
    sample = {row: stem_of(names[row]) for row in range(0, len(names), len(names) // _SAMPLED_NAMES + 1)}
    if all(not _NUMBER.fullmatch(stem) or int(stem) == images.ids[row] for row, stem in sample.items()):
        return None
    rows = {int(stem): row for row, stem in enumerate(map(stem_of, names)) if _NUMBER.fullmatch(stem)}
    places = positions(ids, np.array(list(rows)))
    if (places == ABSENT).any():
        return None
    meant = images.ids[list(rows.values())][places]
    return None if np.array_equal(meant, ids) else meant


def join_images(
    path: PathLike, own: Images, truth: Images, place: Callable[[int], str]
) -> tuple[Array, Array]:
    """Return the row in `truth` of each of `own` (ABSENT if the truth's list is open), and its id there."""
    by_id = positions(own.ids, truth.ids)
    ids_fit = not (by_id == ABSENT).any()
    names = own.file_names if own.file_names and all(own.file_names) else None
    known = truth.file_names
    could_be_stems = names or (is_text(own.ids) and not is_text(truth.ids))  # such as 0001, for 0001.jpg
    if ids_fit and (not could_be_stems or not known or names == tuple(known[row] for row in by_id.tolist())):
        return by_id, truth.ids[by_id]
    wanted, listed = names or _as_text(own.ids), known or _as_text(truth.ids)
    by_name = _rows_by_name(wanted, listed, place)
    if not truth.declared:
        by_name = _drop_stem_collisions(by_name, wanted, listed)
    named = by_name != ABSENT
    if ids_fit and not named.all() and (by_name == by_id)[named].all():
        _stop_if_names_differ(path, own, truth, int(named.argmin()), by_id)
        return by_id, truth.ids[by_id]
    rows = by_name if named.sum() >= (by_id != ABSENT).sum() or (names and named.any()) else by_id
    _require_distinct(path, own, truth, rows)
    if (rows == ABSENT).any():
        return _add_unknown_images(path, own, truth, rows, place)
    if (rows != by_id).any():
        _record_join_by_name(path, own, truth, rows)
    return rows, truth.ids[rows]


def _as_text(ids: Array) -> list[str]:
    return list(map(str, ids.tolist()))


def _shown(images: Images, row: int) -> str:
    if isinstance(images, FileImages) and images.file_names:
        return repr(images.file_names[row])
    name = images.file_names and images.file_names[row]
    return repr(images.ids.item(row)) + (f" ({name})" if name else "")


def _loose_stem(stem: str) -> str:
    return (stem.lstrip("0") or "0") if stem.isdecimal() else stem.casefold()


def _plain(name: str) -> str:
    """Undo the quoting of a URL, by which labelling tools name images."""
    return composed(unquote(_QUERY.sub("", name) if "://" in name else name))


def _steps(name: str) -> tuple[str, ...]:
    """Return the stem, and then the folders upwards."""
    return tuple(parts_of(without_image_suffix(_plain(name)))[::-1])


def _endings(name: str) -> list[tuple[str, ...]]:
    """Return the ends of the path, from the whole of it down to the stem."""
    stem, *folders = _steps(name)
    return [(_loose_stem(stem), *folders[:depth]) for depth in range(len(folders), -1, -1)]


def _rows_by_name(wanted: Sequence[str], known: Sequence[str], place: Callable[[int], str]) -> Array:
    """Return the row in `known` with each wanted stem. Of several, the longest common ending wins."""
    by_path = {without_image_suffix(name): row for row, name in enumerate(known)}
    exact = [by_path.get(without_image_suffix(name), ABSENT) for name in wanted]
    if len(by_path) == len(known) and ABSENT not in exact:
        return np.array(exact, np.int32)
    by_ending, by_other_name = defaultdict(list), defaultdict(list)
    for row, name in enumerate(known):
        for ending in _endings(name):
            by_ending[ending].append(row)
        # Ultralytics saves the rows of cam1/x.jpg as cam1_x.txt.
        steps = _steps(name)
        for depth in range(2, len(steps) + 1):
            by_other_name["_".join(steps[depth - 1 :: -1])].append(row)
        if (original := before_upload(steps[0])) != steps[0]:
            by_other_name[original].append(row)
    folders = {ending[1] for ending in by_ending if len(ending) == 2}
    rows = np.full(len(wanted), ABSENT, np.int32)
    for index, name in enumerate(wanted):
        steps = _steps(name)
        candidates = next(filter(None, map(by_ending.get, _endings(name))), None)
        candidates = (
            candidates
            or by_other_name.get(steps[0])
            or by_ending.get((_loose_stem(before_upload(steps[0])),), [])
        )
        if not folders.isdisjoint(steps[1:2]):  # cam2/a.jpg is not cam1/a.jpg, if the truth has both cameras
            candidates = [row for row in candidates if _steps(known[row])[1:2] in ((), steps[1:2])]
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
    same_suffix = suffix_of(_plain(name)) == suffix_of(_plain(other))
    return steps[0] == others[0], steps == others, same_suffix, parts_of(name)[-1] == parts_of(other)[-1]


def _drop_stem_collisions(rows: Array, wanted: Sequence[str], known: Sequence[str]) -> Array:
    """Unjoin a.png if a.jpg is found under its very name: it is an image that has no labels."""
    is_exact = np.array(
        [row != ABSENT and name == known[row] for name, row in zip(wanted, rows, strict=True)]
    )
    is_file = np.array([without_image_suffix(name) != name for name in wanted], bool)
    return np.where(is_file & ~is_exact & np.isin(rows, rows[is_exact]), ABSENT, rows) if len(rows) else rows


def _require_distinct(path: PathLike, own: Images, truth: Images, rows: Array) -> None:
    if (row := first_repeat(rows[rows != ABSENT])) is not None:
        first, second = np.flatnonzero(rows == row)[:2].tolist()
        raise InputError(
            f"{path}: its images {_shown(own, first)} and {_shown(own, second)} would both be the truth's "
            f"{_shown(truth, int(row))}"
        )


def _add_unknown_images(
    path: PathLike, own: Images, truth: Images, rows: Array, place: Callable[[int], str]
) -> tuple[Array, Array]:
    absent = rows == ABSENT
    first, count = int(absent.argmax()), int(absent.sum())
    if truth.declared or (absent.all() and len(truth)):
        example = f" The truth's first image is {_shown(truth, 0)}." if len(truth) else ""
        raise UnknownImagesError(
            f"{place(first)}: the image {_shown(own, first)} is not in the ground truth, by id or by file "
            f"name ({count:,} of the {len(own):,} images with detections are not).{example}"
        )
    unknown = own.ids[absent]
    if own.file_names and (positions(unknown, truth.ids) != ABSENT).any():  # those ids mean other images
        unknown = np.array(own.file_names)[absent]
    ids = join_ids([truth.ids, unknown])[np.where(absent, len(truth) + absent.cumsum() - 1, rows)]
    unless = ", unless Open Images' rules leave them out" if "pos_category_ids" in truth.fields else ""
    message = (
        f"{path}: {count:,} of the images with detections are not in the ground truth, such as "
        f"{_shown(own, first)}. As it lists only images with labels, they count as background{unless}."
    )
    decide("unlisted-images", "background", "file", message)
    return rows, ids


def _have_ids(*catalogues: Images) -> bool:
    return not any(isinstance(images, FileImages) for images in catalogues)


def _record_join_by_name(path: PathLike, own: Images, truth: Images, rows: Array) -> None:
    ids_are_names = is_text(own.ids) and not own.file_names
    if ids_are_names or not _have_ids(own, truth):
        return
    first = int((positions(own.ids, truth.ids) != rows).argmax())
    message = (
        f"{path}: its image ids are not the ground truth's, so images were joined by file name: its image "
        f"{_shown(own, first)} is the truth's {_shown(truth, int(rows[first]))}."
    )
    decide("join-images", "file-name", "evidence", message)


def _stop_if_names_differ(path: PathLike, own: Images, truth: Images, first: int, rows: Array) -> None:
    if not _have_ids(own) or not own.file_names:
        return  # files that are named after the truth's ids
    message = (
        f"{path}: its image ids are the ground truth's, but the file names differ: its image "
        f"{_shown(own, first)} is "
        f"the truth's {_shown(truth, int(rows[first]))}. Check that both are about the same images."
    )
    stop("file-names-differ", message)
