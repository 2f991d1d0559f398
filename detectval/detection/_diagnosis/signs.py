"""Signs that need a look at every row, and so a kernel."""

from __future__ import annotations

from detectval._arrays import Array
from detectval._jit import kernel
from detectval.data import Detections, GroundTruth
from detectval.detection._scoping import padding_rows


def negative_size_count(table: GroundTruth | Detections) -> int:
    """Padding is not counted."""
    count = _count_negative_sizes(table.boxes)
    return count and count - _count_negative_sizes(table.boxes[padding_rows(table)])


@kernel
def _count_negative_sizes(boxes: Array) -> int:
    count = 0
    for row in range(len(boxes)):
        count += (boxes[row, 2] < 0) | (boxes[row, 3] < 0)
    return count


@kernel
def mark_images_with_twins(entries: Array, boxes: Array, images: Array, step: int, marked: Array) -> None:
    """Copies of a detection tie, so the match table lists them one after the other."""
    for place in range(1, len(entries), step):
        entry, before = entries[place], entries[place - 1]
        ties = (entry.score == before.score) & (entry.rank == before.rank + 1)
        if ties and images[entry.row] == images[before.row] and boxes[entry.row, 2] == boxes[before.row, 2]:
            marked[images[entry.row]] = True
