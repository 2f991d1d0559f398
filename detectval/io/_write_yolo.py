"""Ground truth as a YOLO data set."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np
import yaml

from detectval._arrays import Array
from detectval._files import read_text, write_atomically
from detectval.data import GroundTruth
from detectval.data.internal import is_text, positions
from detectval.data.joining import (
    suffix_of,
    without_image_suffix,
)
from detectval.errors import InputError
from detectval.io._disk.names import YAML_SUFFIXES, names_in_yaml
from detectval.io._disk.target_folder import as_text, place_images, rows_by_image, safe_names, write_files
from detectval.io._disk.yaml_maps import read_yaml_as_text
from detectval.io._format import Written
from detectval.io._losses import areas_lost, difficult_lost, lose, names_changed


def write_data_set(target: Path, truth: GroundTruth, split: str) -> Written:
    if not re.fullmatch(r"\w[\w-]*", split) or split in ("names", "nc", "path"):
        raise InputError(f"the split needs a plain name, such as train or val, not {split!r}")
    path = target if suffix_of(target) in YAML_SUFFIXES else target / "data.yaml"
    description = _data_yaml(path, truth, split)
    names, kept = safe_names(target, truth.images), truth[~truth.crowd]
    fractions, clipped = _fractions(target, kept, names)
    numbers = positions(kept.class_ids, truth.classes.ids).tolist()
    lines = [
        f"{number} {' '.join(as_text(side) for side in box)}\n"
        for number, box in zip(numbers, fractions.tolist(), strict=True)
    ]
    files = {
        f"{without_image_suffix(name)}.txt": "".join(lines[row] for row in rows)
        for name, rows in zip(names, rows_by_image(kept), strict=True)
    }
    write_files(path.parent / "labels" / split, files, ".txt")
    missing = place_images(path.parent / "images" / split, truth.images, names)
    write_atomically(path, description, update=True)
    difficult_lost(target, kept, "YOLO")
    areas_lost(target, kept, "YOLO")
    names_changed(target, truth, names)
    if crowds := len(truth) - len(kept):
        lose(target, "crowds-dropped", f"YOLO has no crowd regions, so the {crowds:,} of them are left out")
    if clipped:
        lose(target, "boxes-clipped", f"YOLO holds only 0..1, so {clipped:,} of the boxes were clipped")
    if not is_text(truth.classes.ids) and (truth.classes.ids != np.arange(len(truth.classes))).any():
        lose(
            target,
            "classes-renumbered",
            "YOLO numbers classes from 0 without gaps, so their ids are replaced",
        )
    if missing:
        message = (
            f"YOLO takes sizes from the images, but {missing:,} of them were not found; name their folder "
            f"with --images, or put them in images/{split}"
        )
        lose(target, "images-not-found", message)
    return Written(path, len(kept))


def _data_yaml(path: Path, truth: GroundTruth, split: str) -> str:
    """A new data.yaml, or the one that is there with this split added. With no `path`, it can be moved."""
    entry = {split: f"images/{split}"}
    if not os.path.exists(path):
        names = dict(enumerate(truth.classes.names))
        return yaml.safe_dump({**entry, "names": names}, allow_unicode=True, sort_keys=False)
    content = read_yaml_as_text(path)
    classes = names_in_yaml(path, content)
    same_place = content.get(split, entry[split]) == entry[split] and content.get("path", ".") == "."
    if not same_place or (classes.names if classes else ()) != truth.classes.names:
        raise InputError(f"{path}: describes another data set; choose a new folder, or pass it with --names")
    return read_text(path) if split in content else f"{read_text(path).rstrip()}\n{yaml.safe_dump(entry)}"


def _fractions(target: Path, truth: GroundTruth, names: list[str]) -> tuple[Array, int]:
    """Centres and sizes in 0..1, and how many boxes had to be clipped for it."""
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
    return centred, int(outside.sum())


def _centred(corners: Array) -> Array:
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
