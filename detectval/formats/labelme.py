"""LabelMe's JSON, one file an image, which AnyLabeling and X-AnyLabeling write too."""

from __future__ import annotations

import base64
import io
import math
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec import Struct

from detectval._arrays import Array
from detectval.data._file_names import IMAGE_SUFFIXES, composed, parts_of, without_image_suffix
from detectval.errors import InputError
from detectval.formats._builder import (
    Attributes,
    BoxBuilder,
    NamedPoints,
    as_type,
    json_files,
    keys_in,
    values_in,
    warn_of_skipped,
)
from detectval.formats._folders import list_files
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._images import file_images, labelled_file_names
from detectval.formats._raw_boxes import RawBoxes, ellipse, enclosing_boxes
from detectval.formats._text import warn_of_background

_IGNORED = "__ignore__"
_ORIENTED = ("rotation", "oriented_rectangle")
_OUTLINES = ("polygon", "quadrilateral")
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "point": (1,)} | dict.fromkeys(
    _ORIENTED, (4,)
)


class _Shape(Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # the first versions had only polygons
    group_id: int | str | None = None
    score: float | None = None
    difficult: bool | None = None
    mask: str | None = None
    flags: dict[str, object] | None = None
    attributes: object = None

    @property
    def kind(self) -> str:
        return (self.shape_type or "polygon").strip()


class _File(Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


@dataclass
class _Object:
    place: str
    shape: _Shape
    rings: list[Array] = field(default_factory=list)
    points: list[tuple[str, float, float]] = field(default_factory=list)


class LabelMe(Format):
    title = "LabelMe and X-AnyLabeling"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        keys = keys_in(source)
        return "imageData" in keys or ("shapes" in keys and not keys.isdisjoint(("imagePath", "shape_type")))

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        files = _read_files(source)
        classes = {str(shape.label) for each in files.values() for shape in each.shapes if _has_area(shape)}
        builder, skipped = BoxBuilder(source), list[str]()
        keypoints = NamedPoints(options.iou_type == "keypoints")
        for file, each in files.items():
            builder.add_image(
                str(file), parts_of(each.image_path or "")[-1], each.image_width, each.image_height
            )
            for item in _objects(file, each.shapes, skipped):
                more: Attributes = {"keypoints": keypoints.of_object(item.place, item.points)}
                if item.shape.label != _IGNORED:
                    _add(builder, item, str(item.shape.label), more)
                elif not source.scored:
                    for label in sorted(classes - {_IGNORED}):
                        _add(builder, item, label, more | {"crowd": True})
        keypoints.put_in_order(builder.unread)
        warn_of_skipped(source, skipped)
        return _with_images(builder, files, options)


FORMAT = LabelMe()


def _read_files(source: BoxSource) -> dict[Path, _File]:
    files = {}
    for file in json_files(source):
        values = values_in(file)
        is_labels = any(isinstance(each, dict) and each.keys() & {"shapes", "imagePath"} for each in values)
        if is_labels or not source.is_folder:  # other JSON files lie in such folders too
            if len(values) != 1:
                raise InputError(
                    f"{file}: holds {len(values):,} records, but LabelMe has a file for each image"
                )
            files[file] = as_type(file, values[0], _File)
    if not files:
        raise InputError(f"{source.path}: none of its JSON files has `shapes`")
    return files


def _with_images(builder: BoxBuilder, files: dict[Path, _File], options: ReadOptions) -> RawBoxes:
    source, (first, about) = builder.source, next(iter(files.items()))
    root = source.path if source.is_folder else source.path.parent
    stated = Path(os.path.normpath(first.parent / (about.image_path or first.name).replace("\\", "/")))
    is_elsewhere = os.path.isfile(stated) and not stated.is_relative_to(os.path.normpath(root))
    folder = options.images or (stated.parent if is_elsewhere else root)
    pictures = list_files(folder, IMAGE_SUFFIXES, deep=source.is_folder)
    own = [without_image_suffix(file.relative_to(root).with_suffix("").as_posix()) for file in files]
    names = list(labelled_file_names(own, builder.file_names, folder if pictures else None))
    if source.is_folder and folder == root and not source.scored:  # no file is saved for an empty image
        labelled = {composed(without_image_suffix(name)) for name in (*own, *names)}
        folders = set(map(os.path.dirname, own))
        bare = [name for name in pictures if os.path.dirname(name) in folders]
        bare = [name for name in bare if composed(without_image_suffix(name)) not in labelled]
        if bare:
            warn_of_background(source.path, bare, len(names) + len(bare))
        names += bare
    sizes = builder.sizes + [[0, 0]] * (len(names) - len(files))
    images = file_images(source.path, names, sizes=sizes, folder=folder if pictures else None)
    return builder.build(images.replace_unchecked(declared=bool(pictures) and folder == root))


def _has_area(shape: _Shape) -> bool:
    return shape.kind in (*_OUTLINES, *_ORIENTED, "rectangle", "circle", "mask")


def _objects(file: Path, shapes: list[_Shape], skipped: list[str]) -> list[_Object]:
    """Return the objects that a file's shapes make, and add the kinds of the others to `skipped`.

    In a group, polygons of one label are one object, as is a rectangle round them. Points are its own.
    """
    objects, groups = [], defaultdict(list)
    for count, shape in enumerate(shapes, 1):
        item = _Object(f"{file}: shape {count}", shape)
        if len(shape.points) not in (counts := _POINT_COUNTS.get(shape.kind, [len(shape.points) or 3])):
            wanted = " or ".join(map(str, counts))
            raise InputError(f"{item.place}: a {shape.kind} needs {wanted} points, not {len(shape.points)}")
        item.rings = [np.array(shape.points)] if shape.kind in _OUTLINES else []
        groups[shape.group_id].append(item)
    for group_id, members in groups.items():
        own = [item for item in members if _has_area(item.shape)]
        others = [item.shape for item in members if not _has_area(item.shape)]
        if group_id is not None and len(own := _merged(own)) == 1:
            own[0].points = [(str(each.label), *each.points[0]) for each in others if each.kind == "point"]
            others = [each for each in others if each.kind != "point"]
        objects += own
        skipped += [each.kind for each in others]
    return objects


def _merged(group: list[_Object]) -> list[_Object]:
    by_label, merged = defaultdict(list), []
    for item in group:
        by_label[item.shape.label].append(item)
    for items in by_label.values():
        outlined, rest = ([each for each in items if bool(each.rings) == wanted] for wanted in (True, False))
        if outlined:
            whole = rest.pop() if len(rest) == 1 and rest[0].shape.kind == "rectangle" else outlined[0]
            whole.rings = [each.rings[0] for each in outlined]
            merged.append(whole)
        merged += rest
    return merged


def _add(builder: BoxBuilder, item: _Object, label: str, more: Attributes) -> None:
    place, shape = item.place, item.shape
    more = more | {
        "score": shape.score,
        "difficult": bool(shape.difficult or (shape.flags or {}).get("difficult")),
    }
    if shape.attributes or any((shape.flags or {}).values()):
        builder.unread.add("attributes")
    box = enclosing_boxes(np.array([shape.points]))[0].tolist()  # a rectangle may be drawn from any corner
    if shape.kind in _OUTLINES:
        builder.add_polygons(place, label, item.rings, **more)
    elif shape.kind in _ORIENTED:
        builder.add_oriented_box(place, label, shape.points, **more)
    elif shape.kind == "circle":
        radius = math.dist(*shape.points)
        box, ring = ellipse(*shape.points[0], radius, radius, 0)
        builder.add_box(place, label, box, rings=[ring], **more)
    elif shape.kind == "mask":  # its points are its first pixel and its last
        box = (np.floor(box) + np.array([0, 0, 1, 1])).tolist()
        builder.add_mask(place, label, box, lambda: _pixels(place, shape.mask), **more)
    else:
        builder.add_box(place, label, box, rings=item.rings, **more)


def _pixels(place: str, png: str | None) -> Array:
    from PIL import Image

    try:
        return (
            np.asarray(Image.open(io.BytesIO(base64.b64decode(png or "")), formats=["PNG"]).convert("L")) > 0
        )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{place}: `mask` must be a PNG image in base64") from error
