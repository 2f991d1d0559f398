"""How a table was read, so that a flag is proposed only where typing it has the promised effect."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from detectval._arrays import Array
from detectval.data._catalogues import Classes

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


@dataclass(frozen=True, eq=False)
class Origin:
    box_format: str = "xywh"  # what the four numbers were taken for
    layout: Layout | None = None  # None for a table that was made in memory
    numbering: Numbering | None = None
    shapes: tuple[
        str, ...
    ] = ()  # the IoU types, besides bbox, that the file has shapes for, the closest first
    unread: tuple[str, ...] = ()  # what else the file holds and the table does not, such as "attributes"
    keypoint_count: int = 0  # how many points the file gives each object, whether or not they were read
    keypoint_values: int = 3  # how many numbers a point has there
    keypoint_sigmas: tuple[float, ...] = ()  # if the file states them
    parent_classes: tuple[int | str, ...] = ()  # ids that only group others, as the first of Roboflow's does
