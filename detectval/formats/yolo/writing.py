"""Writing ground truth as a YOLO data set."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from detectval._arrays import Array
from detectval._files import read_text, write_atomically
from detectval._shapes import Masks
from detectval.data import GroundTruth
from detectval.data._file_names import suffix_of, without_image_suffix
from detectval.data._ids import is_text, positions
from detectval.data._rows import shapes_of
from detectval.errors import InputError, warn
from detectval.formats._format import Written
from detectval.formats._images import with_file_names
from detectval.formats._names import YAML_SUFFIXES, names_in_yaml
from detectval.formats._raw_boxes import rotated_corners
from detectval.formats._writing import (
    as_text,
    images_to_link,
    link_or_copy,
    rows_by_image,
    safe_names,
    warn_changed,
    warn_lost,
    warn_of_areas,
    warn_of_changed_names,
    warn_of_difficult,
    writing_files,
)
from detectval.formats._yaml import NO_VALUE, read_yaml_as_text


def write_data_set(target: Path, truth: GroundTruth, split: str) -> Written:
    """Write one split of a YOLO data set, and warn of all that it cannot hold."""
    if not re.fullmatch(r"\w[\w-]*", split) or split in ("names", "nc", "path"):
        raise InputError(f"the split needs a plain name, such as train or val, not {split!r}")
    path = target if suffix_of(target) in YAML_SUFFIXES else target / "data.yaml"
    truth = truth.replace_unchecked(
        images=with_file_names(truth.images)
    )  # an image without its suffix is not loaded
    description = _data_yaml(path, truth, split)
    names, kept = safe_names(target, truth.images), truth[~truth.crowd]
    rows, clipped = _rows(target, kept, names)
    numbers = positions(kept.class_ids, truth.classes.ids).tolist()
    lines = [
        f"{number} {' '.join(map(as_text, row.tolist()))}\n"
        for number, row in zip(numbers, rows, strict=True)
    ]
    files = {
        f"{without_image_suffix(name)}.txt": "".join(lines[row] for row in own)
        for name, own in zip(names, rows_by_image(kept), strict=True)
    }
    sources = images_to_link(path.parent / "images" / split, truth.images, names)
    with writing_files(path.parent / "labels" / split, files, ".txt"):
        for image, source in sources.items():
            if source is not None:
                link_or_copy(source, image)
        write_atomically(path, description, update=True)
    warn_of_difficult(target, kept, "YOLO")
    if not shapes_of(kept):
        warn_of_areas(target, kept, "YOLO")
    warn_of_changed_names(target, truth, names)
    if crowds := len(truth) - len(kept):
        warn_lost(target, f"YOLO has no crowd regions, so the {crowds:,} of them are left out")
    if clipped:
        warn_changed(target, f"YOLO holds only 0..1, so {clipped:,} of the objects were clipped")
    if not is_text(truth.classes.ids) and (truth.classes.ids != np.arange(len(truth.classes))).any():
        warn_changed(
            target,
            "YOLO numbers classes from 0 without gaps, so their ids are replaced",
        )
    if missing := list(sources.values()).count(None):
        message = (
            f"YOLO takes sizes from the images, but {missing:,} of them were not found; name their folder "
            f"with --images, or put them in images/{split}"
        )
        warn("images-not-found", f"{target}: {message}.")
    return Written(path, len(kept))


def _data_yaml(path: Path, truth: GroundTruth, split: str) -> str:
    """Return a new data.yaml, or the one that is there with this split added.

    With no `path`, it can be moved.
    """
    entry = {split: f"images/{split}"}
    pose: dict[str, Sequence[float]] = (
        {} if truth.keypoints is None or not len(truth) else {"kpt_shape": list(truth.keypoints.shape[1:])}
    )
    if pose and (sigmas := truth.origin.keypoint_sigmas):
        pose["kpt_oks_sigmas"] = list(sigmas)
    if not os.path.exists(path):
        # Ultralytics wants both keys, and that the folder of `val` exists if one is named.
        splits = {"train": "images/train", "val": None} | entry
        names = dict(enumerate(truth.classes.names))
        return yaml.safe_dump({**splits, **pose, "names": names}, allow_unicode=True, sort_keys=False)
    content = read_yaml_as_text(path)
    classes = names_in_yaml(path, content)
    same_folder = content.get(split, "") in (*NO_VALUE, entry[split]) and content.get("path", ".") == "."
    same_pose = content.get("kpt_shape", []) == list(map(str, pose.get("kpt_shape", []))) or not len(truth)
    if not same_folder or not same_pose or (classes.names if classes else ()) != truth.classes.names:
        raise InputError(f"{path}: describes another data set; choose a new folder, or pass it with --names")
    if content.get(split) == entry[split]:
        return read_text(path)
    others = re.sub(rf"(?m)^{split}:.*\n?", "", read_text(path))
    return f"{others.rstrip()}\n{yaml.safe_dump(entry)}"


def _rows(target: Path, truth: GroundTruth, names: list[str]) -> tuple[Sequence[Array] | Array, int]:
    """Return each object's numbers in 0..1, and how many objects had to be clipped for it."""
    rows = positions(truth.image_ids, truth.images.ids)
    sizes = np.tile(truth.images.sizes[rows], 2)
    if not sizes.all():
        name = names[rows[sizes.all(axis=1).argmin()]]
        raise InputError(
            f"{target}: YOLO needs the size of the image {name!r}; name its folder with --images"
        )
    corners = truth.xyxy / sizes
    centred = _centred(corners)
    outside = ((centred < 0) | (centred.round(9) > 1)).any(axis=1)
    centred[outside] = _centred(corners[outside].clip(0, 1)).clip(0, 1)
    if not len(truth) or not shapes_of(truth):
        return centred, int(outside.sum())
    if truth.keypoints is not None:
        points = np.where(truth.keypoints[..., 2:] > 0, truth.keypoints, 0)
        points[..., :2] /= sizes[:, None, :2]
        outside |= ((points[..., :2] < 0) | (points[..., :2] > 1)).any(axis=(1, 2))
        points[..., :2] = points[..., :2].clip(0, 1)
        return np.hstack([centred, points.reshape(len(points), -1)]), int(outside.sum())
    # Ultralytics checks only the box round a polygon, so corners may stay a little outside.
    rings = [ring / size[:2] for ring, size in zip(_rings(truth, sizes[:, :2]), sizes, strict=True)]
    clipped = [
        ring.clip(0, 1) if is_outside else ring
        for ring, is_outside in zip(rings, np.ravel(outside), strict=True)
    ]
    return [ring.ravel() for ring in clipped], int(outside.sum())


def _rings(truth: GroundTruth, sizes: Array) -> Sequence[Array] | Array:
    if truth.corners is not None:
        return truth.corners
    masks, boxes = Masks.held_by(truth).checked(sizes), rotated_corners(truth.boxes, 0)
    parts = ([ring for ring in masks.polygons(row, holes=True) if len(ring) > 2] for row in range(len(truth)))
    return [
        functools.reduce(_bridged, rings) if rings else box for rings, box in zip(parts, boxes, strict=True)
    ]


def _bridged(ring: Array, other: Array) -> Array:
    """Join two rings into one, by a bridge of no area where they are close."""
    start = int(((ring - other.mean(axis=0)) ** 2).sum(axis=1).argmin())
    entry = int(((other - ring[start]) ** 2).sum(axis=1).argmin())
    return np.vstack([ring[: start + 1], other[entry:], other[: entry + 1], ring[start:]])


def _centred(corners: Array) -> Array:
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
