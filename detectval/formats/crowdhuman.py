"""CrowdHuman's .odgt: a line of JSON for each image. People are scored by their full-body boxes."""

from __future__ import annotations

from dataclasses import replace

from msgspec import Struct

from detectval.data.internal import without_image_suffix
from detectval.errors import InputError
from detectval.formats._disk.source import Source
from detectval.formats._format import Format, Request
from detectval.formats._sheets.benchmarks import beside, of_one_class
from detectval.formats._sheets.builder import SheetBuilder
from detectval.formats._sheets.json_records import records_in
from detectval.formats._sheets.sheet import Sheet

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

    def recognises(self, source: Source) -> bool:
        return not source.json_keys.isdisjoint(("gtboxes", "dtboxes"))

    def read(self, source: Source, request: Request) -> Sheet:
        content, key = SheetBuilder(source), "dtboxes" if source.scored else "gtboxes"
        for place, image in records_in(source.path, _Image):
            if (items := getattr(image, key)) is None:
                raise InputError(f"{place}: has no `{key}`; labels are `gtboxes` and detections `dtboxes`")
            name = str(image.ID)
            name += ".jpg" if without_image_suffix(name) == name else ""
            content.add_image(place, name, image.width, image.height)
            for count, item in enumerate(items, 1):
                if source.scored:
                    content.add_box(f"{place}, box {count}", _PERSON, item.box, score=item.score)
                    continue
                if item.tag not in (_PERSON, "mask"):
                    raise InputError(
                        f"{place}, box {count}: the tag must be person or mask, not {item.tag!r}"
                    )
                is_ignored = item.tag != _PERSON or (item.extra is not None and bool(item.extra.ignore))
                content.add_box(f"{place}, box {count}", _PERSON, item.fbox, crowd=is_ignored)
                content.unread.add("boxes of heads and of visible parts")
        sheet = content.sheet(content.images(request.images or beside(source, "Images")))
        return of_one_class(replace(sheet, box_format="xywh"), _PERSON, request)


FORMAT = CrowdHuman()
