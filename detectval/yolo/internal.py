"""What `yolo` offers the other packages of detectval. None of it is public."""

from detectval.yolo._candidates import PendingShapes, with_shapes, without_shapes
from detectval.yolo._heads import read_decoded, read_rows, read_yolov8
from detectval.yolo._postprocess import Head
from detectval.yolo._preprocess import DIVISORS, GREY, fill_planes, resized
from detectval.yolo._scan import Filter, Picked, pick, pick_classes

__all__ = [
    "DIVISORS",
    "GREY",
    "Filter",
    "Head",
    "PendingShapes",
    "Picked",
    "fill_planes",
    "pick",
    "pick_classes",
    "read_decoded",
    "read_rows",
    "read_yolov8",
    "resized",
    "with_shapes",
    "without_shapes",
]
