"""Ground truth as COCO, YOLO or VOC. Each writer is given a truth that declares all its classes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import yaml

from detectval._arrays import Array
from detectval._document import plain
from detectval._files import read_text, write_atomically
from detectval.data import GroundTruth
from detectval.data.internal import Id, is_text, positions
from detectval.errors import InputError
from detectval.io._image_files import FileImages
from detectval.io._names import YAML_SUFFIXES, names_in_yaml
from detectval.io._paths import parts_of, suffix_of, without_image_suffix
from detectval.io._target_folder import place_images, safe_names, write_files
from detectval.io._write_coco import write_json
from detectval.io._yaml import read_yaml_as_text

Loss: TypeAlias = tuple[str, str]  # a warning's code and message

_DIGITS = ".10g"  # a millionth of a pixel, and short of the digits that only show binary rounding
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Written(NamedTuple):
    path: Path
    objects: int
    losses: list[Loss]


def write_coco(target: Path, truth: GroundTruth, split: str) -> Written:
    images, classes = truth.images, truth.classes
    image_ids = _coco_ids(images.ids, are_names=isinstance(images, FileImages))
    class_ids = _coco_ids(classes.ids, are_names=tuple(classes.ids.tolist()) == classes.names)
    sizes = [list(map(_whole, size)) for size in images.sizes.tolist()]
    records = [
        {name: values[row] for name, values in images.fields.items()}
        | {"id": image_ids[row], "file_name": name, "width": sizes[row][0], "height": sizes[row][1]}
        for row, name in enumerate(images.file_names or map(str, images.ids.tolist()))
    ]
    image_rows, class_rows = positions(truth.image_ids, images.ids), positions(truth.class_ids, classes.ids)
    annotations = [
        {
            "id": row + 1,  # pycocotools takes the id 0 for "no match"
            "image_id": image_ids[image_rows[row]],
            "category_id": class_ids[class_rows[row]],
            "bbox": box,
            "area": float(truth.areas[row]),
            "iscrowd": int(truth.crowd[row]),
        }
        for row, box in enumerate(truth.boxes.tolist())
    ]
    categories = [{"id": id_, "name": name} for id_, name in zip(class_ids, classes.names, strict=True)]
    content = {"info": {}, "images": plain(records), "annotations": annotations, "categories": categories}
    path = target / "instances.json" if target.is_dir() else target
    write_json(path, json.dumps(content))
    return Written(path, len(truth), [*_difficult_lost(truth, "COCO"), *_sizes_unknown(truth)])


def _coco_ids(ids: Array, *, are_names: bool) -> list[Id]:
    """Most tools want numbers, so ids that only repeat a name are replaced."""
    return list(range(1, len(ids) + 1)) if are_names and is_text(ids) else ids.tolist()


def _whole(number: float) -> int | float:
    return int(number) if number.is_integer() else number


def write_yolo(target: Path, truth: GroundTruth, split: str) -> Written:
    if not re.fullmatch(r"\w[\w-]*", split) or split in ("names", "nc", "path"):
        raise InputError(f"the split needs a plain name, such as train or val, not {split!r}")
    path = target if suffix_of(target) in YAML_SUFFIXES else target / "data.yaml"
    description = _data_yaml(path, truth, split)
    names, kept = safe_names(target, truth.images), truth[~truth.crowd]
    fractions, clipped = _fractions(target, kept, names)
    numbers = positions(kept.class_ids, truth.classes.ids).tolist()
    lines = [
        f"{number} {' '.join(format(side, _DIGITS) for side in box)}\n"
        for number, box in zip(numbers, fractions.tolist(), strict=True)
    ]
    files = {
        f"{without_image_suffix(name)}.txt": "".join(lines[row] for row in rows)
        for name, rows in zip(names, _rows_by_image(kept), strict=True)
    }
    write_files(path.parent / "labels" / split, files, ".txt")
    missing = place_images(path.parent / "images" / split, truth.images, names)
    write_atomically(path, description, update=True)
    losses = [*_difficult_lost(kept, "YOLO"), *_areas_lost(kept, "YOLO"), *_names_changed(truth, names)]
    if crowds := len(truth) - len(kept):
        losses.append(
            ("crowds-dropped", f"YOLO has no crowd regions, so the {crowds:,} of them are left out")
        )
    if clipped:
        losses.append(("boxes-clipped", f"YOLO holds only 0..1, so {clipped:,} of the boxes were clipped"))
    if not is_text(truth.classes.ids) and (truth.classes.ids != np.arange(len(truth.classes))).any():
        message = "YOLO numbers classes from 0 without gaps, so their ids are replaced"
        losses.append(("classes-renumbered", message))
    if missing:
        message = (
            f"YOLO takes sizes from the images, but {missing:,} of them were not found; name their folder "
            f"with --images, or put them in images/{split}"
        )
        losses.append(("images-not-found", message))
    return Written(path, len(kept), losses)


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


def write_voc(target: Path, truth: GroundTruth, split: str) -> Written:
    if unfit := [name for name in truth.classes.names if _NOT_IN_XML.search(name)]:
        raise InputError(f"{target}: XML cannot hold the control characters in the class name {unfit[0]!r}")
    names, corners = safe_names(target, truth.images), truth.xyxy.tolist()
    class_rows, difficult = positions(truth.class_ids, truth.classes.ids), truth.difficult | truth.crowd
    files = {}
    for name, size, rows in zip(names, truth.images.sizes.tolist(), _rows_by_image(truth), strict=True):
        root = Element("annotation")
        _add(root, filename=parts_of(name)[-1])
        _add(SubElement(root, "size"), width=size[0], height=size[1], depth=3)
        for row in rows:
            item = SubElement(root, "object")
            _add(item, name=truth.classes.names[class_rows[row]], difficult=int(difficult[row]))
            _add(
                SubElement(item, "bndbox"),
                **dict(zip(("xmin", "ymin", "xmax", "ymax"), corners[row], strict=True)),
            )
        indent(root)
        files[f"{without_image_suffix(name)}.xml"] = tostring(root, "unicode") + "\n"
    write_files(target, files, ".xml")
    losses = [*_areas_lost(truth, "VOC"), *_sizes_unknown(truth), *_names_changed(truth, names)]
    if crowds := int(truth.crowd.sum()):
        losses.append(
            ("crowds-as-difficult", f"VOC has no crowd regions, so the {crowds:,} of them are `difficult`")
        )
    if unused := len(truth.classes) - len(np.unique(class_rows)):
        losses.append(
            ("classes-dropped", f"VOC has no list of classes, so the {unused:,} without objects are lost")
        )
    return Written(target, len(truth), losses)


def _add(parent: Element, **children: str | float) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = value if isinstance(value, str) else format(value, _DIGITS)


def _rows_by_image(truth: GroundTruth) -> list[list[int]]:
    rows: list[list[int]] = [[] for _ in range(len(truth.images))]
    for row, image in enumerate(positions(truth.image_ids, truth.images.ids).tolist()):
        rows[image].append(row)
    return rows


def _difficult_lost(truth: GroundTruth, name: str) -> Iterator[Loss]:
    if count := int(truth.difficult.sum()):
        yield (
            "difficult-lost",
            f"{name} has no `difficult` flag, so {count:,} such objects become ordinary ones",
        )


def _areas_lost(truth: GroundTruth, name: str) -> Iterator[Loss]:
    if count := int((~np.isclose(truth.areas, truth.boxes[:, 2] * truth.boxes[:, 3], rtol=1e-3)).sum()):
        yield (
            "areas-lost",
            (
                f"{name} has no areas, so {count:,} of the objects take their box's instead, which moves "
                "some between small, medium and large"
            ),
        )


def _sizes_unknown(truth: GroundTruth) -> Iterator[Loss]:
    if count := int((~truth.images.sizes.all(axis=1)).sum()):
        yield (
            "image-sizes-unknown",
            f"{count:,} of the images have the size 0; name their folder with --images",
        )


def _names_changed(truth: GroundTruth, names: list[str]) -> Iterator[Loss]:
    stated = truth.images.file_names or names
    if changed := [(old, new) for old, new in zip(stated, names, strict=True) if old and old != new]:
        old, new = changed[0]
        yield (
            "file-names-changed",
            f"{len(changed):,} of the file names were made plain, such as {old!r} to {new!r}",
        )
