"""What `data` offers the other packages of detectval. None of it is public."""

from detectval.data._ids import ABSENT, COCO_IDS, Id, as_ids, is_text, join_ids, positions
from detectval.data._rows import columns_of, from_xywh, join_column, outline_of, shape_of, shapes_of, to_xywh
from detectval.data._saving import load_array, save_array

__all__ = [
    "ABSENT",
    "COCO_IDS",
    "Id",
    "as_ids",
    "columns_of",
    "from_xywh",
    "is_text",
    "join_column",
    "join_ids",
    "load_array",
    "outline_of",
    "positions",
    "save_array",
    "shape_of",
    "shapes_of",
    "to_xywh",
]
