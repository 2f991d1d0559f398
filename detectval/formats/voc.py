"""PASCAL VOC's XML, one file an image."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from detectval._files import read_text
from detectval.data import GroundTruth
from detectval.data._file_names import IMAGE_SUFFIXES, parts_of, without_image_suffix
from detectval.data._ids import positions
from detectval.errors import InputError
from detectval.formats._builder import Attributes, BoxBuilder, finite_number
from detectval.formats._folders import (
    is_auxiliary,
    is_split,
    list_files,
    matching_splits,
    parallel_folder,
    subfolders,
)
from detectval.formats._format import (
    BoxSource,
    Format,
    ReadOptions,
    UnknownFormatError,
    Written,
    split_or_all,
)
from detectval.formats._images import file_images, labelled_file_names
from detectval.formats._raw_boxes import RawBoxes, rotated_corners
from detectval.formats._writing import (
    as_text,
    rows_by_image,
    safe_names,
    warn_changed,
    warn_lost,
    warn_of_areas,
    warn_of_changed_names,
    warn_of_unknown_sizes,
    writing_files,
)
from detectval.formats._xml import SCORE_NAMES, parse_flag, parse_xml, root_tag

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_ROTATION = "attributes/attribute[name='rotation']/value"  # CVAT's
_OTHER_GEOMETRY = frozenset(["robndbox", "polygon", "attributes"])
_CORNER_TAG = re.compile("[xy][0-9]+")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Voc(Format):
    title = "VOC XML"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        return not _has_yolo_labels(source) and root_tag(source) == "annotation"

    def may_be(self, source: BoxSource) -> bool:
        return source.suffix == ".xml" or bool(source.files(".xml") and not _has_yolo_labels(source))

    def has_splits(self, source: BoxSource) -> bool:
        return source.is_folder

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        path = source.path
        folder, names = _annotation_files(source, options) if source.is_folder else (path.parent, [path.name])
        builder = BoxBuilder(source)
        for name in names:
            file = os.path.join(folder, name)
            if (root := parse_xml(file)).tag != "annotation":
                raise UnknownFormatError(
                    f"{file}: starts with <{root.tag}>, but VOC files start with <annotation>, and a CVAT "
                    "file, which must be given alone, with <annotations>"
                )
            _add_voc_file(builder, file, root)
        pictures = options.images or _voc_images(folder)
        whole_names = [os.path.splitext(name)[0] for name in names]
        own_names = list(map(without_image_suffix, whole_names))
        if len(set(own_names)) < len(own_names):  # a.jpg.xml beside a.png.xml
            return builder.build(file_images(path, whole_names, sizes=builder.sizes, folder=pictures))
        # The annotation file's name is the image's identity: <filename> goes stale when files are renamed.
        images = file_images(path, own_names, sizes=builder.sizes, folder=pictures)
        return builder.build(
            images.replace_unchecked(file_names=labelled_file_names(own_names, builder.file_names, pictures))
        )

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        return _write(target, truth)


FORMAT = Voc()


def _has_yolo_labels(source: BoxSource) -> bool:
    """Return whether the set was converted to YOLO rows, which are then the labels meant."""
    return any(name.startswith("labels/") and not is_auxiliary(name) for name in source.files(".txt"))


def _annotation_files(source: BoxSource, options: ReadOptions) -> tuple[Path, list[str]]:
    """Return the folder and the XML files of the split, which is a subfolder or a list in ImageSets/Main."""
    path = source.path
    inner = [name for name in subfolders(path) if name.lower() in ("annotations", "labels")]
    folder = path / inner[0] if inner else path
    names = list_files(folder, (".xml",))
    lists = Path(os.path.abspath(folder)).parent / "ImageSets" / "Main"
    below = dict.fromkeys(name.partition("/")[0] for name in names if "/" in name)
    listed = [name.removesuffix(".txt") for name in list_files(lists, (".txt",), deep=False)]
    in_folders, in_lists = (
        [name for name in each if name == options.split or is_split(name)] for each in (below, listed)
    )
    is_listed = (
        bool(in_lists) and not source.scored and not matching_splits(in_folders, options.split or "val")
    )
    if (split := split_or_all(source, options, in_lists if is_listed else in_folders)) is None:
        return folder, names
    if not is_listed:
        return folder / split, list_files(folder / split, (".xml",))
    listing = lists / f"{split}.txt"
    wanted = {line.strip() for line in read_text(listing).split("\n")} - {""}
    chosen = {stem: name for name in names if (stem := os.path.splitext(name)[0]) in wanted}
    if missing := wanted - chosen.keys():
        raise InputError(f"{listing}: lists {min(missing)!r}, which has no XML file in {folder}")
    return folder, list(chosen.values())


def _add_voc_file(builder: BoxBuilder, file: str, root: Element) -> None:
    name = parts_of(root.findtext("filename", ""))[-1]
    size = next(iter(root.findall("size")), Element("size"))  # a tag is found far sooner than a path
    builder.add_image(file, name, size.findtext("width"), size.findtext("height"))
    items = root.findall("object") or root.findall("objects/object")  # a person's parts have boxes too
    if not items and root.find(".//bndbox") is not None:
        raise InputError(f"{file}: has a <bndbox> outside the <object> elements of <annotation>")
    for count, item in enumerate(items, 1):
        place = f"{file}: object {count}"
        more: Attributes = {}
        if builder.source.scored:
            more["score"] = next(filter(None, map(item.findtext, SCORE_NAMES)), None)
        if (flag := item.findtext("difficult", "0")) != "0":
            more["difficult"] = parse_flag(flag, place, "<difficult>")
        if box := _plain_box(item):
            builder.add_box(place, item.findtext("name", ""), box, **more)
        else:
            _add_object(builder, place, item.findtext("name", ""), item, more)
        for tag in ("truncated", "occluded"):
            if item.findtext(tag) == "1":
                builder.unread.add(f"`{tag}` flags")
        if item.find("part") is not None:
            builder.unread.add("parts of objects")


def _add_object(builder: BoxBuilder, place: str, label: str, item: Element, more: Attributes) -> None:
    if len(item.findall("bndbox")) > 1:
        raise InputError(f"{place}: has several <bndbox> elements; give each an <object> of its own")
    if item.find("robndbox") is not None:  # roLabelImg's
        x, y, width, height, radians = _numbers(item, place, "robndbox", ("cx", "cy", "w", "h", "angle"))
        corners = rotated_corners([x - width / 2, y - height / 2, width, height], radians)
        return builder.add_oriented_box(place, label, corners, **more)
    ring = _ring(item, place)
    if ring and item.find("bndbox") is None:
        return builder.add_polygons(place, label, [ring], **more)
    left, top, right, bottom = box = _numbers(item, place, "bndbox", _SIDES)
    if radians := math.radians(finite_number(item.findtext(_ROTATION) or 0, place, "rotation")):
        corners = rotated_corners([left, top, right - left, bottom - top], radians)
        return builder.add_oriented_box(place, label, corners, **more)
    return builder.add_box(place, label, box, rings=[np.reshape(ring, (-1, 2))] if ring else (), **more)


def _ring(item: Element, place: str) -> list[float]:
    """Return the numbers of Roboflow's polygon, whose tags are x1, y1, x2 and so on."""
    count = sum(bool(_CORNER_TAG.fullmatch(each.tag)) for each in item.iterfind("polygon/*")) // 2
    return _numbers(item, place, "polygon", [f"{axis}{n}" for n in range(1, count + 1) for axis in "xy"])


def _numbers(item: Element, place: str, parent: str, tags: Sequence[str]) -> list[float]:
    return [finite_number(item.findtext(f"{parent}/{tag}"), place, f"<{tag}>") for tag in tags]


def _plain_box(item: Element) -> list[float] | None:
    """Return the sides of an object that is one sound box and has no other geometry, as nearly all are."""
    if len(boxes := item.findall("bndbox")) != 1 or not _OTHER_GEOMETRY.isdisjoint(
        [each.tag for each in item]
    ):
        return None
    try:
        sides = list(map(float, map(boxes[0].findtext, _SIDES)))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return sides if math.isfinite(sum(sides)) else None


def _voc_images(annotations: Path) -> Path | None:
    pairs = product(("annotations", "labels"), ("JPEGImages", "images", "data"))
    twins = (parallel_folder(annotations, old, new) for old, new in pairs)
    return next(filter(None, twins), None) or (
        annotations if list_files(annotations, IMAGE_SUFFIXES) else None
    )


def _write(target: Path, truth: GroundTruth) -> Written:
    if unfit := [name for name in truth.classes.names if _NOT_IN_XML.search(name)]:
        raise InputError(f"{target}: XML cannot hold the control characters in the class name {unfit[0]!r}")
    names, corners = safe_names(target, truth.images), truth.xyxy.tolist()
    class_rows, difficult = positions(truth.class_ids, truth.classes.ids), truth.difficult | truth.crowd
    files = {}
    for name, size, rows in zip(names, truth.images.sizes.tolist(), rows_by_image(truth), strict=True):
        root = Element("annotation")
        _add(root, filename=parts_of(name)[-1])
        _add(SubElement(root, "size"), width=size[0], height=size[1], depth=3)
        for row in rows:
            item = SubElement(root, "object")
            _add(item, name=truth.classes.names[class_rows[row]], difficult=int(difficult[row]))
            _add(
                SubElement(item, "bndbox"),
                **dict(zip(_SIDES, corners[row], strict=True)),
            )
        indent(root)
        files[f"{without_image_suffix(name)}.xml"] = tostring(root, "unicode") + "\n"
    with writing_files(target, files, ".xml"):
        warn_of_areas(target, truth, "VOC")
    warn_of_unknown_sizes(target, truth)
    warn_of_changed_names(target, truth, names)
    if crowds := int(truth.crowd.sum()):
        message = f"VOC has no crowd regions, so the {crowds:,} of them are `difficult`"
        warn_changed(target, message)
    if unused := len(truth.classes) - len(np.unique(class_rows)):
        message = f"VOC has no list of classes, so the {unused:,} without objects are lost"
        warn_lost(target, message)
    return Written(target, len(truth))


def _add(parent: Element, **children: str | float) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = value if isinstance(value, str) else as_text(value)
