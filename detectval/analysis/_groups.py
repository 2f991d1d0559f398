"""Groups of images that are not independent of one another, such as the frames of one video."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._decisions import decide
from detectval.data import GroundTruth
from detectval.data._ids import ABSENT, positions
from detectval.errors import DecidedBy, InputError
from detectval.reading._frames import SEQUENCE_FIELDS

_VIDEO_WORD = re.compile(
    r"(?<![a-z])(?:vid(?:eo)?|seq(?:uence)?|clip|cam(?:era)?|mp4|mov|avi)(?![a-z])", re.I
)
_ROBOFLOW_SUFFIX = re.compile(r"(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]+(?:\.\w+)?$", re.I)
_EXTENSION = re.compile(r"\.[A-Za-z]\w{1,3}$")
_LAST_NUMBER = re.compile(r"\d+\D*$")
_SOURCES = {
    "folder": "their folders",
    "prefix": "the starts of their names",
    "copies": "the photos of which they are copies",
    "labels": "labels that barely move from one image to the next",
    "none": "nothing",
}

_MANY_PARTS = 10  # fewer folders or prefixes are more often splits, years or makes of camera than videos
_ONE_CLASS = 0.9  # the share of a folder's objects that makes it a folder for their class
_PARTS_OF_A_CLASS = 3  # with more, a class's folder holds videos
_RUNS_IN_A_VIDEO = 5  # with more, a folder holds several videos, or photos and their copies
_OBJECTS_FOLLOWED = 8  # of each image, so that crowded frames do not take quadratic time
_NEAR = 0.6  # labels barely move if they differ by less than this share of what unrelated images do
_EXCESS, _SIGMAS = 0.15, 4  # by how much more often than unrelated images neighbours must be near


class Groups(NamedTuple):
    """The group of each image, numbered from 0, and the value of `--group-by` that gives these groups."""

    image_ids: Array
    numbers: Array
    source: str

    @property
    def total(self) -> int:
        return int(self.numbers.max(initial=-1)) + 1

    @property
    def are_single_images(self) -> bool:
        return self.total == len(self.numbers)

    def of(self, image_ids: Array) -> Groups:
        """Return the groups of these images. One that the truth does not list is a group of its own."""
        numbers = np.append(self.numbers, ABSENT)[positions(image_ids, self.image_ids)].tolist()
        return Groups(image_ids, _numbered(None if each == ABSENT else each for each in numbers), self.source)


def find_groups(truth: GroundTruth, group_by: str | None = None) -> Groups:
    """Return the groups of the truth's images, and record how they were found as the decision `group-by`.

    `group_by` is a field of the images, or folder, prefix, copies, labels or none. By default, a field that
    names a video is used. Without one, the file names and the labels are searched for signs of videos.
    """
    finder, fields = _Finder(truth), truth.images.fields
    stated = next((name for name in SEQUENCE_FIELDS if name in fields and _has_groups(finder.by(name))), None)
    by: DecidedBy
    if source := group_by or stated:
        numbers, by = finder.by(source), "user" if group_by else "file"
    else:
        source, numbers = finder.search()
        by = "default" if source == "none" else "evidence"
    groups = Groups(truth.images.ids, numbers, source)
    note = (
        f"By {_SOURCES.get(source, source)}, the {len(numbers):,} images form {groups.total:,} "
        f"{'group' if groups.total == 1 else 'groups'}, and each is kept whole. --group-by overrules this."
    )
    decide("group-by", source, by, "" if by == "user" or groups.are_single_images else note)
    return groups


class _Finder:
    """The ways to group one truth's images. Each gives a group number for each image."""

    def __init__(self, truth: GroundTruth) -> None:
        self._truth, images = truth, truth.images
        names = [name.replace("\\", "/") for name in images.file_names or map(str, images.ids.tolist())]
        self._stems = [
            _ROBOFLOW_SUFFIX.sub("", name) if ".rf." in name else _EXTENSION.sub("", name) for name in names
        ]
        self._names = names
        rows = np.flatnonzero(~truth.crowd)
        object_images = positions(truth.image_ids[rows], images.ids)
        order = np.argsort(object_images, kind="stable")
        self._object_rows, self._object_images = rows[order], object_images[order]
        self._counts = np.bincount(object_images, minlength=len(images))

    def by(self, source: str) -> Array:
        """Return the groups that this value of `--group-by` gives."""
        fields, count = self._truth.images.fields, len(self._names)
        if source == "none":
            return np.arange(count)
        if source in fields:
            return _numbered(None if _is_missing(value) else str(value) for value in fields[source])
        if source in ("folder", "prefix"):
            return _numbered(self._keys[source])
        if source == "copies":
            pairs = zip(self._names, self._stems, strict=True)
            return _numbered(stem.rpartition("/")[2] if ".rf." in name else None for name, stem in pairs)
        if source == "labels":
            return self._runs
        raise InputError(f"group_by takes one of {', '.join([*fields, *_SOURCES])}; not {source!r}")

    def search(self) -> tuple[str, Array]:
        """Return the source that gives the fewest groups, and the groups of all that apply, merged."""
        found = {source: self.by(source) for source in ("copies", "labels")}
        named = [source for source in self._keys if self._names_videos(source)]
        # A few folders may be splits, and then the prefixes inside them tell the videos apart.
        many = [source for source in named if self.by(source).max() + 1 >= _MANY_PARTS]
        if chosen := many[:1] or named[-1:]:
            found = {chosen[0]: self.by(chosen[0])} | found
        found = {source: numbers for source, numbers in found.items() if _has_groups(numbers)}
        if not found:
            return "none", self.by("none")
        return min(found, key=lambda source: found[source].max()), _merged(list(found.values()))

    @cached_property
    def _keys(self) -> dict[str, list[str]]:
        """Return each image's folder, and its path up to the last number of its name."""
        parts = [stem.rpartition("/") for stem in self._stems]
        return {
            "folder": [folder for folder, _, _ in parts],
            "prefix": [folder + slash + _LAST_NUMBER.sub("", name) for folder, slash, name in parts],
        }

    def _names_videos(self, source: str) -> bool:
        """Return whether the folders or prefixes stand for videos, and not for classes, splits or nothing."""
        photos = Counter(
            dict(zip(self._stems, self._keys[source], strict=True)).values()
        )  # copies count once
        shared = sum(count > 1 for count in photos.values())
        if len(photos) < 2 or 2 * (len(photos) - shared) > photos.total():
            return False
        if _has_groups(self._runs) and self._runs.max() < _RUNS_IN_A_VIDEO * len(photos):
            return True
        if self._follows_classes(source):
            return False
        paths = [set(key.split("/")) for key in photos]
        common = set.intersection(*paths)
        return shared >= _MANY_PARTS or all(any(map(_VIDEO_WORD.search, path - common)) for path in paths)

    def _follows_classes(self, source: str) -> bool:
        """Return whether most folders or prefixes are named after a class, or hold a class of their own."""
        keys, numbers = set(self._keys[source]), self.by(source)
        names = {_letters(name) for name in self._truth.classes.names if not name.isdecimal()} - {""}
        named = [found for key in keys if (found := names.intersection(map(_letters, key.split("/"))))]
        if 2 * len(named) > len(keys) and len(keys) <= _PARTS_OF_A_CLASS * len(set.union(*named)):
            return True
        classes, labels = np.unique(self._truth.class_ids[self._object_rows], return_inverse=True)
        parts = numbers[self._object_images]
        cells, counts = np.unique(parts * len(classes) + labels, return_counts=True)
        cell_parts, cell_labels = np.divmod(cells, max(len(classes), 1))
        dominant = cell_labels[counts >= _ONE_CLASS * np.bincount(parts)[cell_parts]]
        return len(keys) > 1 and len(np.unique(dominant)) >= 0.75 * len(keys)

    @cached_property
    def _runs(self) -> Array:
        """Return the runs of images whose labels barely move, in order of name or else of id."""
        # Photos of one class are alike without being frames, so they are only measured against each other.
        by_class = next((source for source in self._keys if self._follows_classes(source)), "")
        strata = self.by(by_class) if by_class else np.zeros(len(self._names), np.intp)
        by_name = np.array(
            sorted(range(len(self._names)), key=lambda row: _natural(self._stems[row])), np.intp
        )
        by_id = np.argsort(self._truth.images.ids)
        for order in [by_name] if np.array_equal(by_name, by_id) else [by_name, by_id]:
            if (runs := self._runs_along(order, strata)) is not None:
                return runs
        return self.by("none")

    def _runs_along(self, order: Array, strata: Array) -> Array | None:
        """Return the runs, or None if neighbours in this order are no more alike than shuffled images."""
        is_labelled = self._counts[order] > 0
        labelled = order[is_labelled]
        if len(labelled) < 3:
            return None
        shuffled = np.random.default_rng(0).permutation(labelled)
        shuffled = shuffled[np.argsort(strata[shuffled], kind="stable")]
        unrelated = self._movement(shuffled[:-1], shuffled[1:])
        limit = _NEAR * unrelated.mean()
        is_linked = self._movement(labelled[:-1], labelled[1:]) < limit
        rate, chance = is_linked.mean(), (unrelated < limit).mean()
        pooled = (rate + chance) / 2
        if rate - chance < max(_EXCESS, _SIGMAS * math.sqrt(2 * pooled * (1 - pooled) / len(is_linked))):
            return None
        skips_one = self._movement(labelled[:-2], labelled[2:]) < limit  # one odd frame does not end a run
        is_linked[:-1] |= skips_one
        is_linked[1:] |= skips_one
        starts_run, runs = np.zeros(len(order), bool), np.empty(len(order), np.intp)
        starts_run[np.flatnonzero(is_labelled)[1:]] = ~is_linked
        runs[order] = np.cumsum(starts_run)
        return runs

    def _movement(self, images: Array, others: Array) -> Array:
        """Return, for each pair of images, 1 less the mean best IoU of the first's boxes with the other's."""
        starts, followed = (
            np.cumsum(self._counts) - self._counts,
            np.minimum(self._counts[images], _OBJECTS_FOLLOWED),
        )
        pairs = np.repeat(np.arange(len(images)), followed)
        own, rivals = concat_ranges(starts[images], followed), self._counts[others][pairs]
        boxes = self._truth.boxes[self._object_rows]
        one, other = boxes[np.repeat(own, rivals)], boxes[concat_ranges(starts[others][pairs], rivals)]
        sides = np.minimum(one[:, :2] + one[:, 2:], other[:, :2] + other[:, 2:]) - np.maximum(
            one[:, :2], other[:, :2]
        )
        shared = sides.clip(0).prod(axis=1)
        union = one[:, 2:].prod(axis=1) + other[:, 2:].prod(axis=1) - shared
        best = np.maximum.reduceat(shared / np.where(union > 0, union, 1), np.cumsum(rivals) - rivals)
        return 1 - np.bincount(pairs, best) / followed


def _numbered(keys: Iterable[Hashable | None]) -> Array:
    """Return a number for each key, counting from 0 in order of first use. Each None gets its own."""
    numbers: dict[Hashable, int] = {}
    return np.array(
        [numbers.setdefault(object() if key is None else key, len(numbers)) for key in keys], np.intp
    )


def _merged(groupings: list[Array]) -> Array:
    """Return the smallest groups that keep every group of each grouping whole."""
    lowest, before = np.arange(len(groupings[0])), None
    while before is None or (lowest != before).any():
        before = lowest
        for numbers in groupings:
            least = np.full(len(numbers), len(numbers))
            np.minimum.at(least, numbers, lowest)
            lowest = lowest[least[numbers]]
    return _numbered(lowest.tolist())


def _has_groups(numbers: Array) -> bool:
    return bool(numbers.max(initial=-1) + 1 < len(numbers))


def _is_missing(value: object) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def _natural(name: str) -> str:
    """Return a sort key under which frame9 comes before frame10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
