"""PASCAL VOC's XML, one file an image, and CVAT's, one file a data set."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from detectval._files import read_text, reading
from detectval.data import Classes, Images
from detectval.data.internal import positions
from detectval.errors import InputError, Notice, warn
from detectval.io._image_files import file_images, folder_beside
from detectval.io._names import as_labels
from detectval.io._paths import (
    IMAGE_SUFFIXES,
    composed,
    list_files,
    parts_of,
    stem_of,
    suffix_of,
    twin_folder,
    without_image_suffix,
)
from detectval.io._sheet import Sheet

_FLAGS = {"": False, "0": False, "false": False, "no": False, "unspecified": False}
_FLAGS |= {"1": True, "true": True, "yes": True}
_SCORE_NAMES = ("score", "confidence", "conf")


class _Object(NamedTuple):
    place: str
    image_row: int
    label: str
    corners: list[float]
    difficult: bool
    crowd: bool
    score: str | None


@dataclass
class _Content:
    objects: list[_Object] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    sizes: list[list[float]] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)

    def add_image(self, place: str, name: str, width: str | None, height: str | None) -> int:
        self.names.append(name.strip())
        self.sizes.append(
            [max(_number(side or "0", place, "the image's size"), 0) for side in (width, height)]
        )
        return len(self.names) - 1

    def to_sheet(self, path: Path, images: Images, scored: bool) -> Sheet:
        objects = self.objects
        if nameless := [each.place for each in objects if not each.label]:
            raise InputError(f"{nameless[0]}: has no class name")
        return Sheet(
            path,
            np.array([each.corners for each in objects]).reshape(-1, 4),
            as_labels([each.label for each in objects]),
            np.array([each.image_row for each in objects], np.intp),
            images,
            lambda row: objects[row].place,
            box_format="xyxy",
            scores=np.array([_number(each.score, each.place, "the score") for each in objects])
            if scored
            else None,
            crowd=np.array([each.crowd for each in objects], bool),
            difficult=np.array([each.difficult for each in objects], bool),
            unread=tuple(sorted(self.unread)),
        )


def read_xml(path: Path, *, scored: bool, split: str | None = None, images: Path | None = None) -> Sheet:
    folder, names = (path.parent, [path.name]) if path.is_file() else _annotation_files(path, split)
    content = _Content()
    for name in names:
        file = os.path.join(folder, name)
        root = _parse(file)
        if root.tag == "annotations" and len(names) == 1:
            return _read_cvat(Path(file), root, scored, images)
        if root.tag != "annotation":
            raise InputError(
                f"{file}: starts with <{root.tag}>, but VOC files start with <annotation>, and a CVAT file, "
                "which must be given alone, with <annotations>"
            )
        _add_voc_file(content, file, root)
    images = images or _voc_images(folder)
    own_names = [without_image_suffix(os.path.splitext(name)[0]) for name in names]
    # The annotation file's name is the image's identity: <filename> goes stale when files are renamed.
    catalogue = file_images(path, own_names, sizes=content.sizes, folder=images)
    return content.to_sheet(
        path, catalogue._with(file_names=_voc_file_names(own_names, content.names, images)), scored
    )


def _parse(file: str) -> Element:
    with reading(file):
        try:
            root: Element = ElementTree.parse(file, forbid_dtd=True).getroot()
        except DefusedXmlException as error:
            raise InputError(f"{file}: has a DOCTYPE, which can declare entities; remove it") from error
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(f"{file}: is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # early labelImg wrote <Difficult>
    return root


def _number(text: str | None, place: str, name: str) -> float:
    if text is None:
        raise InputError(f"{place}: {name} is missing")
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f"{place}: {name} must be a finite number, not {text.strip()[:40]!r}")


def _flag(text: str | None, place: str, name: str) -> bool:
    word = (text or "").strip().lower().removesuffix(".0")
    if word not in _FLAGS:
        raise InputError(f"{place}: {name} must be 0 or 1, not {word[:40]!r}")
    return _FLAGS[word]


def _annotation_files(path: Path, split: str | None) -> tuple[Path, list[str]]:
    folder = path / "Annotations" if (path / "Annotations").is_dir() else path
    names = list_files(folder, (".xml",))
    if split is None:
        return folder, names
    if (folder / split).is_dir():
        return folder / split, list_files(folder / split, (".xml",))
    listing = Path(os.path.abspath(folder)).parent / "ImageSets" / "Main" / f"{split}.txt"
    wanted = {line.strip() for line in read_text(listing).split("\n")} - {""}
    chosen = {stem: name for name in names if (stem := os.path.splitext(name)[0]) in wanted}
    if missing := wanted - chosen.keys():
        raise InputError(f"{listing}: lists {min(missing)!r}, which has no XML file in {folder}")
    return folder, list(chosen.values())


def _add_voc_file(content: _Content, file: str, root: Element) -> None:
    name = parts_of(root.findtext("filename", ""))[-1]
    image_row = content.add_image(file, name, root.findtext("size/width"), root.findtext("size/height"))
    items = root.findall("object") or root.findall("objects/object")  # a person's parts have boxes too
    if not items and root.find(".//bndbox") is not None:
        raise InputError(f"{file}: has a <bndbox> outside the <object> elements of <annotation>")
    for number, item in enumerate(items, 1):
        place = f"{file}: object {number}"
        if len(item.findall("bndbox")) > 1:
            raise InputError(f"{place}: has several <bndbox> elements; give each an <object> of its own")
        sides = ("xmin", "ymin", "xmax", "ymax")
        corners = [_number(item.findtext(f"bndbox/{side}"), place, f"<{side}>") for side in sides]
        difficult = _flag(item.findtext("difficult"), place, "<difficult>")
        score = next(filter(None, map(item.findtext, _SCORE_NAMES)), None)
        label = item.findtext("name", "").strip()
        content.objects.append(_Object(place, image_row, label, corners, difficult, False, score))
        content.unread.update(
            f"`{tag}` flags" for tag in ("truncated", "occluded") if item.findtext(tag) == "1"
        )
        if item.find("part") is not None:
            content.unread.add("parts of objects")


def _voc_images(annotations: Path) -> Path | None:
    twins = (twin_folder(annotations, "annotations", name) for name in ("JPEGImages", "images"))
    return next(filter(None, twins), None) or (
        annotations if list_files(annotations, IMAGE_SUFFIXES) else None
    )


def _voc_file_names(own_names: list[str], stated: list[str], folder: Path | None) -> tuple[str, ...]:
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


def _read_cvat(path: Path, root: Element, scored: bool, folder: Path | None) -> Sheet:
    content, skipped = _Content(), []
    for place, image_row, label, shape in _cvat_shapes(path, root, content):
        if (corners := _cvat_corners(shape, place)) is None:
            skipped.append(shape.tag)
            continue
        if shape.tag != "box":
            content.unread.add(f"{shape.tag} shapes")
        extras = {item.get("name", "").lower(): item.text for item in shape.iterfind("attribute")}
        difficult = _flag(extras.get("difficult"), place, "difficult")
        crowd = _flag(extras.get("iscrowd") or extras.get("is_crowd"), place, "iscrowd")
        score = next(filter(None, (extras.get(name) or shape.get(name) for name in _SCORE_NAMES)), None)
        content.objects.append(_Object(place, image_row, label.strip(), corners, difficult, crowd, score))
        if (
            extras.keys() - {"difficult", "iscrowd", "is_crowd", *_SCORE_NAMES}
            or shape.get("occluded") == "1"
        ):
            content.unread.add("attributes")
    images = file_images(path, content.names, sizes=content.sizes)
    sheet = content.to_sheet(path, images._with(folder=folder or folder_beside(path, images)), scored)
    sheet = replace(sheet, warnings=_skipped_shapes(path, skipped))
    declared = [composed((name.text or "").strip()) for name in root.iterfind("meta//labels/label/name")]
    if not declared:
        return sheet
    labels = [composed(each.label) for each in content.objects]
    names = list(dict.fromkeys(declared + labels))
    numbers = positions(np.array(labels), np.array(names)).astype(np.int64)
    return replace(sheet, labels=numbers, classes=Classes(range(len(names)), names=names))


def _cvat_shapes(path: Path, root: Element, content: _Content) -> Iterator[tuple[str, int, str, Element]]:
    if root.find("track") is not None:
        raise InputError(f"{path}: holds tracks; export it in the format `CVAT for images`")
    for image in root.iterfind("image"):
        name = image.get("name") or image.get("id", "")
        place = f"{path}: image {name!r}"
        image_row = content.add_image(place, name, image.get("width"), image.get("height"))
        for number, shape in enumerate(image, 1):
            if shape.tag != "tag":
                yield f"{place}, shape {number}", image_row, shape.get("label", ""), shape


def _cvat_corners(shape: Element, place: str) -> list[float] | None:
    """The upright box round a shape that has an area."""

    def numbers(*names: str) -> list[float]:
        return [_number(shape.get(name), place, name) for name in names]

    turn = math.radians(_number(shape.get("rotation", "0"), place, "rotation"))
    cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        if not turn:
            return [left, top, right, bottom]
        x, y, across, down = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
        return _about(x, y, across * cos + down * sin, across * sin + down * cos)
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return _about(x, y, math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos))
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    if shape.tag == "polygon":
        points = [point.partition(",") for point in shape.get("points", "").strip("; ").split(";")]
        xs, ys = ([_number(point[axis], place, "a point") for point in points] for axis in (0, 2))
        return [min(xs), min(ys), max(xs), max(ys)]
    return None


def _about(x: float, y: float, half_width: float, half_height: float) -> list[float]:
    return [x - half_width, y - half_height, x + half_width, y + half_height]


def _skipped_shapes(path: Path, tags: list[str]) -> tuple[Notice, ...]:
    message = (
        f"{path}: {len(tags):,} of the shapes have no box and are left out: {', '.join(sorted(set(tags)))}."
    )
    return (warn("shapes-left-out", message),) if tags else ()
