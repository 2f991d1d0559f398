"""Decides, once, what an input means: its format, boxes, classes and images. None of it is public."""

from detectval.reading._classes import ids_under, rows_by_name
from detectval.reading._files import read_detections, read_ground_truth, read_truth, with_open_images_files
from detectval.reading._images import ids_as_stems, join_images, require_real_sizes
from detectval.reading._model_classes import ClassMap, map_classes

__all__ = [
    "ClassMap",
    "ids_as_stems",
    "ids_under",
    "join_images",
    "map_classes",
    "read_detections",
    "read_ground_truth",
    "read_truth",
    "require_real_sizes",
    "rows_by_name",
    "with_open_images_files",
]
