"""The origin that a table carries."""

from __future__ import annotations

from typing import TypeVar

from detectval.data._origin import Origin
from detectval.data._rows import Detections, GroundTruth

Boxes = TypeVar("Boxes", GroundTruth, Detections)


def origin_of(table: GroundTruth | Detections) -> Origin:
    return table._origin or Origin(table._read_as)


def with_origin(table: Boxes, origin: Origin) -> Boxes:
    return table._with(_read_as=origin.box_format, _origin=origin)
