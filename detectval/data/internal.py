"""What `data` offers the other packages of detectval. None of it is public."""

from detectval.data._file_names import (
    IMAGE_SUFFIXES,
    before_upload,
    composed,
    parts_of,
    stem_of,
    suffix_of,
    without_image_suffix,
)
from detectval.data._frozen import load_array, save_array
from detectval.data._ids import ABSENT, COCO_IDS, Id, as_ids, first_repeat, is_text, join_ids, positions
from detectval.data._lists import FileImages, has_nominal_sizes, in_order, normalise_name, whole_numbers
from detectval.data._origin import Layout, Numbering, Origin
from detectval.data._rows import (
    columns_of,
    detector_classes,
    from_xywh,
    join_column,
    outline_of,
    shape_of,
    shapes_of,
    to_xywh,
)

__all__ = [
    "ABSENT",
    "COCO_IDS",
    "IMAGE_SUFFIXES",
    "FileImages",
    "Id",
    "Layout",
    "Numbering",
    "Origin",
    "as_ids",
    "before_upload",
    "columns_of",
    "composed",
    "detector_classes",
    "first_repeat",
    "from_xywh",
    "has_nominal_sizes",
    "in_order",
    "is_text",
    "join_column",
    "join_ids",
    "load_array",
    "normalise_name",
    "outline_of",
    "parts_of",
    "positions",
    "save_array",
    "shape_of",
    "shapes_of",
    "stem_of",
    "suffix_of",
    "to_xywh",
    "whole_numbers",
    "without_image_suffix",
]
