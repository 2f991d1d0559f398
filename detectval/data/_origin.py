"""What a file says beyond its rows, and how its numbers were read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from detectval._arrays import Array
from detectval.data._frozen import load_arrays, save_arrays
from detectval.data._lists import Classes, Images

# Who settled the box format: the file; the user, through --box-format; or a convention.
Layout = Literal["stated", "given", "assumed"]
_NUMBERS = ("written", "joined")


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
    shapes: tuple[str, ...] = ()  # the IoU types, besides bbox, that the file can serve, the closest first
    has_boxes: bool = True  # False if the boxes only enclose those shapes
    from_model: bool = False  # we ran the model ourselves, on every image
    on_all_images: bool = False  # every image was given with its detections, even if it has none
    unread: tuple[str, ...] = ()  # what else the file holds and the table does not, such as "attributes"
    keypoint_count: int = 0  # how many points the file gives each object, whether or not they were read
    keypoint_values: int = 3  # how many numbers a point has there
    keypoint_sigmas: tuple[float, ...] = ()  # if the file states them
    orphans: tuple[str, ...] = ()  # label files that were left out for lack of an image
    parent_classes: tuple[int | str, ...] = ()  # ids that only group others, as the first of Roboflow's does
    images: Images | None = None  # of tracks: the truth's frames, and any empty ones that only they name
    sequences: tuple[str, ...] = ()  # of tracks: the truth's sequences that have a file, even an empty one
    renames: tuple[tuple[str, str], ...] = ()  # the old and the new names that --map gave
    unmerged_classes: Classes | None = None  # the classes before that

    def saved(self) -> dict[str, Any]:
        numbering = self.numbering and vars(self.numbering) | save_arrays(
            {name: getattr(self.numbering, name) for name in _NUMBERS}
        )
        return vars(self) | {"numbering": numbering}

    @classmethod
    def loaded(cls, saved: dict[str, Any]) -> Origin:
        if numbering := saved["numbering"]:
            numbering = Numbering(**numbering | load_arrays({name: numbering[name] for name in _NUMBERS}))
        return cls(**saved | {"numbering": numbering})
