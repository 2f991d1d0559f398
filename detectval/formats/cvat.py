"""CVAT's XML for images, one file a data set."""

from __future__ import annotations

import re

from detectval.errors import InputError
from detectval.formats._disk.source import Source
from detectval.formats._format import Format, Request
from detectval.formats._sheets.builder import SheetBuilder, warn_of_skipped
from detectval.formats._sheets.cvat_shapes import add_shape, has_tracks, in_split, label_names
from detectval.formats._sheets.sheet import Sheet
from detectval.formats._sheets.xml_files import parse_xml, root_tag


class Cvat(Format):
    title = "CVAT XML for images"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        return len(source.files(".xml")) < 2 and root_tag(source) == "annotations" and not has_tracks(source)

    def has_splits(self, source: Source) -> bool:
        return re.search("<subsets>|<image [^>]*subset=", source.sample(".xml").head) is not None

    def read(self, source: Source, request: Request) -> Sheet:
        source = source.sample(".xml")
        root, content, skipped = parse_xml(str(source.path)), SheetBuilder(source), []
        if root.find("track") is not None:
            raise InputError(f"{source.path}: holds both images and tracks; export it as one or the other")
        for image in in_split(source, root.findall("image"), request):
            name = image.get("name") or image.get("id", "")
            place = f"{source.path}: image {name!r}"
            content.add_image(place, name, image.get("width"), image.get("height"))
            for count, shape in enumerate(image, 1):
                label = shape.get("label", "")
                if shape.tag != "tag" and not add_shape(content, f"{place}, shape {count}", label, shape):
                    skipped.append(shape.tag)
        warn_of_skipped(source, skipped)
        return content.sheet(content.images(request.images), label_names(root))


FORMAT = Cvat()
