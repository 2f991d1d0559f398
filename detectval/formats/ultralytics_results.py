"""What Ultralytics' `Results.to_json` gives: a file for each image, or records that name their image."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from detectval.errors import InputError
from detectval.formats._builder import (
    Attributes,
    BoxBuilder,
    as_type,
    has_content,
    json_files,
    keys_in,
    values_in,
    with_class_names,
)
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._raw_boxes import RawBoxes, must_be_pixels
from detectval.formats._tracks import with_frames_from_names

_TWO_CORNERS, _FOUR_CORNERS = (
    [f"{axis}{n}" for n in range(1, count + 1) for axis in "xy"] for count in (2, 4)
)


class _Points(Struct):
    x: list[float]
    y: list[float]
    visible: list[float] | None = None


class _Detection(Struct, kw_only=True):
    name: str | None = None
    label: Annotated[int, Meta(ge=0, lt=2**31)] = field(name="class")
    confidence: float
    box: dict[str, float]
    segments: _Points | None = None
    keypoints: _Points | None = None
    track_id: int | None = None


class UltralyticsResults(Format):
    title = "Ultralytics' to_json"
    holds_truth = False
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        if source.scored and len(files := source.files(".json")) > 1 and files == source.files():
            return {"class", "confidence", "box", "x2"} <= keys_in(source) or not any(
                map(has_content, json_files(source))
            )
        return {"class", "confidence", "box", "x2"} <= keys_in(source)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        by_image: dict[str, list[tuple[str, object]]] = {}
        for file in json_files(source):
            own = file.relative_to(source.path).as_posix() if source.is_folder else file.name
            for name, place, value in _records(file, os.path.splitext(own)[0]):
                by_image.setdefault(name, []).append((place, value))
        builder, names = BoxBuilder(source), []
        for name, records in by_image.items():
            builder.add_image(records[0][0], name)
            for place, value in records:
                _add(builder, place, found := as_type(place, value, _Detection))
                names.append(found.name)
        raw = builder.build(builder.images(None))
        if raw.fields:
            raw = replace(raw, images=with_frames_from_names(raw.images))
        are_fractions = len(names) > 0 and not must_be_pixels(raw.boxes).any()  # normalize=True
        return with_class_names(replace(raw, normalised=are_fractions), names)


FORMAT = UltralyticsResults()


def _records(file: Path, own_name: str) -> Iterator[tuple[str, str, object]]:
    """Yield each record's image, place and content. By default, the image has the file's name."""
    from detectval._tabular import name_key
    from detectval.formats.table.columns import FILE_NAMES, IMAGE_IDS, VAGUE_IMAGE_NAMES

    values, image_keys = values_in(file), list(map(name_key, FILE_NAMES + IMAGE_IDS + VAGUE_IMAGE_NAMES))
    first = values[0] if values else None
    if len(values) == 1 and isinstance(first, dict) and "box" not in first:
        for name, records in as_type(file, first, dict[str, list[object]]).items():
            yield from ((name, f"{file}: {name}, record {at}", each) for at, each in enumerate(records))
        return
    if isinstance(first, list):
        raise InputError(
            f"{file}: holds a list for each image, but not their names; map each name to its list"
        )
    keys = {name_key(key): key for key in as_type(file, first or {}, dict[str, object])}
    key = next(filter(None, map(keys.get, image_keys)), None)
    for index, value in enumerate(values):
        place = f"{file}: record {index}"
        image = as_type(place, value, dict[str, object]).get(key) if key else own_name
        if not isinstance(image, str | int):
            raise InputError(f"{place}: `{key}` must name the image")
        yield str(image), place, value


def _add(builder: BoxBuilder, place: str, found: _Detection) -> None:
    sides = _FOUR_CORNERS if "x4" in found.box else _TWO_CORNERS
    if missing := [side for side in sides if side not in found.box]:
        raise InputError(f"{place}: the box has no {missing[0]}")
    numbers, more = (
        [found.box[side] for side in sides],
        Attributes(score=found.confidence, track=found.track_id),
    )
    if (pose := found.keypoints) is not None:
        more["keypoints"] = _stacked(place, pose.x, pose.y, pose.visible or [1.0] * len(pose.x))
    if sides is _FOUR_CORNERS:
        builder.add_oriented_box(place, str(found.label), numbers, **more)
        return
    rings = []
    if found.segments is not None:  # an empty mask has no points, and is given an outline of no area
        outline = _stacked(place, found.segments.x, found.segments.y)
        rings = [np.array(outline if len(outline) > 2 else [numbers[:2]] * 3)]
    builder.add_box(place, str(found.label), numbers, rings=rings, **more)


def _stacked(place: str, *columns: list[float]) -> list[tuple[float, ...]]:
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{place}: its lists of x and y must be equally long")
    return list(zip(*columns, strict=True))
