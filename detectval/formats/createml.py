"""Apple's Create ML, as Roboflow and labelImg also write it: a centre and a size, in pixels."""

from __future__ import annotations

from dataclasses import replace

from msgspec import Struct

from detectval.errors import InputError
from detectval.formats._builder import BoxBuilder, json_files, keys_in, records_in
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._raw_boxes import RawBoxes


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
    """An image's record. Apple's own examples have both spellings of each key."""

    image: str | None = None
    imagefilename: str | None = None
    annotations: list[_Object] | None = None
    annotation: list[_Object] | None = None


class CreateMl(Format):
    title = "Create ML"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        keys = keys_in(source)
        has_images = bool(keys & {"image", "imagefilename"} and keys & {"annotations", "annotation"})
        return has_images and ("coordinates" in keys or keys <= {*_Image.__struct_fields__, "verified"})

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        builder = BoxBuilder(source)
        for place, record in (each for file in json_files(source) for each in records_in(file, _Image)):
            if not (name := record.image or record.imagefilename):
                raise InputError(f"{place}: has no `image`")
            if record.annotations is None and record.annotation is None:
                raise InputError(f"{place}: has no `annotations`; an image without objects has an empty list")
            builder.add_image(place, name)
            for count, item in enumerate(record.annotations or record.annotation or (), 1):
                box = item.coordinates
                numbers = [box.x, box.y, box.width, box.height]
                builder.add_box(f"{place}, object {count}", str(item.label), numbers, score=item.confidence)
        return replace(builder.build(builder.images(options.images)), box_format="cxcywh")


FORMAT = CreateMl()
