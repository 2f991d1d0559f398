"""What `data` offers the other packages of detectval. None of it is public."""

from detectval.data._ids import ABSENT, COCO_IDS, Id, as_ids, first_repeat, is_text, join_ids, positions
from detectval.data._rows import columns_of, from_xywh, join_column, outline_of, shape_of, shapes_of, to_xywh
from detectval.data._saving import load_array, load_arrays, save_array, save_arrays

__all__ = [
    "ABSENT",
    "COCO_IDS",
    "Id",
    "as_ids",
    "columns_of",
    "first_repeat",
    "from_xywh",
    "is_text",
    "join_column",
    "join_ids",
    "load_array",
    "load_arrays",
    "outline_of",
    "positions",
    "save_array",
    "save_arrays",
    "shape_of",
    "shapes_of",
    "to_xywh",
]
