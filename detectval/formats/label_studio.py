"""Label Studio's JSON and JSON-MIN exports. Annotations are the truth, and predictions the detections."""

from __future__ import annotations

import base64
import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qs, unquote

import msgspec
import numpy as np
from msgspec import Struct

from detectval._arrays import Array
from detectval._decisions import decide, stop
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.formats._builder import (
    Attributes,
    BoxBuilder,
    NamedPoints,
    as_type,
    finite_number,
    json_files,
    keys_in,
    values_in,
    warn_of_skipped,
)
from detectval.formats._format import BoxSource, Format, ReadOptions, UnknownFormatError
from detectval.formats._raw_boxes import RawBoxes, ellipse

_UPLOADED = re.compile(r"^/?(data/)?upload/([0-9]+/)?")
_BUCKET_OR_HOST = re.compile(r"^[\w+-]+://[^/]*")

_DECIMALS = 9  # so that percentages give whole pixels again
_CHANNELS = 4
_OTHER_SHAPES = {"vertices", "imageDataURL"}  # of vectors and bitmasks, which are refused
_MOST_PIXELS = 1 << 29


class _Annotation(Struct):
    """An annotation or a prediction, which have the same form."""

    result: list[dict[str, Any]] | None = None
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None
    created_at: str | float | None = None
    updated_at: str | float | None = None


class _Version(NamedTuple):
    """What one annotator, or one model, made of an image."""

    rank: tuple[bool, str]  # the highest is read
    regions: list[_Region]


class LabelStudio(Format):
    title = "Label Studio (JSON or JSON-MIN)"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        keys = keys_in(source)
        is_task = "data" in keys and bool(keys & {"annotations", "completions", "predictions"})
        is_full = {"result", "from_name"} <= keys or (
            is_task and bool(keys & {"result", "drafts", "project"})
        )
        is_region = "original_width" in keys and bool(
            keys & {"rectanglelabels", "polygonlabels", "annotator"}
        )
        return is_full or is_region or {"annotator", "annotation_id"} <= keys

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        images = _versions_by_image(source)
        chosen = {
            name: max(reversed(each), key=lambda version: version.rank)
            for name, each in images.items()
            if each
        }
        if images and not chosen:
            raise InputError(
                f"{source.path}: no task has {'a prediction' if source.scored else 'an annotation'}"
            )
        # Predictions often come without the image's size.
        in_pixels = all(each.size is not None for version in chosen.values() for each in version.regions)
        builder, skipped = BoxBuilder(source), list[str]()
        keypoints = NamedPoints(options.iou_type == "keypoints")
        for name in images:
            regions = chosen[name].regions if name in chosen else []
            builder.add_image(
                str(source.path), name, *next(filter(None, (each.size for each in regions)), ())
            )
            skipped += _add_regions(builder, regions, keypoints, in_pixels=in_pixels)
        keypoints.put_in_order(builder.unread)
        warn_of_skipped(source, skipped)
        _check_versions(source, images)
        return replace(builder.build(builder.images(options.images)), normalised=not in_pixels)


FORMAT = LabelStudio()


def _versions_by_image(source: BoxSource) -> dict[str, list[_Version]]:
    """Return each image's annotations or predictions. JSON-MIN repeats an image for each of them."""
    images: dict[str, list[_Version]] = {}
    for file in json_files(source):
        for index, value in enumerate(values_in(file)):
            record = as_type(place := f"{file}: record {index}", value, dict[str, Any])
            if "result" in record and isinstance(record.get("task"), dict):  # as a target storage has it
                record = record["task"] | {"annotations": [record]}
            is_full = isinstance(record.get("data"), dict)
            name = _image_name(place, record["data"] if is_full else record)
            versions = _of_task(place, record, source.scored) if is_full else _of_short_record(place, record)
            images.setdefault(name, []).extend(versions)
    return images


def _of_task(place: str, task: dict[str, Any], scored: bool) -> list[_Version]:
    key = "predictions" if scored else "completions" if "completions" in task else "annotations"
    if any(isinstance(each, int) for each in as_type(f"{place}, {key}", task.get(key) or [], list[Any])):
        raise InputError(
            f"{place}: has only the ids of its {key}; export the tasks with the {key} themselves"
        )
    return [
        _Version(
            (bool(each.ground_truth), str(each.updated_at or each.created_at or "")),
            _regions_of(place, each.result or []),
        )
        for each in as_type(f"{place}, {key}", task.get(key) or [], list[_Annotation])
        if not each.was_cancelled and not each.skipped
    ]


def _of_short_record(place: str, record: dict[str, Any]) -> list[_Version]:
    lists = (each for each in record.values() if isinstance(each, list))
    results = [{"value": each} | each for values in lists for each in values if isinstance(each, dict)]
    if not results and "annotation_id" in record and not record["annotation_id"]:
        return []
    return [_Version((False, str(record.get("updated_at") or "")), _regions_of(place, results))]


def _image_name(place: str, data: dict[str, Any]) -> str:
    """Return the name of a task's image.

    The project's settings say which key is the image's, and they are not exported.
    """
    names = {key: _file_in(value) for key, value in data.items() if isinstance(value, str)}
    pictures = {name: key for key, name in names.items() if suffix_of(name) in IMAGE_SUFFIXES}
    if name := names.get("image") or (len(pictures) == 1 and next(iter(pictures))):
        return name
    found = f"several, under {', '.join(pictures.values())}" if pictures else "none"
    raise InputError(f"{place}: must name one image, or have the key `image`, but it has {found}")


def _file_in(address: str) -> str:
    """Return the file's name in the address of a local file, an upload or a file in a cloud."""
    if not address.startswith("/") and "://" not in address:
        return address
    path, _, query = address.partition("?")
    query_values = parse_qs(query.replace("+", "%2B"))
    if "local-files" in path and "d" in query_values:
        return query_values["d"][0]
    with suppress(KeyError, ValueError):
        path = base64.urlsafe_b64decode(query_values["fileuri"][0]).decode()
    return _UPLOADED.sub("", unquote(_BUCKET_OR_HOST.sub("", path))).lstrip("/")


def _check_versions(source: BoxSource, images: dict[str, list[_Version]]) -> None:
    """Stop if a task has no annotation, and record the choice if one has several."""
    if not source.scored and (bare := [name for name, versions in images.items() if not versions]):
        message = (
            f"{source.path}: {len(bare):,} of the {len(images):,} tasks have no annotation, or only skipped "
            f"ones, such as {bare[0]}. They would count as background, where every detection is a false "
            "alarm. Filter them out before you export."
        )
        stop("unfinished-tasks", message)
    several = [name for name, each in images.items() if len(each) > 1 and sum(v.rank[0] for v in each) != 1]
    if several:
        kind = "predictions" if source.scored else "annotations"
        fix = "Export one model's alone." if source.scored else "To choose another, mark it as ground truth."
        message = (
            f"{source.path}: {len(several):,} of the images have several {kind}, such as {several[0]}. The "
            f"latest of each is read. {fix}"
        )
        decide(kind, "latest", "default", message)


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
class _Region:
    """One drawn shape, whose numbers are percentages of the image's size, with its labels."""

    place: str
    geometry: _Geometry
    result: _Result
    labels: list[str] = field(default_factory=list)
    score: float | None = None

    @property
    def size(self) -> tuple[float, float] | None:
        width, height = self.result.original_width, self.result.original_height
        return (width, height) if width and height else None


def _regions_of(place: str, results: list[dict[str, Any]]) -> list[_Region]:
    """Return the regions in a list of results.

    Each control that says something of a region repeats its shape, in a result of its own.
    """
    regions: list[_Region] = []
    latest: dict[tuple[object, _Geometry], _Region] = {}
    for count, each in enumerate(results, 1):
        own_place = f"{place}, result {count}"
        result = as_type(own_place, each, _Result)
        value = result.value or {}
        if "sequence" in value or result.item_index is not None:
            raise UnknownFormatError(f"{own_place}: Label Studio's videos and lists of images are not read")
        if (
            geometry := as_type(own_place, value, _Geometry)
        ) == _Geometry() and not value.keys() & _OTHER_SHAPES:
            continue  # it is about the whole image
        labels = [
            str(label)
            for key in value
            if key.endswith("labels")
            for label in as_type(f"{own_place}, {key}", value[key] or [], list[str | int])
        ]
        region = latest.get((result.id, geometry))
        if region is None or (labels and region.labels == labels and result.id is None):
            regions.append(region := _Region(own_place, geometry, result))
            latest[result.id, geometry] = region
        region.labels = list(dict.fromkeys(region.labels + labels))
        scores = (region.score, result.score, value.get("score"))
        region.score = next((score for score in scores if score is not None), None)
    return regions


def _add_regions(
    builder: BoxBuilder, regions: list[_Region], keypoints: NamedPoints, *, in_pixels: bool
) -> list[str]:
    """Add an object for each label of each region, and return the kinds of the regions that are left out."""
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
        more: Attributes = {
            "score": region.score,
            "keypoints": keypoints.of_object(region.place, points[region.result.id]),
        }
        for label in region.labels:
            if not _add(builder, region, label, in_pixels, more):
                skipped.append("empty masks")
    return skipped


def _scaled(region: _Region, in_pixels: bool, *names: str) -> list[float]:
    """Return the values of fields that go across and down in turn, in pixels or else in fractions."""
    sides = region.size if in_pixels and region.size else (1, 1)
    values = (finite_number(getattr(region.geometry, name), region.place, name) for name in names)
    return [round(value * sides[at % 2] / 100, _DECIMALS) for at, value in enumerate(values)]


def _add(builder: BoxBuilder, region: _Region, label: str, in_pixels: bool, more: Attributes) -> bool:
    """Add a region as an object, and return False if it is an empty mask."""
    place, shape = region.place, region.geometry
    turn = math.radians(finite_number(shape.rotation or 0, place, "rotation") % 360)
    if (turn or shape.rle) and not in_pixels:
        raise InputError(
            f"{place}: turned shapes and masks need `original_width` and `original_height` in all results"
        )
    if shape.points:
        ring = np.multiply(shape.points, region.size if in_pixels and region.size else (1, 1)) / 100
        builder.add_polygons(place, label, [ring.round(_DECIMALS)], **more)
    elif shape.rle:
        return _add_brush(builder, region, label, more)
    elif shape.radius_x is not None:
        x, y, across, down = _scaled(region, in_pixels, "x", "y", "radius_x", "radius_y")
        box, ring = ellipse(x, y, across, down, turn)
        builder.add_box(place, label, box, rings=[ring], **more)
    elif shape == _Geometry():
        raise InputError(f"{place}: only rectangles, polygons, ellipses, brush masks and keypoints are read")
    else:
        x, y, width, height = _scaled(region, in_pixels, "x", "y", "width", "height")
        if turn:
            offsets = np.array([0, width, width + height * 1j, height * 1j]) * np.exp(turn * 1j)
            corners = np.column_stack([x + offsets.real, y + offsets.imag]).round(_DECIMALS)
            builder.add_oriented_box(place, label, corners, **more)
        else:
            (left, right), (top, bottom) = sorted([x, x + width]), sorted([y, y + height])
            builder.add_box(place, label, [left, top, right, bottom], **more)
    return True


def _add_brush(builder: BoxBuilder, region: _Region, label: str, more: Attributes) -> bool:
    pixels = _brush_pixels(region)
    rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    if not len(rows):
        return False
    left, top, right, bottom = box = [int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1]
    builder.add_mask(region.place, label, box, lambda: _brush_pixels(region)[top:bottom, left:right], **more)
    return True


def _brush_pixels(region: _Region) -> Array:
    """Decode a brush mask: the bytes of an RGBA image, packed bit by bit. A transparent pixel is not set.

    A header gives the count of values, the bits of a value and four sizes for a run's length. Each run then
    says whether it repeats one value, which size its length has, that length less one, and its values.
    """
    width, height = (
        int(finite_number(side, region.place, "the image's size")) for side in region.size or (0, 0)
    )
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
