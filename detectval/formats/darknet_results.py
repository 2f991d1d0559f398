"""What Darknet's `detector test` gives: result.json, and the text that -ext_output prints."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Annotated

from msgspec import Meta, Struct

from detectval.errors import InputError
from detectval.formats._builder import BoxBuilder, as_type, finite_number, values_in, with_class_names
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._json import read_bytes
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._text import lines_of

_FILE_NAME = re.compile(rb'"filename"\s*:\s*"[^"\n]*"')
_LONE_BACKSLASH = re.compile(rb"(?<!\\)\\(?![\\/]|u[0-9a-fA-F]{4})")
_IMAGE_LINE = re.compile(r"(?:Enter Image Path: *)?(.+?): Predicted in [0-9.]+ (?:milli-)?seconds")
_CLASS_LINE = re.compile(r"(.+?): +([0-9.]+)%\s*(?:\((left_x:.*)\))?")
_SIDES = re.compile(r"left_x: *(\S+) +top_y: *(\S+) +width: *(\S+) +height: *(\S+)")


class _Box(Struct):
    center_x: float
    center_y: float
    width: float
    height: float


class _Object(Struct):
    class_id: Annotated[int, Meta(ge=0, lt=2**31)]
    relative_coordinates: _Box
    confidence: float
    name: str | None = None


class _Frame(Struct):
    objects: list[_Object]
    filename: str = ""


class DarknetResults(Format):
    title = "Darknet's result.json or printed output"
    holds_truth = False
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        keys = source.json_keys
        if _is_printed(source):
            return True
        return "relative_coordinates" in keys or keys == {"frame_id", "filename", "objects"}

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        if _is_printed(source):
            return _read_printed(source)
        path, builder, names = source.path, BoxBuilder(source), []
        for index, value in enumerate(values_in(path, _FILE_NAME.sub(_as_json, read_bytes(path)))):
            frame = as_type(place := f"{path}: record {index}", value, _Frame)
            if not frame.filename:
                raise InputError(
                    f"{place}: has no `filename`, as for a video; run Darknet on the frames' files"
                )
            builder.add_image(place, frame.filename)
            for count, item in enumerate(frame.objects, 1):
                box = item.relative_coordinates
                numbers = [box.center_x, box.center_y, box.width, box.height]
                builder.add_box(
                    f"{place}, object {count}", str(item.class_id), numbers, score=item.confidence
                )
                names.append(item.name)
        raw = replace(builder.build(builder.images(None)), box_format="cxcywh", normalised=True)
        return with_class_names(raw, names)


FORMAT = DarknetResults()


def _is_printed(source: BoxSource) -> bool:
    return ": Predicted in " in source.head


def _read_printed(source: BoxSource) -> RawBoxes:
    """Parse a line for each image and one for each detection, among the lines of Darknet's log."""
    builder, box = BoxBuilder(source), None
    for number, line in enumerate(map(str.strip, lines_of(str(source.path))), 1):
        place = f"{source.path}: line {number}"
        if image := _IMAGE_LINE.match(line):
            builder.add_image(place, image[1])
            box = None
        elif builder.file_names and (found := _CLASS_LINE.fullmatch(line)):
            if sides := _SIDES.match(found[3] or ""):
                box = [finite_number(side, place, "the box") for side in sides.groups()]
            if box is None:  # a further class of the box above may go without
                raise InputError(f"{place}: the detection has no box; run Darknet with -ext_output")
            builder.add_box(place, found[1], box, score=finite_number(found[2], place, "the score") / 100)
        elif "left_x" in line:
            raise InputError(
                f"{place}: a detection must be `name: 90% (left_x: ...)`, below its image's line"
            )
    return replace(builder.build(builder.images(None)), box_format="xywh")


def _as_json(file_name: re.Match[bytes]) -> bytes:
    r"""Return a `filename` entry as valid JSON.

    Darknet does not escape the backslashes of a Windows path, so data\test would hold a tab.
    """
    return file_name[0].replace(b"\\", b"/") if _LONE_BACKSLASH.search(file_name[0]) else file_name[0]
