"""Apple's Create ML, as Roboflow and labelImg also write it: a centre and a size, in pixels."""

from __future__ import annotations

from dataclasses import replace

from msgspec import Struct

from detectval.errors import InputError
from detectval.formats._disk.source import Source
from detectval.formats._format import Format, Request
from detectval.formats._sheets.builder import SheetBuilder
from detectval.formats._sheets.json_records import json_files, keys_in, records_in
from detectval.formats._sheets.sheet import Sheet


class _Coordinates(Struct):
    x: float
    y: float
    width: float
    height: float


class _Object(Struct):
    label: str | int
    coordinates: _Coordinates
    confidence: float | None = None


class _Image(Struct):
    """Apple's own examples have both spellings."""

    image: str | None = None
    imagefilename: str | None = None
    annotations: list[_Object] | None = None
    annotation: list[_Object] | None = None


class CreateMl(Format):
    title = "Create ML"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        keys = keys_in(source)
        has_images = bool(keys & {"image", "imagefilename"} and keys & {"annotations", "annotation"})
        return has_images and ("coordinates" in keys or keys <= {*_Image.__struct_fields__, "verified"})

    def read(self, source: Source, request: Request) -> Sheet:
        content = SheetBuilder(source)
        for place, record in (each for file in json_files(source) for each in records_in(file, _Image)):
            if not (name := record.image or record.imagefilename):
                raise InputError(f"{place}: has no `image`")
            if record.annotations is None and record.annotation is None:
                raise InputError(f"{place}: has no `annotations`; an image without objects has an empty list")
            content.add_image(place, name)
            for count, item in enumerate(record.annotations or record.annotation or (), 1):
                box = item.coordinates
                numbers = [box.x, box.y, box.width, box.height]
                content.add_box(f"{place}, object {count}", str(item.label), numbers, score=item.confidence)
        return replace(content.sheet(content.images(request.images)), box_format="cxcywh")


FORMAT = CreateMl()
