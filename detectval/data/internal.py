"""What `data` offers the other packages of detectval. None of it is public."""

from detectval.data._boxes import from_xywh, join_column, to_xywh
from detectval.data._ids import ABSENT, COCO_IDS, Id, as_ids, first_repeat, is_text, join_ids, positions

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
    "positions",
    "to_xywh",
]
