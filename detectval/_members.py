"""The tables of protocols and IoU types. Each line gives a name, and the file and object that define it.

`--help` lists the names, so nothing here imports NumPy.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar

Member = TypeVar("Member")

# In detection/_protocols
PROTOCOL_HOMES = {
    "coco": "coco.COCO",
    "voc07": "voc.VOC07",
    "voc12": "voc.VOC12",
    "ultralytics": "ultralytics.ULTRALYTICS",
    "ultralytics-8.3": "ultralytics.ULTRALYTICS_8_3",
    "lvis": "lvis.LVIS",
    "lvis-fixed": "lvis.LVIS_FIXED",
    "openimages": "openimages.OPEN_IMAGES",
    "dota": "dota.DOTA",
    "kitti": "kitti.KITTI",
    "visdrone": "visdrone.VISDRONE",
    "crowdhuman": "crowdhuman.CROWDHUMAN",
}

# The keys of PROTOCOLS in tracking/_cleaning.py
TRACKING_PROTOCOLS = ("mot15", "mot17", "mot20")

# In _shapes
IOU_TYPE_HOMES = {
    "bbox": "boxes.BBOX",
    "segm": "masks.SEGM",
    "keypoints": "keypoints.KEYPOINTS",
    "obb": "oriented_boxes.OBB",
    "boundary": "masks.BOUNDARY",
}


class Members(Mapping[str, Member]):
    """The objects that a table points to, by name. Each is imported on first use."""

    def __init__(self, package: str, homes: Mapping[str, str]) -> None:
        self._package, self._homes = package, homes
        self._imported: dict[str, Member] = {}

    def __getitem__(self, name: str) -> Member:
        if name not in self._imported:
            file, member = self._homes[name].split(".")
            self._imported[name] = getattr(import_module(f"{self._package}.{file}"), member)
        return self._imported[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)
