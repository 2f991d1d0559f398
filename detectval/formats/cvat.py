"""CVAT's XML for images, one file a data set, and the shapes and labels that its XML for video shares."""

from __future__ import annotations

import math
import re
from xml.etree.ElementTree import Element

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.formats._builder import Attributes, BoxBuilder, finite_number, warn_of_skipped
from detectval.formats._format import BoxSource, Format, ReadOptions, split_or_all
from detectval.formats._raw_boxes import RawBoxes, ellipse, rotated_corners
from detectval.formats._xml import SCORE_NAMES, parse_flag, parse_xml, root_tag

_FIRST_ITEM = re.compile(r"<(track|image)\s")


class Cvat(Format):
    title = "CVAT XML for images"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        return len(source.files(".xml")) < 2 and root_tag(source) == "annotations" and not has_tracks(source)

    def has_splits(self, source: BoxSource) -> bool:
        return re.search("<subsets>|<image [^>]*subset=", source.sample(".xml").head) is not None

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        source = source.sample(".xml")
        root, builder, skipped = parse_xml(str(source.path)), BoxBuilder(source), []
        if root.find("track") is not None:
            raise InputError(f"{source.path}: holds both images and tracks; export it as one or the other")
        for image in in_split(source, root.findall("image"), options):
            name = image.get("name") or image.get("id", "")
            place = f"{source.path}: image {name!r}"
            builder.add_image(place, name, image.get("width"), image.get("height"))
            for count, shape in enumerate(image, 1):
                label = shape.get("label", "")
                if shape.tag != "tag" and not add_shape(builder, f"{place}, shape {count}", label, shape):
                    skipped.append(shape.tag)
        warn_of_skipped(source, skipped)
        return builder.build(builder.images(options.images), label_names(root))


FORMAT = Cvat()


def has_tracks(source: BoxSource) -> bool:
    """Return whether the file is for video. Many labels may come before the first track or image."""
    sample = source.sample(".xml")
    first = _FIRST_ITEM.search(sample.head) or _FIRST_ITEM.search(sample.path.read_text("latin-1"))
    return first is not None and first[1] == "track"


def label_names(root: Element) -> list[str]:
    """Return the declared class names. A skeleton's points have a parent, and are no classes."""
    labels = (label for label in root.iterfind("meta//labels/label") if not label.findtext("parent"))
    return [name for label in labels if (name := label.findtext("name", "").strip())]


def in_split(source: BoxSource, items: list[Element], options: ReadOptions) -> list[Element]:
    """Return the images or tracks of the split that is read, which CVAT calls a subset."""
    subsets = list(dict.fromkeys(filter(None, (item.get("subset") for item in items))))
    subset = split_or_all(source, options, subsets)
    return items if subset is None else [item for item in items if item.get("subset") == subset]


def add_shape(builder: BoxBuilder, place: str, label: str, shape: Element, track: str | None = None) -> bool:
    """Add the shape if it has an area, and return whether it has."""

    def numbers(*names: str) -> list[float]:
        return [finite_number(shape.get(name), place, name) for name in names]

    if shape.tag not in ("box", "ellipse", "mask", "polygon"):
        return False
    more = _attributes(builder, place, shape)
    more["track"] = track
    turn = math.radians(finite_number(shape.get("rotation", 0), place, "rotation"))
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        if turn:
            builder.add_oriented_box(
                place, label, rotated_corners([left, top, right - left, bottom - top], turn), **more
            )
        else:
            builder.add_box(place, label, [left, top, right, bottom], **more)
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        box, ring = ellipse(x, y, across, down, turn)
        builder.add_box(place, label, box, rings=[ring], **more)
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        box = [left, top, left + width, top + height]
        builder.add_mask(place, label, box, lambda: _pixels(place, shape, int(width), int(height)), **more)
    else:
        points = [point.partition(",")[::2] for point in shape.get("points", "").strip("; ").split(";")]
        ring = np.array([[finite_number(value, place, "a point") for value in point] for point in points])
        builder.add_polygons(place, label, [ring], **more)
    return True


def _attributes(builder: BoxBuilder, place: str, shape: Element) -> Attributes:
    extras = {item.get("name", "").lower(): item.text for item in shape.iterfind("attribute")}
    if extras.keys() - {"difficult", "iscrowd", "is_crowd", *SCORE_NAMES} or shape.get("occluded") == "1":
        builder.unread.add("attributes")
    return {
        "score": next(filter(None, (extras.get(name) or shape.get(name) for name in SCORE_NAMES)), None),
        "crowd": parse_flag(extras.get("iscrowd") or extras.get("is_crowd"), place, "iscrowd"),
        "difficult": parse_flag(extras.get("difficult"), place, "difficult"),
    }


def _pixels(place: str, shape: Element, width: int, height: int) -> Array:
    """Decode a brush mask. Its runs go row by row through the box, and the first is of background."""
    runs = [int(finite_number(run, place, "rle")) for run in shape.get("rle", "").split(",")]
    if min(*runs, width, height) < 0 or sum(runs) != width * height:
        raise InputError(f"{place}: the runs of `rle` must add up to the mask's width times its height")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
