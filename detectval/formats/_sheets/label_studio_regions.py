"""The regions in Label Studio's results, whose numbers are percentages of the image's size."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.formats._format import UnknownContent
from detectval.formats._sheets.builder import SheetBuilder, number
from detectval.formats._sheets.drawn_shapes import NamedPoints
from detectval.formats._sheets.json_records import typed
from detectval.formats._sheets.outlines import ellipse

_DIGITS = 9  # so that percentages give whole pixels again
_CHANNELS = 4
_OTHER_SHAPES = {"vertices", "imageDataURL"}  # of vectors and bitmasks, which are refused
_MOST_PIXELS = 1 << 29


class _Geometry(msgspec.Struct, frozen=True, rename="camel"):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float | None = None
    rotation: float | None = None  # in degrees, clockwise about x and y
    points: tuple[tuple[float, float], ...] = ()
    rle: tuple[Annotated[int, msgspec.Meta(ge=0, le=255)], ...] = ()

    @property
    def is_point(self) -> bool:
        return self.x is not None and self.height is None and self.radius_x is None


class _Result(msgspec.Struct):
    value: dict[str, Any] | None = None  # relations have none
    id: str | int | None = None
    parent: str | int | None = msgspec.field(default=None, name="parentID")
    original_width: float | None = None
    original_height: float | None = None
    score: float | None = None
    item_index: int | None = None


@dataclass
class Region:
    place: str
    geometry: _Geometry
    result: _Result
    labels: list[str] = field(default_factory=list)
    score: float | None = None

    @property
    def size(self) -> tuple[float, float] | None:
        width, height = self.result.original_width, self.result.original_height
        return (width, height) if width and height else None


def regions_of(place: str, results: list[dict[str, Any]]) -> list[Region]:
    """Each control that says something of a region repeats its shape, in a result of its own."""
    regions: list[Region] = []
    latest: dict[tuple[object, _Geometry], Region] = {}
    for count, each in enumerate(results, 1):
        own_place = f"{place}, result {count}"
        result = typed(own_place, each, _Result)
        value = result.value or {}
        if "sequence" in value or result.item_index is not None:
            raise UnknownContent(f"{own_place}: Label Studio's videos and lists of images are not read")
        if (
            geometry := typed(own_place, value, _Geometry)
        ) == _Geometry() and not value.keys() & _OTHER_SHAPES:
            continue  # it is about the whole image
        labels = [
            str(label)
            for key in value
            if key.endswith("labels")
            for label in typed(f"{own_place}, {key}", value[key] or [], list[str | int])
        ]
        region = latest.get((result.id, geometry))
        if region is None or (labels and region.labels == labels and result.id is None):
            regions.append(region := Region(own_place, geometry, result))
            latest[result.id, geometry] = region
        region.labels = list(dict.fromkeys(region.labels + labels))
        scores = (region.score, result.score, value.get("score"))
        region.score = next((score for score in scores if score is not None), None)
    return regions


def add_regions(
    content: SheetBuilder, regions: list[Region], keypoints: NamedPoints, *, in_pixels: bool
) -> list[str]:
    """A region with several labels is an object of each. Gives the kinds of those that are left out."""
    objects = [each for each in regions if each.labels and not each.geometry.is_point]
    skipped = ["regions without a label" for each in regions if not each.labels]
    parents, points = {each.result.id for each in objects} - {None}, defaultdict(list)
    for region in regions:
        if region.labels and region.geometry.is_point:
            if region.result.parent in parents:
                x, y = _scaled(region, in_pixels, "x", "y")
                points[region.result.parent].append((region.labels[0], x, y))
            else:
                skipped.append("keypoints")
    for region in objects:
        more = {
            "score": region.score,
            "keypoints": keypoints.of_object(region.place, points[region.result.id]),
        }
        for label in region.labels:
            if not _add(content, region, label, in_pixels, more):
                skipped.append("empty masks")
    return skipped


def _scaled(region: Region, in_pixels: bool, *names: str) -> list[float]:
    """Of fields that go across and down in turn."""
    sides = region.size if in_pixels and region.size else (1, 1)
    values = (number(getattr(region.geometry, name), region.place, name) for name in names)
    return [round(value * sides[at % 2] / 100, _DIGITS) for at, value in enumerate(values)]


def _add(content: SheetBuilder, region: Region, label: str, in_pixels: bool, more: dict[str, Any]) -> bool:
    place, shape = region.place, region.geometry
    turn = math.radians(number(shape.rotation or 0, place, "rotation") % 360)
    if (turn or shape.rle) and not in_pixels:
        raise InputError(
            f"{place}: turned shapes and masks need `original_width` and `original_height` in all results"
        )
    if shape.points:
        ring = np.multiply(shape.points, region.size if in_pixels and region.size else (1, 1)) / 100
        content.add_polygons(place, label, [ring.round(_DIGITS)], **more)
    elif shape.rle:
        return _add_brush(content, region, label, more)
    elif shape.radius_x is not None:
        x, y, across, down = _scaled(region, in_pixels, "x", "y", "radius_x", "radius_y")
        box, ring = ellipse(x, y, across, down, turn)
        content.add_box(place, label, box, rings=[ring], **more)
    elif shape == _Geometry():
        raise InputError(f"{place}: only rectangles, polygons, ellipses, brush masks and keypoints are read")
    else:
        x, y, width, height = _scaled(region, in_pixels, "x", "y", "width", "height")
        if turn:
            offsets = np.array([0, width, width + height * 1j, height * 1j]) * np.exp(turn * 1j)
            corners = np.column_stack([x + offsets.real, y + offsets.imag]).round(_DIGITS)
            content.add_oriented_box(place, label, corners, **more)
        else:
            (left, right), (top, bottom) = sorted([x, x + width]), sorted([y, y + height])
            content.add_box(place, label, [left, top, right, bottom], **more)
    return True


def _add_brush(content: SheetBuilder, region: Region, label: str, more: dict[str, Any]) -> bool:
    pixels = _brush_pixels(region)
    rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    if not len(rows):
        return False
    left, top, right, bottom = box = [int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1]
    content.add_mask(region.place, label, box, lambda: _brush_pixels(region)[top:bottom, left:right], **more)
    return True


def _brush_pixels(region: Region) -> Array:
    """The bytes of an RGBA image, packed bit by bit. A pixel is set unless it is transparent.

    A header gives the count of values, the bits of a value and four sizes for a run's length. Each run then
    says whether it repeats one value, which size its length has, that length less one, and its values.
    """
    width, height = (int(number(side, region.place, "the image's size")) for side in region.size or (0, 0))
    bits, at = "".join(f"{byte:08b}" for byte in region.geometry.rle), 0

    def take(count: int) -> int:
        nonlocal at
        if (at := at + count) > len(bits):
            raise InputError(f"{region.place}: `rle` ends before the image does")
        return int(bits[at - count : at], 2)

    total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != width * height * _CHANNELS or not 0 < width <= width * height <= _MOST_PIXELS:
        raise InputError(f"{region.place}: `rle` is not a mask of {width} x {height} pixels")
    pixels, done = np.zeros(width * height, bool), 0
    while done < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            if take(value_bits):
                pixels[done // _CHANNELS : (done + run) // _CHANNELS] = True  # the alpha is a pixel's last
            done += run
    return pixels.reshape(height, width)
