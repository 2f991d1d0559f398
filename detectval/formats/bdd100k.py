"""BDD100K's boxes: Scalabel's list of frames, and the file an image and the flat results of 2018."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from detectval.data import Images
from detectval.formats._builder import BoxBuilder, as_type, json_files, keys_in, values_in
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._tracks import with_frames

# What the labellers were unsure of absorbs the detections of the class that it resembles.
_RESEMBLES = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_CLASSES = {"pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle", *_RESEMBLES}
_CLASSES |= {"traffic light", "traffic sign", "person", "motor", "bike"}


class _Box(Struct):
    x1: float
    y1: float
    x2: float
    y2: float


class _Label(Struct):
    category: str = ""
    box2d: _Box | None = None  # lanes and drivable areas have none
    score: float | None = None
    attributes: dict[str, object] | None = None
    id: int | str | None = None  # in a video, that of its track


class _Size(Struct):
    width: float = 0
    height: float = 0


class _Frame(Struct):
    name: str
    labels: list[_Label] | None = None
    size: _Size | None = None
    video: str | None = field(default=None, name="videoName")
    index: Annotated[int, Meta(ge=0, lt=2**31)] | None = field(default=None, name="frameIndex")


class _Result(Struct):
    name: str
    category: str
    bbox: tuple[float, float, float, float]
    score: float


class Bdd100k(Format):
    title = "BDD100K"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        keys = keys_in(source)
        is_flat = keys == {*_Result.__struct_fields__, "timestamp"}
        return "name" in keys and ("box2d" in keys or is_flat or {"labels", "timestamp"} <= keys)

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        frames = [frame for file in json_files(source) for frame in _frames(file)]
        names = {label.category for _, frame in frames for label in frame.labels or () if label.box2d}
        resembles = _RESEMBLES if names <= _CLASSES and not source.scored else {}  # Scalabel has other users
        if resembles and "person" in names:
            resembles = resembles | {"other person": "person"}
        builder = BoxBuilder(source)
        for place, frame in frames:
            size = frame.size or _Size()
            is_in_folder = frame.video and "/" not in frame.name
            builder.add_image(
                place, f"{frame.video}/{frame.name}" if is_in_folder else frame.name, size.width, size.height
            )
            for count, label in enumerate(frame.labels or (), 1):
                _add(builder, f"{place}, label {count}", label, resembles, is_video=bool(frame.video))
        return builder.build(_with_videos(builder.images(options.images), [frame for _, frame in frames]))


FORMAT = Bdd100k()


def _frames(file: Path) -> Iterator[tuple[str, _Frame]]:
    values = values_in(file)
    first = values[0] if values and isinstance(values[0], dict) else {}
    if "bbox" in first:
        yield from _gathered(file, values)
        return
    if len(values) == 1 and "frames" in first:
        values = as_type(file, first["frames"], list[dict[str, Any]])
        if len(values) == 1 and "objects" in values[0]:
            values = [{"name": first.get("name"), "labels": values[0]["objects"]}]
    for index, value in enumerate(values):
        yield f"{file}: frame {index}", as_type(f"{file}: frame {index}", value, _Frame)


def _gathered(file: Path, values: list[Any]) -> Iterator[tuple[str, _Frame]]:
    by_image: dict[str, list[_Label]] = {}
    for each in as_type(file, values, list[_Result]):
        by_image.setdefault(each.name, []).append(_Label(each.category, _Box(*each.bbox), each.score))
    return ((f"{file}: image {name!r}", _Frame(name, labels)) for name, labels in by_image.items())


def _add(
    builder: BoxBuilder, place: str, label: _Label, resembles: dict[str, str], *, is_video: bool
) -> None:
    if (box := label.box2d) is None:
        builder.unread.add("labels that have no box")
        return
    attributes = label.attributes or {}
    if attributes:
        builder.unread.add("attributes")
    is_ignored = label.category in resembles or any(map(attributes.get, ("crowd", "Crowd", "ignored")))
    name, corners = resembles.get(label.category, label.category), [box.x1, box.y1, box.x2, box.y2]
    builder.add_box(
        place, name, corners, score=label.score, crowd=is_ignored, track=label.id if is_video else None
    )


def _with_videos(images: Images, frames: list[_Frame]) -> Images:
    """Return the images with their sequences, if all have one. A frame without an index is the next."""
    if not frames or not all(frame.video for frame in frames):
        return images
    counters = defaultdict[str | None, Iterator[int]](itertools.count)
    numbers = [next(counters[frame.video]) if frame.index is None else frame.index for frame in frames]
    return with_frames(images, [str(frame.video) for frame in frames], numbers)
