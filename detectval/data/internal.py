"""What `data` offers the other packages of detectval. None of it is public."""

from detectval.data._ids import ABSENT, COCO_IDS, Id, as_ids, first_repeat, is_text, join_ids, positions
from detectval.data._rows import from_xywh, join_column, to_xywh
from detectval.data._saving import load_array, load_arrays, save_array, save_arrays

__all__ = [
    "ABSENT",
    "COCO_IDS",
    "Id",
    "as_ids",
    "first_repeat",
    "from_xywh",
    "is_text",
    "join_column",
    "join_ids",
    "load_array",
    "load_arrays",
    "positions",
    "save_array",
    "save_arrays",
    "to_xywh",
]
