"""Makes the first evaluation after an install compile its kernels on all cores."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def compiling_on_all_cores(command: Callable[..., None]) -> Callable[..., None]:
    """For commands that score files. One that measures time must not use it, as it keeps cores busy."""

    @functools.wraps(command)
    def with_rehearsal(scoring: dict[str, Any], **options: Any) -> None:
        from detectval._jit import compiling_ahead

        with compiling_ahead(rehearse, scoring.get("iou_type", "bbox")):
            command(scoring=scoring, **options)

    return with_rehearsal


def rehearse(iou_type: str) -> None:
    """Call the kernels that follow the reading of the files."""
    import numpy as np

    from detectval._decisions import STOP_CODES
    from detectval.data import Detections, GroundTruth, Images
    from detectval.detection import evaluate

    corners = np.array([[[0, 0], [9, 0], [9, 9], [0, 9]]] * 2)
    columns: dict[str, Any] = {"image_ids": [2, 1], "class_ids": [1, 2], "keypoints": np.ones((2, 17, 3))}
    columns |= {"boxes": corners[:, ::2].reshape(2, 4)} | ({"corners": corners} if iou_type == "obb" else {})
    images = Images([1, 2], sizes=[[9, 9]] * 2)
    truth = GroundTruth(**columns, masks=corners.reshape(2, 1, 8).tolist(), images=images)
    found = Detections(**columns, masks=[{"size": [9, 9], "counts": "0a2"}] * 2, scores=[0.9, 0.8])
    evaluate(truth, found, iou_type=iou_type, accept=STOP_CODES).to_dict()
