"""Raw anchor grids of Darknet's YOLOv3, whose sizes grow with the exponential of a logit."""

from __future__ import annotations

from typing import Any, ClassVar

from detectval.inference._families.yolov5_grids import Yolov5Grids


class Yolov3Grids(Yolov5Grids):
    name = "yolov3-grids"
    decoding: ClassVar[dict[str, Any]] = {}
    usual_anchors: ClassVar[dict[tuple[int, ...], tuple[int, ...]]] = {}
