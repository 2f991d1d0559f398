"""How a file was read, so that the diagnosis proposes a flag only where typing it has the promised effect."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeVar

from detectval._arrays import Array
from detectval.data import Classes, Detections, GroundTruth
from detectval.errors import InputError
from detectval.io._join_classes import ClassJoin

Table = TypeVar("Table", GroundTruth, Detections)
# Who settled the box format: the file, which no flag overrides; the user; or a convention.
Layout = Literal["stated", "given", "assumed"]


@dataclass(frozen=True, eq=False)
class Numbering:
    """Each detection's class number as the file has it and as it was joined, and what the join rested on."""

    written: Array
    joined: Array
    listed: Classes | None  # the file's own list
    names: Classes | None  # the user's
    usual: str

    def ids_under(self, numbers: Array, truth: GroundTruth, class_ids: str) -> Array | None:
        """What reading with this `class_ids` makes of the numbers, or None if it refuses them."""
        try:
            return ClassJoin("", truth, str).ids_of(numbers, self.listed, self.names, class_ids, self.usual)
        except InputError:
            return None


@dataclass(frozen=True, eq=False)
class Origin:
    layout: Layout
    numbering: Numbering | None = None


def read_as(table: Table, box_format: str, origin: Origin) -> Table:
    return table._with(_read_as=box_format, _origin=origin)
