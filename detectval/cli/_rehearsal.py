"""Makes the first evaluation after an install compile its kernels on all cores."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def compiling_on_all_cores() -> Iterator[None]:
    """For commands that score files. One that measures time must not use it, as it keeps cores busy."""
    from detectval._jit import compiling_ahead

    with compiling_ahead(rehearse):
        yield


def rehearse() -> None:
    """Call the kernels that follow the reading of the files."""
    from detectval.data import Detections, GroundTruth
    from detectval.detection import evaluate

    boxes, image_ids, class_ids = [[0, 0, 50, 50], [20, 20, 60, 60]], [2, 1], [1, 2]
    truth = GroundTruth(boxes=boxes, image_ids=image_ids, class_ids=class_ids)
    found = Detections(boxes=boxes, image_ids=image_ids, class_ids=class_ids, scores=[0.9, 0.8])
    evaluate(truth, found).to_dict()
