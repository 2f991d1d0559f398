"""The tables of protocols and IoU types. Each line gives a name, and the file and object that define it.

`--help` lists the names, so nothing here imports NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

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


def import_members(package: str, homes: Mapping[str, str]) -> dict[str, Any]:
    """Return the objects that a table points to, by name."""
    places = {name: home.split(".") for name, home in homes.items()}
    return {
        name: getattr(import_module(f"{package}.{file}"), member) for name, (file, member) in places.items()
    }
