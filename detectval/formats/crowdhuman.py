"""CrowdHuman's .odgt: a line of JSON for each image. People are scored by their full-body boxes."""

from __future__ import annotations

from dataclasses import replace

from msgspec import Struct

from detectval.data._file_names import without_image_suffix
from detectval.errors import InputError
from detectval.formats._benchmarks import image_folder_near, of_one_class
from detectval.formats._builder import BoxBuilder, records_in
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._raw_boxes import RawBoxes

_PERSON = "person"


class _Extra(Struct):
    ignore: bool | float = False


class _Person(Struct):
    fbox: tuple[float, float, float, float]
    tag: str = _PERSON  # "mask" is a crowd, a reflection or a picture of people
    extra: _Extra | None = None


class _Detection(Struct):
    box: tuple[float, float, float, float]
    score: float


class _Image(Struct):
    ID: str | int
    gtboxes: list[_Person] | None = None
    dtboxes: list[_Detection] | None = None
    width: float = 0
    height: float = 0


class CrowdHuman(Format):
    title = "CrowdHuman"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        return not source.json_keys.isdisjoint(("gtboxes", "dtboxes"))

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        builder, key = BoxBuilder(source), "dtboxes" if source.scored else "gtboxes"
        for place, image in records_in(source.path, _Image):
            if (items := getattr(image, key)) is None:
                raise InputError(f"{place}: has no `{key}`; labels are `gtboxes` and detections `dtboxes`")
            name = str(image.ID)
            name += ".jpg" if without_image_suffix(name) == name else ""
            builder.add_image(place, name, image.width, image.height)
            for count, item in enumerate(items, 1):
                if source.scored:
                    builder.add_box(f"{place}, box {count}", _PERSON, item.box, score=item.score)
                    continue
                if item.tag not in (_PERSON, "mask"):
                    raise InputError(
                        f"{place}, box {count}: the tag must be person or mask, not {item.tag!r}"
                    )
                is_ignored = item.tag != _PERSON or (item.extra is not None and bool(item.extra.ignore))
                builder.add_box(f"{place}, box {count}", _PERSON, item.fbox, crowd=is_ignored)
                builder.unread.add("boxes of heads and of visible parts")
        raw = builder.build(builder.images(options.images or image_folder_near(source, "Images")))
        if source.scored:  # CrowdHuman's rules clip boxes to the image, whose size only the results state
            widths, heights = raw.images.sizes[raw.image_rows].T
            raw = replace(raw, fields={"image_width": widths, "image_height": heights})
        return of_one_class(replace(raw, box_format="xywh"), _PERSON, options)


FORMAT = CrowdHuman()
