"""CVAT's XML, one file a data set."""

from __future__ import annotations

import math
from xml.etree.ElementTree import Element

from detectval.errors import InputError, warn
from detectval.io._disk.source import Source
from detectval.io._format import Request
from detectval.io._sheets import Sheet, SheetFormat
from detectval.io._sheets.builder import SheetBuilder, number
from detectval.io._sheets.xml_files import SCORE_NAMES, flag, parse_xml, root_tag


class Cvat(SheetFormat):
    title = "CVAT XML"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        return len(source.files(".xml")) < 2 and root_tag(source) == "annotations"

    def read(self, source: Source, request: Request) -> Sheet:
        source = source.sample(".xml")
        root, content, skipped = parse_xml(str(source.path)), SheetBuilder(source), []
        if root.find("track") is not None:
            raise InputError(f"{source.path}: holds tracks; export it in the format `CVAT for images`")
        for image in root.iterfind("image"):
            name = image.get("name") or image.get("id", "")
            place = f"{source.path}: image {name!r}"
            content.add_image(place, name, image.get("width"), image.get("height"))
            for count, shape in enumerate(image, 1):
                if shape.tag != "tag" and not _add_shape(content, f"{place}, shape {count}", shape):
                    skipped.append(shape.tag)
        if skipped:
            kinds = ", ".join(sorted(set(skipped)))
            message = f"{source.path}: {len(skipped):,} of the shapes have no box and are left out: {kinds}."
            warn("shapes-left-out", message)
        declared = [(name.text or "").strip() for name in root.iterfind("meta//labels/label/name")]
        return content.sheet(content.images(request.images), declared)


FORMAT = Cvat()


def _add_shape(content: SheetBuilder, place: str, shape: Element) -> bool:
    """Whether the shape has an area, and so was added."""
    if (corners := _cvat_corners(shape, place)) is None:
        return False
    if shape.tag != "box":
        content.unread.add(f"{shape.tag} shapes")
    extras = {item.get("name", "").lower(): item.text for item in shape.iterfind("attribute")}
    if extras.keys() - {"difficult", "iscrowd", "is_crowd", *SCORE_NAMES} or shape.get("occluded") == "1":
        content.unread.add("attributes")
    content.add_box(
        place,
        shape.get("label", ""),
        corners,
        score=next(filter(None, (extras.get(name) or shape.get(name) for name in SCORE_NAMES)), None),
        crowd=flag(extras.get("iscrowd") or extras.get("is_crowd"), place, "iscrowd"),
        difficult=flag(extras.get("difficult"), place, "difficult"),
    )
    return True


def _cvat_corners(shape: Element, place: str) -> list[float] | None:
    """The upright box round a shape that has an area."""

    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), place, name) for name in names]

    turn = math.radians(number(shape.get("rotation", "0"), place, "rotation"))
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
        xs, ys = ([number(point[axis], place, "a point") for point in points] for axis in (0, 2))
        return [min(xs), min(ys), max(xs), max(ys)]
    return None


def _about(x: float, y: float, half_width: float, half_height: float) -> list[float]:
    return [x - half_width, y - half_height, x + half_width, y + half_height]
