"""The shapes, labels and subsets in CVAT's XML, which are the same for images and for video."""

from __future__ import annotations

import math
import re
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.formats._disk.all_splits import split_or_all
from detectval.formats._disk.source import Source
from detectval.formats._format import Request
from detectval.formats._sheets.builder import SheetBuilder, number
from detectval.formats._sheets.outlines import ellipse, turned
from detectval.formats._sheets.xml_files import SCORE_NAMES, flag

_FIRST_ITEM = re.compile(r"<(track|image)\s")


def has_tracks(source: Source) -> bool:
    """Whether the file is for video. A long list of labels may come before the first track or image."""
    sample = source.sample(".xml")
    first = _FIRST_ITEM.search(sample.head) or _FIRST_ITEM.search(sample.path.read_text("latin-1"))
    return first is not None and first[1] == "track"


def label_names(root: Element) -> list[str]:
    """Those of a skeleton's points have a parent, and are no classes."""
    labels = (label for label in root.iterfind("meta//labels/label") if not label.findtext("parent"))
    return [name for label in labels if (name := label.findtext("name", "").strip())]


def in_split(source: Source, items: list[Element], request: Request) -> list[Element]:
    """A project's export marks each image or track with its subset."""
    subsets = list(dict.fromkeys(filter(None, (item.get("subset") for item in items))))
    subset = split_or_all(source, request, subsets)
    return items if subset is None else [item for item in items if item.get("subset") == subset]


def add_shape(
    content: SheetBuilder, place: str, label: str, shape: Element, track: str | None = None
) -> bool:
    """Whether the shape has an area, and so was added."""

    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), place, name) for name in names]

    if shape.tag not in ("box", "ellipse", "mask", "polygon"):
        return False
    more = _attributes(content, place, shape) | {"track": track}
    turn = math.radians(number(shape.get("rotation", 0), place, "rotation"))
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        if turn:
            content.add_oriented_box(
                place, label, turned([left, top, right - left, bottom - top], turn), **more
            )
        else:
            content.add_box(place, label, [left, top, right, bottom], **more)
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        box, ring = ellipse(x, y, across, down, turn)
        content.add_box(place, label, box, rings=[ring], **more)
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        box = [left, top, left + width, top + height]
        content.add_mask(place, label, box, lambda: _pixels(place, shape, int(width), int(height)), **more)
    else:
        points = [point.partition(",")[::2] for point in shape.get("points", "").strip("; ").split(";")]
        ring = np.array([[number(value, place, "a point") for value in point] for point in points])
        content.add_polygons(place, label, [ring], **more)
    return True


def _attributes(content: SheetBuilder, place: str, shape: Element) -> dict[str, Any]:
    extras = {item.get("name", "").lower(): item.text for item in shape.iterfind("attribute")}
    if extras.keys() - {"difficult", "iscrowd", "is_crowd", *SCORE_NAMES} or shape.get("occluded") == "1":
        content.unread.add("attributes")
    return {
        "score": next(filter(None, (extras.get(name) or shape.get(name) for name in SCORE_NAMES)), None),
        "crowd": flag(extras.get("iscrowd") or extras.get("is_crowd"), place, "iscrowd"),
        "difficult": flag(extras.get("difficult"), place, "difficult"),
    }


def _pixels(place: str, shape: Element, width: int, height: int) -> Array:
    """Runs go row by row through the box, and the first is of background."""
    runs = [int(number(run, place, "rle")) for run in shape.get("rle", "").split(",")]
    if min(*runs, width, height) < 0 or sum(runs) != width * height:
        raise InputError(f"{place}: the runs of `rle` must add up to the mask's width times its height")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
